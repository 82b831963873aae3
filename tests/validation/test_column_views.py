import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdcr import (
    CCGLMultiViewClustering,
    IDCRNClustering,
    PerView,
    Views,
    describe_clusters,
    group_transactions,
    plot,
)
from skdcr._validation.frames import fit_encodings
from tests.generators import assert_same_partition, sample_blobs

rng = np.random.default_rng(0)
Y = rng.permutation(np.arange(240) % 3)
VECTORS = sample_blobs(rng, Y, 6)
TAGS = [[f"tag{8 * y + t}" for t in rng.permutation(8)[: rng.integers(3, 7)]] for y in Y]
TEXTS = [" ".join(["the", *tags, *(f"w{w}" for w in rng.integers(60, size=4))]) for tags in TAGS]
COLUMNS = {"text": TEXTS, "tags": TAGS, "vector": VECTORS.tolist()}


def encode_column(cells, library=pd):
    frame = library.DataFrame({"column": cells})
    [encoding] = fit_encodings(frame, "X")
    return encoding, encoding.encode(frame, "X")


@pytest.mark.parametrize("library", [pd, pl])
def test_encodings_equal_the_usual_ones(library):
    assert_allclose(
        encode_column(TEXTS, library)[1].toarray(), TfidfVectorizer().fit_transform(TEXTS).toarray()
    )
    encoding, counts = encode_column([["b", "a", "b"], None, [], ["c", " a", None]], library)
    assert encoding.column.terms == ["a", "b", "c"]
    assert_array_equal(counts.toarray(), [[1, 2, 0], [0, 0, 0], [0, 0, 0], [1, 0, 1]])
    vectors = encode_column([[0.5, 1.0], None, [2.0, None]], library)[1]
    assert_array_equal(vectors, [[0.5, 1], [np.nan, np.nan], [2, np.nan]])
    assert encode_column([[7, 9], [9], [7, 8, 9]], library)[0].column.terms == ["7", "8", "9"]


def test_arrays_sets_and_dicts_are_read_too():
    assert_array_equal(encode_column(list(VECTORS))[1], VECTORS)
    assert_array_equal(encode_column(pl.Series(VECTORS), pl)[1], VECTORS)
    assert encode_column([["caf\u00e9"], ["cafe\u0301"]])[0].column.terms == ["caf\u00e9"]
    assert_array_equal(encode_column([{"a", "b"}, {"b": 2.5}])[1].toarray(), [[1, 1], [0, 2.5]])


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize(
    ("library", "kind"), [(pd, IDCRNClustering), (pl, CCGLMultiViewClustering)]
)
def test_one_column_is_clustered_and_a_blank_gets_no_cluster(name, library, kind):
    frame = library.DataFrame({name: [*COLUMNS[name][:200], None]})
    with pytest.warns(UserWarning, match="1 of 201 rows"):
        model = pickle.loads(pickle.dumps(kind(3, max_iter=2, random_state=0).fit(frame[name])))
        assert_array_equal(model.predict(frame), model.labels_)
    assert model.labels_[-1] == -1 and model.view_names_ == [name]
    labels = model.predict(library.DataFrame({name: COLUMNS[name]}))
    assert_same_partition(Y, labels)


def test_each_kind_of_column_is_a_view_and_new_terms_are_ignored():
    frame = pd.DataFrame(COLUMNS | {"noise": np.random.default_rng(1).normal(size=240)})
    model = CCGLMultiViewClustering(3, random_state=0).fit(frame[:200])
    assert model.view_names_ == ["other columns", "text", "tags", "vector"]
    assert model.preprocessing_[1:3] == ["tfidf"] * 2 and model.view_weights_[0] < 0.02
    changed = frame.assign(text=frame["text"] + " unheard", tags=[[*t, "new"] for t in TAGS])
    assert_allclose(model.transform(changed.iloc[:, ::-1]), model.transform(frame), atol=1e-6)
    assert np.isfinite(model.score(frame))
    assert {f.view for c in describe_clusters(model, frame[:200]) for f in c.features} <= {*COLUMNS}
    with pytest.raises(ValueError, match="'tags' must hold items"):
        model.predict(frame.assign(tags="tag1"))
    with pytest.raises(ValueError, match="vectors of length 6, got 2"):
        model.predict(frame.assign(vector=[[1.0, 2.0]] * 240))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"First{i} Last{i}" for i in range(50)], "ids or names"),
        ([[0.5, 1.0], [0.1, 0.2, 0.3]], r"lengths \[2, 3\]"),
        ([["a"], "b"], "must hold items"),
        ([{"a": -1}, {"a": 1}], "non-negative"),
    ],
)
def test_ambiguous_columns_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        encode_column(cells)


def test_a_dict_names_the_views(make_estimator):
    views = {"noise $x$": np.random.default_rng(1).normal(size=(240, 4)), "signal": VECTORS}
    model = make_estimator(3, max_iter=2).fit(views)
    assert model.view_names_ == list(views) and model.alternatives_[0].sources == ["signal"]
    for given in (dict(reversed(views.items())), list(views.values())):
        assert_array_equal(model.predict(given), model.labels_)
    assert "(signal)" in str(describe_clusters(model, views))
    ax = plot.view_weights(model, ax=Figure().subplots())
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(views)
    with pytest.raises(ValueError, match="fitted on"):
        model.predict({"noise": views["noise $x$"], "signal": VECTORS})
    model.set_params(view_weights={"signal": 1, "noise $x$": 0})
    assert_array_equal(model.fit(views).view_weights_, [0, 1])


def test_names_survive_splits_and_transformers():
    views = Views({"numbers": VECTORS, "words": pd.Series(TEXTS)})
    model = CCGLMultiViewClustering(3, max_iter=0, random_state=0)
    pipeline = make_pipeline(PerView({"numbers": StandardScaler()}), model)
    assert min(cross_val_score(pipeline, views, Y, cv=2, scoring="adjusted_rand_score")) > 0.95
    assert pipeline.fit(views[:200])[-1].view_names_ == ["numbers", "words"]
    model.set_params(views={"first": 2, "second": 4})
    assert model.fit(VECTORS).view_names_ == ["first", "second"]


ORDERS = {
    "customer": [7, 3, 7, 3, None, 9, 7, 5, 7],
    "product": ["tea", "jam", "tea ", "tea", "jam", "jam", None, "tea", "jam"],
    "spent": [2.0, 0.3, 1.5, 4.0, 1.0, 1.0, None, 8.0, -1.0],
}


@pytest.mark.parametrize("library", [pd, pl])
def test_transactions_are_summed_in_the_order_of_the_table(library):
    customers = library.DataFrame({"customer": [7, 1, 3, 9], "age": [30, 40, 50, 60]})
    table = group_transactions(
        library.DataFrame(ORDERS), "customer", "product", "spent", table=customers
    )
    assert list(table.columns) == ["age", "product"] and next(iter(customers.columns)) == "customer"
    assert table["product"].to_list() == [{"tea": 3.5}, {}, {"jam": 0.3, "tea": 4}, {"jam": 1}]


def test_transactions_alone_are_counted_and_indexed():
    table = group_transactions(pd.DataFrame(ORDERS), "customer", "product")
    assert table.index.tolist() == [3, 5, 7, 9] and table.index.name == "customer"
    assert table.loc[7, "product"] == {"jam": 1, "tea": 2}


@pytest.mark.parametrize("library", [pd, pl])
def test_next_months_transactions_are_predicted(library):
    rows = [(f"c{index}", tag) for index, tags in enumerate(TAGS) for tag in tags]
    customers = library.DataFrame({"id": [f"c{index}" for index in range(240)]})

    def group_rows(pairs):
        orders = library.DataFrame(dict(zip(["id", "tag"], zip(*pairs, strict=True), strict=True)))
        return group_transactions(orders, "id", "tag", table=customers)

    model = IDCRNClustering(3, max_iter=2, random_state=0).fit(group_rows(rows))
    assert_same_partition(Y, model.labels_)
    assert_array_equal(model.predict(group_rows([*rows[::-1], ("c5", "new")])), model.labels_)


@pytest.mark.parametrize(
    ("changes", "table", "message"),
    [
        ({"spent": ["1,5"] * 9}, None, "Convert them to numbers"),
        ({"spent": [np.nan] * 9}, None, "blank or infinite in 7 rows"),
        ({"customer": [7, "7"] * 4 + [1]}, None, "spells one id in two ways"),
        ({}, {"customer": ["7", "3"]}, "integer and string"),
        ({}, {"customer": [7, 7]}, "Duplicate ids"),
        ({}, {"age": [30, 40]}, "only numbers the rows"),
    ],
)
def test_bad_transactions_are_named(changes, table, message):
    with pytest.raises(ValueError, match=message):
        orders, table = pd.DataFrame(ORDERS | changes), table and pd.DataFrame(table)
        group_transactions(orders, "customer", "product", "spent", table=table)

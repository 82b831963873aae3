"""DataFrames with columns of several kinds."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

from skdcr import CCGLMultiViewClustering, Graph, IDCRNClustering, describe_clusters
from skdcr._validation.frames import fit_encodings

N = 240
RNG = np.random.default_rng(0)
Y = np.arange(N) % 3
START = datetime.date(2020, 1, 1)
COLUMNS = {
    "age": [
        None if row % 20 == 0 else int(a) for row, a in enumerate(RNG.normal(30 + 25 * (Y == 0), 5))
    ],
    "price": [Decimal(f"{value:.2f}") for value in RNG.lognormal(8, 0.5, N)],
    "joined": [START + datetime.timedelta(int(d)) for d in RNG.normal(900 * (Y == 1), 150)],
    "active": [None if row % 31 == 0 else bool(RNG.random() < 0.5) for row in range(N)],
    "plan": [None if row % 17 == 0 else ("free", "team", "school")[y] for row, y in enumerate(Y)],
    "town": [f"town {position}" for position in RNG.integers(40, size=N)],
}
FRAME = pd.DataFrame(COLUMNS)


@pytest.fixture(params=[IDCRNClustering, CCGLMultiViewClustering])
def model(request):
    return request.param(3, max_iter=2, random_state=0)


def encode_frame(frame):
    return fit_encodings(frame, "X")[0].encode(frame, "X").toarray()


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"plan": pl.Categorical, "joined": pl.Datetime("ns")}),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes().astype(object),
        FRAME.astype({"plan": "category", "price": float, "joined": "datetime64[ns]"}),
        FRAME.assign(joined=pd.to_datetime(FRAME["joined"], utc=True)),
        FRAME.assign(joined=pd.to_datetime(FRAME["joined"]).dt.to_period("D")),
        FRAME.assign(plan=FRAME["plan"].fillna("").mask(np.arange(N) % 2 == 0, lambda s: " " + s)),
        FRAME.set_axis([0] * 6, axis=1),
    ],
)
def test_the_types_that_hold_the_values_do_not_matter(frame):
    assert_allclose(encode_frame(frame), encode_frame(FRAME))


def test_the_encoding_is_that_of_get_dummies():
    assert_array_equal(
        encode_frame(FRAME)[:, 4:7],
        pd.get_dummies(FRAME["plan"], dtype=float).mask(FRAME["plan"].isna()),
    )
    assert_array_equal(encode_frame(FRAME)[:, 0], FRAME["age"])
    assert np.isnan(encode_frame(FRAME.reindex([*range(N), -1]))[-1]).all()


def test_a_mixed_table_goes_straight_in(model):
    assert adjusted_rand_score(Y, model.fit_predict(FRAME)) > 0.95
    assert_array_equal(model.predict(pl.DataFrame(COLUMNS)), model.labels_)
    assert list(model.feature_names_in_) == list(COLUMNS) and model.n_features_in_ == 6
    strangers = FRAME.assign(town="elsewhere", active=np.nan)
    assert (model.predict(strangers) == model.labels_).mean() > 0.97
    assert model.predict(FRAME[:1].assign(plan=None))[0] in range(3)
    with pytest.raises(ValueError, match="'joined' of X held dates in fit"):
        model.predict(FRAME.astype({"joined": str}))
    assert np.isfinite(GridSearchCV(model, {}, cv=2, error_score="raise").fit(FRAME).best_score_)


def test_descriptions_name_the_original_columns(model):
    model.fit(FRAME)
    report = repr(describe_clusters(model, FRAME.assign(id=[f"u{row}" for row in range(N)])))
    assert "plan = school" in report and "mean 2022-0" in report and "id" not in report


def test_records_hold_dates_as_dates(model):
    records = describe_clusters(model.fit(FRAME), FRAME, n_features=9).to_records()
    for table in (pd.DataFrame(records), pl.DataFrame(records).to_pandas()):
        joined = table[table["feature"] == "joined"]
        assert joined["mean"].isna().all() and joined["mean_date"].dt.year.max() == 2022


def test_views_of_one_mixed_table():
    model = CCGLMultiViewClustering(3, views=[["age", "joined"], ["plan", "town"]], random_state=0)
    labels = model.fit_predict(FRAME)
    assert adjusted_rand_score(Y, labels) > 0.95
    assert_array_equal(model.fit_predict(pl.DataFrame(COLUMNS)), labels)


def test_categories_alone_can_hold_the_clusters(model):
    rng = np.random.default_rng(1)
    answers = np.where(rng.random((N, 6)) < 0.8, Y[:, None], rng.integers(5, size=(N, 6)))
    frame = pd.DataFrame(answers).astype("category").join(FRAME[["price", "town"]])
    assert adjusted_rand_score(Y, model.fit_predict(frame.rename(columns=str))) > 0.95


def test_unusable_columns_are_named_together(model):
    frame = FRAME.assign(
        id=[f"u{row}" for row in range(N)],
        note=[f"called about invoice number {row % 60} again" for row in range(N)],
        income=[f"{row % 50},5" for row in range(N)],
    )
    named = r"'id' \(ids or names\), 'income' \(numbers or dates stored as text\)"
    with pytest.raises(ValueError, match=named + r".*drop\(columns=\['id', 'income'\]\)"):
        model.fit(frame)


def test_the_readme_on_the_flights_tables(shared_data):
    nodes, edges = (
        pd.read_csv(shared_data / f"tables/flights_{n}.csv") for n in ("nodes", "edges")
    )
    graph = Graph.from_edges(edges, nodes=nodes["iata"])
    X = nodes.drop(columns=["region", "lat", "lon", "utc", "dst", "country"])
    with pytest.raises(ValueError, match=r"\['iata', 'name'\]"):
        IDCRNClustering(6).fit(X, adjacency=graph)
    model = IDCRNClustering(6, random_state=0)
    model.fit(X.drop(columns=["iata", "name"]), adjacency=graph)
    assert adjusted_rand_score(nodes["region"], model.labels_) > 0.5
    assert "region = Europe" in repr(describe_clusters(model, nodes))

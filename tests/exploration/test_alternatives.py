import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

from skdcr import CCGLMultiViewClustering, Graph, IDCRNClustering, describe_clusters, plot
from tests.generators import assert_same_partition

OLD, NEW = slice(500), slice(500, None)


def select_rows(X, rows):
    return [table[rows] for table in X] if isinstance(X, list) else X if X is None else X[rows]


@pytest.mark.filterwarnings("ignore:The graph and the features each")
@pytest.mark.parametrize(
    ("layout", "expected_sources"),
    [
        ("columns", [["features"], ["features"]]),
        ("views", [["view 0"], ["view 1"]]),
        ("graph", [["features"], ["graph"]]),
        ("relations", [["relation 0"], ["relation 1"]]),
        ("views and graph", [["view 0"], ["view 1", "graph"]]),
    ],
)
def test_both_partitions_are_listed_and_predict_new_rows(crossed, layout, expected_sources):
    X, graphs = {
        "columns": (np.hstack(crossed.tables), []),
        "views": (crossed.tables, []),
        "graph": (crossed.tables[0], crossed.graphs[1:]),
        "relations": (None, crossed.graphs),
        "views and graph": (crossed.tables, crossed.graphs[1:]),
    }[layout]
    edges = {"adjacency": [graph[OLD, OLD] for graph in graphs]} if graphs else {}
    links = {"adjacency_to_fitted": [graph[NEW, OLD] for graph in graphs]} if graphs else {}
    kind = IDCRNClustering if graphs else CCGLMultiViewClustering
    model = pickle.loads(pickle.dumps(kind(3, random_state=0).fit(select_rows(X, OLD), **edges)))
    listed = model.alternatives_
    assert len(listed) == 2 and sum(each.vote_fraction for each in listed) == pytest.approx(1)
    assert_array_equal(listed[0].labels, model.labels_)
    for truth, sources in zip(crossed.truths, expected_sources, strict=True):
        index = np.argmax([adjusted_rand_score(truth[OLD], each.labels) for each in listed])
        followed = model.follow_alternative(index)
        assert listed[index].sources == sources
        assert_array_equal(followed.labels_, listed[index].labels)
        assert_array_equal(followed.predict(select_rows(X, OLD), **edges), followed.labels_)
        assert_same_partition(truth[OLD], followed.labels_)
        assert_same_partition(truth[NEW], followed.predict(select_rows(X, NEW), **links), 0.9)
        if graphs:
            assert followed.graph_trust_ == (sources[-1] not in ("features", "view 0"))


@pytest.fixture(scope="module")
def ambiguous(crossed):
    X = np.hstack(crossed.tables)
    X[7] = np.nan
    with pytest.warns(UserWarning, match="only missing values"):
        return CCGLMultiViewClustering(3, random_state=0).fit(X), X


def test_following_is_reversible_and_keeps_blank_rows(ambiguous):
    model, X = ambiguous
    labels, followed = model.labels_.copy(), model.follow_alternative(1)
    restored = followed.follow_alternative(1)
    assert followed.labels_[7] == followed.cut_tree(5)[7] == -1
    assert_array_equal(model.labels_, labels)
    assert_array_equal(restored.labels_, labels)
    assert_allclose(restored.transform(X[8:]), model.transform(X[8:]), atol=1e-6)
    with pytest.raises(ValueError, match="index == 2"):
        model.follow_alternative(2)


def test_alternatives_share_the_saved_features(ambiguous, tmp_path):
    model = ambiguous[0]
    joblib.dump(model, tmp_path / "model")
    assert (tmp_path / "model").read_bytes().count(model._state.rows.features.tobytes()) == 1
    assert pickle.dumps(model).count(b"skdcr") == 1


def test_descriptions_and_plot_show_the_difference(ambiguous):
    model, X = ambiguous
    other = model.alternatives_[1].labels
    for cluster in describe_clusters(model, X, alternative=1):
        expected = pd.Series(model.labels_[other == cluster.cluster]).value_counts(normalize=True)
        assert cluster.overlaps == pytest.approx(expected.to_dict())
        assert "from the model's clusters" in str(cluster)
    ax = plot.alternatives(model, ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts] == list("012" * 4)


def test_clear_data_has_one_partition(crossed):
    X, A = crossed.tables[0], crossed.graphs[0]
    assert len(CCGLMultiViewClustering(3, random_state=0).fit(X).alternatives_) == 1
    [only] = IDCRNClustering(3, random_state=0).fit(X, adjacency=A).alternatives_
    assert only.vote_fraction == 1 and only.sources == ["features", "graph"]
    with pytest.raises(NotFittedError):
        IDCRNClustering().follow_alternative(0)


def test_a_view_that_the_user_excluded_gives_no_alternative(crossed):
    model = CCGLMultiViewClustering(3, view_weights=[1, 0], random_state=0).fit(crossed.tables)
    assert [each.sources for each in model.alternatives_] == [["view 0"]]


@pytest.mark.filterwarnings("error")
def test_alternatives_replace_the_warning_if_ids_pair_the_rows(crossed):
    table = pd.DataFrame(crossed.tables[0]).rename(index="n{}".format)
    graph = Graph(pd.DataFrame(crossed.graphs[1].toarray(), table.index, table.index))
    assert len(IDCRNClustering(3, random_state=0).fit(table, adjacency=graph).alternatives_) == 2
    with pytest.warns(UserWarning, match="alternatives_ lists.*Misordered rows"):
        IDCRNClustering(3, random_state=0).fit(crossed.tables[0], adjacency=crossed.graphs[1])

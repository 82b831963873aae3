"""Several kinds of edge, views beside a graph, and batches."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdcr import CCGLMultiViewClustering, Graph, IDCRNClustering, Views
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_accuracy
from skdcr.model_selection import WholeData, label_free_scorer

N = 600
Y = np.arange(N) % 4


def make_edges(groups, degree, share, seed):
    """Edges of which ``share`` stay inside a group, and the others go anywhere."""
    rng = np.random.default_rng(seed)
    same = (groups[:, None] == groups) * share * len(set(groups)) + 1 - share
    upper = sp.csr_array(np.triu(rng.random((N, N)) < same * degree / N, 1).astype(float))
    return upper + upper.T


def make_features(groups, separation, seed, width=12):
    rng = np.random.default_rng(seed)
    return separation * np.eye(width)[groups] + rng.normal(size=(len(groups), width))


X, GOOD, RANDOM = make_features(Y, 1.5, 0), make_edges(Y, 8, 0.7, 1), make_edges(Y, 60, 0, 2)


def make_idcrn(**parameters):
    return IDCRNClustering(4, random_state=0, **{"max_iter": 5} | parameters)


def test_a_random_relation_changes_nothing():
    model = make_idcrn().fit(X, adjacency=[RANDOM, Graph(GOOD)])
    assert_array_equal(model.relation_weights_, [0, 1])
    assert_array_equal(model.embedding_, make_idcrn().fit(X, adjacency=GOOD).embedding_)


@pytest.mark.parametrize(
    "table", [X, make_features(Y, 0, 0), None], ids=["features", "noise", "none"]
)
def test_relations_that_each_hold_part_of_the_answer(table):
    halves, parity = make_edges(Y // 2, 12, 0.9, 3), make_edges(Y % 2, 60, 0.8, 4)
    model = make_idcrn().fit(table, adjacency={"halves": halves, "parity": parity, "other": RANDOM})
    assert clustering_accuracy(Y, model.labels_) > 0.95
    assert model.relation_names_ == ["halves", "parity", "other"]
    assert model.relation_weights_[2] < 0.05 < model.relation_weights_[:2].min()


def test_many_small_relations_are_all_kept():
    ends = np.array(sp.triu(GOOD).nonzero())
    graph = Graph.from_edges(ends, N, relation=np.arange(ends.shape[1]) % 200)
    model = make_idcrn().fit(X, adjacency=graph)
    assert_allclose(model.relation_weights_, np.full(200, 1 / 200))
    assert clustering_accuracy(Y, model.labels_) > 0.95


def test_new_rows_use_each_relation():
    kinds = {"a": make_edges(Y // 2, 12, 0.9, 3), "b": make_edges(Y % 2, 40, 0.8, 4)}
    table = pd.concat(
        pd.DataFrame(np.array(graph.nonzero()).T + 1000).assign(kind=kind)
        for kind, graph in kinds.items()
    )
    nodes = pd.DataFrame(X, index=np.arange(N) + 1000)
    graph = Graph.from_edges(table[::-1], nodes.index[::-1], relation="kind")
    model = make_idcrn().fit(nodes[:450], adjacency=graph.loc[nodes.index[:450]])
    assert model.relation_names_ == ["a", "b"]
    placed = model.transform(nodes[450:], adjacency=graph)
    by_matrices = model.transform(
        X[450:],
        adjacency=[matrix[450:, 450:] for matrix in kinds.values()],
        adjacency_to_fitted=[matrix[450:, :450] for matrix in kinds.values()],
    )
    assert_allclose(placed, by_matrices, atol=1e-5)
    with_edges, alone = model.predict(nodes[450:], adjacency=graph), model.predict(nodes[450:])
    assert clustering_accuracy(Y[450:], with_edges) > clustering_accuracy(Y[450:], alone) + 0.15
    assert_array_equal(
        model.predict(nodes[:450], adjacency=graph.loc[nodes.index[:450]]), model.labels_
    )
    with pytest.raises(ValueError, match="fitted on the 2 relations"):
        model.predict(X, adjacency=GOOD)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_views_as_the_features_of_a_graph(missing):
    views = [
        make_features(Y // 2, 4, 1),
        make_features(Y % 2, 4, 2),
        100 * make_features(Y, 0, 3, 40),
    ]
    absent = np.random.default_rng(0).random(N)
    views[0][absent < missing] = views[1][absent > 1 - missing] = np.nan
    A = make_edges(Y, 10, 0.6, 1)
    model = make_idcrn().fit([view[:500] for view in views], adjacency=A[:500, :500])
    new = model.predict([view[500:] for view in views], adjacency_to_fitted=A[500:, :500])
    assert clustering_accuracy(Y, np.r_[model.labels_, new]) > 0.93
    assert model.view_weights_[2] < 0.1 < model.view_weights_[:2].min()
    assert len(model.preprocessing_) == 3
    model.set_params(view_weights=[3, 1, 0]).fit(views, adjacency=A)
    assert_allclose(model.view_weights_, [0.75, 0.25, 0])


def test_an_untrusted_graph_does_not_weigh_the_views():
    views = [make_features(Y // 2, 4, 1), make_features(Y % 2, 4, 2)]
    model = make_idcrn(graph_trust=0).fit(views, adjacency=make_edges(Y % 2, 10, 0.9, 1))
    assert_array_equal(model.view_weights_, make_idcrn().fit(views).view_weights_)


def test_relations_and_views_in_a_search(keyword):
    views = Views([X, make_features(Y, 1.5, 5)])
    for graph, settings in (
        ([GOOD, RANDOM], {"cv": WholeData(), "scoring": label_free_scorer}),
        (Graph([GOOD, RANDOM]), {"cv": 2}),
    ):
        search = GridSearchCV(
            make_pipeline(make_idcrn(max_iter=0)), {}, error_score="raise", **settings
        )
        assert clustering_accuracy(Y, search.fit(views, **{keyword: graph}).predict(views)) > 0.95
    with pytest.raises(ValueError, match=r"skdcr\.Graph\(\[\.\.\.\]\)"):
        search.fit(views, **{keyword: [GOOD, RANDOM]})


@pytest.fixture(params=[IDCRNClustering, CCGLMultiViewClustering])
def model(request):
    return request.param(4, max_iter=2, random_state=0)


@pytest.mark.parametrize("size", [3, 300])
def test_the_shift_between_batches_is_removed(model, size):
    batch = np.arange(N) // 200
    shifted = make_features(Y, 5, 0) + size * np.random.default_rng(1).normal(size=(3, 12))[batch]
    names = np.array(["x", "y", "z"])[batch]
    assert adjusted_rand_score(Y[:380], model.fit_predict(shifted[:380])) < 0.7
    model.fit(shifted[:380], batches=names[:380])
    assert_array_equal(model.predict(shifted[:380]), model.labels_)
    new = model.predict(shifted[380:], batches=names[380:])
    assert adjusted_rand_score(Y, np.r_[model.labels_, new]) > 0.97
    assert_array_equal(model.predict(shifted[380:400]), new[:20])
    with pytest.raises(ValueError, match="Batch 'z' has 2 rows"):
        model.predict(shifted[-2:], batches=names[-2:])


def test_batches_of_word_counts(model):
    counts, _, y = make_attributed_graph(
        N, n_features=700, n_words=40, separation=10, random_state=0
    )
    batch, rng = np.arange(N) % 2, np.random.default_rng(0)
    boilerplate = rng.poisson(1.5, (N, 700)) * (np.arange(700) // 30 == batch[:, None])
    shifted = sp.csr_array(counts + boilerplate)
    assert adjusted_rand_score(y, model.fit_predict(shifted)) < 0.7
    assert adjusted_rand_score(y, model.fit_predict(shifted, batches=batch)) > 0.95


def test_two_slides_in_a_search(keyword):
    rng = np.random.default_rng(0)
    spots, slide = rng.random((N, 2)), np.arange(N) % 2
    layers = (4 * spots[:, 0]).astype(int)
    genes = make_features(layers, 3, 0) + 4 * rng.normal(size=12) * slide[:, None]
    graph = Graph.from_coordinates(spots, groups=slide)
    arguments = {keyword: graph, keyword.replace("adjacency", "batches"): slide}
    for settings in ({"cv": 2}, {"cv": WholeData(), "scoring": label_free_scorer}):
        pipeline = make_pipeline(StandardScaler(), make_idcrn())
        search = GridSearchCV(pipeline, {}, error_score="raise", **settings).fit(genes, **arguments)
        assert adjusted_rand_score(layers, search.best_estimator_[-1].labels_) > 0.85


def test_bad_batches(model):
    for batches, message in (
        (Y[:9], "has 9 values"),
        (np.where(np.arange(N) == 3, None, Y), "blank in row 3"),
        (np.arange(N), "needs at least 5"),
        ("slide", "one value for each row"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(X, batches=batches)
    with pytest.raises(ValueError, match="fitted without batches"):
        model.fit(X).predict(X, batches=Y)

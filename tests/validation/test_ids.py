"""Inputs that carry ids are paired by id, and a mismatch is an error."""

import io
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdcr import CCGLMultiViewClustering, Graph, IDCRNClustering, Views, describe_clusters
from skdcr._validation.adjacency import read_graph
from skdcr._validation.ids import get_index_ids
from skdcr.datasets import make_attributed_graph, make_multiview
from skdcr.metrics import clustering_accuracy, modularity, neighborhood_score
from skdcr.model_selection import WholeData, label_free_scorer

N = 150
X, A, Y = make_attributed_graph(N, n_clusters=3, n_features=6, separation=3, random_state=0)
ORDER = np.random.default_rng(0).permutation(N)
NAMES = np.array([f"n{row}" for row in range(N)], dtype=object)
PLAIN, NAMED = pd.DataFrame(X), pd.DataFrame(X, index=NAMES)


def make_idcrn():
    return IDCRNClustering(3, assign_labels="kmeans", max_iter=0, random_state=0)


def make_ccgl(**parameters):
    return CCGLMultiViewClustering(3, max_iter=0, random_state=0, **parameters)


def make_edges(ids):
    return pd.DataFrame(np.asarray(ids)[np.array(A.nonzero()).T], columns=["source", "target"])


def make_square_frame(ids, order=ORDER):
    return pd.DataFrame(A.toarray(), ids, ids).iloc[order, order]


def make_node_table(ids, index=None):
    """As in the README: the ids are a column, and X is the table without it."""
    nodes = pd.DataFrame(X, index=index).assign(id=ids)
    return nodes.drop(columns="id"), Graph.from_edges(make_edges(ids), nodes=nodes["id"])


@pytest.mark.parametrize(
    ("table", "graph"),
    [
        (PLAIN, make_square_frame(range(N))),
        (PLAIN, nx.from_pandas_edgelist(make_edges(range(N))[::-1])),
        (PLAIN, make_square_frame(NAMES, slice(None))),
        (PLAIN, make_square_frame(pd.MultiIndex.from_arrays([NAMES, Y]), slice(None))),
        (PLAIN.set_axis(ORDER), make_square_frame(ORDER, ORDER.argsort())),
        (NAMED, Graph.from_edges(make_edges(NAMES), nodes=NAMES[ORDER])),
        (NAMED, Graph.from_edges(make_edges(NAMES)[::-1])),
        (NAMED, Graph(make_square_frame(NAMES))),
        (PLAIN.rename_axis("id"), Graph.from_edges(make_edges(range(N)), nodes=pd.Series(ORDER))),
        (PLAIN, pd.read_csv(io.StringIO(make_square_frame(range(N)).to_csv()), index_col=0)),
        (PLAIN, Graph.from_edges(make_edges(range(1, N + 1)), nodes=range(1, N + 1))),
        (PLAIN.set_axis(2 * ORDER), Graph.from_edges(make_edges(NAMES), nodes=list(NAMES))),
        make_node_table(ORDER),
        make_node_table(ORDER + 1, index=2 * ORDER),
        make_node_table(NAMES, index=np.arange(N) % 50),
    ],
)
def test_a_graph_is_put_in_the_order_of_x(table, graph):
    assert not (read_graph(graph, get_index_ids(table), N)[0].adjacency != A).nnz


def test_a_table_that_was_sorted_after_the_graph_was_built():
    table, graph = make_node_table(NAMES)
    aligned = read_graph(graph, get_index_ids(table.iloc[ORDER]), N)[0]
    assert not (aligned.adjacency != A[ORDER][:, ORDER]).nnz


@pytest.mark.parametrize(
    ("table", "graph", "message"),
    [
        (
            NAMED.rename({"n7": "x"}),
            make_square_frame(NAMES),
            r"1 only in X: \['x'\].*\['n7'\].*reindex",
        ),
        (PLAIN, make_square_frame(range(1, N + 1)), rf"\[0\].*\[{N}\]"),
        (NAMED[1:], make_square_frame(NAMES), r"only in the graph: \['n0'\].*graph\.loc"),
        (NAMED.rename(index=str.upper), make_square_frame(NAMES), "differ only in case"),
        (PLAIN, make_square_frame(list(map(str, range(N)))), "integer and string"),
        (NAMED.rename({"n7": "n8"}), make_square_frame(NAMES), r"Duplicate ids in X: \['n8'\]"),
        (PLAIN, Graph.from_edges(make_edges(range(N)), nodes=ORDER), "row numbers or node ids"),
        (X, Graph.from_edges(make_edges(NAMES)), "not certain which row"),
        (NAMED, make_square_frame(NAMES).rename(columns={"n1": "x"}), "the matrix's columns"),
    ],
)
def test_ids_that_do_not_match(table, graph, message):
    with pytest.raises(ValueError, match=message):
        make_idcrn().fit(table, adjacency=graph)


def test_scores_and_descriptions_follow_ids():
    model = make_idcrn().fit(NAMED, adjacency=make_square_frame(NAMES))
    assert_array_equal(model.labels_, make_idcrn().fit_predict(X, adjacency=A))
    labels = pd.Series(model.labels_, NAMES)
    assert modularity(make_square_frame(NAMES), labels) == pytest.approx(model.modularity_)
    assert neighborhood_score(
        NAMED, labels[::-1], adjacency=make_square_frame(NAMES)
    ) == pytest.approx(neighborhood_score(X, model.labels_, adjacency=A))
    for straight, shuffled in zip(
        describe_clusters(model, NAMED), describe_clusters(model, NAMED.iloc[ORDER]), strict=True
    ):
        assert (
            straight.example_labels == shuffled.example_labels == [*NAMES[ORDER][shuffled.examples]]
        )
        assert_allclose(*([f.effect for f in c.features] for c in (straight, shuffled)), rtol=1e-5)
    with pytest.raises(ValueError, match="only in the fitted rows"):
        describe_clusters(model, NAMED[1:])


def test_views_are_aligned_and_results_keep_the_index():
    tables, y = make_multiview(N, n_clusters=3, separation=6, random_state=0)
    first, second, third = (pd.DataFrame(view, NAMES) for view in tables)
    model = make_ccgl().set_output(transform="pandas")
    shuffled = [first, second[::-1], third.iloc[ORDER]]
    assert_array_equal(model.fit_transform(shuffled), make_ccgl().fit_transform(tables))
    for result in (model.fit_transform, model.transform, model.predict_membership):
        assert list(result(shuffled).index) == list(NAMES)
    with pytest.raises(ValueError, match=r"\['n0'\].*on_missing='allow'"):
        model.fit([first, second[1:], third])
    joined = Views([first[20:], second[:-20][::-1], third], on_missing="allow")
    assert list(joined.views[2].index[: N - 20]) == list(NAMES[20:])
    labels = pd.Series(model.fit_predict(joined), joined.views[0].index)
    assert clustering_accuracy(y, labels[NAMES]) > 0.95
    with pytest.raises(ValueError, match="differ only in case"):
        Views([first, second.rename({"n1": "N1"})], on_missing="allow")


@pytest.mark.parametrize("ids", [NAMES, ORDER + 1000])
def test_new_rows_from_a_graph_that_covers_the_fitted_ones(ids):
    table, old, new = pd.DataFrame(X, index=ids), slice(100), slice(100, None)
    whole = Graph.from_edges(make_edges(ids), nodes=ids[::-1])
    model = pickle.loads(pickle.dumps(make_idcrn().fit(table[old], adjacency=whole.loc[ids[old]])))
    expected = model.transform(X[new], adjacency=A[new, new], adjacency_to_fitted=A[new, old])
    assert_allclose(model.transform(table[new], adjacency=whole), expected, atol=1e-6)
    links = pd.DataFrame(A[new, old].toarray(), ids[new], ids[old]).iloc[::-1, ::-1]
    for labelled in (links, links.loc[:, links.any()]):
        found = model.transform(table[new], adjacency=A[new, new], adjacency_to_fitted=labelled)
        assert_allclose(found, expected, atol=1e-6)
    in_order = Graph.from_edges(make_edges(ids), nodes=ids)
    assert_allclose(model.transform(PLAIN[new].to_numpy(), adjacency=in_order), expected, atol=1e-6)
    assert (model.predict(table[:60], adjacency=whole) == model.labels_[:60]).mean() > 0.95
    with pytest.raises(ValueError, match="Index X by id"):
        model.predict(PLAIN[:7], adjacency=whole)
    with pytest.raises(ValueError, match="none is a fitted row"):
        make_idcrn().fit(PLAIN[old]).predict(table[new], adjacency=whole)
    with pytest.raises(ValueError, match="does not know which"):
        make_idcrn().fit(X[old]).predict(table[new], adjacency=whole)


def test_new_nodes_of_a_graph_without_features():
    graph = Graph.from_edges(make_edges(NAMES), nodes=NAMES)
    model = make_idcrn().fit(graph[:120])
    assert clustering_accuracy(Y, model.predict(graph)) > 0.9
    new = model.predict(pd.DataFrame(index=NAMES[120:]), adjacency=graph)
    assert clustering_accuracy(Y, np.r_[model.labels_, new]) > 0.9
    assert_array_equal(make_idcrn().fit([graph, graph]).relation_weights_, [0.5, 0.5])


def test_new_rows_among_numbered_nodes():
    model = make_idcrn().fit(PLAIN[:100], adjacency=A[:100, :100])
    expected = model.transform(X[100:], adjacency=A[100:, 100:], adjacency_to_fitted=A[100:, :100])
    assert_allclose(model.transform(PLAIN[100:], adjacency=Graph(A)), expected, atol=1e-6)


def test_graphs_as_precomputed_views():
    model, graph = make_ccgl(affinity="precomputed"), Graph(make_square_frame(NAMES, slice(None)))
    assert_array_equal(model.fit_predict(graph), model.fit_predict(A))
    assert_array_equal(model.fit_predict([graph, graph[ORDER]]), model.fit_predict([A, A]))


def test_indexing_a_graph_by_ids():
    graph = Graph.from_edges(make_edges(NAMES), nodes=NAMES)
    for part in (graph[NAMES[ORDER[:9]]], graph.loc[pd.Index(NAMES[ORDER[:9]])], graph[ORDER[:9]]):
        assert part.nodes == list(NAMES[ORDER[:9]])
        assert not (part.adjacency != A[ORDER[:9]][:, ORDER[:9]]).nnz
    with pytest.raises(KeyError, match="stranger"):
        graph[["stranger"]]
    with pytest.raises(IndexError, match=r"graph\.loc"):
        graph[[1000]]


@pytest.mark.parametrize(
    ("table", "graph", "cv"),
    [
        (NAMED, Graph(make_square_frame(NAMES)), KFold(2, shuffle=True, random_state=0)),
        (PLAIN, Graph(make_square_frame(range(N))), KFold(2)),
        (
            PLAIN,
            Graph(make_square_frame(NAMES, slice(None))),
            KFold(2, shuffle=True, random_state=0),
        ),
        (*make_node_table(ORDER), KFold(2)),
        (NAMED, make_square_frame(NAMES, slice(None)), KFold(2, shuffle=True, random_state=0)),
        (NAMED, make_square_frame(NAMES), WholeData()),
        (X, nx.from_scipy_sparse_array(A), KFold(2, shuffle=True, random_state=0)),
        (X, nx.from_scipy_sparse_array(A, create_using=nx.MultiGraph), KFold(2)),
        (X, nx.from_scipy_sparse_array(sp.triu(A), create_using=nx.DiGraph), WholeData()),
        (X, Graph(torch.tensor(A.toarray()).to_sparse()), KFold(2)),
    ],
)
def test_searches_see_the_same_graph(table, graph, cv, keyword):
    def score(table, graph):
        search = GridSearchCV(
            make_idcrn(), {"n_clusters": [3]}, cv=cv, refit=False, error_score="raise"
        )
        return search.fit(table, adjacency=graph).cv_results_["mean_test_score"]

    assert_allclose(score(table, graph), score(X, Graph(A)))


def test_a_pipeline_takes_any_graph(keyword):
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), make_idcrn())
    expected = pipeline.fit_predict(NAMED, **{keyword: A})
    named = nx.from_pandas_edgelist(make_edges(NAMES)[::-1])
    for graph in (make_square_frame(NAMES), named, torch.tensor(A.toarray()).to_sparse()):
        assert_array_equal(pipeline.fit_predict(NAMED, **{keyword: graph}), expected)


def test_a_search_over_precomputed_views(keyword):
    tables, y = make_multiview(N, n_clusters=3, separation=6, random_state=0)
    kernels = Views([rbf_kernel(view) for view in tables])
    for settings in ({"cv": 2}, {"cv": WholeData(), "scoring": label_free_scorer}):
        model = make_pipeline(make_ccgl(affinity="precomputed"))
        search = GridSearchCV(model, {}, error_score="raise", **settings).fit(kernels)
        assert clustering_accuracy(y, search.predict(kernels)) > 0.95
    frames = [pd.DataFrame(kernel, NAMES, NAMES) for kernel in kernels]
    shuffled = [frames[0], frames[1].iloc[ORDER, ORDER], frames[2].iloc[ORDER, ::-1]]
    assert_array_equal(model.fit_predict(shuffled), search.predict(kernels))


@pytest.mark.parametrize("n", [30, 400])
@pytest.mark.parametrize("width", [2, 200])
def test_distances_are_refused_and_similarities_are_not(n, width):
    points = make_attributed_graph(n, n_features=width, separation=6, random_state=0)[0]
    points[1] = points[0]
    for metric in ("euclidean", "sqeuclidean", "cosine", "cityblock"):
        distances = pairwise_distances(points, metric=metric)
        with pytest.raises(ValueError, match=r"looks like distances.*np\.exp"):
            Graph(distances)
    with pytest.raises(ValueError, match="view 1 looks like distances"):
        make_ccgl(affinity="precomputed").fit([rbf_kernel(points), distances])
    rng = np.random.default_rng(0)
    sizes, side = rng.lognormal(size=n), np.arange(n) % 3
    for similar in (
        rbf_kernel(points),
        1 + cosine_similarity(points).clip(-1),
        1 / (1 + distances),
        rng.random((n, n)),
        np.outer(sizes, sizes),
        np.ones((n, n)),
        (side[:, None] != side) * rng.random((n, n)),
    ):
        assert len(Graph(similar * (1 - np.eye(n)))) == n


NODES = ["Ash", "Birch", "Cedar"]
EXPECTED = [[0, 2, 0], [0, 0, 3], [0, 0, 0]]


def make_table(*names):
    return pd.DataFrame([["Ash", "Birch", 2], ["Birch", "Cedar", 3]], columns=names)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("table", "keywords"),
    [
        (make_table("Source", "Target", "Weight").iloc[:, ::-1].assign(Id=[1, 2]), {}),
        (make_table("from", "to", "weights").assign(note="x"), {}),
        (make_table("\ufeffsource", " target", " weight"), {}),
        (make_table("u", "v", "weight").iloc[:, ::-1], {"source": "u"}),
        (make_table("u", "v", "weight").astype(str).reindex([0, 5, 1]), {"target": "v"}),
        (
            pl.DataFrame(
                {"a": ["Ash", "Birch", None], "b": ["Birch", "Cedar", ""], "Weight": [2, 3, None]}
            ),
            {},
        ),
        ([("Ash", "Birch", {"weight": 2}), ("Birch", "Cedar", {"weight": 3})], {}),
    ],
)
def test_edge_tables_as_people_write_them(table, keywords):
    assert_array_equal(Graph.from_edges(table, NODES, **keywords).adjacency.toarray(), EXPECTED)


def test_a_numeric_column_is_not_dropped_without_a_word(recwarn):
    table = make_table("source", "target", "calls")
    assert Graph.from_edges(table, NODES, weights=False).adjacency.sum() == 2 and not recwarn
    with pytest.warns(UserWarning, match="weights='calls'"):
        Graph.from_edges(table, NODES)


@pytest.mark.parametrize(
    ("listed", "nodes", "message"),
    [
        ([("Ash", "Birch")] * 9 + [("Ash", "CEDAR")], NODES, "'CEDAR' and 'Cedar' differ only"),
        ([("Ash", " Cedar")], NODES, "spaces"),
        ([(1.0, 2.0)], ["1", "2"], "integer and string"),
        ([("w", "x"), ("x", "y"), ("x", "z")], NODES, "3 of the 3 edges.*other ids"),
        ([("Ash", "Birch", 1), ("Ash", "Cedar", "heavy")], NODES, r"Row 1 .*'Cedar'.*'heavy'"),
        (make_table("a", "b", "weight").assign(weight=[1, None]), NODES, "Row 1 .*nan"),
        (list(nx.MultiGraph([(0, 1), (0, 1), (1, 2)]).edges), 3, "edge keys"),
    ],
)
def test_edges_are_not_lost_silently(listed, nodes, message):
    with pytest.raises(ValueError, match=message):
        Graph.from_edges(listed, nodes, on_unknown="drop")


def test_networkx_edges():
    multi = nx.MultiGraph([(0, 1), (0, 1), (1, 2), (2, 2)])
    for view in (multi.edges, multi.edges(keys=True), multi.edges(keys=True, data=True)):
        assert_array_equal(Graph.from_edges(view, 3).adjacency.data, [2, 1, 1])
    assert_array_equal(Graph.from_networkx(multi).adjacency.toarray(), nx.to_numpy_array(multi))


@pytest.mark.parametrize("groups", [None, np.arange(N) % 2])
def test_a_graph_from_coordinates(groups):
    distances = pairwise_distances(X[:, :2]) + 1e9 * np.eye(N)
    if groups is not None:
        distances += 1e9 * (groups[:, None] != groups)
    near = distances <= np.sort(distances)[:, 3:4]
    graph = Graph.from_coordinates(NAMED.iloc[:, :2], 4, groups)
    assert_array_equal(graph.adjacency.toarray(), near | near.T)
    assert graph.nodes == list(NAMES)


def test_coordinates_with_ties_and_tiny_groups():
    grid = np.indices((15, 10)).reshape(2, -1).T
    straight, shuffled = (Graph.from_coordinates(g).adjacency for g in (grid, grid[ORDER]))
    assert not (straight[ORDER][:, ORDER] != shuffled).nnz
    equal = Graph.from_coordinates(np.zeros((12, 2)), 3, ["a"] * 11 + ["b"]).adjacency
    assert not equal.diagonal().any() and equal.sum(1)[:11].min() >= 3 and not equal[[11]].nnz

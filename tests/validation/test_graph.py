import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold, train_test_split

from skdcr import Graph, IDCRNClustering, Views
from skdcr._validation.folds import extract_square_block

NODES = ["c", "a", "b", "lonely"]
EXPECTED = [[0, 0, 0, 0], [0, 0, 3, 0], [5, 0, 0, 0], [0, 0, 0, 0]]
TABLE = {"source": ["a", "b", "a"], "target": ["b", "c", "b"], "weight": [1, 5, 2]}


@pytest.mark.parametrize(
    ("edges", "keywords"),
    [
        (pd.DataFrame(TABLE), {}),
        (pd.DataFrame(TABLE).iloc[:, ::-1].assign(note="x"), {}),
        (pl.DataFrame(TABLE), {}),
        (pd.DataFrame(TABLE).set_axis(["u", "v", "n"], axis=1), {"weights": "n"}),
        (list(zip(*TABLE.values(), strict=True)), {}),
        (np.array([TABLE["source"], TABLE["target"]]), {"weights": TABLE["weight"]}),
        (np.array([TABLE["source"], TABLE["target"]]).T, {"weights": torch.tensor([1, 5, 2])}),
        ([*zip(*TABLE.values(), strict=True), ("a", "stranger", 9)], {"on_unknown": "drop"}),
    ],
)
def test_edges_align_with_nodes_and_add_up(edges, keywords):
    assert_array_equal(
        Graph.from_edges(edges, pd.Index(NODES), **keywords).adjacency.toarray(), EXPECTED
    )


def test_edge_index_and_networkx():
    edge_index = torch.tensor([[1, 2], [2, 0]])
    assert_array_equal(
        Graph.from_edges(edge_index, 4, weights=[3, 5]).adjacency.toarray(), EXPECTED
    )
    multi = nx.MultiDiGraph()
    multi.add_weighted_edges_from(zip(*TABLE.values(), strict=True))
    assert_array_equal(Graph.from_networkx(multi, NODES).adjacency.toarray(), EXPECTED)


@pytest.mark.parametrize(
    ("edges", "nodes", "keywords", "message"),
    [
        ([("a", "z")], NODES, {}, r"\['z'\].*on_unknown"),
        ([(1, 2)], ["1", "2"], {"on_unknown": "drop"}, "integer and string"),
        (np.array([[0, 1], [1, -1], [0, 7]]), 3, {}, "not in nodes"),
        ([], ["a", "a"], {}, r"Duplicate node ids: \['a'\]"),
        ([], ["a", None], {}, "position 1 is null"),
        ([], pd.Series([1, None], dtype="Int64"), {}, "position 1 is null"),
        ([], [1.0, np.nan], {}, "position 1 is null"),
        ([("a", "b", -1), ("a", "b", 2)], NODES, {}, "negative"),
        ([("a", "b")], NODES, {"weights": [1, 2]}, "weights of shape"),
        (np.array([[0, 1], [2, 3]]), 4, {}, "rows or in columns"),
        (pd.DataFrame({"u": [0], "v": [1], "w": [2]}), 3, {}, "source="),
    ],
)
def test_bad_edges(edges, nodes, keywords, message):
    with pytest.raises(ValueError, match=message):
        Graph.from_edges(edges, nodes, **keywords)


def test_ids_are_aligned_or_refused(graph_data):
    X, A, _ = graph_data
    model = IDCRNClustering(4, max_iter=0, random_state=0)
    expected = model.fit_transform(X, adjacency=A)
    ids = [f"n{row}" for row in range(400)]
    table, square = pd.DataFrame(X.toarray(), index=ids), pd.DataFrame(A.toarray(), ids, ids)
    named = nx.from_pandas_edgelist(
        pd.DataFrame(np.array(ids)[np.array(A.nonzero()).T][::-1]), 0, 1
    )
    for features, graph in (
        (X, nx.from_scipy_sparse_array(A)),
        (table, named),
        (table, square.iloc[:, ::-1]),
        (table, square.iloc[::-1]),
    ):
        assert_array_equal(model.fit_transform(features, adjacency=graph), expected)
    for features, graph, message in (
        (X, named, "from_networkx"),
        (X, nx.relabel_nodes(named, lambda node: int(node[1:])), "from_networkx"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(features, adjacency=graph)


def test_containers_split_by_sample(graph_data):
    X, A, _ = graph_data
    views = Views([X, pd.DataFrame(X.toarray())])
    graph, _, views, _, rows, _ = train_test_split(Graph(A), views, np.arange(400), random_state=0)
    assert_array_equal(graph.adjacency.toarray(), A.toarray()[np.ix_(rows, rows)])
    assert_array_equal(views.views[0].toarray(), X.toarray()[rows])
    assert_array_equal(views.views[1].index, rows)


@pytest.mark.parametrize("n_splits", [2, 3, 5, 7, 10])
def test_a_fold_is_recovered_from_its_rows(graph_data, n_splits):
    A = graph_data[1]
    for train, _ in KFold(n_splits).split(A):
        assert not (extract_square_block(A[train])[0] != A[train][:, train]).nnz


def test_slices_that_cannot_be_recovered(graph_data):
    A = graph_data[1]
    for sliced in (
        A[::2],
        sp.triu(A, format="csr")[:320],
        sp.block_diag([A, A], format="csr")[:400],
    ):
        with pytest.raises(ValueError, match=r"skdcr\.Graph"):
            extract_square_block(sliced)

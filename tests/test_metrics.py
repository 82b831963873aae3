import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import f1_score

from skdcr.metrics import clustering_f1, clustering_report, modularity, neighborhood_score


def test_scores_by_hand():
    report = clustering_report(list("aaabbc"), [5, 5, 7, 7, 7, 7])
    assert report["accuracy"] == pytest.approx(4 / 6)
    assert report["f1"] == pytest.approx(f1_score(list("aaabbc"), list("aabbbb"), average="macro"))
    assert clustering_report([0, 0, 1], [1, 1, 0]) == pytest.approx(
        dict.fromkeys(["accuracy", "nmi", "ari", "f1"], 1)
    )


@pytest.mark.parametrize("seed", range(10))
def test_f1_ignores_cluster_numbers(seed):
    rng = np.random.default_rng(seed)
    truth, found = rng.integers(4, size=(2, 12))
    assert clustering_f1(truth, found) == pytest.approx(
        clustering_f1(truth, rng.permutation(4)[found])
    )


def test_modularity_matches_networkx():
    graph = nx.karate_club_graph()
    A, clubs = nx.to_scipy_sparse_array(graph), np.array([graph.nodes[n]["club"] for n in graph])
    expected = nx.community.modularity(
        graph, [np.flatnonzero(clubs == club) for club in set(clubs)]
    )
    assert modularity(A, clubs) == modularity(sp.triu(A), clubs) == pytest.approx(expected)
    assert modularity(A, clubs, sample_weight=np.arange(34) < 20) == pytest.approx(
        modularity(A[:20, :20], clubs[:20])
    )
    assert modularity(0 * A, clubs) == 0


def test_neighborhood_score(graph_data, view_data):
    X, A, y = graph_data
    alone = neighborhood_score(X, y)
    assert neighborhood_score(X, y, adjacency=A) == pytest.approx((alone + modularity(A, y)) / 2)
    assert alone > 0.1 > 0.03 > abs(neighborhood_score(X, y[::-1]))
    views, y = view_data
    assert neighborhood_score(views, y) == pytest.approx(
        np.mean([neighborhood_score(v, y) for v in views])
    )

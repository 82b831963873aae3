import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.stats import entropy, norm
from sklearn.metrics import mutual_info_score
from torch.testing import assert_close

from skdcr._backend.random import Random
from skdcr._backend.sparse import Sparse
from skdcr._graphs.modularity import compute_edge_fractions
from skdcr._neighbors.index import (
    symmetrize_graph,
)
from skdcr._neighbors.near_duplicates import link_distinct_neighbors
from skdcr._partition import whitening
from skdcr._partition.evidence import Evidence, ScoredTable, draw_in_proportion
from skdcr._partition.search import select_best_restart
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import evidence_score, modularity
from tests.tensors import (
    CLUSTERS,
    CPU,
    GRAPH,
    TABLE,
    A,
    Y,
    measure_labels,
)


@pytest.mark.parametrize(("k", "width"), [(3, 8), (9, 4)])
def test_the_gain_is_the_log_ratio_of_covariances(k, width, monkeypatch):
    monkeypatch.setattr(whitening, "RIDGE", 0)
    monkeypatch.setattr(whitening, "LENGTH_LIMIT", 1e9)
    X, _, y = make_attributed_graph(
        500, n_clusters=k, n_features=width, weights=range(1, k + 1), random_state=0
    )
    residuals = X - np.array([X[y == c].mean(0) for c in range(k)])[y]
    total, within = (np.linalg.slogdet(np.cov(rows.T))[1] for rows in (X, residuals))
    mixing = np.eye(width) + 0.3 * np.random.default_rng(0).normal(size=(width, width))
    for found in (measure_labels(y, X), measure_labels(y, X @ mixing)):
        assert float(found.gains) == pytest.approx((total - within) / 2, abs=2e-3)
        assert float(found.entropy) == pytest.approx(entropy(np.bincount(y)))


def test_outliers_and_constant_directions_gain_a_bounded_amount():
    X = np.random.default_rng(0).normal(size=(1000, 10))
    outliers, halves = (np.arange(1000) < 3).astype(int), np.arange(1000) % 2
    assert float(measure_labels(outliers, X + 30 * outliers[:, None]).gains) < 0.2
    assert 2 < float(measure_labels(halves, np.c_[X, 2 * halves]).gains) < 2.5


@pytest.mark.parametrize(("n", "tolerance"), [(300, 1e-9), (30_000, 0.02)])
def test_the_edge_measures(n, tolerance):
    _, A, y = make_attributed_graph(n, weights=[5, 3, 1, 1], random_state=0)
    found, (first, second) = measure_labels(y, A=A), A.nonzero()
    assert float(found.inside - found.expected) == pytest.approx(modularity(A, y), abs=tolerance)
    information = mutual_info_score(y[first], y[second])
    assert float(found.information) == pytest.approx(information, abs=tolerance)


def test_draws_follow_the_weights():
    drawn = draw_in_proportion(torch.tensor([1.0, 0, 3]).repeat(500), 800, Random(0, CPU))
    assert_allclose((drawn % 3).bincount() / 800, [0.25, 0, 0.75], atol=0.03)


def test_a_partition_with_an_empty_cluster_loses():
    _, A, y = make_attributed_graph(200, n_clusters=2, homophily=1, random_state=0)
    random = Random(0, CPU)
    points = torch.eye(2)[y] + 0.01 * random.normal(200, 2)
    candidates = torch.tensor([[[1.0, 0], [0, 1], [-9, -9]], [[1, 0], [0.01, 1], [-0.01, 1]]])
    evidence = Evidence([], Sparse.from_scipy(A, CPU), 3, random)
    assert len(select_best_restart(points, candidates, evidence).labels.unique()) == 3


def test_the_public_score_falls_as_labels_are_spoiled(graph_data, view_data):
    (X, A, y), (views, classes), rng = graph_data, view_data, np.random.default_rng(0)
    for data, edges, truth in ((X, A, y), (None, A, y), (X, None, y), (views, None, classes)):
        draws, noise = rng.random(len(truth)), rng.permutation(truth)
        scores = [
            evidence_score(data, np.where(draws < share, noise, truth), adjacency=edges)
            for share in (0, 0.2, 0.5, 1)
        ]
        assert scores == sorted(set(scores), reverse=True)


def test_rows_without_weight_do_not_count(graph_data):
    X, A, y = graph_data
    kept = np.arange(400) < 300
    spoiled = np.where(kept, y, y[::-1])
    assert evidence_score(X, spoiled, adjacency=A, sample_weight=kept) == pytest.approx(
        evidence_score(X[:300], y[:300], adjacency=A[:300, :300]), abs=0.02
    )
    with pytest.raises(ValueError, match="sample_weight"):
        evidence_score(X, y, sample_weight=0 * y)


@pytest.mark.parametrize(("graph", "given"), [(None, False), (GRAPH, False), (GRAPH, True)])
def test_the_three_forms_of_the_evidence(graph, given, random):
    evidence = Evidence([TABLE], graph, 4, random, given=given, table_weights=torch.tensor([0.5]))
    labels = CLUSTERS[None, evidence.rows]
    measures = map(float, evidence.measure_partitions(labels, 4))
    gain, entropy, n_used, information, inside, expected, crossing = measures
    assert crossing == 0
    if given:
        rest = 2.2 * np.log1p(A.nnz / 400 * information) - entropy
    elif graph is None:
        rest = -entropy
    else:
        rest = 4 * information + 4 * np.log1p(0.02 / ((1 - inside) / (1 - expected) + 0.001))
    assert n_used == 4 and float(evidence(labels, 4)) == pytest.approx(gain / 2 + rest)
    assert float(evidence.exclude_tables()(labels, 4)) == pytest.approx(rest)
    assert_close(evidence.tables[0].mean(0), torch.zeros(6))


def test_rounding_noise_crosses_a_cut_along_a_discrete_column(random):
    flags, others = (torch.arange(512) // size % 2 for size in (1, 2))
    points = torch.stack([flags, others], 1).float()
    table = ScoredTable(points, torch.ones(512, dtype=torch.bool), torch.tensor([0.25, 0]).diag())
    graph = symmetrize_graph(link_distinct_neighbors(points, 4, 4, random).weights)
    evidence = Evidence([table], graph, 2, random)
    measures = evidence.measure_partitions(torch.stack([flags, others])[:, evidence.rows], 2)
    assert measures.inside.tolist() == [1, 1]
    # Two rows' noise has a variance of 0.5, and crosses if it is over half the gap of one.
    assert measures.crossing.tolist() == [pytest.approx(norm.sf(0.5 / 0.5**0.5), abs=0.04), 0]
    scores = evidence.score(measures) - evidence.compute_gain(measures)
    assert scores[1] - scores[0] > 10


def test_chance_gains_and_row_weights(random):
    evidence = Evidence([TABLE], None, 4, random)
    gains = evidence.measure_partitions(random.integers(4, 300, 200), 4).gains
    assert float(gains.mean()) == pytest.approx(float(evidence.compute_chance_gains(4)), rel=0.1)
    weights = (Y < 2).astype(float)
    evidence = Evidence([TABLE], GRAPH, 4, random, row_weights=torch.tensor(weights))
    measures = evidence.measure_partitions(CLUSTERS[None, evidence.rows], 4)
    assert_allclose(
        [measures.inside[0], measures.expected[0]], compute_edge_fractions(A, Y, weights)
    )
    assert float(measures.entropy) == pytest.approx(np.log(2), abs=0.02)
    assert evidence.edges_per_row == A[Y < 2][:, Y < 2].nnz / 2 / weights.sum()

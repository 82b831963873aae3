import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from skdcr._backend.sparse import Sparse
from skdcr._graphs.assortativity import is_assortative, measure_assortativity, split_edges
from skdcr._graphs.modularity import compute_edge_fractions, compute_mean_modularity
from skdcr._pipeline.relations import blend_relations
from skdcr.datasets import make_attributed_graph
from tests.tensors import (
    ALL_OBSERVED,
    CLUSTERS,
    CPU,
    GRAPH,
    POINTS,
    A,
    X,
    Y,
    find_nearest,
)


def test_mean_modularity_skips_empty_graphs():
    empty, weights = sp.csr_array(A.shape), np.arange(200.0)
    inside, expected = compute_edge_fractions(A, Y, weights)
    assert compute_mean_modularity([A, empty], Y, weights) == pytest.approx(inside - expected)
    assert (
        compute_mean_modularity([empty], Y) is None
        and compute_mean_modularity([A], Y, 0 * weights) == 0
    )


def test_rows_without_values_do_not_count_as_alike(random):
    observed, noise = CLUSTERS > 1, random.normal(200, 4)
    assert measure_assortativity(GRAPH, noise + 5 * ~observed[:, None], observed) == 0


def test_assortativity_is_zero_by_chance_and_grows_with_homophily(random):
    graphs = [
        make_attributed_graph(600, n_features=4, separation=8, homophily=h, random_state=0)
        for h in (0, 0.6, 1)
    ]
    arguments = [
        (Sparse.from_scipy(A, CPU), torch.tensor(X + 5).float(), torch.ones(600, dtype=torch.bool))
        for X, A, _ in graphs
    ]
    by_chance, weak, strong = (measure_assortativity(*given) for given in arguments)
    assert by_chance == 0 < weak < strong / 2
    links = A.toarray() / np.sqrt(np.outer(A.sum(1), A.sum(1)).clip(1))
    shares = links.sum(1) / links.sum()
    rows = normalize(X / X.std(0))
    rows -= shares @ rows
    rows /= np.sqrt(shares @ rows**2)
    correlations = np.linalg.eigvalsh(rows.T @ links @ rows / links.sum()).clip(0)
    noise = np.linalg.norm(links) / links.sum() * (2 * 6**0.5 + 4)
    expected = (correlations**2 - noise**2).clip(0).sum()
    assert measure_assortativity(GRAPH, POINTS, ALL_OBSERVED) == pytest.approx(expected, rel=1e-3)
    assert not any(is_assortative(GRAPH, random.normal(200, 4), ALL_OBSERVED) for _ in range(30))
    assert is_assortative(GRAPH, 0.6 * POINTS + random.normal(200, 6), ALL_OBSERVED)
    kept, held_out = (part.to_scipy() for part in split_edges(GRAPH, random.integers(2**30, 200)))
    assert not (kept + held_out != A).nnz and not (kept != kept.T).nnz
    assert held_out.nnz / A.nnz == pytest.approx(0.2, abs=0.04)


def test_edge_shares_and_the_blend_of_relations(random):
    weights = np.random.default_rng(0).random(200)
    dense = A.toarray() * np.outer(weights, weights)
    between = np.eye(4)[Y].T @ dense @ np.eye(4)[Y] / dense.sum()
    assert_allclose(
        compute_edge_fractions(A, Y, weights), [np.trace(between), (between.sum(1) ** 2).sum()]
    )
    other = (find_nearest(X).to_scipy() + find_nearest(X).to_scipy().T).tocsr()
    parts = [g.toarray() / np.sqrt(np.outer(g.sum(1), g.sum(1)).clip(1)) for g in (A, other)]
    expected = 0.75 * parts[0] + 0.25 * parts[1]
    blended = blend_relations([A, A, other], np.array([0.75, 0, 0.25]))
    assert_allclose(blended.graph.toarray() * blended.unit, expected, rtol=1e-5)

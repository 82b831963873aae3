import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from torch.testing import assert_close

from skdcr._backend.kmeans import (
    compute_closeness,
    count_cluster_sizes,
    find_nearest_centers,
    fit_kmeans,
    initialize_centers,
    run_lloyd,
)
from skdcr._backend.random import Random
from skdcr._backend.sparse import Sparse, group_means
from skdcr._partition.evidence import Evidence, ScoredTable
from skdcr._partition.search import assign_restarts, merge_centers, select_best_restart
from skdcr.datasets import make_attributed_graph
from tests.tensors import (
    POINTS,
)


def test_kmeans_reaches_sklearns_inertia(random):
    X = make_blobs(500, centers=7, random_state=1)[0].astype(np.float32)
    points = torch.tensor(X)
    inertia = torch.cdist(points, fit_kmeans(points, 7, random)).amin(1).square().sum()
    assert inertia <= 1.01 * KMeans(7, n_init=10, random_state=0).fit(X).inertia_


def test_merging_joins_the_closest_directions():
    centers = torch.tensor([[1.0, 0.1], [0, 1], [1, -0.1], [-1, 0]])
    merged = merge_centers(centers, centers[None], 3)[0]
    assert sorted(merged.tolist()) == [[-1, 0], [0, 1], [1, 0]]


def test_lloyd_steps_and_the_silhouette():
    centers = torch.cat([POINTS[:4], torch.full((1, 6), 99.0)])
    distances = torch.cdist(POINTS, centers)
    assert_close(
        compute_closeness(POINTS, centers).T,
        (POINTS.square().sum(1, True) - distances**2) / 2,
        atol=1e-2,
        rtol=1e-4,
    )
    assert_array_equal(find_nearest_centers(POINTS, centers), distances.argmin(1))
    expected = torch.cat([group_means(POINTS, distances.argmin(1), 4)[0], centers[4:]])
    assert_close(run_lloyd(POINTS, centers[None], 1)[0], expected)
    converged = run_lloyd(POINTS, centers[None], 100)
    assert_close(run_lloyd(POINTS, converged, 1), converged, atol=1e-3, rtol=0)
    first, second = distances.sort().values[:, :2].T
    labels, silhouette = assign_restarts(POINTS, centers[None], True)
    assert_array_equal(labels[0], distances.argmin(1))
    assert float(silhouette) == pytest.approx(float(1 - (first / second).mean()), abs=1e-3)


def test_seeds_reach_every_distant_group(random):
    groups = torch.arange(200).clamp(max=9)
    points = 100 * torch.eye(10)[groups] + 20 + random.normal(200, 10) / 10
    for seeds in initialize_centers(points, 10, 4, random):
        assert len(seeds.argmax(1).unique()) == 10


def test_a_lloyd_step_among_many_centres(random):
    points, centers = random.normal(2000, 5), random.normal(70, 5)
    centers[3] = 99
    labels = torch.cdist(points, centers).argmin(1)
    assert torch.equal(find_nearest_centers(points, centers), labels)
    assert torch.equal(
        count_cluster_sizes(points, centers[None])[0].long(), labels.bincount(minlength=70)
    )
    means = [points[labels == c].mean(0) if c in labels else centers[c] for c in range(70)]
    assert_close(run_lloyd(points, centers[None], 1)[0], torch.stack(means))


def test_seeds_that_are_drawn_together_cover_the_clusters(random):
    X, y = make_blobs(3000, 20, centers=150, random_state=0)
    points = torch.tensor(X).float()
    for seeds in initialize_centers(points, 200, 2, random):
        assert len(set(y[find_nearest_centers(seeds, points)])) == 150


def test_separation_does_not_overrule_far_more_evidence():
    """The graph and the embedding favour two coarse groups, and the features clearly hold four."""
    random = Random(0, torch.device("cpu"))
    _, A, coarse = make_attributed_graph(400, n_clusters=2, homophily=1, random_state=0)
    codes = torch.stack([torch.tensor(coarse), torch.arange(400) % 2], 1).float()
    points = codes * torch.tensor([10.0, 2.0]) + 0.2 * random.normal(400, 2)
    table = ScoredTable(points, torch.ones(400, dtype=torch.bool), torch.zeros(2, 2))
    evidence = Evidence([table], Sparse.from_scipy(A, random.device), 4, random, given=True)
    fine = torch.tensor([[0.0, 0], [0, 2], [10, 0], [10, 2]])
    lopsided = torch.tensor([[0.0, 1], [0, 3.6], [10, 1], [10, 3.6]])
    best = select_best_restart(points, torch.stack([lopsided, fine]), evidence, by_separation=True)
    assert torch.equal(best.centers, fine)

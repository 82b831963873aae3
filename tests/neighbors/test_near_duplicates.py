"""Copies of a row, and points that share a position."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from skdcr import Graph
from skdcr._backend.memory import HOST
from skdcr._backend.random import Random
from skdcr._neighbors.near_duplicates import link_distinct_neighbors
from tests.generators import assert_same_partition, sample_blobs, sample_labels


def link_rows(X, n_clusters):
    points = torch.tensor(X, dtype=torch.float32)
    return link_distinct_neighbors(points, 10, n_clusters, Random(0, HOST))


@pytest.mark.parametrize("width", [2, 50])
@pytest.mark.parametrize("copy_count", [5, 40])
def test_copies_together_count_as_one_row(width, copy_count):
    X = np.random.default_rng(0).normal(size=(400, width))
    originals = np.r_[np.arange(400), np.arange(3).repeat(copy_count)]
    links = link_rows(X[originals], 2)
    merged = np.eye(400)[originals]
    collapsed = merged.T @ links.weights.to_scipy() @ merged
    assert_allclose(collapsed[:3], link_rows(X, 2).weights.to_scipy()[:3].toarray(), atol=1e-5)


def test_tight_clusters_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    X = sample_blobs(rng, sample_labels(rng, 1200, 60), 10, 300)
    assert_array_equal(link_rows(X, 60).row_weights, 1)


@pytest.mark.parametrize(
    ("row_count", "width", "k", "group_count", "copy_count", "noise"),
    [(600, 384, 4, 12, 20, 0.05), (400, 768, 3, 6, 40, 0), (1500, 64, 6, 20, 30, 0.25)],
)
def test_near_copies_keep_the_clusters(
    make_estimator, row_count, width, k, group_count, copy_count, noise
):
    rng = np.random.default_rng(width)
    labels = sample_labels(rng, row_count, k)
    rows = np.r_[np.arange(row_count), np.arange(group_count).repeat(copy_count)]
    X = sample_blobs(rng, labels, width, 10)[rows] + rng.normal(0, noise, (len(rows), width))
    assert_same_partition(labels[rows], make_estimator(k).fit_predict(X))


@pytest.mark.parametrize("max_count", [3, 16])
def test_points_at_one_position_link_to_the_nearest_other_positions(max_count):
    rng = np.random.default_rng(max_count)
    positions = rng.random((40, 2))
    spots = rng.permutation(np.arange(40).repeat(rng.integers(1, max_count + 1, 40)))
    between_spots = Graph.from_coordinates(positions).adjacency.toarray() + np.eye(40)
    expected = between_spots[spots][:, spots] - np.eye(len(spots))
    assert_array_equal(Graph.from_coordinates(positions[spots]).adjacency.toarray(), expected)


def test_crowded_positions_keep_the_edges_linear():
    spots = np.arange(3).repeat(2000)
    graph = Graph.from_coordinates(np.c_[spots, spots]).adjacency
    assert graph.nnz <= 2 * 3 * 16 * len(spots)
    assert (graph @ np.eye(3)[spots]).min() >= 15

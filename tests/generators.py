"""Seeded data with one correct partition, for property tests."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score


def sample_blobs(rng, labels, width, gap=10.0):
    """Unit Gaussians whose nearest centres lie ``gap`` apart."""
    draws = rng.normal(size=(30, labels.max() + 1, width))
    centers = max(draws, key=lambda draw: pdist(draw).min() / pdist(draw).max())
    return gap / pdist(centers).min() * centers[labels] + rng.normal(size=(len(labels), width))


def assert_same_partition(expected_labels, labels, min_ari=0.95):
    assert adjusted_rand_score(expected_labels, labels) >= min_ari


def sample_labels(rng, row_count, cluster_count):
    return rng.permutation(np.arange(row_count) % cluster_count)

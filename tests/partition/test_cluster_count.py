from itertools import combinations

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from skdcr import IDCRNClustering
from skdcr._partition.agreement import compute_mean_ari
from tests.generators import assert_same_partition, sample_blobs

X, Y = make_blobs(360, 8, centers=6, random_state=0)


def test_the_mean_ari_is_scikit_learns():
    rng = np.random.default_rng(0)
    labels = np.where(rng.random((4, 360)) < 0.6, Y, rng.integers(6, size=(4, 360)))
    expected = np.mean([adjusted_rand_score(*pair) for pair in combinations(labels, 2)])
    assert compute_mean_ari(torch.tensor(labels), 6) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (range(4, 13), [6]),
        (range(9, 13), range(9, 13)),
        (range(12, 0, -3), [6]),
        (range(3, 4), [3]),
    ],
)
def test_a_range_bounds_the_choice(counts, expected, make_estimator):
    model = make_estimator(counts, max_iter=0).fit(X)
    assert model.n_clusters_ in expected and set(model.n_clusters_scores_) <= set(counts)


def test_a_range_answers_one_for_noise_only_if_it_holds_one():
    noise = np.random.default_rng(0).normal(size=(300, 8))
    assert IDCRNClustering(range(1, 6), random_state=0).fit(noise).n_clusters_ == 1
    assert IDCRNClustering(range(2, 6), random_state=0).fit(noise).n_clusters_ > 1


def test_many_clusters_are_reached_although_coarser_partitions_disagree():
    table = make_blobs(1200, 32, centers=40, random_state=0)[0]
    assert IDCRNClustering("auto", max_iter=0, random_state=0).fit(table).n_clusters_ == 40


def test_two_clusters_three_deviations_apart_are_found():
    table = sample_blobs(np.random.default_rng(0), np.arange(3000) % 2, 6, 3)
    assert IDCRNClustering("auto", max_iter=0, random_state=0).fit(table).n_clusters_ == 2


@pytest.mark.parametrize(("n_clusters", "expected"), [(4, 4), (range(4, 7), 4), ("auto", 3)])
def test_no_cluster_is_below_the_minimum_size(n_clusters, expected, make_estimator):
    truth = np.repeat(range(4), [150, 100, 80, 15])
    table = sample_blobs(np.random.default_rng(0), truth, 6)
    model = make_estimator(n_clusters, min_cluster_size=40, max_iter=0).fit(table)
    assert model.n_clusters_ == expected
    assert min(np.bincount(each.labels).min() for each in model.alternatives_) >= 40
    assert_array_equal(model.predict(table), model.labels_)
    assert_same_partition(truth[truth < 3], model.labels_[truth < 3], 0.7)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_clusters": range(4, 4)}, "at least one number"),
        ({"n_clusters": range(5)}, "none below 1"),
        ({"n_clusters": range(400, 500)}, "n_samples=360"),
        ({"n_clusters": range(2, 10**9)}, "above the limit"),
        ({"n_clusters": 4, "min_cluster_size": 91}, "min_cluster_size=91"),
    ],
)
def test_impossible_counts_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        IDCRNClustering(**parameters).fit(X)

"""The order of the rows carries no information."""

from itertools import combinations

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from skdcr._backend.random import sample_rows
from skdcr._preprocessing.ties import compute_tie_probabilities
from tests.generators import assert_same_partition, sample_blobs, sample_labels


def test_tie_probabilities_count_the_equal_triples():
    values = np.random.default_rng(0).integers([1, 2, 5, 1000], size=(25, 4)).astype(float)
    values[::4, 2] = np.nan
    expected = [
        np.mean([a == b == c for a, b, c in combinations(column[column == column], 3)])
        for column in values.T
    ]
    assert_allclose(compute_tie_probabilities(torch.tensor(values)), expected)


@pytest.mark.parametrize("period", [2, 4, 5, 16])
def test_a_sample_covers_every_phase_of_a_period(period):
    counts = np.bincount(sample_rows(4096 * period, 4096) % period, minlength=period)
    assert counts.min() > 0.8 * 4096 / period


@pytest.mark.parametrize("order", ["shuffled", "sorted", "reversed"])
@pytest.mark.parametrize(("row_count", "width", "k"), [(300, 2, 3), (1500, 5, 4)])
def test_sorting_by_an_integer_column(make_estimator, order, row_count, width, k):
    rng = np.random.default_rng(row_count)
    labels = sample_labels(rng, row_count, k)
    ages = np.round(25 + 20 * labels + 2 * rng.normal(size=row_count))
    X = np.c_[ages, rng.normal(size=(row_count, width))]
    rows = {"shuffled": slice(None), "sorted": ages.argsort(), "reversed": (-ages).argsort()}[order]
    assert_same_partition(labels[rows], make_estimator(k).fit_predict(X[rows]))


@pytest.mark.parametrize(("row_count", "width", "period"), [(8000, 2, 2), (12_000, 4, 3)])
def test_periodic_rows(make_estimator, row_count, width, period):
    labels = np.arange(row_count) % period
    X = sample_blobs(np.random.default_rng(period), labels, width, 20)
    assert_same_partition(labels, make_estimator(period).fit_predict(X))

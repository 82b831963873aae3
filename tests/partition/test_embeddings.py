import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from skdcr._partition import guidance
from skdcr._partition.embeddings import compute_spectral_coordinates, soft_normalize_rows
from tests.tensors import (
    CLUSTERS,
    GRAPH,
    POINTS,
    A,
    Y,
)


def test_soft_normalization_keeps_directions_and_the_order_of_lengths():
    wide = np.random.default_rng(0).standard_t(3, (200, 50)) * np.geomspace(1, 20, 200)[:, None]
    evened = soft_normalize_rows(torch.tensor(wide)).numpy()
    before, after = (np.linalg.norm(rows, axis=1) for rows in (wide, evened))
    assert_allclose(normalize(evened), normalize(wide))
    assert_array_equal(before.argsort(), after.argsort())
    assert after.max() < 1.5 * after.min() and before.max() > 15 * before.min()


def test_eigenvectors_are_weighted_as_after_four_steps(random):
    degrees = A.sum(1)
    values = np.linalg.eigvalsh(A.toarray() / np.sqrt(np.outer(degrees, degrees)))[::-1]
    assert_allclose(
        compute_spectral_coordinates(GRAPH, 6, random).norm(dim=0), values[:6] ** 4, rtol=0.01
    )


def test_label_accuracy_leaves_each_row_out(random, monkeypatch):
    monkeypatch.setattr(guidance, "TEMPERATURE", 1e-5)
    points, rows = POINTS + 2 * random.normal(200, 6), np.arange(24)
    design = np.c_[points - points.mean(0), np.full(200, 0.5)]
    ridge = Ridge(guidance.RIDGE, fit_intercept=False)
    hits = cross_val_predict(ridge, design[rows], np.eye(4)[Y[rows]], cv=24).argmax(1) == Y[rows]
    known = guidance.Known(torch.tensor(rows), CLUSTERS[:24], 4)
    assert guidance.estimate_accuracy(points, known) == pytest.approx(np.mean(hits), abs=1e-3)

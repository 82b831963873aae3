import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import NearestCentroid

from skdcr._backend.random import Random
from skdcr._backend.sparse import Sparse
from skdcr._backend.tables import InputTable
from skdcr._pipeline.scalings import probe_scalings
from skdcr._preprocessing.components import compute_principal_components
from skdcr._preprocessing.far_values import find_occupied_intervals, shrink_gaps
from skdcr._preprocessing.reduction import fit_reducer
from skdcr._preprocessing.within_cluster import fit_within_cluster_metric
from skdcr.datasets import make_attributed_graph
from tests.tensors import (
    CLUSTERS,
    CPU,
    POINTS,
    X,
    Y,
)


@pytest.mark.parametrize("seed", range(5))
def test_narrowing_gaps_keeps_the_order_and_the_near_distances(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 5))
    X[:, 1] += 1e6 * rng.integers(-1, 3, 300)
    X[:5, 2], X[::7, 3], X[:, 4] = -1e30, np.nan, np.nan
    narrowed = shrink_gaps(torch.tensor(X), find_occupied_intervals(X)).numpy()
    assert_allclose(narrowed[:, [0, 3, 4]], X[:, [0, 3, 4]])
    assert np.ptp(narrowed[:, 1]) < 150 and np.ptp(narrowed[:, 2]) < 15
    order = X[:, 1].argsort()
    before, after = np.diff(X[order, 1]), np.diff(narrowed[order, 1])
    assert after.min() > 0
    assert_allclose(after[before < 10], before[before < 10], atol=1e-8)


@pytest.mark.parametrize("width", [40, 900])
def test_tfidf_and_pca_match_sklearn(width):
    X = make_attributed_graph(300, n_features=width, n_words=10, separation=200, random_state=0)[0]
    reducer = fit_reducer(InputTable(X), "tfidf", 3, Random(0, CPU))
    ours = reducer.transform(InputTable(X), CPU).features.numpy()
    plain = PCA(3).fit_transform(TfidfTransformer().fit_transform(X.sqrt()).toarray())
    plain /= np.linalg.norm(plain, axis=1, keepdims=True)
    assert reducer.sparse == (width > 512)
    assert probe_scalings([InputTable(X)], "auto", 4, Random(0, CPU)).kinds == ["tfidf"]
    assert np.abs(ours @ ours.T - plain @ plain.T).mean() < 0.02


def test_one_hot_columns_beside_an_income_are_not_counts(random):
    X = np.c_[np.eye(20)[random.host.integers(20, size=200)], random.host.lognormal(10, size=200)]
    assert probe_scalings([InputTable(X)], "auto", 8, random).kinds == ["standardize"]


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_components_are_those_of_the_covariance(as_sparse, grouped, random):
    means = NearestCentroid().fit(X, Y).centroids_[Y] if grouped else X.mean(0)
    values, vectors = np.linalg.eigh((X - means).T @ (X - means) / 200)
    rows = Sparse.from_scipy(sp.csr_array(X + 3), CPU) if as_sparse else POINTS + 3
    found = compute_principal_components(rows, 3, random, groups=CLUSTERS if grouped else None)
    assert_allclose(found.variances[:3], values[:-4:-1], rtol=1e-3)
    assert_allclose(abs(found.axes[:, :3].numpy().T @ vectors[:, :-4:-1]), np.eye(3), atol=0.01)
    assert_allclose(found.mean, X.mean(0) + 3, rtol=1e-5)


def test_the_metric_is_the_ridged_inverse_of_the_within_covariance():
    stretched = X * [9, 1, 1, 3, 1, 1]
    residuals = stretched - NearestCentroid().fit(stretched, Y).centroids_[Y]
    within = residuals.T @ residuals / 200
    expected = np.linalg.inv(within + np.trace(within) / 6 * np.eye(6))
    expected /= np.einsum("ij,jk,ik", stretched, expected, stretched) / 200
    metric = fit_within_cluster_metric(torch.tensor(stretched).float(), CLUSTERS, 4)
    assert_allclose(metric @ metric.T, expected, atol=1e-6)

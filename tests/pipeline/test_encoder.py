"""The encoder that training leaves, on fitted and on new rows."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from skdcr import IDCRNClustering
from skdcr._backend.linalg import solve_ridge
from skdcr._backend.memory import HOST
from skdcr._backend.tables import InputTable
from skdcr._pipeline.encoder import build_targets
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_accuracy

X, A, Y = make_attributed_graph(500, n_features=12, separation=3, homophily=0.7, random_state=0)


def test_the_regression_is_scikit_learns_ridge():
    inputs, targets = X[:, :8].astype(float), X[:, 8:].astype(float)
    ridge = Ridge(2 * np.square(inputs).sum(1).mean(), fit_intercept=False).fit(inputs, targets)
    assert_allclose(solve_ridge(torch.tensor(inputs), torch.tensor(targets), 2), ridge.coef_.T)


def test_clusters_with_equal_means_get_orthogonal_targets():
    targets = build_targets(torch.zeros(9, 2), torch.arange(9) % 3, 3, 5)[:3]
    assert_allclose(targets @ targets.T, np.eye(3), atol=1e-6)


def apply_layer(state, features, neighbors, edges, own_context):
    """The documented formula, from the stored weights alone."""
    encoder, ranks = state.encoder, 1 / np.sqrt(np.arange(1, neighbors.shape[1] + 1))
    by_rank = np.einsum("r,irc->ic", ranks / ranks.sum(), encoder.context[neighbors])
    by_edges = (edges @ encoder.context + own_context) / (edges.sum(1)[:, None] + 1)
    return (
        features @ encoder.feature_weight
        + by_rank @ encoder.neighbor_weight
        + by_edges @ encoder.edge_weight
        + encoder.bias
    )


def test_the_trained_weights_embed_fitted_and_new_rows():
    model = IDCRNClustering(4, random_state=0).fit(X[:400], adjacency=A[:400, :400])
    state, links = model._state, A[400:, :400]
    index = NearestNeighbors(n_neighbors=10).fit(state.rows.features)
    neighbors = index.kneighbors(return_distance=False)
    fitted = apply_layer(
        state, state.rows.features, neighbors, A[:400, :400], state.encoder.context
    )
    assert_allclose(model.embedding_, normalize(fitted), atol=1e-4)

    features = state.features.transform([InputTable(X[400:])], HOST).reduced.features.numpy()
    neighbors, expected = index.kneighbors(features, return_distance=False), np.zeros((100, 20))
    for _ in range(30):
        expected = apply_layer(state, features, neighbors, links, expected @ state.encoder.feedback)
    is_linked = links.sum(1) > 0
    found = model.transform(X[400:], adjacency_to_fitted=links)
    assert_allclose(found[is_linked], normalize(expected)[is_linked], atol=1e-4)


def test_training_changes_the_weights_that_predict_uses():
    untrained, trained = (
        IDCRNClustering(4, max_iter=count, random_state=0).fit(X[:400], adjacency=A[:400, :400])
        for count in (0, 10)
    )
    assert abs(untrained.transform(X[400:]) - trained.transform(X[400:])).max() > 0.05


@pytest.mark.parametrize("width", [1, 3, 20])
def test_perturbed_noise_features_keep_their_predictions(width):
    noise = np.random.default_rng(width).normal(size=(500, width))
    model = IDCRNClustering(4, random_state=0).fit(noise, adjacency=A)
    assert (model.predict(noise + 0.05, adjacency=A) == model.labels_).mean() > 0.99


def test_new_features_on_the_fitted_graph_are_new_nodes():
    ring = sp.csr_array(sum(np.roll(np.eye(400), step, 1) for step in (-2, -1, 1, 2)))
    labels, rng = np.arange(400) // 100, np.random.default_rng(0)
    first, second = (3 * np.eye(8)[y] + rng.normal(size=(400, 8)) for y in (labels, labels[::-1]))
    model = IDCRNClustering(4, random_state=0).fit(first, adjacency=ring)
    found = np.r_[model.labels_, model.predict(second, adjacency=ring)]
    assert clustering_accuracy(np.r_[labels, labels[::-1]], found) > 0.95

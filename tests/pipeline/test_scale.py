import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from torch.testing import assert_close

from skdcr import CCGLMultiViewClustering, IDCRNClustering
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_accuracy


@pytest.mark.parametrize("kind", [IDCRNClustering, CCGLMultiViewClustering])
def test_many_clusters_in_a_table(kind):
    X, y = make_blobs(2400, 32, centers=120, cluster_std=3, random_state=0)
    model = kind(120, max_iter=2, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) > 0.97 and model.embedding_.shape[1] <= 65


def test_many_communities_without_features():
    _, A, y = make_attributed_graph(2400, n_clusters=80, mean_degree=14, random_state=0)
    model = IDCRNClustering(80, max_iter=2, random_state=0).fit(None, adjacency=A)
    assert adjusted_rand_score(y, model.labels_) > 0.95 and model.embedding_.shape[1] <= 65


def test_many_faint_clusters_keep_their_graph_and_survive_training():
    X, A, y = make_attributed_graph(
        3000, n_clusters=40, n_features=64, separation=3, homophily=0.4, random_state=0
    )
    model = IDCRNClustering(40, tol=0, random_state=0).fit(X, adjacency=A)
    assert model.graph_trust_ == 1 and clustering_accuracy(y, model.labels_) > 0.7


def test_features_that_only_look_clustered_do_not_displace_the_graph():
    X, A, y = make_attributed_graph(
        5000,
        n_clusters=80,
        n_features=64,
        separation=4,
        homophily=0.35,
        mean_degree=8,
        random_state=0,
    )
    model = IDCRNClustering(80, max_iter=0, random_state=0).fit(X, adjacency=A)
    assert model.graph_trust_ == 1 and clustering_accuracy(y, model.labels_) > 0.7


def test_narrowing_keeps_a_direction_that_only_the_edges_reveal(monkeypatch):
    monkeypatch.setattr("skdcr._backend.budgets.NARROWED_ROWS", 100)
    _, A, y = make_attributed_graph(2000, n_clusters=2, homophily=0.5, random_state=0)
    rng = np.random.default_rng(0)
    X = np.c_[1.25 * rng.normal(size=(2000, 80)), 2 * y + 0.3 * rng.normal(size=2000)]
    model = IDCRNClustering(2, preprocessing=None, max_iter=0, random_state=0).fit(X, adjacency=A)
    kept = model._state.rows.features
    residuals = np.linalg.lstsq(kept, y - y.mean())[1]
    assert kept.shape[1] == 48 and residuals / 2000 < 0.25 * y.var()
    assert_close(
        model._state.features.transform(
            model._read_fitted_tables(X), torch.device("cpu")
        ).reduced.features.float(),
        torch.tensor(kept),
        atol=1e-4,
        rtol=0,
    )


@pytest.mark.parametrize(("separation", "needed"), [(3, False), (0, True)])
def test_a_large_graph_gets_eigenvectors_only_if_its_features_fail(monkeypatch, separation, needed):
    monkeypatch.setattr("skdcr._backend.budgets.NARROWED_ROWS", 100)
    X, A, y = make_attributed_graph(1500, separation=separation, random_state=0)
    model = IDCRNClustering(4, max_iter=0, random_state=0).fit(X, adjacency=A)
    assert ("communities" in [candidate["name"] for candidate in model.candidates_]) == needed
    assert clustering_accuracy(y, model.labels_) > 0.95

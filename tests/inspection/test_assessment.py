"""Whether clusters are real: the fit's own check, memberships, outliers and assess_clusters."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn.datasets import load_wine, make_blobs, make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.clusterless import TABLES, generate_hub_graph
from skdcr import CCGLMultiViewClustering, IDCRNClustering, assess_clusters
from skdcr._base import BaseClustering
from skdcr._inspection.resampling import _rewire_edges, _sample_gaussian_copula
from skdcr._partition.separation import compute_mean_separation
from skdcr.datasets import make_attributed_graph, make_multiview


@pytest.fixture(params=[IDCRNClustering, CCGLMultiViewClustering])
def kind(request):
    return lambda k, **parameters: request.param(k, random_state=0, **{"max_iter": 2} | parameters)


def test_separation_has_its_textbook_values():
    rng, centers = np.random.default_rng(0), torch.tensor([[-1.0], [1.0]])
    for values, expected in (
        (rng.normal(size=20_000), np.sqrt(2 / (np.pi - 2))),
        (rng.uniform(-1, 1, 20_000), np.sqrt(3)),
        (rng.normal(size=20_000) + rng.choice([-5, 5], 20_000), 5),
    ):
        points = torch.tensor(values[:, None]).float()
        assert compute_mean_separation(points, centers) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("shape", TABLES)
def test_auto_answers_one_without_clusters(kind, shape):
    model = kind("auto").fit(X := TABLES[shape](np.random.default_rng(0), 300, 8))
    assert model.n_clusters_ == 1 and not model.labels_.any() and not model.predict(X + 0.1).any()


@pytest.mark.filterwarnings("ignore:The graph was not used")
@pytest.mark.parametrize("has_features", [False, True])
def test_a_random_graph_with_hubs_has_no_clusters(has_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 5)) if has_features else None
    model = IDCRNClustering("auto", max_iter=0, random_state=0)
    assert model.fit(X, adjacency=generate_hub_graph(rng, 500, 8)).n_clusters_ == 1


def test_communities_without_features_are_clusters():
    A = make_attributed_graph(300, homophily=0.8, random_state=0)[1]
    assert (
        IDCRNClustering("auto", max_iter=0, random_state=0).fit(None, adjacency=A).n_clusters_ == 4
    )


def test_auto_finds_curved_and_overlapping_clusters(kind):
    assert (
        kind("auto").fit(make_circles(500, noise=0.05, factor=0.5, random_state=0)[0]).n_clusters_
        == 2
    )
    assert kind("auto").fit(load_wine().data).n_clusters_ == 3


def test_auto_prefers_compact_clusters_to_more_modular_pieces():
    X = make_blobs(600, centers=[[0, 0], [4.5, 0]], random_state=0)[0]
    assert IDCRNClustering("auto", max_iter=0, random_state=0).fit(X).n_clusters_ == 2


def test_real_clusters_without_gaps_are_not_one_cluster(benchmark_set):
    views = benchmark_set("scene15")[0]
    assert CCGLMultiViewClustering("auto", max_iter=0, random_state=0).fit(views).n_clusters_ > 1


def test_a_skewed_cloud_in_many_dimensions_has_no_clusters():
    X = TABLES["skewed"](np.random.default_rng(0), 1000, 20)
    assert (
        IDCRNClustering("auto", preprocessing=None, max_iter=0, random_state=0).fit(X).n_clusters_
        == 1
    )


def test_memberships_of_noise_are_near_even(kind):
    noise = np.random.default_rng(0).normal(size=(400, 20))
    memberships = kind(4).fit(noise).predict_membership(noise)
    assert np.median(memberships.max(1)) < 0.35
    assert_allclose(memberships.sum(1), 1)


def test_known_labels_are_no_sign_of_clusters(kind):
    noise = np.random.default_rng(0).normal(size=(150, 5))
    model = kind(2, max_iter=0).fit(noise, known_labels=noise[:, 0] > 0)
    assert not assess_clusters(model, noise, verbose=False).has_clusters
    assert np.median(model.predict_membership(noise).max(1)) > 0.9


def test_too_many_clusters_are_still_clusters(kind):
    X = make_blobs(300, centers=2, n_features=5, random_state=0)[0]
    assert np.median(kind(8).fit(X).predict_membership(X).max(1)) > 0.6


@pytest.mark.parametrize("preprocessing", ["auto", "proportions", "tfidf"])
def test_far_rows_are_outliers(kind, preprocessing):
    X = make_blobs(330, centers=3, n_features=40, center_box=(10, 20), random_state=0)[0]
    model = kind(3, preprocessing=preprocessing).fit(X[:300])
    far = np.array([X[0] + 100, 50 * X[1], X[2] + 300 * (np.arange(40) == 7)])
    assert model.outlier_score(X[300:]).max() < 1.5 < 5 < model.outlier_score(far).min()
    assert (model.outlier_score(X[:300]) > 1).mean() < 0.02
    assert (
        model.predict_membership(far).max() < 0.4 < 0.9 < model.predict_membership(X).max(1).mean()
    )
    assert_array_equal(model.predict_membership(far).argmax(1), model.predict(far))


def test_a_row_between_clusters_or_without_a_view():
    (first, second), y = make_multiview(300, n_features=(4, 4), separation=20, random_state=0)
    model = CCGLMultiViewClustering(4, random_state=0).fit([first, second])
    between = [(view[y == 0][:1] + view[y == 1][:1]) / 2 for view in (first, second)]
    assert model.outlier_score(between)[0] > 2
    assert np.median(model.outlier_score([first + 0.1, np.full_like(second, np.nan)])) < 1


def test_the_null_data_keeps_covariance_columns_and_degrees():
    rng = np.random.default_rng(0)
    X = np.exp(TABLES["correlated"](rng, 3000, 4) / 2)
    null = _sample_gaussian_copula(X, 3000, rng)
    assert_array_equal(np.sort(null, axis=0), np.sort(X, axis=0))
    assert_allclose(spearmanr(null)[0], spearmanr(X)[0], atol=0.06)
    _, A, y = make_attributed_graph(2000, homophily=0.9, random_state=0)
    rewired = _rewire_edges(A, rng)
    assert abs(rewired.sum(1) - A.sum(1)).mean() < 0.03 * A.sum(1).mean()
    assert np.equal(*y[np.array(rewired.nonzero())]).mean() < 0.3


def test_an_assessment_tells_stable_clusters_from_a_split_one(kind, monkeypatch, capsys):
    X, y = make_blobs([200, 60, 60], n_features=6, random_state=0)
    pipeline = make_pipeline(StandardScaler(), kind(4)).fit(X)
    fits, fit = [], BaseClustering._fit_dataset
    monkeypatch.setattr(BaseClustering, "_fit_dataset", lambda *a: fits.append(1) or fit(*a))
    found = assess_clusters(pipeline, X)
    assert found.has_clusters and len(fits) == 16 and "Refitting" in capsys.readouterr().err
    split = np.isin(np.arange(4), pipeline[-1].labels_[y == 0])
    assert found.cluster_stability[split].max() < 0.99 < found.cluster_stability[~split].min()
    assert found.row_stability[y == 0].min() < 0.8 < found.row_stability[y > 0].min()
    assert repr(found).startswith("The data has clusters") and len(repr(found).splitlines()) == 7
    bars = found.plot(ax=Figure().subplots()).patches
    assert_allclose([bar.get_height() for bar in bars], found.cluster_stability)


def test_an_assessment_of_noise(kind):
    model, X = kind(3), TABLES["correlated"](np.random.default_rng(0), 200, 6)
    found = assess_clusters(model, X, verbose=False)
    assert not found.has_clusters and found.stability > 0.3 and "No clusters" in repr(found)
    assert not hasattr(model, "labels_")


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_clusters_count_if_they_are_stable(seed):
    X = make_attributed_graph(400, n_features=8, separation=3, random_state=seed)[0]
    found = assess_clusters(IDCRNClustering(4, max_iter=0, random_state=0), X, verbose=False)
    assert found.has_clusters and not found.separated and "overlap" in found.verdict


def test_an_assessment_of_a_graph_follows_ids():
    X, A, _ = make_attributed_graph(200, n_features=600, n_words=20, random_state=0)
    ids = [f"n{row}" for row in range(200)]
    table, graph = pd.DataFrame(X.toarray(), ids), pd.DataFrame(A.toarray(), ids, ids)
    table.iloc[:40] = np.nan
    model = IDCRNClustering(4, max_iter=0, random_state=0).fit(table, adjacency=graph)
    found = assess_clusters(model, table[::-1], adjacency=graph, verbose=False)
    assert found.has_clusters and found.stability > 0.7 > 0.4 > found.null_stability
    with pytest.raises(ValueError, match="fitted with adjacency="):
        assess_clusters(model, table)


def test_an_assessment_of_precomputed_views():
    kernels = [
        sp.csr_array(rbf_kernel(v)) for v in make_multiview(150, separation=6, random_state=0)[0]
    ]
    model = CCGLMultiViewClustering(4, affinity="precomputed", max_iter=0, random_state=0)
    found = assess_clusters(model.fit(kernels), kernels, verbose=False)
    assert found.has_clusters and found.stability > 0.9 > 0.4 > found.null_stability


@pytest.mark.parametrize(("row_count", "width", "k"), [(300, 2, 8), (500, 10, 15), (400, 200, 10)])
def test_a_neighbor_graph_is_no_evidence_of_clusters(row_count, width, k):
    noise = np.random.default_rng(width).normal(size=(row_count, width))
    graph = kneighbors_graph(noise, k)
    model = IDCRNClustering(4, max_iter=0, random_state=0).fit(noise, adjacency=graph)
    assert not assess_clusters(model, noise, adjacency=graph, verbose=False).has_clusters
    blobs = noise + 12 * np.eye(4, width)[np.arange(row_count) % 4]
    assert model.fit(blobs, adjacency=kneighbors_graph(blobs, k))._state.cluster_strength == 1

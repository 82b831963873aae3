from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

from skdcr import CCGLMultiViewClustering, Views
from skdcr.datasets import make_multiview
from skdcr.metrics import clustering_accuracy


def fit(X, n_clusters=4, **parameters):
    return CCGLMultiViewClustering(n_clusters, **{"random_state": 0} | parameters).fit(X)


@pytest.fixture(scope="module")
def model(view_data):
    return fit(view_data[0])


def test_views_together_beat_each_alone(view_data, model):
    X, y = view_data
    assert (
        clustering_accuracy(y, model.labels_)
        > 0.98
        > max(clustering_accuracy(y, fit(v).labels_) for v in X)
    )
    graph = model.consensus_graph_.tocoo()
    assert abs(graph - graph.T).max() < 1e-6 and graph.data.min() > 0 and not graph.diagonal().any()
    assert graph.data[y[graph.row] == y[graph.col]].sum() > 0.75 * graph.sum()
    assert model.view_weights_.sum() == pytest.approx(1)
    assert model.loss_curve_[-1] < model.loss_curve_[0]


def test_every_way_to_pass_views(view_data, model):
    a, b, c = view_data[0]
    table = pd.DataFrame(np.hstack([a, b, c])).add_prefix("x")
    names = [list(table.columns[part]) for part in np.split(np.arange(45), [20, 35])]
    for X, parameters in (
        ((sp.coo_matrix(a), pd.DataFrame(b), c.tolist()), {}),
        ([a.tolist(), b, c], {"n_jobs": 2}),
        (sp.csr_array(table.to_numpy()), {"views": [20, 15, 10]}),
        (table[table.columns[::-1]], {"views": names}),
    ):
        other = fit(X, **parameters)
        assert_array_equal(other.embedding_, model.embedding_)
        assert_array_equal(other.predict(X), model.labels_)
    assert adjusted_rand_score(fit([a * 1e12, b * 1e-12, c]).labels_, model.labels_) > 0.98


@pytest.mark.parametrize(
    ("name", "value"),
    {
        "preprocessing": "standardize",
        "n_components": 5,
        "n_neighbors": 5,
        "bandwidth": 1.0,
        "joint_weight": 0,
        "damping": 0,
        "metric_learning": False,
        "ordering": "given",
        "bias": False,
        "consensus_weight": 0,
        "contrastive_weight": 0,
        "weight_exponent": -4,
        "temperature": 0.2,
        "learning_rate": 0.01,
    }.items(),
)
def test_each_parameter_changes_the_graph_and_the_embedding(view_data, model, name, value):
    changed = fit(view_data[0], **{name: value})
    assert abs(changed.consensus_graph_ - model.consensus_graph_).max() > 1e-6
    assert not np.array_equal(changed.embedding_, model.embedding_)


def test_the_band_counts_for_ordered_samples_only(view_data, model):
    narrow, wide = (fit(view_data[0], ordering="learned", band=band) for band in (0, 8))
    assert narrow.consensus_graph_.nnz < wide.consensus_graph_.nnz
    assert np.array_equal(fit(view_data[0], band=0).embedding_, model.embedding_)


def test_no_seed_gives_a_zero_network(view_data):
    X, y = view_data
    for seed in range(20):
        model = fit(X, random_state=seed)
        assert (
            model.consensus_graph_.sum(1).min() > 0 and clustering_accuracy(y, model.labels_) > 0.95
        )


def test_the_dense_network(view_data):
    X, y = view_data
    model = CCGLMultiViewClustering.paper(4, max_iter=30, random_state=0).fit(X)
    assert clustering_accuracy(y, model.labels_) > 0.9
    with pytest.raises(MemoryError, match="default CCGLMultiViewClustering"):
        model.fit([np.zeros((300_000, 1))] * 2)


def test_the_dense_network_keeps_its_weight_on_pairs_that_a_view_links(view_data):
    X = [view[:120] for view in view_data[0]]

    def fit_consensus_graph(**parameters):
        model = CCGLMultiViewClustering.paper(4, random_state=0, **parameters)
        return model.fit(X).consensus_graph_.toarray()

    unlinked = fit_consensus_graph(max_iter=0) == 0
    kept, literal = (
        fit_consensus_graph(max_iter=100),
        fit_consensus_graph(max_iter=100, consensus_weight=1),
    )
    assert kept[unlinked].sum() / kept.sum() < 0.05 < literal[unlinked].sum() / literal.sum()


def test_sorted_noise_scores_at_chance():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(4), 150)
    for X in (
        [rng.normal(size=(600, 10)) for _ in range(2)],
        [rng.integers(2, size=(600, 3)) for _ in range(2)],
    ):
        assert abs(adjusted_rand_score(y, fit(X).labels_)) < 0.02


@pytest.mark.parametrize(("name", "min_accuracy"), [("hw", 0.98), ("aloi", 0.91)])
def test_real_views_sorted_and_shuffled(benchmark_set, name, min_accuracy):
    X, _, y = benchmark_set(name)
    labels, order = fit(X, 10).labels_, np.argsort(y)
    assert clustering_accuracy(y, labels) > min_accuracy
    assert adjusted_rand_score(labels[order], fit(X[order], 10).labels_) >= 0.98


def test_metrics_learned_from_a_sample(monkeypatch):
    """Loud directions without clusters in each view, which the metric must shrink."""
    X, y = make_multiview(3000, n_features=(10, 10), separation=3.5, random_state=0)
    rng = np.random.default_rng(0)
    # Rotated, so that no scaling of the columns can shrink them.
    rotation = np.linalg.qr(rng.normal(size=(22, 22)))[0]
    X = [np.c_[view, 2.5 * rng.normal(size=(3000, 12))] @ rotation for view in X]
    X = [rng.normal(size=(3000, 5)), *X]
    X[1][::9] = np.nan
    # Without the vote, in which the views' shared components find these clusters too.
    cut = partial(fit, assign_labels="kmeans")
    plain, from_all = cut(X, metric_learning=False), cut(X)
    monkeypatch.setattr("skdcr._pipeline.features.METRIC_ROWS", 1000)
    from_sample = cut([view[:2900] for view in X])
    labels = np.r_[from_sample.labels_, from_sample.predict([view[2900:] for view in X])]
    without, whole, sampled = (
        clustering_accuracy(y, found) for found in (plain.labels_, from_all.labels_, labels)
    )
    assert sampled > whole - 0.02 and sampled > without + 0.1
    assert clustering_accuracy(y[2900:], labels[2900:]) > 0.8
    assert from_sample.view_weights_[0] == 0


def test_the_metric_is_learned_without_training(view_data):
    graphs = [
        fit(view_data[0], max_iter=0, metric_learning=on).consensus_graph_ for on in (False, True)
    ]
    assert abs(graphs[0] - graphs[1]).max() > 0.1


def test_useless_views_get_no_weight(view_data):
    X, y = view_data
    noise = np.random.default_rng(0).normal(size=(240, 8))
    model = fit([noise, *X, np.ones((240, 3)), np.full((240, 2), np.nan)])
    assert clustering_accuracy(y, model.labels_) > 0.98
    assert model.view_weights_[[0, 4, 5]].max() < 0.03
    assert fit([X.views[0], noise]).view_weights_[0] > 0.9


def test_duplicates_zero_rows_and_islands():
    X, y = make_multiview(200, separation=30, random_state=0)
    rows = np.r_[np.arange(200), np.zeros(60, int)]
    views = [view[rows] for view in X]
    views[0][10:30] = 0
    assert clustering_accuracy(y[rows], fit(views).labels_) > 0.97


def test_missing_views_and_cells():
    X, y = make_multiview(400, separation=5, random_state=0)
    rng = np.random.default_rng(0)
    for position, view in enumerate(X):
        view[np.arange(400) % 4 == position] = np.nan
        view[rng.random(view.shape) < 0.05] = np.nan
    model = fit(X[:300])
    assert clustering_accuracy(y, np.r_[model.labels_, model.predict(X[300:])]) > 0.97
    for view in X:
        view[7] = np.nan
    for call in (lambda X: fit(X).labels_, model.predict):
        with pytest.warns(UserWarning, match="The first is row 7"):
            assert np.flatnonzero(call(X) < 0).tolist() == [7]


def test_new_samples_one_at_a_time(view_data):
    X, y = view_data
    model = fit(X[:200])
    assert clustering_accuracy(y, np.r_[model.labels_, model.predict(X[200:])]) > 0.97
    assert_allclose(model.transform(X[205]), model.transform(X[200:])[5:6], atol=1e-7)


@pytest.mark.parametrize("similarity", [rbf_kernel, lambda view: kneighbors_graph(view, 15)])
def test_precomputed_graphs(view_data, similarity):
    X, y = view_data
    graphs = [similarity(view) for view in X]
    model = fit([graph[:200, :200] for graph in graphs], affinity="precomputed")
    assert_array_equal(model.predict([graph[:200, :200] for graph in graphs]), model.labels_)
    new = model.predict([graph[200:, :200] for graph in graphs])
    assert clustering_accuracy(y, np.r_[model.labels_, new]) > 0.95
    with pytest.raises(ValueError, match="must be square"):
        fit([graph[:200] for graph in graphs], affinity="precomputed")


def test_mismatched_views_are_named(view_data, model):
    a, b, c = view_data[0]
    for call, message in (
        (lambda: fit([a, b[:9], c]), "View 1 has 9 rows, but view 0 has 240.*NaN"),
        (lambda: fit([a, b.T, c]), "View 1 has 15 rows, but view 0 has 240.*transpose"),
        (lambda: fit([a]), "list of one view"),
        (lambda: fit(a, views=[5, 5]), "add up to X's 20 columns"),
        (lambda: fit(a, views=[["age"]]), "columns that X lacks"),
        (lambda: fit([a, b], views=[20, 15]), "split already"),
        (lambda: model.predict([a, c, b]), "widths"),
        (lambda: model.predict(a), "fitted on 3 views"),
        (lambda: model.score([a, b, c]), "Views"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    frames = Views([pd.DataFrame(a).add_prefix("a"), pd.DataFrame(b)])
    with pytest.raises(ValueError, match="View 0 must have the columns"):
        fit(frames).predict([frames.views[0].add_prefix("other"), b])

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from skdcr import DCRNClustering, DFCNClustering, Graph, IDCRNClustering
from skdcr._backend.random import Random
from skdcr._idcrn.dfcn_encoder import DenseNetwork, GraphNetwork
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_accuracy, modularity


def fit(X, A, n_clusters=4, **parameters):
    return IDCRNClustering(n_clusters, random_state=0, **parameters).fit(X, adjacency=A)


@pytest.fixture(scope="module")
def model(graph_data):
    return fit(*graph_data[:2])


def test_the_graph_helps(graph_data, model):
    X, A, y = graph_data
    assert (
        clustering_accuracy(y, model.labels_)
        > 0.97
        > 0.9
        > clustering_accuracy(y, fit(X, None).labels_)
    )
    assert (model.preprocessing_, model.graph_trust_) == ("tfidf", 1)
    assert model.modularity_ == pytest.approx(modularity(A, model.labels_))
    assert list(model.loss_terms_) == [
        "affinity",
        "edge",
        "redundancy",
        "propagation",
        "reconstruction",
        "kl",
    ]
    assert model.loss_curve_[-1] < model.loss_curve_[0]


@pytest.mark.parametrize("kind", [IDCRNClustering, DCRNClustering, DFCNClustering])
@pytest.mark.parametrize("published", [False, True])
def test_each_method_and_encoder_clusters(kind, published):
    X, A, y = make_attributed_graph(400, separation=4, homophily=0.8, random_state=0)
    model = kind.paper(4, max_iter=5, pretrain_iter=(15, 15)) if published else kind(4)
    model.set_params(random_state=0).fit(X[:340], adjacency=A[:340, :340])
    assert clustering_accuracy(y[:340], model.labels_) > 0.85
    new = model.predict(X[340:], adjacency_to_fitted=A[340:, :340])
    assert clustering_accuracy(y, np.r_[model.labels_, new]) > 0.85
    assert ("affinity" in model.loss_terms_) == (kind is not DFCNClustering)


@pytest.mark.parametrize(
    ("name", "value"),
    {
        "preprocessing": None,
        "n_components": 20,
        "latent_size": 5,
        "n_neighbors": 3,
        "teleport": 0.6,
        "feature_mix": 0.9,
        "graph_trust": 0.5,
        "noise": 0,
        "confidence": 0.3,
        "learning_rate": 0.1,
        "batch_size": 130,
        "affinity_weight": 0,
        "edge_weight": 0,
        "redundancy_weight": 0,
        "propagation_weight": 0,
        "reconstruction_weight": 0,
        "kl_weight": 0,
    }.items(),
)
def test_each_parameter_changes_the_embedding(name, value):
    X, A, _ = make_attributed_graph(
        200, n_features=200, n_words=20, homophily=0.4, separation=8, random_state=0
    )
    plain, changed = (fit(X, A, max_iter=4, **parameters) for parameters in ({}, {name: value}))
    assert abs(plain.embedding_[:, :5] - changed.embedding_[:, :5]).max() > 1e-4


@pytest.mark.parametrize("max_iter", [0, 3])
@pytest.mark.parametrize("latent_size", [1, 3])
def test_latent_size_is_the_width_of_the_embedding(graph_data, latent_size, max_iter):
    model = fit(*graph_data[:2], 2, latent_size=latent_size, max_iter=max_iter)
    assert model.embedding_.shape == (400, latent_size)


def test_stopping(graph_data):
    X, A, _ = graph_data
    settings = [(0, 0), (25, 0), (25, 0.5)]
    assert [fit(X, A, max_iter=n, tol=tol).n_iter_ for n, tol in settings] == [0, 25, 10]


def test_long_training_does_not_dissolve_many_clusters():
    """With pseudo-labels from the embedding itself, these clusters merge as the loss falls."""
    X, A, y = make_attributed_graph(
        2000, n_clusters=40, n_features=128, homophily=0.4, separation=4.5, random_state=0
    )
    untrained, trained = (fit(X, A, 40, max_iter=count, tol=0) for count in (0, 100))
    assert (
        clustering_accuracy(y, trained.labels_) > clustering_accuracy(y, untrained.labels_) - 0.01
    )
    assert_array_equal(trained.predict(X, adjacency=A), trained.labels_)


def test_callback_sees_every_epoch_and_changes_nothing(graph_data, model):
    seen = []
    watched = fit(*graph_data[:2], callback=lambda *arguments: seen.append(arguments))
    assert [epoch for epoch, _, _ in seen] == list(range(1, model.n_iter_ + 1))
    assert not seen[0][1].flags.writeable and not seen[0][2].flags.writeable
    assert_array_equal(seen[-1][1], model.embedding_)
    assert_array_equal(watched.embedding_, model.embedding_)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda A: 2 * A,
        lambda A: 1e-30 * A.astype(float),
        lambda A: A + sp.eye_array(A.shape[0]),
        sp.triu,
        lambda A: A.astype(bool),
        lambda A: A.toarray().astype(np.uint8),
        lambda A: A.toarray().astype(np.float16),
        Graph,
    ],
)
def test_the_same_graph_gives_the_same_result(graph_data, model, rewrite):
    X, A, _ = graph_data
    assert_array_equal(fit(X, rewrite(A)).embedding_, model.embedding_)
    assert_array_equal(model.predict(X, adjacency=rewrite(A)), model.labels_)


def test_weights_matter():
    X, A, y = make_attributed_graph(
        400, homophily=0, mean_degree=30, separation=1.5, random_state=0
    )
    A = A.tocoo()
    A.data = np.where(y[A.row] == y[A.col], 50.0, 1.0)
    assert clustering_accuracy(y, fit(X, A).labels_) > 0.95


def test_awkward_graphs():
    X, A, y = make_attributed_graph(300, separation=6, random_state=0)
    hub = A.tolil()
    hub[0, :] = 1
    pairs = Graph.from_edges(np.argsort(y).reshape(-1, 2), 300)
    isolated = sp.block_diag([A[:150, :150], sp.csr_array((150, 150))])
    for graph in (hub, pairs, isolated, np.ones((300, 300)), Graph.from_edges([(0, 1)], 300)):
        assert clustering_accuracy(y, fit(X, graph).labels_) > 0.95
    assert_array_equal(fit(X, sp.csr_array((300, 300))).embedding_, fit(X, None).embedding_)


def test_a_graph_without_features(graph_data):
    _, A, y = graph_data
    model = fit(None, A[:350, :350])
    assert_array_equal(fit(Graph(A)[:350], None).labels_, model.labels_)
    assert_array_equal(model.predict(Graph(A)[:350]), model.labels_)
    with pytest.raises(ValueError, match="adjacency_to_fitted"):
        model.predict(Graph(A)[350:])
    new = model.predict(None, adjacency_to_fitted=A[350:, :350])
    assert clustering_accuracy(y, np.r_[model.labels_, new]) > 0.95


def test_trust_follows_the_evidence():
    X, A, y = make_attributed_graph(600, separation=4, random_state=0)
    order = np.random.default_rng(0).permutation(600)
    with pytest.warns(UserWarning, match="unrelated. The fit followed the graph"):
        unrelated = fit(X, A[order][:, order])
    assert unrelated.graph_trust_ == 1 and clustering_accuracy(y[order], unrelated.labels_) > 0.9
    noise = fit(np.random.default_rng(0).normal(size=X.shape), A)
    assert noise.graph_trust_ == 1 and clustering_accuracy(y, noise.labels_) > 0.95


def test_unequal_clusters_are_found_and_numbered_by_size():
    X, A, y = make_attributed_graph(2000, n_clusters=5, weights=[60, 20, 10, 6, 4], random_state=0)
    assert (fit(X, A, 5).labels_ == y).mean() > 0.95


def test_missing_features(graph_data):
    X, A, y = graph_data
    X, rng = X.toarray(), np.random.default_rng(0)
    X[rng.random(X.shape) < 0.1] = np.nan
    X[:120] = np.nan
    model = fit(X, A)
    assert clustering_accuracy(y, model.labels_) > 0.95
    assert (
        model.predict(X[:120], adjacency_to_fitted=A[:120]) == model.labels_[:120]
    ).mean() > 0.95
    for call in (lambda: fit(X[::-1], None).labels_, lambda: model.predict(X[::-1])):
        with pytest.warns(UserWarning, match="The first is row 280"):
            assert_array_equal(call() < 0, np.arange(400) >= 280)


def test_new_rows_gain_from_their_edges(graph_data):
    X, A, y = graph_data
    model = fit(X[:200], A[:200, :200])

    def measure_accuracy(**edges):
        return clustering_accuracy(y, np.r_[model.labels_, model.predict(X[200:], **edges)])

    assert measure_accuracy(adjacency=A[200:, 200:]) > measure_accuracy() + 0.02
    assert measure_accuracy(adjacency_to_fitted=A[200:, :200]) > measure_accuracy() + 0.02
    with pytest.raises(ValueError, match="adjacency_to_fitted has shape"):
        model.predict(X[200:], adjacency_to_fitted=A[200:])
    with pytest.raises(ValueError, match="adjacency_to_fitted"):
        model.predict(X[:50], adjacency=A[:50, :200])


def test_reordered_training_data_keeps_its_clusters(graph_data, model):
    X, A, _ = graph_data
    assert (model.predict(X[::-1], adjacency=A[::-1, ::-1])[::-1] == model.labels_).mean() > 0.97


def test_a_row_with_duplicates_gets_their_mean_embedding(graph_data):
    X, A, _ = graph_data
    X = X.toarray()
    X[1] = X[0]
    model = fit(X, A)
    mean = model.embedding_[:2].mean(0)
    assert_allclose(model.transform(X[:1])[0], mean / np.linalg.norm(mean), atol=1e-6)


def test_a_skewed_table_in_mixed_units():
    _, A, y = make_attributed_graph(600, n_clusters=3, homophily=0.5, mean_degree=4, random_state=0)
    rng = np.random.default_rng(0)
    X = np.c_[
        rng.normal(30 + 20 * (y == 0), 6),
        rng.lognormal(10 + 1.5 * (y == 1), 0.6),
        rng.poisson(1 + 8 * (y == 2)),
    ]
    model = fit(X, A, 3)
    assert model.preprocessing_ == "standardize" and clustering_accuracy(y, model.labels_) > 0.93


def test_batches_and_approximate_search_on_wide_text():
    X, A, y = make_attributed_graph(
        24_000, n_features=30_000, n_words=40, homophily=0.4, separation=10, random_state=0
    )
    assert clustering_accuracy(y, fit(X, A, n_components=32).labels_) > 0.9


@pytest.mark.parametrize(("name", "min_accuracy"), [("dblp", 0.81), ("acm", 0.926), ("cora", 0.7)])
def test_real_graphs(benchmark_set, name, min_accuracy):
    X, edges, y = benchmark_set(name)
    assert clustering_accuracy(y, fit(X, edges["adjacency"], y.max() + 1).labels_) > min_accuracy


def test_a_real_misleading_graph(benchmark_set):
    X, edges, y = benchmark_set("wisconsin")
    model = fit(X, edges["adjacency"], 5)
    assert model.graph_trust_ == 0 and normalized_mutual_info_score(y, model.labels_) > 0.35


def test_row_order_carries_nothing(benchmark_set):
    X, edges, y = benchmark_set("acm")
    A, order = edges["adjacency"], np.argsort(y, kind="stable")
    assert (
        adjusted_rand_score(
            fit(X, A, 3).labels_[order], fit(X[order], A[order][:, order], 3).labels_
        )
        > 0.95
    )


def test_the_papers_network_starts_as_a_projection(graph_data):
    X, A, y = graph_data

    def fit_untrained(**changes):
        settings = {"max_iter": 0, "pretrain_iter": (0, 0), "random_state": 0} | changes
        return IDCRNClustering.paper(4, **settings).fit(X, adjacency=A)

    model = fit_untrained()
    assert clustering_accuracy(y, model.labels_) > 0.97
    assert_allclose(np.linalg.norm(model.embedding_, axis=1), 1, atol=1e-5)
    for change in ({"init": "random"}, {"normalize": False}, {"diffusion_share": 0.5}):
        assert not np.allclose(fit_untrained(**change).embedding_, model.embedding_, atol=0.01)


def test_the_dense_network_can_carry_a_linear_map():
    random = Random(0, torch.device("cpu"))
    network, rows = DenseNetwork([9, 16, 12, 5], random), random.normal(20, 9)
    first, last = random.normal(9, 3), random.normal(3, 5)
    network.initialize_as_product(first, last)
    torch.testing.assert_close(network(rows), rows @ first @ last)


def test_the_graph_network_propagates_after_each_layer():
    random = Random(0, torch.device("cpu"))
    network, walk = GraphNetwork([4, 8, 16, 3], True, random), random.uniform(20, 20) / 10
    rows = expected = random.normal(20, 4)
    for depth, weight in enumerate(network.weights):
        expected = walk @ ((expected @ weight).tanh() if depth < 2 else expected @ weight)
    torch.testing.assert_close(network(rows, walk.matmul), expected)

"""Kinds of data with one obvious answer, each over several sizes, widths and seeds."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score

from skdcr import CCGLMultiViewClustering, IDCRNClustering
from skdcr.datasets import make_attributed_graph

pytestmark = pytest.mark.filterwarnings("ignore:The graph")


class Maker:
    """Draws tables and graphs with the clusters ``y``."""

    def __init__(self, n, k, width):
        self.rng, self.n, self.k, self.width = np.random.default_rng(n), n, k, width
        self.y = self.rng.permutation(n) % k

    def blobs(self, y=None, width=None, gap=10):
        y = self.y if y is None else y
        draws = self.rng.normal(size=(30, y.max() + 1, width or self.width))
        centers = max(draws, key=lambda c: pdist(c).min() / pdist(c).max())
        return gap / pdist(centers).min() * centers[y] + self.noise(centers.shape[1], len(y))

    def noise(self, width, n=None):
        return self.rng.normal(size=(n or self.n, width))

    def correlated_noise(self):
        return self.noise(2) @ self.noise(self.width, 2) + 0.3 * self.noise(self.width)

    def one_hot(self, *levels):
        return np.hstack([np.eye(size)[self.rng.integers(size, size=self.n)] for size in levels])

    def graph(self, y=None, inside=0.9):
        y = self.y if y is None else y
        same = y[:, None] == y
        chance = 6 * (inside * same / same.sum(1) + (1 - inside) / len(y))
        drawn = np.triu(self.rng.random(chance.shape) < 2 * chance, 1)
        return sp.csr_array((drawn | drawn.T).astype(float))


@pytest.fixture(params=[(360, 2, 3), (600, 4, 12), (900, 6, 30)], ids=str)
def make(request):
    return Maker(*request.param)


def fit(y, X=None, A=None, views=None, **parameters):
    k = y.max() + 1
    if views is not None:
        return CCGLMultiViewClustering(k, random_state=0, **parameters).fit(views)
    return IDCRNClustering(k, random_state=0, **parameters).fit(X, adjacency=A)


def assert_recovers_clusters(y, X=None, A=None, views=None, **parameters):
    """Fit each estimator that takes this data. Rows whose truth is -1 are not scored."""
    models = [fit(y, X, A, views, **parameters)]
    if A is None and views is None:
        models.append(fit(y, views=X, **parameters))
    for model in models:
        assert adjusted_rand_score(y[y >= 0], model.labels_[y >= 0]) >= 0.95, model
    return models[0]


def test_few_informative_columns(make):
    assert_recovers_clusters(make.y, np.c_[make.blobs(width=2, gap=30), make.noise(4 * make.width)])


def test_numbers_beside_one_hot_columns(make):
    X = np.c_[make.blobs(width=4) + 50, make.one_hot(make.k, 3, 2)]
    assert_recovers_clusters(make.y, X)
    assert_recovers_clusters(make.y, X, preprocessing="standardize")


@pytest.mark.parametrize("n", range(800, 806))
def test_no_cut_follows_unrelated_categories(n):
    make = Maker(n, 3 + n % 3, 4)
    assert_recovers_clusters(
        make.y, np.c_[make.blobs(gap=8), make.one_hot(5, 3, 2)], preprocessing="standardize"
    )


def test_a_wide_unit_hides_no_other_column(make):
    X = np.c_[make.blobs(width=make.width + 3), 1e4 * make.rng.lognormal(0, 0.3, make.n)]
    assert assert_recovers_clusters(make.y, X).preprocessing_ == "standardize"


def test_columns_with_long_tails(make):
    sizes = np.exp(0.8 * make.blobs(gap=7)) * np.geomspace(1, 1e4, make.width)
    X = np.c_[sizes, make.noise(1)]
    assert adjusted_rand_score(make.y, fit(make.y, X).labels_) >= 0.95


def test_counts_of_uneven_depth(make):
    width = 40 + 5 * make.width
    rates = np.exp(make.noise(width, 1) + 0.7 * make.noise(width, make.k))[make.y]
    counts = make.rng.poisson(20 * rates * np.exp(make.noise(1)))
    assert assert_recovers_clusters(make.y, counts).preprocessing_ == "proportions"


@pytest.mark.parametrize(("n", "width"), [(12_000, 600), (9000, 900)])
def test_a_faint_signal_needs_more_rows_than_a_sample_holds(n, width, monkeypatch):
    monkeypatch.setattr("skdcr._backend.tables.SAMPLE_VALUES", 1)
    make = Maker(n, 12, width)
    X = (5 / width**0.5 * make.noise(width, 12)[make.y] + make.noise(width)).astype(np.float32)
    assert_recovers_clusters(make.y, X, n_components=32)


def test_correlated_noise_beside_a_good_source(make):
    assert assert_recovers_clusters(make.y, make.correlated_noise(), make.graph()).graph_trust_ == 1
    model = assert_recovers_clusters(make.y, views=[make.correlated_noise(), make.blobs()])
    assert model.view_weights_[0] < 0.05


def test_weak_columns_beside_a_good_graph(make):
    for X in (make.one_hot(make.k), make.rng.lognormal(size=(make.n, make.k)), make.noise(1)):
        assert_recovers_clusters(make.y, X, make.graph())


def test_a_coarse_view_beside_a_good_one(make):
    assert_recovers_clusters(make.y, views=[make.one_hot(make.k, 2), make.blobs(gap=7)])


@pytest.mark.parametrize("shape", [(480, 4, 5), (900, 6, 20)], ids=str)
def test_sources_that_each_hold_part_of_the_answer(shape):
    make = Maker(*shape)
    coarse, rest = make.y // 2, make.y % 2
    assert_recovers_clusters(make.y, make.blobs(), make.graph(coarse))
    assert_recovers_clusters(make.y, make.blobs(rest), make.graph(coarse))
    model = assert_recovers_clusters(
        make.y, views=[make.blobs(coarse), make.blobs(coarse), make.blobs(rest)]
    )
    assert model.view_weights_[2] > 0.1


def test_repeated_and_rounded_rows(make):
    assert_recovers_clusters(make.y, (0.6 * make.blobs(width=2)).round())
    distinct = make.y[: make.n // 12]
    views = [make.blobs(distinct).repeat(12, 0) + 0.01 * make.noise(make.width) for _ in range(2)]
    assert_recovers_clusters(distinct.repeat(12), views=views)


@pytest.mark.parametrize(
    ("sizes", "width", "gap"),
    [([800, 400, 100, 50, 25], 3, 10), ([1480, 20], 2, 30), ([1500, 30, 15], 20, 25)],
)
def test_unequal_sizes(sizes, width, gap):
    make = Maker(sum(sizes), len(sizes), width)
    y = make.rng.permutation(np.repeat(range(len(sizes)), sizes))
    assert_recovers_clusters(y, make.blobs(y, gap=gap))


def test_curved_clusters():
    X, y = make_circles(500, noise=0.04, factor=0.5, random_state=0)
    assert_recovers_clusters(y, X)


@pytest.mark.parametrize(("value", "n_rows"), [(1e30, 1), (-999, 20)])
def test_sentinels(make, value, n_rows):
    X, y = make.blobs(), make.y.copy()
    X[:n_rows, : 1 if n_rows > 1 else None], y[:n_rows] = value, -1
    assert_recovers_clusters(y, X)


def test_far_clusters_keep_their_structure(make):
    assert_recovers_clusters(make.y, make.blobs() + 1e7 * (make.y < make.k // 2)[:, None])


def test_small_cliques(make):
    A = sp.block_diag([make.graph()] + [np.ones((10, 10))] * 5, format="csr")
    assert_recovers_clusters(np.r_[make.y, [-1] * 50], A=A)


@pytest.mark.parametrize("shape", [(600, 4, 0), (900, 6, 0)], ids=str)
def test_more_cliques_than_eigenvectors(shape):
    make = Maker(*shape)
    A = sp.block_diag([make.graph()] + [np.ones((12, 12))] * 12, format="csr")
    assert_recovers_clusters(np.r_[make.y, [-1] * 144], A=A)


def test_heavy_edges(make):
    upper = sp.triu(make.graph(), format="csr")
    upper.data[make.rng.choice(upper.nnz, 3)] = 1e6
    assert_recovers_clusters(make.y, A=upper)


def test_nearly_flat_weights(make):
    X = make.blobs()
    assert_recovers_clusters(make.y, A=np.exp(-1e-4 * cdist(X, X, "sqeuclidean")))


def test_a_number_for_graph_trust_changes_nothing_else(make):
    X, A = make.noise(make.width), make.graph()
    assert assert_recovers_clusters(make.y, X, A, graph_trust=1).graph_trust_ == 1
    X = make.blobs()
    assert_allclose(
        fit(make.y, X, A, graph_trust=0).embedding_, fit(make.y, X).embedding_, atol=1e-6
    )


def test_unrelated_clusters_are_reported(make):
    other = make.rng.permutation(make.y)
    X, A = make.blobs(), make.graph(other)
    if make.k == 2:
        with warnings.catch_warnings(action="error"):
            assert_recovers_clusters(make.y, X, make.graph())
    with pytest.warns(UserWarning, match="followed the features; graph_trust=1 follows the graph"):
        assert assert_recovers_clusters(make.y, X, A).graph_trust_ == 0
    with warnings.catch_warnings(action="error"):
        assert_recovers_clusters(other, X, A, graph_trust=1)


def test_an_unused_graph_is_reported(make):
    with pytest.warns(UserWarning, match="graph was not used.*Misordered rows"):
        assert (
            assert_recovers_clusters(make.y, make.blobs(), make.graph(inside=0)).graph_trust_ == 0
        )


def test_faint_clusters_in_unused_features_are_reported():
    X, A, y = make_attributed_graph(800, n_features=600, n_words=15, separation=8, random_state=0)
    order = np.random.default_rng(0).permutation(800)
    with pytest.warns(UserWarning, match="followed the graph; graph_trust=0 follows the features"):
        fit(y, X, A[order][:, order])
    with warnings.catch_warnings(action="error"):
        fit(y, np.random.default_rng(0).normal(size=(800, 30)), A)


def test_given_view_weights_decide(make):
    other = make.rng.permutation(make.y)
    views = [make.blobs(), make.blobs(other)]
    assert assert_recovers_clusters(
        make.y, views=views, view_weights=[9, 1]
    ).view_weights_ == pytest.approx([0.9, 0.1])
    assert assert_recovers_clusters(
        other, views=views, view_weights=[0, 2]
    ).view_weights_.tolist() == [0, 1]
    for weights in ([1], [0, 0], [-1, 2], [np.nan, 1]):
        with pytest.raises(ValueError, match="view_weights must be 2 non-negative"):
            fit(make.y, views=views, view_weights=weights)


@pytest.mark.parametrize("features", ["noise", "ties", "none"])
def test_predict_repeats_a_graph_led_fit(make, features):
    X = {"noise": make.noise(make.width), "ties": make.one_hot(3), "none": None}[features]
    A = make.graph()
    model = fit(make.y, X, A)
    rows = make.rng.permutation(make.n)[1:]
    new = None if X is None else X[rows].astype(np.float32)
    assert (model.predict(new, adjacency=A[rows][:, rows]) == model.labels_[rows]).mean() >= 0.98


def test_predict_repeats_a_fit_on_overlapping_rounded_rows(make):
    X = make.blobs(gap=1)
    for model in (fit(make.y, X), fit(make.y, views=X)):
        assert (model.predict(X.astype(np.float32)) == model.labels_).mean() > 0.995


@pytest.mark.parametrize(("seed", "has_features"), [(0, True), (1, True), (2, False)])
def test_a_giant_community_is_not_split(seed, has_features):
    X, A, y = make_attributed_graph(
        3000,
        n_clusters=5,
        weights=[70, 10, 10, 6, 4],
        n_features=600,
        n_words=30,
        random_state=seed,
    )
    model = IDCRNClustering(5, max_iter=10, random_state=seed)
    model.fit(X if has_features else None, adjacency=A)
    assert adjusted_rand_score(y, model.labels_) > 0.9


@pytest.mark.parametrize("seed", range(2))
def test_long_rows_do_not_dominate_their_neighborhoods(seed):
    X, A, y = make_attributed_graph(
        1500, n_features=40, separation=2, homophily=0.5, mean_degree=6, random_state=seed
    )
    lengths = np.random.default_rng(seed).lognormal(sigma=0.8, size=(1500, 1))
    even, uneven = (adjusted_rand_score(y, fit(y, rows, A).labels_) for rows in (X, X * lengths))
    assert uneven > even - 0.05 and even > 0.5

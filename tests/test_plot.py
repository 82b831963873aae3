import subprocess
import sys
from itertools import combinations, pairwise
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from skdcr import CCGLMultiViewClustering, IDCRNClustering, plot
from skdcr.datasets import make_attributed_graph, make_multiview

PLOTS = [
    getattr(plot, name) for name in plot.__all__ if name not in ("cluster_counts", "stability")
]


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture(scope="module")
def pipeline():
    views, _ = make_multiview(90, n_clusters=3, random_state=0)
    model = CCGLMultiViewClustering(3, max_iter=3, random_state=0)
    return make_pipeline("passthrough", make_pipeline(model)).fit(views)


def make_fitted_model(sizes, noise=0.02):
    """A model with tight, orthogonal clusters of the given sizes, in shuffled rows."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = np.eye(len(sizes))[labels] + noise * rng.standard_normal((len(labels), len(sizes)))
    return SimpleNamespace(labels_=labels, embedding_=points)


def list_texts(artists):
    return [artist.get_text() for artist in artists]


def test_import_loads_no_extra():
    code = (
        "import sys, skdcr; skdcr.plot.embedding, skdcr.datasets.load_mat; "
        "print({'matplotlib', 'pooch', 'pymatreader'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("draw", PLOTS)
def test_draws_on_the_given_axes_or_a_new_figure(draw, pipeline, ax):
    before = plt.get_fignums()
    assert draw(pipeline, ax=ax) is ax
    assert ax.has_data()
    assert plt.get_fignums() == before
    ax.figure.draw_without_rendering()
    own = draw(pipeline[-1][-1])
    plt.close(own.figure)
    assert own.has_data()
    assert own.figure.number not in before


@pytest.mark.parametrize("draw", PLOTS)
def test_unfitted(draw):
    with pytest.raises(NotFittedError):
        draw(make_pipeline(CCGLMultiViewClustering()))


def test_graph_estimator(ax):
    X, adjacency, _ = make_attributed_graph(90, n_clusters=3, random_state=0)
    model = IDCRNClustering(3, max_iter=3, random_state=0).fit(X, adjacency=adjacency)
    *terms, total = plot.loss_curves(model, ax=ax).lines
    assert [line.get_label() for line in terms] == list(model.loss_terms_)
    assert_allclose([line.get_ydata() for line in terms], list(model.loss_terms_.values()))
    assert_allclose(total.get_ydata(), model.loss_curve_, rtol=1e-6)
    with pytest.raises(TypeError, match="IDCRNClustering has none"):
        plot.consensus_graph(model, ax=ax)
    with pytest.raises(ValueError, match="max_iter"):
        plot.loss_curves(model.set_params(max_iter=0).fit(X, adjacency=adjacency), ax=ax)


@pytest.mark.parametrize(("small", "scale"), [(0.5, "linear"), (1e-4, "log"), (0, "linear")])
def test_loss_scale(small, scale, ax):
    model = SimpleNamespace(loss_terms_={"a": np.ones(3), "b": np.full(3, small)})
    assert plot.loss_curves(model, ax=ax).get_yscale() == scale


@pytest.mark.parametrize(("k", "axis"), [(3, "Principal component 1"), (6, "t-SNE 1")])
def test_embedding_names_each_cluster_among_its_points(k, axis, ax):
    sizes = 20 - np.arange(k)
    (scatter,) = plot.embedding(make_fitted_model(sizes), ax=ax).collections
    assert ax.get_xlabel() == axis
    assert list_texts(ax.texts) == [str(cluster) for cluster in range(k)]
    nearest = cdist(scatter.get_offsets(), [text.xy for text in ax.texts]).argmin(1)
    assert_array_equal(np.bincount(nearest), sizes)
    assert len(np.unique(np.c_[nearest, scatter.get_facecolors()], axis=0)) == k


def test_sample_is_bounded_repeatable_and_keeps_small_clusters(ax):
    model = make_fitted_model([50_000, 10_000, 2])
    first, second = (plot.embedding(model, ax=ax, max_points=200).collections[-1] for _ in "12")
    assert_array_equal(first.get_offsets(), second.get_offsets())
    counts = sorted(np.unique(first.get_facecolors(), axis=0, return_counts=True)[1])
    assert counts[0] == 2
    assert counts[2] > 3 * counts[1]
    assert 195 < sum(counts) <= 200
    assert "of 60,002 samples" in ax.get_title()


@pytest.mark.parametrize("shape", [(1, 5), (2, 5), (10, 1), (10, 2), (10, 5)])
def test_degenerate_embeddings(shape, ax):
    model = SimpleNamespace(labels_=np.zeros(shape[0], dtype=int), embedding_=np.zeros(shape))
    points = plot.embedding(model, ax=ax, method="tsne").collections[0].get_offsets()
    assert points.tolist() == [[0, 0]] * shape[0]
    assert not plot.similarity(model, ax=ax).images[0].get_array().any()


def test_similarity_is_sorted_by_cluster(ax):
    values = plot.similarity(make_fitted_model([5, 0, 3], noise=0), ax=ax).images[0].get_array()
    assert_allclose(values, block_diag(np.ones((5, 5)), np.ones((3, 3))))
    assert list_texts(ax.get_xticklabels()) == ["0", "2"]
    assert ax.get_xticks().tolist() == [2.5, 6.5]


def test_twelve_uneven_clusters_are_all_named(ax):
    model = make_fitted_model([900, 500, 200] + [12] * 9)
    plot.similarity(model, ax=ax).figure.draw_without_rendering()
    # Clusters at one place, as a projection may draw them.
    model.embedding_[model.labels_ > 2] *= 0.01
    scatter = plot.embedding(model, method="pca")
    scatter.figure.draw_without_rendering()
    for labels in (ax.get_xticklabels(), ax.get_yticklabels(), scatter.texts):
        assert list_texts(labels) == list(map(str, range(12)))
        boxes = [Text.get_window_extent(label) for label in labels]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_the_similarity_of_noise_has_no_crisp_blocks(ax):
    noise = np.random.default_rng(0).normal(size=(400, 30))
    for kind in (IDCRNClustering, CCGLMultiViewClustering):
        model = kind(4, random_state=0).fit(noise)
        values = plot.similarity(model, ax=ax).images[-1].get_array()
        same = np.equal.outer(*[np.sort(model.labels_)] * 2)
        assert values[same].mean() - values[~same].mean() < 0.15
        assert "No clusters" in ax.get_title()


def test_the_scores_of_each_number_of_clusters(ax):
    X = make_attributed_graph(150, n_clusters=3, separation=8, random_state=0)[0]
    model = IDCRNClustering("auto", random_state=0).fit(X)
    counts, scores = plot.cluster_counts(model, ax=ax).lines[0].get_data()
    assert len(counts) > 5 and counts[np.argmax(scores)] == model.n_clusters_ == 3
    with pytest.raises(ValueError, match="n_clusters='auto'"):
        plot.cluster_counts(model.set_params(n_clusters=3).fit(X))


def test_ticks_do_not_collide_at_100_clusters(ax):
    plot.similarity(make_fitted_model([30] * 100), ax=ax).figure.draw_without_rendering()
    assert max(ax.images[0].get_array().shape) <= 1000
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        assert len(labels) > 5
        assert not any(
            a.get_window_extent().overlaps(b.get_window_extent()) for a, b in pairwise(labels)
        )


def test_consensus_graph_is_sorted_by_cluster(pipeline, ax):
    model = pipeline[-1][-1]
    order = model.labels_.argsort(kind="stable")
    values = plot.consensus_graph(model, ax=ax).images[0].get_array()
    assert_allclose(values, model.consensus_graph_.toarray()[np.ix_(order, order)])


def test_binned_consensus_graph_counts_every_edge(ax):
    model = make_fitted_model([40_000, 40_000])
    model.consensus_graph_ = sp.diags_array(1.0 + model.labels_).tocsr()
    values = plot.consensus_graph(model, ax=ax, resolution=4).images[0].get_array()
    assert_allclose(values, np.diag([1, 1, 2, 2]) / 20_000)


def test_names_are_not_read_as_mathtext(pipeline, ax):
    names = [r"$\price$", "_from $5^^ to $6", "100%"]
    plot.view_weights(pipeline, ax=ax, view_names=names).figure.draw_without_rendering()
    assert list_texts(ax.get_yticklabels()) == names
    assert_allclose([bar.get_width() for bar in ax.patches], pipeline[-1][-1].view_weights_)

    other = Figure().subplots()
    plot.embedding(pipeline, ax=other, color_by=[*names[:2], None] * 30)
    other.figure.draw_without_rendering()
    assert set(list_texts(other.texts)) == {*names[:2], "None"}


@pytest.mark.parametrize(
    ("draw", "arguments"),
    [
        (plot.embedding, {"method": "umap"}),
        (plot.embedding, {"color_by": [0, 1]}),
        (plot.similarity, {"max_points": 0}),
        (plot.consensus_graph, {"resolution": 0}),
        (plot.view_weights, {"view_names": ["one"]}),
        (plot.view_weights, {"view_names": "abc"}),
    ],
)
def test_bad_arguments_open_no_figure(draw, arguments, pipeline):
    before = plt.get_fignums()
    with pytest.raises(ValueError, match=next(iter(arguments))):
        draw(pipeline, **arguments)
    assert plt.get_fignums() == before


def test_embedding_under_pandas_output():
    X = np.random.default_rng(0).normal(size=(60, 5))
    with config_context(transform_output="pandas"):
        ax = plot.embedding(IDCRNClustering(4, random_state=0).fit(X), method="tsne")
    assert len(ax.collections[0].get_offsets()) == 60

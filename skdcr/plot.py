"""Pictures of a fitted estimator. They need the ``plot`` extra.

Each function draws on ``ax`` or on a new figure, and returns the axes. An estimator may be given as
a ``Pipeline`` that ends in it. Large data is sampled or binned.
"""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.extmath import safe_sparse_dot

from ._inspection.drawing import (
    PLAIN,
    annotate_groups,
    choose_colors,
    create_axes,
    draw_heat_map,
    format_title,
    project_to_plane,
    sample_clusters,
)
from ._inspection.exploration_plots import alternatives, dendrogram
from ._inspection.pipelines import get_display_names, get_fitted_step
from ._inspection.stability_plot import stability
from ._partition.assignment import group_rows_by_cluster

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "alternatives",
    "cluster_counts",
    "consensus_graph",
    "dendrogram",
    "embedding",
    "loss_curves",
    "similarity",
    "stability",
    "view_weights",
]


def embedding(
    estimator: Any,
    *,
    ax: Axes | None = None,
    color_by: Any = None,
    method: str = "auto",
    max_points: int = 2000,
    random_state: Any = 0,
) -> Axes:
    """Draw ``embedding_`` in two dimensions, with each cluster's name by its points.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
        The model to draw.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.
    color_by : array-like of shape (n_samples,), default=None
        Groups to colour and name instead of the clusters, such as known classes.
    method : {"auto", "pca", "tsne"}, default="auto"
        The projection. "auto" takes PCA for up to three clusters, whose centres fit in a plane,
        and otherwise t-SNE, which takes a few seconds and does not keep distances between
        clusters. An embedding of one or two dimensions is drawn as it is.
    max_points : int, default=2000
        The most samples to draw, but at least one of each cluster. Small clusters get more than
        their share, so that they show.
    random_state : int, RandomState or None, default=0
        Seeds the sample and t-SNE.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if method not in ("auto", "pca", "tsne"):
        raise ValueError(f"method must be 'auto', 'pca' or 'tsne', got {method!r}.")
    model = get_fitted_step(estimator, "embedding_")
    groups = np.asarray(model.labels_ if color_by is None else color_by)
    if groups.shape != model.labels_.shape:
        raise ValueError(
            f"color_by must have one value for each of the {len(model.labels_)} fitted samples, "
            f"got shape {groups.shape}."
        )
    random = check_random_state(random_state)
    samples = sample_clusters(model.labels_, max_points, random)
    if method == "auto":
        method = "pca" if len(samples) <= 3 else "tsne"
    # Shuffled, so that no cluster is always painted over another.
    rows = random.permutation(np.concatenate(list(samples.values())))
    points, axis_name = project_to_plane(model.embedding_[rows], method, random)
    # Objects may mix strings with None or NaN, which do not sort.
    shown = groups[rows].astype(str) if groups.dtype == object else groups[rows]
    names, codes = np.unique(shown, return_inverse=True)
    if color_by is None:
        names = np.array(_list_names(model), object)[names]

    ax = create_axes(ax)
    size = np.clip(12000 / len(rows), 2, 30)
    colors = choose_colors(len(names))
    ax.scatter(points[:, 0], points[:, 1], c=colors[codes], s=size, linewidths=0)
    # A legend of 100 colours cannot be read, but names in place can.
    ax.margins(0.08)
    if len(names) <= 200:
        annotate_groups(ax, points, codes, list(map(str, names)), colors)
    ax.set(xlabel=f"{axis_name} 1", ylabel=f"{axis_name} 2", xticks=[], yticks=[])
    ax.set_title(format_title("Embedding", len(rows), len(groups)))
    return ax


def _list_names(model: Any) -> list[str]:
    return get_display_names(
        model, len(getattr(model, "cluster_centers_", [])) or model.labels_.max() + 1
    )


def similarity(
    estimator: Any, *, ax: Axes | None = None, max_points: int = 1000, random_state: Any = 0
) -> Axes:
    """Draw the cosine similarity of samples in ``embedding_``, sorted by cluster.

    Good clusters show as blocks on the diagonal. Training makes blocks in any data, so if the fit
    found no sign of clusters, the similarity of the reduced features is drawn instead.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
        The model to draw.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.
    max_points : int, default=1000
        The most samples to compare, as in :func:`embedding`.
    random_state : int, RandomState or None, default=0
        Seeds the sample.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = get_fitted_step(estimator, "embedding_")
    values, labels, subject = model.embedding_, model.labels_, "Similarity"
    state = getattr(model, "_state", None)
    if state is not None and state.cluster_strength < 1:
        subject = "No clusters were found\nSimilarity of the features"
        if state.rows is None:
            values = model.consensus_graph_
        else:
            values = state.rows.features
            labels = model._assign_labels(state.rows.means)[state.rows.key_indices]
    samples = sample_clusters(labels, max_points, check_random_state(random_state))
    points = normalize(values[np.concatenate(list(samples.values()))])
    ax = create_axes(ax)
    cosines = safe_sparse_dot(points, points.T, dense_output=True)
    draw_heat_map(
        ax,
        cosines,
        samples,
        _list_names(model),
        "Cosine similarity",
        cmap="RdBu_r",
        vmin=-1,
        vmax=1,
    )
    ax.set_title(format_title(subject, len(cosines), len(model.labels_)))
    return ax


def consensus_graph(estimator: Any, *, ax: Axes | None = None, resolution: int = 300) -> Axes:
    """Draw ``consensus_graph_`` as a matrix sorted by cluster. Every edge counts.

    Parameters
    ----------
    estimator : fitted CCGLMultiViewClustering or Pipeline
        The model to draw.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.
    resolution : int, default=300
        The most cells on a side. With more samples, a cell shows the mean weight of its pairs.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_scalar(resolution, "resolution", Integral, min_val=1)
    model = get_fitted_step(estimator, "consensus_graph_")
    graph, members = model.consensus_graph_, group_rows_by_cluster(model.labels_)
    rows = np.concatenate(list(members.values()))
    n = len(rows)
    side = min(n, resolution)
    cell_of = np.zeros(graph.shape[0], dtype=np.int32)
    cell_of[rows] = np.arange(n) * side // n
    totals = np.zeros(side * side)
    for start in range(0, graph.shape[0], 2**15):
        edges = graph[start : start + 2**15].tocoo()
        cells = cell_of[start + edges.row] * side + cell_of[edges.col]
        totals += np.bincount(cells, edges.data, minlength=len(totals))
    counts = np.bincount(cell_of[rows])
    means = totals.reshape(side, side) / np.outer(counts, counts)

    from matplotlib.colors import PowerNorm

    ax = create_axes(ax)
    # A few heavy cells would wash out the rest, and stray edges matter though they are faint.
    top = np.quantile(means[means > 0], 0.99) if means.any() else 1.0
    label = "Edge weight" if side == n else "Mean edge weight"
    draw_heat_map(
        ax, means, members, _list_names(model), label, cmap="Blues", norm=PowerNorm(0.5, 0, top)
    )
    ax.set_title("Consensus graph")
    return ax


def loss_curves(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each weighted term in ``loss_terms_``, and their total, against the epoch.

    The scale is logarithmic when the terms are positive and differ a hundredfold.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
        The model to draw.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    terms = get_fitted_step(estimator, "loss_terms_").loss_terms_
    values = np.array(list(terms.values()))
    if not values.size:
        raise ValueError("The fit ran no epochs, so it has no losses. Fit with max_iter above 0.")

    from matplotlib.ticker import MaxNLocator

    ax = create_axes(ax)
    epochs = np.arange(1, values.shape[1] + 1)
    marker = "o" if len(epochs) == 1 else None
    for name, curve in terms.items():
        ax.plot(epochs, curve, marker=marker, label=name)
    if len(terms) > 1:
        ax.plot(epochs, values.sum(0), "--", marker=marker, color="0.3", label="total")
    if values.min() > 0 and values.max() > 100 * values.min():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Epoch", ylabel="Weighted loss", title="Loss")
    ax.legend(fontsize="small")
    return ax


def view_weights(
    estimator: Any, *, ax: Axes | None = None, view_names: Sequence[Any] | None = None
) -> Axes:
    """Draw ``view_weights_`` as bars.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
        The model to draw.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.
    view_names : sequence of str, default=None
        The name of each view. By default, those in ``view_names_``.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = get_fitted_step(estimator, "view_weights_")
    weights, positions = model.view_weights_, np.arange(len(model.view_weights_))
    names = (
        [
            name if isinstance(name, str) else f"view {name}"
            for name in getattr(model, "view_names_", positions)
        ]
        if view_names is None
        else list(view_names)
    )
    if isinstance(view_names, str) or len(names) != len(weights):
        raise ValueError(f"view_names must list {len(weights)} names, got {view_names!r}.")
    ax = create_axes(ax, height=max(2.4, 1 + 0.25 * len(weights)))
    ax.bar_label(ax.barh(positions, weights), fmt="%.2f", padding=3)
    ax.set_yticks(positions, [str(name) for name in names], **PLAIN)
    ax.set(xlim=(0, 1.15 * weights.max()), ylim=(len(weights) - 0.4, -0.6))
    ax.set(xlabel="Share", title="View weights")
    return ax


def cluster_counts(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Draw ``n_clusters_scores_``, the score of each number of clusters that the fit tried.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
        A model whose ``n_clusters`` is "auto" or a range.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = get_fitted_step(estimator, "n_clusters_scores_")
    scores, chosen = model.n_clusters_scores_, model.n_clusters_
    if not scores:
        raise ValueError("The fit was told the number of clusters. Fit with n_clusters='auto'.")

    from matplotlib.ticker import MaxNLocator

    ax = create_axes(ax)
    ax.plot(list(scores), list(scores.values()), marker="o", markersize=4)
    ax.axvline(chosen, color="0.3", linestyle="--", linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    title = f"{chosen} clusters were chosen" if chosen > 1 else "No clusters were found"
    ax.set(xlabel="Number of clusters", ylabel="Score", title=title)
    return ax

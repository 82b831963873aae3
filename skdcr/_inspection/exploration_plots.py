"""The plots of a model's alternatives and of its hierarchy, which ``skdcr.plot`` exports."""

from __future__ import annotations

from itertools import pairwise
from numbers import Integral
from textwrap import fill, wrap
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.cluster import hierarchy
from sklearn.utils import check_scalar

from .drawing import PLAIN, choose_colors, create_axes
from .pipelines import get_display_names, get_fitted_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRIP_COLUMNS = 1500


def alternatives(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each of ``alternatives_`` as a strip of the same rows, coloured by cluster.

    The rows are sorted by the first partition, and within its clusters by the later ones. An
    unrelated partition thus repeats all its colours under each cluster of the first.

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
    model = get_fitted_step(estimator, "alternatives_")
    found, titles = model.alternatives_, get_display_names(model, len(model.cluster_centers_))
    labels = np.stack([alternative.labels for alternative in found])
    labels = labels[:, labels[0] >= 0]
    row_count = labels.shape[1]
    shown = np.linspace(0, row_count - 1, min(row_count, _STRIP_COLUMNS)).round().astype(int)
    labels = labels[:, np.lexsort(labels[::-1])[shown]]

    ax = create_axes(ax, height=1.3 + 0.7 * len(found))
    colors = choose_colors(labels.max() + 1)
    for index, strip in enumerate(labels):
        extent = (0, row_count, index + 0.4, index - 0.4)
        ax.imshow(colors[strip][None], aspect="auto", interpolation="nearest", extent=extent)
        bounds = np.flatnonzero(np.diff(strip, prepend=-1, append=-1))
        for start, stop in pairwise(bounds):
            if stop - start > 0.025 * len(str(strip[start])) * len(strip):
                middle, color = (start + stop) / 2 * row_count / len(strip), colors[strip[start]]
                ink = "black" if color[:3] @ [0.3, 0.59, 0.11] > 0.5 else "white"
                text = str(strip[start]) if index else titles[strip[start]]
                text = "\n".join(wrap(text, max(3, int(55 * (stop - start) / len(strip))))[:3])
                ax.text(middle, index, text, ha="center", va="center", color=ink, **PLAIN)
    names = [
        f"{index}: {each.vote_fraction:.0%} of the vote\n{fill(', '.join(each.sources), 26)}"
        for index, each in enumerate(found)
    ]
    ax.set_yticks(range(len(found)), names, fontsize="small", **PLAIN)
    ax.set(ylim=(len(found) - 0.5, -0.5), xlabel="Rows, sorted by cluster", title="Alternatives")
    ax.grid(False)
    return ax


def dendrogram(estimator: Any, *, ax: Axes | None = None, n_leaves: int | None = None) -> Axes:
    """Draw the top of ``linkage_``, with a dashed line at the fitted clusters.

    Each leaf shows its fitted cluster and its number of rows.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
        The model to draw.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.
    n_leaves : int or None, default=None
        The finest level to draw. None means three leaves for each cluster, from 12 to 60.

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = get_fitted_step(estimator, "linkage_")
    linkage, k = model.linkage_, model.n_clusters_
    if n_leaves is not None:
        check_scalar(n_leaves, "n_leaves", Integral, min_val=2)
    if not len(linkage):
        raise ValueError("All fitted rows are equal, so the hierarchy has only one leaf.")
    n_leaves = min(n_leaves or int(np.clip(3 * k, 12, 60)), len(linkage) + 1)

    # Each node's rows, and its fitted cluster or -1 if it joins several.
    sizes = np.bincount(model.leaf_labels_ + 1, minlength=len(linkage) + 2)[1:].tolist()
    owners = np.full(len(linkage) + 2, -1)
    owners[model.leaf_labels_] = model.labels_
    clusters = owners[:-1].tolist()
    for left, right in linkage[:, :2].astype(int):
        sizes.append(sizes[left] + sizes[right])
        clusters.append(clusters[left] if clusters[left] == clusters[right] else -1)

    from matplotlib.colors import to_hex

    ax = create_axes(ax, height=max(3, 1.2 + 0.17 * n_leaves))
    colors = [*map(to_hex, choose_colors(len(model.cluster_centers_))), "0.35"]
    names = [*get_display_names(model, len(model.cluster_centers_)), "several"]
    tree = hierarchy.dendrogram(
        linkage,
        n_leaves,
        "lastp",
        orientation="right",
        link_color_func=lambda node: colors[clusters[node]],
        no_labels=True,
        ax=ax,
    )
    ticks = [f"{names[clusters[node]]} ({sizes[node]:,})" for node in tree["leaves"]]
    ax.set_yticks(5 + 10 * np.arange(len(ticks)), ticks, fontsize="small", **PLAIN)
    if 1 < k <= n_leaves:
        level = np.r_[0, linkage[:, 2]][len(linkage) + 1 - k :][:2].mean()
        ax.axvline(level, color="0.3", linestyle="--", linewidth=1)
    ax.set(xlabel="Spread within clusters", ylabel="Cluster (rows)", title="Hierarchy")
    return ax

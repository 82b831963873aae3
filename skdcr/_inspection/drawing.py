"""Sampling, projecting and labelling for the plots."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn import config_context
from sklearn.utils import check_scalar

from .._partition.assignment import group_rows_by_cluster

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Names from users may hold "$" or "_", which matplotlib and LaTeX would read as markup.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def create_axes(ax: Axes | None, height: float | None = None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    width, usual = plt.rcParams["figure.figsize"]
    return plt.subplots(figsize=(width, height or usual), layout="constrained")[1]


def sample_clusters(
    labels: np.ndarray, max_points: int, random: np.random.RandomState
) -> dict[int, np.ndarray]:
    """Rows of each cluster: an equal part of a quarter of the points, and the rest by size."""
    check_scalar(max_points, "max_points", Integral, min_val=1)
    members = group_rows_by_cluster(labels)
    if len(labels) <= max_points:
        return members
    sizes = np.array([len(rows) for rows in members.values()])
    floors = np.minimum(sizes, max(1, max_points // (4 * len(sizes))))
    spare = sizes - floors
    quotas = floors + spare * max(0, max_points - int(floors.sum())) // max(1, int(spare.sum()))
    return {
        cluster: random.choice(rows, quota, replace=False)
        for (cluster, rows), quota in zip(members.items(), quotas, strict=True)
    }


def project_to_plane(
    points: np.ndarray, method: str, random: np.random.RandomState
) -> tuple[np.ndarray, str]:
    """Two coordinates for each point, and what to call them."""
    name = "Dimension"
    # t-SNE needs distinct neighbours. Three distinct points lie in a plane anyway.
    if points.shape[1] > 2 and method == "tsne" and len(np.unique(points, axis=0)) > 3:
        from sklearn.manifold import TSNE

        perplexity = min(30, (len(points) - 1) / 3)
        tsne = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=random)
        with config_context(transform_output="default"):
            return tsne.fit_transform(points), "t-SNE"
    if points.shape[1] > 2:
        centered = points - points.mean(0)
        points = centered @ np.linalg.svd(centered, full_matrices=False)[2][:2].T
        name = "Principal component"
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1]))), name


def choose_colors(n: int) -> np.ndarray:
    from matplotlib import colormaps

    if n <= 20:
        return colormaps["tab10" if n <= 10 else "tab20"](np.arange(n))
    # Steps of the golden ratio keep consecutive numbers far apart in hue.
    return colormaps["turbo"](0.05 + 0.9 * (np.arange(n) * 0.618034 % 1))


def draw_heat_map(
    ax: Axes,
    values: np.ndarray,
    members: dict[int, np.ndarray],
    names: list[str],
    label: str,
    **style: Any,
) -> None:
    """Draw a matrix whose rows and columns follow ``members``, with clusters on the ticks."""
    sizes = np.array([len(rows) for rows in members.values()])
    n = int(sizes.sum())
    image = ax.imshow(values, extent=(0, n, n, 0), **style)
    ax.figure.colorbar(image, ax=ax, label=label)
    _draw_cluster_ticks(ax, list(members), names, np.cumsum(sizes) - sizes / 2, n)
    ax.set(xlabel="Cluster", ylabel="Cluster")
    ax.grid(False)


def format_title(subject: str, n_shown: int, n_samples: int) -> str:
    return subject if n_shown == n_samples else f"{subject}, {n_shown:,} of {n_samples:,} samples"


def _measure_axes_size(ax: Axes) -> np.ndarray:
    """A little less than the axes' size, because the layout may still shrink them."""
    return 0.9 * np.array(ax.get_position().size) * ax.figure.bbox.size / ax.figure.dpi * 72


def _draw_cluster_ticks(
    ax: Axes, clusters: list[int], names: list[str], middles: np.ndarray, n: int
) -> None:
    """Number the clusters on both axes, and name them on one. Ticks that overlap move apart."""
    gap = n * 6 * (len(str(clusters[-1])) + 0.7) / _measure_axes_size(ax).min()
    # Where even that leaves no room, only every second or third cluster is named.
    step = int(np.ceil(len(clusters) * gap / (n + gap)))
    clusters, middles = clusters[::step], middles[::step]
    ranks = gap * np.arange(len(middles))
    positions = isotonic_regression(middles - ranks).x.clip(0, max(0, n - ranks[-1])) + ranks
    ax.set_xticks(positions, list(map(str, clusters)))
    titles = [f"{names[c]}: {c}" if names[c] != str(c) else names[c] for c in clusters]
    ax.set_yticks(positions, titles, **PLAIN)
    ax.tick_params(length=0, pad=14, labelsize=9)
    for ends in zip(middles, positions, strict=True):
        style: dict[str, Any] = {
            "color": "0.3",
            "linewidth": 0.7,
            "clip_on": False,
            "scalex": False,
            "scaley": False,
        }
        ax.plot(ends, (0, -0.035), transform=ax.get_xaxis_transform(), **style)
        ax.plot((0, -0.035), ends, transform=ax.get_yaxis_transform(), **style)


def annotate_groups(
    ax: Axes, points: np.ndarray, codes: np.ndarray, names: list[str], colors: np.ndarray
) -> None:
    """Write each group's name at the nearest place to its points where no other name is."""
    font = 9 if len(names) <= 30 else 7
    scale = _measure_axes_size(ax) / (1.16 * np.ptp(points, axis=0) + 1e-12)
    # The first offset is above the group, and clear of a cluster that is a single dot.
    grid = np.mgrid[-8:9, -8:9].reshape(2, -1).T * (font + 5.0)
    offsets = grid[np.linalg.norm(grid, axis=1).argsort(kind="stable")] + (0, font + 2)
    taken = np.empty((0, 4))
    for code, name in enumerate(names):
        own = points[codes == code]
        anchor = own[np.linalg.norm(own - np.median(own, axis=0), axis=1).argmin()]
        half = np.array([0.35 * font * len(name) + 3, font / 2 + 2.4])
        centers = anchor * scale + offsets
        overlaps = (abs(centers[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(2).any(1)
        free = int(overlaps.argmin())
        taken = np.vstack([taken, [*centers[free], *half]])
        ax.annotate(
            name,
            tuple(anchor),
            xytext=tuple(offsets[free]),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=font,
            color="black",
            bbox={
                "boxstyle": "round,pad=0.15",
                "facecolor": (1, 1, 1, 0.8),
                "edgecolor": colors[code],
            },
            arrowprops={"arrowstyle": "-", "color": colors[code], "shrinkA": 0} if free else None,
            **PLAIN,
        )

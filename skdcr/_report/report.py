"""One self-contained HTML page about a fitted model."""

from __future__ import annotations

from colorsys import hls_to_rgb
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, leaves_list

from .._backend.random import sample_rows
from .._inspection.describe import describe_tables
from .._inspection.descriptions import ClusterDescriptions
from .._inspection.drawing import sample_clusters
from .._inspection.layout import compute_map
from .._inspection.pipelines import get_fitted_step, list_steps, match_fitted_rows
from .._inspection.tables import read_named_tables, read_row_ids
from .._partition.assignment import group_rows_by_cluster
from .rows import format_rows

_MAP_POINTS, _ROW_COUNT, _RANKED_ROWS = 2000, 3, 20_000

# All are dark enough for white text.
_COLORS = (
    *("#1f6fb4", "#d96a00", "#23872a", "#c9252a", "#8455b5"),
    *("#7d4a3e", "#c94b9e", "#0f8f9c", "#85850f", "#26306b"),
)


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The result of :func:`write_report`. A notebook displays it as the page.

    Attributes
    ----------
    html : str
        The page.
    coordinates : ndarray of shape (n_samples, 2)
        Each fitted row's position on the map, as from :func:`compute_map`.
    descriptions : list
        As from :func:`describe_clusters`.
    """

    html: str
    coordinates: np.ndarray
    descriptions: ClusterDescriptions

    def __repr__(self) -> str:
        return f"<Report on {len(self.descriptions)} clusters of {len(self.coordinates):,} rows>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 720px; border: 0"
        attributes = f'title="Report" sandbox="allow-scripts" style="{style}"'
        return f'<iframe {attributes} srcdoc="{escape(self.html)}"></iframe>'


def write_report(
    estimator: Any,
    X: Any,
    path: str | PathLike[str] | None = None,
    *,
    title: str = "Clusters",
    feature_names: Any = None,
) -> Report:
    """Write an HTML page on the clusters, to hand to a colleague. It needs the ``report`` extra.

    The page has the clusters' sizes and names, what sets each apart, typical and doubtful rows, a
    map, the hierarchy and the alternatives. It loads nothing from elsewhere. **It holds the ids and
    values of about 2,000 rows**, so leave out of ``X`` the columns that its readers may not see.

    Parameters
    ----------
    estimator : fitted skdcr estimator, or a Pipeline that ends in one
        Clusters without a name get the suggested one. See :func:`rename_clusters`.
    X : table, Views, list or dict of tables, AnnData, MuData, Graph or None
        The fitted rows, as for :func:`describe_clusters`.
    path : str, path-like or None, default=None
        The file to write or replace. None writes no file.
    title : str, default="Clusters"
        The page's title.
    feature_names : sequence of str, default=None
        As for :func:`describe_clusters`.

    Returns
    -------
    Report
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined

    model = get_fitted_step(estimator, "alternatives_")
    tables = read_named_tables(X, list_steps(estimator)[:-1], feature_names)
    ids = read_row_ids(X)
    descriptions = describe_tables(model, tables, ids, 6, _ROW_COUNT)
    # The row of X that describes each fitted row.
    indices = match_fitted_rows(model, ids, len(model.labels_)).argsort()
    coordinates = compute_map(model, max_points=_MAP_POINTS)
    clusters: dict[int, dict[str, Any]] = {
        each.cluster: {
            "description": each,
            "name": each.suggested_name if each.name is None else str(each.name),
            "color": _choose_color(each.cluster),
        }
        for each in descriptions
    }
    features = [feature for each in descriptions for feature in each.features]
    preferred = {text for f in features for text in (f.category or f.name, str(f.view))}

    def summarize_rows(rows: np.ndarray) -> list[dict[str, str]]:
        names = [f"row {row}" for row in rows] if ids is None else ids.values[rows].tolist()
        texts = format_rows(X, rows, preferred)
        return [{"id": str(name), "text": text} for name, text in zip(names, texts, strict=True)]

    for cluster, rows in group_rows_by_cluster(model.labels_).items():
        doubtful, rivals = _find_doubtful_rows(model, cluster, rows)
        examples = np.array(clusters[cluster]["description"].examples, int)
        clusters[cluster]["typical"] = summarize_rows(examples)
        clusters[cluster]["doubtful"] = [
            row | {"rival": clusters[rival]["name"]}
            for row, rival in zip(summarize_rows(indices[doubtful]), rivals.tolist(), strict=True)
            if rival in clusters
        ]
    samples = sample_clusters(model.labels_, _MAP_POINTS, np.random.RandomState(0))
    drawn = np.random.default_rng(0).permutation(np.concatenate(list(samples.values())))
    points = coordinates[drawn] - coordinates[drawn].min(0)
    points = (4 + 92 * points / (points.max(0) + 1e-12)) * [10, 6.4]
    templates = Environment(
        loader=PackageLoader("skdcr._report", "."), autoescape=True, undefined=StrictUndefined
    )
    html = templates.get_template("report.html").render(
        title=title,
        clusters=clusters,
        row_count=len(model.labels_),
        blank_count=int((model.labels_ < 0).sum()),
        has_clusters=model._state.cluster_strength >= 1 or model._state.has_known_labels,
        points=list(
            zip(
                points.tolist(),
                model.labels_[drawn].tolist(),
                summarize_rows(indices[drawn]),
                strict=True,
            )
        ),
        centers={c: np.median(points[model.labels_[drawn] == c], 0).tolist() for c in clusters},
        levels=_list_levels(model),
        alternatives=_describe_alternatives(model, tables, ids),
    )
    if path is not None:
        Path(path).write_text(html, encoding="utf-8", errors="replace")
    return Report(html, coordinates, descriptions)


def _choose_color(cluster: int) -> str:
    if cluster < len(_COLORS):
        return _COLORS[cluster]
    # Steps of the golden ratio keep consecutive numbers far apart in hue.
    channels = hls_to_rgb((0.58 + 0.618034 * cluster) % 1, (0.42, 0.34, 0.5)[cluster // 5 % 3], 0.7)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def _find_doubtful_rows(
    model: Any, cluster: int, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are nearest to another cluster, and those clusters."""
    rows = rows[sample_rows(len(rows), _RANKED_ROWS)]
    distances = model._state.assignment.compute_distances(model.embedding_[rows])
    own = distances[:, cluster].copy()
    distances[:, cluster] = np.inf
    count = min(_ROW_COUNT, len(rows) - _ROW_COUNT) if model.n_clusters_ > 1 else 0
    order = (distances.min(1) / own).argsort(kind="stable")[: max(0, count)]
    return rows[order], distances[order].argmin(1)


def _list_levels(model: Any) -> list[list[tuple[int, list[int]]]]:
    """A few levels of the hierarchy, as each group's size and clusters, in the tree's order."""
    if not len(model.linkage_):
        return []
    k, is_used = model.n_clusters_, model.labels_ >= 0
    leaves, first_rows, sizes = np.unique(model.leaf_labels_[is_used], True, return_counts=True)
    order = np.argsort(leaves_list(model.linkage_).argsort()[leaves])
    rows, sizes = np.flatnonzero(is_used)[first_rows[order]], sizes[order]
    coarser = np.geomspace(2, max(k, 2), 5).round().astype(int).tolist()
    levels = []
    for count in sorted({*coarser, k, min(2 * k, len(leaves))}):
        # Every row of a leaf has the same label, so one row stands for each leaf.
        groups = fcluster(model.linkage_, count, "maxclust")[leaves[order]]
        bounds = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
        levels.append(
            [
                (int(sizes[a:b].sum()), list(dict.fromkeys(model.labels_[rows[a:b]].tolist())))
                for a, b in pairwise(bounds)
            ]
        )
    return levels


def _describe_alternatives(model: Any, tables: Any, ids: Any) -> list[dict[str, Any]]:
    return [
        {"alternative": alternative, "clusters": describe_tables(model, tables, ids, 3, 0, index)}
        for index, alternative in enumerate(model.alternatives_[1:], 1)
    ]

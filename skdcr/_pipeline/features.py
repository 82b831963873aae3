"""Joining the weighted views into one table of features, with its neighbour graph."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from .._backend.budgets import choose_reduced_width
from .._backend.memory import allocate_tensor
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._neighbors.index import symmetrize_graph
from .._neighbors.near_duplicates import NeighborLinks, link_distinct_neighbors
from .._partition.cluster_count import choose_count
from .._partition.evidence import MIN_COMPONENTS, Evidence, ScoredTable, draw_in_proportion
from .._preprocessing.components import compute_principal_components
from .._preprocessing.features import FeatureMap
from .._preprocessing.within_cluster import fit_within_cluster_metric
from .settings import Settings
from .view_graphs import Stack, link_view, overlay_graphs, stack_graphs
from .view_weights import find_first_partition, join_tables, link_joined_tables
from .views import ReducedViews, map_views

# The first partition, from which weights and metrics are learned, covers at least this many rows.
METRIC_ROWS = 4096
_AXIS_ROWS = 30_000


@dataclass(frozen=True, kw_only=True)
class Features:
    map: FeatureMap | None  # from the raw tables to ``values``; None for precomputed views
    values: Tensor
    tables: list[ScoredTable]  # as the evidence reads them, before any learned metric
    table_weights: Tensor
    view_weights: Tensor  # of the used views


@dataclass(frozen=True, kw_only=True)
class Neighbors:
    links: NeighborLinks  # of the joined features
    graph: Sparse  # the weighted graph that the candidates use
    stack: Stack | None  # each view's graph, of which ``graph`` is the mean


def join_node_features(
    views: ReducedViews,
    weights: Tensor,
    graph: Sparse,
    n_clusters: int,
    n_components: int,
    random: Random,
) -> Features:
    """The principal components of the joined views, narrow enough to diffuse over ``graph``."""
    views = views.fill_missing(graph)
    values = join_tables([table.features for table in views.tables], weights)
    noise = torch.block_diag(
        *(
            weight * table.rounding_noise
            for table, weight in zip(views.tables, weights, strict=True)
        )
    )
    rows, rotation = random.sample(len(values), _AXIS_ROWS), None
    if len(views.tables) > 1:
        rotation = compute_principal_components(values[rows], n_components, random).axes[
            :, :n_components
        ]
    full_width = values.shape[1] if rotation is None else rotation.shape[1]
    if (width := choose_reduced_width(len(values), full_width, n_clusters)) < full_width:
        # Beside the leading components, keep the directions that survive smoothing.
        rotation = torch.diag(values.new_ones(full_width)) if rotation is None else rotation
        leading, later = rotation[:, :MIN_COMPONENTS], rotation[:, MIN_COMPONENTS:]
        smoothed = graph.take_rows(rows).normalize_row_sums() @ values @ later
        axes = compute_principal_components(smoothed, smoothed.shape[1], random).axes
        rotation = torch.cat([leading, later @ axes[:, : width - MIN_COMPONENTS]], 1)
    if rotation is not None:
        output = allocate_tensor((len(values), width), values.dtype, values.device)
        values, noise = torch.mm(values, rotation, out=output), rotation.T @ noise @ rotation
    identities = [torch.diag(values.new_ones(table.features.shape[1])) for table in views.tables]
    return Features(
        map=_build_map(views, identities, weights, rotation),
        values=values,
        tables=[ScoredTable(values, views.observed, noise)],
        table_weights=values.new_ones(1),
        view_weights=weights,
    )


def _build_map(
    views: ReducedViews, metrics: list[Tensor], weights: Tensor, rotation: Tensor | None
) -> FeatureMap | None:
    if not views.reducers:
        return None
    return FeatureMap(
        reducers=views.reducers,
        used_views=views.used,
        view_maps=[
            (metric * weight.sqrt()).cpu().numpy()
            for metric, weight in zip(metrics, weights, strict=True)
        ],
        rotation=None if rotation is None else rotation.cpu().numpy(),
    )


def link_node_features(
    features: Features, settings: Settings, n_clusters: int, is_large: bool, random: Random
) -> Neighbors:
    observed = features.tables[0].observed
    links = link_distinct_neighbors(
        features.values, settings.n_neighbors, n_clusters, random, observed
    )
    # Beside a large given graph, links in both directions would cost more than they add.
    graph = links.weights if is_large else symmetrize_graph(links.weights)
    return Neighbors(links=links, graph=graph, stack=None)


def fill_missing_views(
    views: ReducedViews, weights: Tensor, settings: Settings, n_clusters: int, random: Random
) -> ReducedViews:
    """Give a row that lacks a view the mean of its neighbours in the other views."""
    if len(views.tables) == 1 or all(table.observed.all() for table in views.tables):
        return views
    graphs = views.graphs or [
        link_view(table.features, table.observed, settings, n_clusters, random)[0]
        for table in views.tables
    ]
    return views.fill_missing(overlay_graphs(graphs).mean(weights))


def _sample_tables(views: ReducedViews, n_clusters: int, random: Random) -> list[ScoredTable]:
    row_count = len(views.observed)
    size = max(METRIC_ROWS, 50 * n_clusters, row_count // 16)
    if views.row_weights is None:
        rows = random.sample(row_count, size)
    else:
        rows = draw_in_proportion(views.row_weights, size, random).unique()
    return [table.take(rows) for table in views.tables]


def choose_table_count(
    views: ReducedViews,
    weights: Tensor,
    settings: Settings,
    provisional_count: int,
    random: Random,
) -> tuple[int, dict[int, float]]:
    """The number of clusters in the joined tables, and the score of each that was tried."""
    tables = _sample_tables(views, provisional_count, random)
    joined, graph = link_joined_tables(
        tables, weights, settings.n_neighbors, provisional_count, random
    )
    evidence = Evidence(tables, graph, provisional_count, random, table_weights=weights)
    max_count = settings.get_max_count(len(views.observed))
    return choose_count(joined, graph, evidence, settings.cluster_counts, max_count, random)


def join_table_features(
    views: ReducedViews,
    weights: Tensor,
    settings: Settings,
    n_clusters: int,
    learns_weights: bool,
    random: Random,
    n_jobs: int | None,
) -> tuple[Features, Neighbors]:
    """With no graph to follow, all depends on the distances between rows, so refine those.

    A first partition gives each view a metric and corrects its weight. Each view's neighbour graph
    then counts less where the other views dispute it.
    """
    samples = _sample_tables(views, n_clusters, random)
    width = choose_reduced_width(len(views.observed), settings.n_components, n_clusters)
    metrics = [torch.diag(weights.new_ones(t.features.shape[1]))[:, :width] for t in samples]
    if settings.metric_learning or learns_weights:
        labels, gains = find_first_partition(
            samples, weights, n_clusters, settings.n_neighbors, random
        )
        weights = (weights + gains) / 2 if learns_weights else weights
    if settings.metric_learning:
        metrics = [
            leading
            @ fit_within_cluster_metric(sample[observed] @ leading, labels[observed], n_clusters)
            for (sample, observed, _), leading in zip(samples, metrics, strict=True)
        ]
    parts = [table.features @ metric for table, metric in zip(views.tables, metrics, strict=True)]
    values = join_tables(parts, weights)
    joint_graph, links = link_view(values, None, settings, n_clusters, random)

    def link_one_view(view: int) -> Sparse:
        observed, own = views.tables[view].observed, random.spawn(f"view {view}")
        return link_view(parts[view], observed, settings, n_clusters, own)[0]

    graphs = views.graphs or [joint_graph]
    if not views.graphs and len(parts) > 1:
        graphs = map_views(link_one_view, len(parts), random.device, n_jobs)
    stack = stack_graphs(graphs, joint_graph, links.row_weights, parts, weights, settings, random)
    features = Features(
        map=_build_map(views, metrics, weights, None),
        values=values,
        # Eigenvectors of the graphs are no evidence beside those graphs.
        tables=[] if views.graphs else views.tables,
        table_weights=weights[:0] if views.graphs else weights,
        view_weights=weights,
    )
    return features, Neighbors(links=links, graph=stack.mean(weights), stack=stack)

"""Each view's weight, from first, cheap partitions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from .._backend.kmeans import compute_kmeans_labels, find_nearest_centers
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._graphs.assortativity import measure_assortativity
from .._neighbors.index import symmetrize_graph
from .._neighbors.near_duplicates import link_distinct_neighbors
from .._partition.embeddings import (
    compute_principal_embedding,
    compute_spectral_embeddings,
    smooth_embedding,
)
from .._partition.evidence import Evidence, ScoredTable
from .._partition.guidance import Known, compute_label_weights
from .._partition.search import Partition, search_partition
from .scalings import PROBED_ROWS
from .settings import Settings


def weigh_views(
    tables: list[ScoredTable],
    graph: Sparse | None,
    known: Known | None,
    settings: Settings,
    n_clusters: int,
    random: Random,
) -> Tensor:
    """By the views' own clusters, by their likeness along edges, and by the known labels.

    The edges reveal a signal that is too faint to cluster without them.
    """
    like, random = tables[0].features, random.spawn("view weights")
    if settings.view_weights is not None or len(tables) == 1:
        return like.new_tensor(settings.view_weights or [1.0])
    weights = weigh_tables(tables, n_clusters, random)
    if graph is not None:
        merits = like.new_tensor(
            [
                measure_assortativity(graph, t.features[:, : 2 * n_clusters], t.observed)
                for t in tables
            ]
        )
        weights = (weights + merits / merits.sum()) / 2 if merits.any() else weights
    if known is not None:
        weights = weights + compute_label_weights(
            [t.features for t in tables], known, n_clusters, random
        )
    return weights / weights.sum()


def _search_embeddings(
    embeddings: Iterable[Tensor], n_clusters: int, evidence: Evidence, random: Random
) -> tuple[Tensor, Partition]:
    """The embedding in which a search finds the most evidence, and that partition."""
    found = (
        (e, search_partition(e[evidence.rows], n_clusters, evidence, random)) for e in embeddings
    )
    return max(found, key=lambda pair: pair[1].rank)


def weigh_tables(tables: Sequence[ScoredTable], n_clusters: int, random: Random) -> Tensor:
    """Weights from the best partition that k-means finds in one table, or in all of them joined.

    Only the tables' gains count here. A neighbour graph would favour narrow tables, in which even
    noise can be cut cleanly.
    """
    if len(tables) == 1:
        return tables[0].features.new_ones(1)
    # The rows that lack a table would form a cluster in it, so they are left out if possible.
    rows = torch.stack([table.observed for table in tables]).all(0).nonzero()[:, 0]
    if len(rows) < 32 * n_clusters:
        rows = torch.arange(len(tables[0].features), device=random.device)
    rows = rows[random.sample(len(rows), max(2 * PROBED_ROWS, 32 * n_clusters))]
    tables = [table.take(rows) for table in tables]
    evidence = Evidence(tables, None, n_clusters, random)
    leading = [table.features[:, : 4 * n_clusters + 16].contiguous() for table in tables]
    joined = compute_principal_embedding(torch.cat(leading, 1), n_clusters, random)
    embeddings = [joined, embed_shared_components(tables, n_clusters, random)]
    labels = [_search_embeddings(embeddings, n_clusters, evidence, random)[1].labels]
    labels += [compute_kmeans_labels(points, n_clusters, random, 2, 12) for points in leading]
    measures = evidence.measure_partitions(torch.stack(labels), n_clusters)
    return compute_gain_fractions(
        measures.gains[evidence.score(measures).argmax()], evidence, n_clusters
    )


def embed_shared_components(
    tables: Sequence[ScoredTable], n_clusters: int, random: Random
) -> Tensor:
    """The directions on which several tables agree, as in canonical correlation analysis.

    Whitening first keeps a loud direction that only one table has from hiding them.
    """
    everyone = torch.arange(len(tables[0].features), device=random.device)
    whitened = torch.cat([table.whiten_rows(everyone, n_clusters).shortened for table in tables], 1)
    return compute_principal_embedding(whitened, (n_clusters + 1) // 2, random)


def compute_gain_fractions(gains: Tensor, evidence: Evidence, n_clusters: int) -> Tensor:
    """Each table's share of the gains. A gain within twice that of chance counts as none."""
    beyond_chance = (gains - 2 * evidence.compute_chance_gains(n_clusters)).clamp(min=0)
    if not beyond_chance.any():
        beyond_chance = gains.clamp(min=0) if gains.max() > 0 else torch.ones_like(gains)
    return (beyond_chance / beyond_chance.sum()).float()


def join_tables(features: Sequence[Tensor], weights: Tensor) -> Tensor:
    """The tables side by side, so that squared distances add with these weights."""
    if len(features) == 1:
        return features[0]
    return torch.cat([part * w.sqrt() for part, w in zip(features, weights, strict=True)], 1)


def link_joined_tables(
    tables: Sequence[ScoredTable],
    weights: Tensor,
    n_neighbors: int,
    n_clusters: int,
    random: Random,
) -> tuple[Tensor, Sparse]:
    """The weighted tables side by side, and their neighbour graph."""
    joined = join_tables([table.features for table in tables], weights)
    return joined, symmetrize_graph(
        link_distinct_neighbors(joined, n_neighbors, n_clusters, random).weights
    )


def find_first_partition(
    tables: Sequence[ScoredTable],
    weights: Tensor,
    n_clusters: int,
    n_neighbors: int,
    random: Random,
) -> tuple[Tensor, Tensor]:
    """Partition the joined tables by their components, or by their neighbour graph.

    Returns every row's cluster, and each table's fraction of the gain.
    """
    joined, graph = link_joined_tables(tables, weights, n_neighbors, n_clusters, random)
    evidence = Evidence(tables, graph, n_clusters, random, table_weights=weights)
    embeddings = compute_spectral_embeddings(graph, n_clusters, random, 4)
    embeddings.append(
        smooth_embedding(compute_principal_embedding(joined.clone(), n_clusters, random), graph, 3)
    )
    if len(tables) > 1:
        embeddings.append(embed_shared_components(tables, n_clusters, random))
    embedding, partition = _search_embeddings(embeddings, n_clusters, evidence, random)
    return (
        find_nearest_centers(embedding, partition.centers),
        compute_gain_fractions(partition.measures.gains, evidence, n_clusters),
    )

"""The last stage: numbered clusters, and the state from which new rows are embedded."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from .._backend.memory import HOST
from .._backend.random import Random
from .._backend.tables import InputTable, read_blocks
from .._neighbors.placement import FittedArrays, IndexedRows, as_tensor, average_duplicates
from .._partition.assignment import assign_rows, name_clusters, order_clusters
from .._partition.cluster_sizes import enforce_min_size
from .._partition.edits import Assignment
from .._partition.guidance import Known
from .._partition.strength import has_communities, measure_feature_strength
from .._preprocessing.duplicates import combine_keys, hash_rows
from .._validation.annotations import KnownLabels
from .._validation.dataset import Dataset
from .._validation.weights import compute_fingerprint
from .answers import reassign_answered_rows
from .matching import compute_node_signatures
from .model import Trained, Vote
from .sources import Sources
from .state import FittedState


def measure_cluster_strength(vote: Vote, trained: Trained, random: Random) -> float:
    """From 0 to 1, how surely the data has clusters."""
    sources, random = vote.sources, random.spawn("strength")
    features, k = sources.features, sources.n_clusters
    if features.map is None:
        return float(has_communities(sources.neighbors.graph, None, k, random))
    graph = sources.graph if vote.follows_graph else None
    if graph and has_communities(graph.edges, features.values, k, random):
        return 1.0
    noise = features.map.compute_rounding_noise()
    return measure_feature_strength(
        features.values, noise, trained.embedding, trained.centers, random
    )


def assign_clusters(
    vote: Vote, trained: Trained, labels: KnownLabels | None, strength: float
) -> tuple[Tensor, Tensor, np.ndarray]:
    """The final embedding, the centres in the order of their numbers, and the clusters' names."""
    sources, embedding, centers = vote.sources, trained.embedding, trained.centers
    if sources.views.rows is not None:
        embedding = average_duplicates(sources.views.row_hashes, embedding, trained.has_unit_rows)
    settings, known = sources.settings, sources.known
    is_chosen = settings.n_clusters is None
    if is_chosen and 1 in settings.cluster_counts and labels is None and strength < 1:
        centers = embedding.mean(0, keepdim=True)
    _move_known_rows(embedding, centers, known)
    if sources.answers is not None:
        reassign_answered_rows(embedding, centers, sources.answers, known and known.rows)
    if settings.min_cluster_size > 1:
        counts = [count for count in settings.cluster_counts if count <= len(centers)]
        centers = enforce_min_size(
            embedding,
            centers,
            settings.min_cluster_size,
            counts,
            known.n_classes if known else 0,
        )
        _move_known_rows(embedding, centers, known)
    classes = [] if labels is None else labels.names
    order = order_clusters(embedding, centers, classes)
    return embedding, centers[order], name_clusters(order, classes)


def _move_known_rows(embedding: Tensor, centers: Tensor, known: Known | None) -> None:
    """The label is the nearest centre, so a known row that is nearer to another one moves."""
    if known is not None:
        moved = assign_rows(embedding[known.rows], centers) != known.classes
        embedding[known.rows[moved]] = centers[known.classes[moved]]


def export_state(
    data: Dataset,
    vote: Vote,
    trained: Trained,
    embedding: Tensor,
    centers: Tensor,
    strength: float,
    shared: FittedState | None,
) -> FittedState:
    """``embedding`` is in the caller's order. ``shared`` is a state with the same features."""
    sources, rows, encoder, signatures = vote.sources, None, None, None
    features, restore = sources.features, sources.views.restore_order
    if features.map is not None:
        rows = shared.rows if shared else _export_rows(sources, embedding)
        assert rows is not None
        sample = vote.rows[sources.evidence.table_rows]
        is_distilled = trained.encoder.context is trained.embedding
        context = embedding if is_distilled else restore(trained.encoder.context)
        encoder = trained.encoder.export_state(context, sample, trained.has_unit_rows)
        if sources.graph is not None and vote.follows_graph:
            signatures = shared.signatures if shared else None
            if signatures is None:
                values = as_tensor(rows.features, embedding.device)
                signatures = compute_node_signatures(values, sources.graph.edges).cpu().numpy()
    return FittedState(
        schema=data.rows.schema,
        features=features.map,
        rows=rows,
        encoder=encoder,
        assignment=Assignment(centers=centers.cpu().numpy().copy()),
        has_features=sources.has_features,
        n_neighbors=sources.neighbor_count if features.map else sources.settings.n_neighbors,
        fingerprint=sources.fingerprint
        if features.map
        else compute_fingerprint(data.rows.matrices),
        cluster_strength=strength,
        has_known_labels=data.known is not None,
        edges=sources.edges,
        signatures=signatures,
        held_out=data.fold and tuple(data.fold),
        sparse_row_hashes=shared.sparse_row_hashes if shared else hash_sparse_views(data, sources),
        vote_fraction=vote.fraction,
        source_names=list(vote.source_names),
    )


def hash_sparse_views(data: Dataset, sources: Sources) -> np.ndarray | None:
    """Hashes by which two fits can compare sparse rows. None if no view is sparse.

    The reducers' hashes cannot serve, because they number only the columns that one fit uses.
    """
    pairs = zip(data.rows.tables, sources.views.reducers, strict=False)
    hashes = [table.map_rows(_hash_table, HOST)[0] for table, reducer in pairs if reducer.sparse]
    return combine_keys(hashes).numpy() if hashes else None


def _hash_table(table: InputTable) -> tuple[Tensor]:
    blocks = read_blocks(table.values, True, HOST, None)
    return (torch.cat([hash_rows(block.replace_values(block.values)) for _, block in blocks]),)


def _export_rows(sources: Sources, embedding: Tensor) -> FittedArrays:
    values, views, cells = sources.features.values, sources.views, sources.neighbors.links.cells
    values = values if views.observed.all() else values * views.observed[:, None]
    if views.rows is not None:
        cells = cells._replace(members=views.rows[cells.members])
    indexed = IndexedRows(views.restore_order(values), cells, views.restore_order(views.row_hashes))
    return FittedArrays.from_rows(indexed, embedding)

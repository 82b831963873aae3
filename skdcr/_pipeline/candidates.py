"""The second stage: a flat list of cheap, diverse partitions.

A candidate is one function of the sources and of its own random generator. It returns None where
it does not apply. Its labels cover the evidence's rows, and its embedding covers all rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import pad

from .._backend.kmeans import compute_kmeans_labels, find_nearest_centers, fit_kmeans
from .._backend.linalg import compute_eigenpairs, normalize_rows, solve_ridge
from .._backend.random import Random
from .._backend.sparse import group_means, invert_nonzero
from .._graphs.sketch import MAX_EXACT_CLUSTERS
from .._partition.embeddings import (
    LazyEmbedding,
    RowReader,
    compute_principal_embedding,
    compute_spectral_embeddings,
    standardize_rows,
)
from .._partition.evidence import Evidence
from .._partition.graph_merging import merge_by_edges
from .._partition.mixture import refine_by_mixture
from .._partition.search import search_partition
from .._preprocessing.components import compute_principal_components
from .settings import TUNING
from .sources import Sources
from .view_weights import embed_shared_components, join_tables

# Merging takes time with the cube of the number of clusters, and a mixture with its product by the
# squared number of columns.
MAX_MERGED_CLUSTERS, _MIXTURE_COMPONENTS = 200, (8, 16)


type Embedding = Tensor | LazyEmbedding


class Candidate(NamedTuple):
    labels: Tensor
    embedding: Embedding | None
    uses_graph: bool = False
    teleport: float = 1.0  # of its diffusion
    stability: float | None = None  # the agreement between its k-means restarts
    isolation: float = 1.0  # see _measure_isolation
    runners_up: Sequence[tuple[Tensor, float]] = ()  # see Partition
    basis: Tensor | None = None  # without an embedding, the columns that one can be made of


type CandidateFunction = Callable[[Sources, Random], Candidate | None]

CANDIDATES: dict[str, CandidateFunction] = {}


def register_candidate(function: CandidateFunction) -> CandidateFunction:
    CANDIDATES[function.__name__.removeprefix("propose_")] = function
    return function


def generate_candidates(sources: Sources) -> dict[str, Candidate]:
    if sources.settings.assign_labels == "kmeans":
        return {"kmeans": _run_plain_kmeans(sources, sources.random.spawn("kmeans"))}
    proposed = {name: run(sources, sources.random.spawn(name)) for name, run in CANDIDATES.items()}
    return {name: candidate for name, candidate in proposed.items() if candidate is not None}


def _run_plain_kmeans(sources: Sources, random: Random) -> Candidate:
    if sources.graph is not None and not sources.has_features:
        embedding: Embedding = sources.graph.communities
    else:
        embedding = sources.diffused_components
    points = embedding[sources.evidence.rows]
    centers = fit_kmeans(points[sources.evidence.table_rows], sources.n_clusters, random)
    labels = find_nearest_centers(points, centers)
    return Candidate(labels, embedding, sources.is_homophilic, sources.short_teleport)


def _search_embedding(
    sources: Sources,
    embedding: Embedding,
    evidence: Evidence,
    random: Random,
    teleport: float = 1.0,
) -> Candidate:
    found = search_partition(embedding[evidence.rows], sources.n_clusters, evidence, random)
    return Candidate(
        found.labels,
        embedding,
        evidence.given,
        teleport,
        found.stability,
        runners_up=found.runners_up,
    )


def _merge_overclustering(
    sources: Sources, embedding: Embedding, evidence: Evidence, random: Random
) -> Candidate | None:
    """Over-cluster, then merge along the edges, which has no preference for equal sizes."""
    if sources.n_clusters > MAX_MERGED_CLUSTERS:
        return None
    points = embedding[evidence.rows]
    sample = points[evidence.table_rows]
    centers = fit_kmeans(sample, min(3 * sources.n_clusters, len(sample)), random, 1, 10)
    labels = merge_by_edges(
        find_nearest_centers(points, centers),
        evidence.ends,
        sources.n_clusters,
        TUNING.volume_exponent,
    )
    return Candidate(labels, embedding, evidence.given)


def _measure_isolation(
    sources: Sources, candidate: Candidate, embedding: Embedding, evidence: Evidence, random: Random
) -> Candidate:
    """Add the ratio of the edges cut by twice as many clusters of ``embedding`` to the candidate's.

    It is near 2 for any cut of a cloud or a lattice, however few edges that crosses, and near 1 if
    there are many equally clean cuts. It is large only for a bottleneck.
    """
    points, k = embedding[evidence.rows], sources.n_clusters
    sample = points[evidence.table_rows]
    finer = find_nearest_centers(points, fit_kmeans(sample, min(2 * k, len(sample)), random, 1, 10))
    measures = evidence.measure_partitions(torch.stack([candidate.labels, finer]), 2 * k)
    if not evidence.given and evidence.compute_gain(measures)[0] < measures.entropy[0]:
        # Neighbours share the levels of a discrete column, so a cut along one always looks clean.
        return candidate
    own_cut, finer_cut = (1 - measures.normalized_modularity).tolist()
    # Cutting off a few stray nodes is no bottleneck, and their few edges measure a cut coarsely.
    volumes = candidate.labels[evidence.ends].flatten().bincount(minlength=k)
    min_volume = int(volumes.min())
    balance = k * min_volume / max(1, int(volumes.sum()))
    return candidate._replace(isolation=balance * finer_cut / (own_cut + 1 / (1 + min_volume)))


def _embed_diffusion(sources: Sources, values: Tensor | RowReader) -> LazyEmbedding:
    return sources.embed_leading(values, "diffusion", sources.is_spherical)


def _should_follow_features(sources: Sources) -> bool:
    """Whether the features' neighbour graph takes the place of a graph to follow."""
    return not sources.is_homophilic


def _can_diffuse(sources: Sources) -> bool:
    return sources.is_homophilic and sources.has_features


def _can_use_communities(sources: Sources) -> bool:
    settings = sources.settings
    is_allowed = settings.eigenvectors and (settings.graph_trust or 1) >= 0.5
    # A large graph's eigenvectors take longer than all the rest of the fit.
    is_needed = not (sources.is_large and sources.features_suffice)
    return sources.is_homophilic and (not sources.has_features or (is_allowed and is_needed))


# The features alone.


@register_candidate
def propose_components(sources: Sources, random: Random) -> Candidate | None:
    if not sources.has_features:
        return None
    evidence = sources.evidence.select_neighbor_graph()
    found = _search_embedding(sources, sources.components, evidence, random)
    if sources.graph is None:
        return found
    return _measure_isolation(sources, found, sources.components, evidence, random)


@register_candidate
def propose_gaussian_mixture(sources: Sources, random: Random) -> Candidate | None:
    features, k, evidence = sources.features, sources.n_clusters, sources.evidence
    if not sources.has_features or not features.tables or k > MAX_MERGED_CLUSTERS:
        return None
    tables = [table.take(evidence.rows) for table in features.tables]
    joined = join_tables([table.features for table in tables], features.table_weights)
    width = int(np.clip(k + 2, *_MIXTURE_COMPONENTS))
    _, axes, mean = compute_principal_components(joined[evidence.table_rows], width, random)
    axes = axes[:, :width]
    noises = (w * t.rounding_noise for w, t in zip(features.table_weights, tables, strict=True))
    noise = axes.T @ torch.block_diag(*noises) @ axes
    points = sources.components[evidence.rows]
    start = find_nearest_centers(points, fit_kmeans(points[evidence.table_rows], k, random, 3, 12))
    labels = refine_by_mixture((joined - mean) @ axes, start, evidence.table_rows, k, noise)
    return Candidate(labels, None)


@register_candidate
def propose_smoothed_components(sources: Sources, random: Random) -> Candidate | None:
    if not _should_follow_features(sources) or sources.settings.teleport is not None:
        return None
    evidence = sources.evidence.select_neighbor_graph()
    return _search_embedding(sources, sources.smoothed_components, evidence, random)


@register_candidate
def propose_neighbor_diffusion(sources: Sources, random: Random) -> Candidate | None:
    if not _should_follow_features(sources):
        return None
    embedding = sources.diffused_components
    evidence = sources.evidence.select_neighbor_graph()
    return _search_embedding(sources, embedding, evidence, random, sources.short_teleport)


@register_candidate
def propose_neighbor_cut(sources: Sources, random: Random) -> Candidate | None:
    if not (_should_follow_features(sources) and sources.settings.eigenvectors):
        return None
    evidence = sources.evidence.select_neighbor_graph()
    return _search_embedding(sources, sources.neighbor_eigenvectors[0], evidence, random)


@register_candidate
def propose_wide_neighbor_cut(sources: Sources, random: Random) -> Candidate | None:
    """Twice as many eigenvectors, in case small cliques have taken the first ones."""
    if not (_should_follow_features(sources) and sources.settings.eigenvectors):
        return None
    evidence = sources.evidence.select_neighbor_graph()
    return _search_embedding(sources, sources.neighbor_eigenvectors[1], evidence, random)


@register_candidate
def propose_merged_neighbors(sources: Sources, random: Random) -> Candidate | None:
    if not sources.has_features:
        return None
    # Unlike unit rows, plain distances give a small, distant cluster a centre of its own.
    values = sources.features.values
    axes = compute_principal_components(values[sources.evidence.rows], 16, random).axes
    embedding = values @ axes[:, : max(16, 2 * sources.n_clusters)]
    found = _merge_overclustering(
        sources, embedding, sources.evidence.select_neighbor_graph(), random
    )
    return found and found._replace(embedding=None)


@register_candidate
def propose_shared_components(sources: Sources, random: Random) -> Candidate | None:
    tables = sources.features.tables
    if len(tables) < 2 or sources.is_large:
        return None
    embedding = embed_shared_components(tables, sources.n_clusters, random)
    return _search_embedding(sources, embedding, sources.evidence.select_neighbor_graph(), random)


def _propose_scaling(kind: str | None) -> CandidateFunction:
    """k-means on a sample under one scaling, extended to the other rows by their features."""

    def propose_partition(sources: Sources, random: Random) -> Candidate | None:
        views, k = sources.views, sources.n_clusters
        scalings = views.scalings
        if scalings is None or sources.is_homophilic or k > len(scalings.rows) // 5:
            return None
        if not any(kind in scalings.probes[v] and kind != scalings.kinds[v] for v in views.used):
            return None
        parts = [
            scalings.probes[view].get(kind, scalings.probes[view][scalings.kinds[view]])
            for view in views.used
        ]
        points = compute_principal_embedding(
            join_tables(parts, sources.features.view_weights).clone(),
            k,
            sources.random.spawn("scaling"),
        )
        labels = compute_kmeans_labels(points, k, random, 4, 20)
        values = sources.features.values
        weight = solve_ridge(values[scalings.rows], points - points.mean(0), TUNING.ridge)
        centers = group_means(values[scalings.rows] @ weight, labels, k)[0]
        extended = find_nearest_centers(values @ weight, centers).index_copy_(
            0, scalings.rows, labels
        )
        return Candidate(extended[sources.evidence.rows], None)

    return propose_partition


for _kind in ("standardize", "proportions", "tfidf", None):
    CANDIDATES[f"scaling_{_kind}".lower()] = _propose_scaling(_kind)


# The features and the given graph together.


@register_candidate
def propose_short_diffusion(sources: Sources, random: Random) -> Candidate | None:
    if not _can_diffuse(sources):
        return None
    embedding = sources.diffused_components
    return _search_embedding(sources, embedding, sources.evidence, random, sources.short_teleport)


@register_candidate
def propose_long_diffusion(sources: Sources, random: Random) -> Candidate | None:
    """The short diffusion plus an equal part of a long one, which follows only the edges."""
    if not _can_diffuse(sources):
        return None
    far, short = sources.long_diffusion, sources.short_diffusion
    scale = short.norm() * invert_nonzero(far.norm())
    padding = (0, short.shape[1] - far.shape[1])
    embedding = _embed_diffusion(
        sources, lambda rows: short[rows] + pad(scale * far[rows], padding)
    )
    return _search_embedding(sources, embedding, sources.evidence, random, sources.long_teleport)


@register_candidate
def propose_merged_diffusion(sources: Sources, random: Random) -> Candidate | None:
    if not _can_diffuse(sources):
        return None
    embedding = _embed_diffusion(sources, sources.long_diffusion)
    return _merge_overclustering(sources, embedding, sources.evidence, random)


def _find_correlated_axes(own: Tensor, around: Tensor) -> tuple[Tensor, Tensor]:
    """The directions in which rows correlate with their neighbours' means, and how strongly."""
    own = own - own.mean(0)
    variances = own.var(0, correction=0)
    scale = (variances + variances.mean() + 1e-12).rsqrt()
    products = scale[:, None] * (own.T @ around) * scale / len(own)
    correlations, axes = compute_eigenpairs(products + products.T)
    return scale[:, None] * axes, correlations


@register_candidate
def propose_autocorrelation(sources: Sources, random: Random) -> Candidate | None:
    """The directions in which edges predict the features, even if other directions vary more."""
    if sources.graph is None or not sources.has_features:
        return None
    rows, width = sources.evidence.rows, 2 * sources.n_clusters
    own, walk = sources.features.values, sources.graph.edges.normalize_row_sums()
    if sources.is_homophilic:
        diffused = sources.short_diffusion
        sample = normalize_rows(own[rows]) if sources.is_spherical else own[rows]
        axes, correlations = _find_correlated_axes(sample, walk.take_rows(rows) @ diffused)
        axes = (axes * correlations.relu().sqrt())[:, :width]
        embedding = _embed_diffusion(sources, lambda part: diffused[part] @ axes)
    else:
        axes, correlations = _find_correlated_axes(own[rows], walk.take_rows(rows) @ own)
        strongest = correlations.abs().argsort(descending=True)[:width]
        projected = own @ (axes * correlations.abs())[:, strongest]
        values = projected + walk @ projected * correlations[strongest].sign()
        embedding = _embed_diffusion(sources, values)
    return _search_embedding(sources, embedding, sources.evidence, random)


@register_candidate
def propose_roles(sources: Sources, random: Random) -> Candidate | None:
    """A node's features and degree beside its neighbours' means, whether or not those are alike."""
    graph = sources.graph
    if graph is None or (sources.is_large and sources.is_homophilic):
        return None
    walk, own = graph.edges.normalize_row_sums(), sources.select_leading(sources.features.values)
    degrees = graph.edges.sum_rows()[:, None].log1p()
    parts = [own.clone(), walk @ own, torch.cat([degrees, walk @ degrees], 1)]
    values = torch.cat([standardize_rows(part.sub_(part.mean(0)), False) for part in parts], 1)
    return _search_embedding(
        sources, sources.embed_leading(values, "roles"), sources.evidence, random
    )


@register_candidate
def propose_communities_and_diffusion(sources: Sources, random: Random) -> Candidate | None:
    """For when the graph and the features each hold a part of the answer."""
    if not (_can_diffuse(sources) and _can_use_communities(sources)) or sources.graph is None:
        return None
    diffusion = sources.diffused_components
    values = torch.cat([sources.graph.communities, diffusion[:][:, :-1]], 1)
    embedding = sources.embed_leading(values, "joined", spherical=True)
    return _search_embedding(sources, embedding, sources.evidence, random, sources.short_teleport)


# The given graph alone.


@register_candidate
def propose_communities(sources: Sources, random: Random) -> Candidate | None:
    if not _can_use_communities(sources) or sources.graph is None:
        return None
    return _search_embedding(
        sources, sources.graph.communities, sources.evidence.exclude_tables(), random
    )


@register_candidate
def propose_merged_communities(sources: Sources, random: Random) -> Candidate | None:
    if not _can_use_communities(sources) or sources.graph is None:
        return None
    return _merge_overclustering(sources, sources.graph.communities, sources.evidence, random)


@register_candidate
def propose_graph_cut(sources: Sources, random: Random) -> Candidate | None:
    """Eigenvectors without regularisation, which find a bottleneck however long its two sides."""
    graph, k = sources.graph, sources.n_clusters
    if not _can_use_communities(sources) or graph is None or sources.is_large:
        return None
    if k > MAX_EXACT_CLUSTERS:
        return None
    components = connected_components(graph.edges.to_scipy(), directed=False)[1]
    linked = np.flatnonzero(np.bincount(components) > 1)
    if len(linked) > k:
        # The leading eigenvectors would only choose among the components.
        return None
    guess = None
    if len(linked) == k:
        members = torch.from_numpy(components[:, None] == linked).to(random.device)
        guess = members * (len(components) * graph.edges.sum_rows()[:, None]).sqrt()
    embedding, wide = compute_spectral_embeddings(graph.edges, k, random, guess=guess)
    found = _search_embedding(sources, embedding, sources.evidence.exclude_tables(), random)
    return _measure_isolation(sources, found, wide, sources.evidence, random)

"""Partitions that do not vote, and serve as alternatives and as hypotheses for the user's answers.

Each is k-means on a small sample, and gets an embedding of all rows only if it is chosen.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from scipy.cluster.hierarchy import linkage
from torch import Tensor

from .._backend.kmeans import find_nearest_centers, fit_kmeans
from .._backend.linalg import normalize_rows
from .._backend.sparse import group_means
from .._partition.search import cut_linkage
from .._partition.separation import compute_mean_separation
from .candidates import MAX_MERGED_CLUSTERS, Candidate
from .settings import TUNING
from .single_sources import SingleSource
from .sources import Sources

# No density with one peak gives more than 1.73.
_MIN_SEPARATION = 2.0


class Variant(NamedTuple):
    candidate: Candidate
    source: SingleSource | None = None  # if it was found in that source alone
    is_novel: bool = False  # whether that source clearly holds it, and the consensus does not


def generate_variants(
    labels: Tensor, context: Tensor, single_sources: list[SingleSource], sources: Sources
) -> dict[str, Variant]:
    """``labels`` is the consensus, and ``context`` is its summary of the embeddings."""
    is_plain = sources.settings.assign_labels == "kmeans"
    if is_plain or not 1 < sources.n_clusters <= MAX_MERGED_CLUSTERS:
        return {}
    points = context[sources.evidence.rows]
    variants = {
        name: Variant(Candidate(run(points, sources), None, sources.is_homophilic, basis=context))
        for name, run in (("whitened_context", _cluster_whitened), ("linkage", _cluster_by_linkage))
    }
    for source in single_sources:
        if source.values is None:
            continue
        points = source.values[sources.evidence.rows]
        base = Candidate(labels, None, source.is_graph, basis=source.values)
        if source.is_graph or len(single_sources) > 1:
            found = find_nearest_centers(points, _fit_centers(points, sources, source.name))
            is_novel = source.is_graph and _has_better_communities(source, found, labels, sources)
            variants[f"{source.name} alone"] = Variant(
                base._replace(labels=found), source, is_novel
            )
        if not source.is_graph:
            # A second clustering in the same columns shows once the first one is subtracted.
            name = f"{source.name} residuals"
            points = points - group_means(points, labels, sources.n_clusters)[0][labels]
            centers = _fit_centers(points, sources, name)
            found = find_nearest_centers(points, centers)
            is_novel = _has_clear_clusters(source, points, centers, found, sources)
            variants[name] = Variant(base._replace(labels=found), source, is_novel)
    return variants


def _sample_points(points: Tensor, sources: Sources) -> Tensor:
    return points[sources.evidence.table_rows[: max(1024, 20 * sources.n_clusters)]]


def _fit_centers(points: Tensor, sources: Sources, name: str) -> Tensor:
    sample = _sample_points(points, sources)
    return fit_kmeans(sample, sources.n_clusters, sources.random.spawn(name), 3, 12)


def _cluster_whitened(points: Tensor, sources: Sources) -> Tensor:
    """With equal variances, weak components count as much as those that the vote followed."""
    points = points[:, : 2 * sources.n_clusters]
    variances = points.var(0, correction=0)
    points = normalize_rows(points * (variances + 1e-3 * variances.max() + 1e-12).rsqrt())
    return find_nearest_centers(points, _fit_centers(points, sources, "whitened"))


def _cluster_by_linkage(points: Tensor, sources: Sources) -> Tensor:
    """Average linkage of an over-clustering, which has no preference for equal sizes."""
    k, sample = sources.n_clusters, _sample_points(points, sources)
    centers = fit_kmeans(sample, min(4 * k + 4, len(sample)), sources.random.spawn("linkage"), 1, 6)
    groups = cut_linkage(linkage(centers.double().cpu().numpy(), "average"), k)
    return torch.from_numpy(groups).to(points.device)[find_nearest_centers(points, centers)]


def _has_better_communities(
    source: SingleSource, labels: Tensor, consensus: Tensor, sources: Sources
) -> bool:
    """Whether ``labels`` explains more of the edges than ``consensus``, by more than it costs."""
    support, entropy = source.measure_support(torch.stack([labels, consensus]), sources.n_clusters)
    return bool(support[0] - support[1] - entropy[0] > TUNING.clear_evidence)


def _has_clear_clusters(
    source: SingleSource, residuals: Tensor, centers: Tensor, labels: Tensor, sources: Sources
) -> bool:
    """Whether gaps separate the residuals' clusters, and discrete levels alone do not make them."""
    separation = compute_mean_separation(_sample_points(residuals, sources), centers)
    if separation < _MIN_SEPARATION or len(labels) < 20 * len(centers):
        return False
    source = source.replace_table(residuals, sources)
    support, entropy = source.measure_support(labels[None], sources.n_clusters)
    return bool(support - entropy > TUNING.clear_evidence)

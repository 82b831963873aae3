"""The given graph as a source, and the test of whether its linked nodes are alike."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .._backend.random import Random
from .._backend.sparse import Sparse, SparseSum, invert_nonzero
from .._graphs.assortativity import measure_assortativity
from .._graphs.communities import embed_communities
from .._partition.agreement import count_pairs
from .._partition.embeddings import compute_principal_embedding
from .._partition.evidence import Evidence, Measures, ScoredTable
from .._partition.search import search_partition
from .settings import TUNING

# Standard errors by which the edges must depend on a partition to count as related to it.
_SIGNIFICANCE = 3.0


@dataclass(frozen=True)
class GivenGraph:
    """The blended relations, and what the candidates share of them."""

    edges: Sparse
    n_clusters: int
    random: Random

    @cached_property
    def walk(self) -> SparseSum:
        return mix_walks(self.edges, None, 1.0)

    @cached_property
    def communities(self) -> Tensor:
        random = self.random.spawn("communities")
        rows = embed_communities(self.edges, self.walk, self.n_clusters, random)
        return compute_principal_embedding(rows, self.n_clusters, random, spherical=True)


def mix_walks(graph: Sparse, similar: Sparse | None, graph_share: float) -> SparseSum:
    """A random walk that follows ``graph`` with probability ``graph_share``, else ``similar``."""
    degrees = graph.sum_rows() + 1
    discount = (degrees / degrees.mean()) ** TUNING.hub_exponent
    shares, terms = torch.ones_like(degrees), []
    if similar is not None and graph_share < 1:
        by_features = (1 - graph_share) * invert_nonzero(similar.sum_rows())
        # A node without features has only its edges and its own loop to follow.
        shares.masked_fill_(by_features > 0, graph_share)
        terms = [similar.scale_entries(by_features)]
    by_edges = shares / ((graph @ discount[:, None])[:, 0] + 1)
    return SparseSum.from_terms(
        graph.scale_entries(by_edges, discount), Sparse.from_diagonal(by_edges), *terms
    )


def compute_assortative_information(measures: Measures) -> Tensor:
    """The part of the edges' information that is due to their staying inside clusters."""
    inside, expected = (torch.stack([p, 1 - p]) for p in (measures.inside, measures.expected))
    divergence = torch.xlogy(inside, inside / expected.clamp(min=1e-12)).sum(0)
    return divergence * (measures.inside > measures.expected)


def is_assortative_partition(measures: Measures, evidence: Evidence) -> Tensor:
    return 2 * evidence.n_edges * compute_assortative_information(measures) > _SIGNIFICANCE**2


def measure_edge_roles(labels: Tensor, evidence: Evidence, k: int, random: Random) -> list[float]:
    """How strongly edges join like clusters, and unlike ones. Zeros, unless one is significant.

    They are the squared positive and negative canonical correlations between the clusters at an
    edge's two ends, less those of shuffled labels.
    """
    endpoints = torch.stack([labels, labels[random.permutation(len(labels))]])[:, evidence.ends]
    counts = count_pairs(endpoints[:, 0], endpoints[:, 1], k).double()
    joint = (counts + counts.mT) / (2 * evidence.ends.shape[1])
    expected = joint.sum(2, keepdim=True) * joint.sum(1, keepdim=True)
    correlations = torch.linalg.eigvalsh((joint - expected) * invert_nonzero(expected.sqrt()))
    found, by_chance = torch.stack([correlations, -correlations], 1).relu().square().sum(2)
    # By chance, the sum times the number of edges is chi-squared, with a term for each pair.
    # It cannot exceed k - 1, so a graph of a dozen edges passes with half of that.
    is_significant = found - by_chance > min(_SIGNIFICANCE * 2 * k / evidence.n_edges, (k - 1) / 2)
    return ((found - by_chance).relu() * is_significant.any()).tolist()


def has_clear_communities(measures: Measures, evidence: Evidence) -> Tensor:
    """Whether the edges pay for naming the clusters, which a cut of a random graph cannot do."""
    return evidence.edges_per_row * measures.information - measures.entropy > TUNING.clear_evidence


def are_neighbors_alike(
    graph: Sparse, table: ScoredTable, evidence: Evidence, n_clusters: int, random: Random
) -> bool:
    """Whether edges join similar features, and hardly prefer unlike clusters of those."""
    points = compute_principal_embedding(table.features[evidence.rows], n_clusters, random)
    labels = search_partition(points, n_clusters, evidence, random, quick=True).labels
    alike, unlike = measure_edge_roles(labels, evidence, n_clusters, random)
    if alike or unlike:
        return unlike < TUNING.max_heterophily * alike
    # The edges may follow a direction that is too faint to shape the features' own clusters.
    return measure_assortativity(graph, table.features, table.observed) > 0


def has_own_communities(graph: GivenGraph, evidence: Evidence, random: Random) -> bool:
    points, evidence = graph.communities[evidence.rows], evidence.exclude_tables()
    found = search_partition(points, graph.n_clusters, evidence, random, quick=True)
    return bool(has_clear_communities(found.measures, evidence))

"""Embedding a given graph by its communities alone."""

from __future__ import annotations

import torch
from torch import Tensor

from .._backend.linalg import normalize_rows
from .._backend.random import Random
from .._backend.sparse import Sparse, SparseSum
from .sketch import MAX_EXACT_CLUSTERS, compute_sketched_embeddings, smooth_unit_rows
from .spectral import compute_graph_spectrum

N_ROUNDS = 8


def embed_communities(graph: Sparse, walk: SparseSum, n_clusters: int, random: Random) -> Tensor:
    """The first k eigenvectors, beside twice as many that are smoothed until small cliques fade.

    Either is the better one on some graphs, and the two together do better than a choice.
    """
    if n_clusters > MAX_EXACT_CLUSTERS:
        return torch.cat(compute_sketched_embeddings(walk, random), 1)
    values, vectors = compute_graph_spectrum(graph, 2 * n_clusters + 1, 1.0, random, 3)

    def compute_excess_strength(width: int) -> Tensor:
        """Vectors that are no stronger than the first one left out are noise."""
        return (values[:width] - values[:width][-1]).clamp(min=1e-6)

    # The root keeps the weaker vectors, which divide a strong community into finer ones.
    leading = normalize_rows(
        vectors[:, : n_clusters + 1] * compute_excess_strength(n_clusters + 1).sqrt()
    )
    # Many cliques can take every eigenvector. Smoothed noise still finds the large communities.
    start = normalize_rows(random.normal(*vectors.shape)).add_(
        normalize_rows(vectors * compute_excess_strength(len(values)))
    )
    return torch.cat([leading, smooth_unit_rows(walk, start, n_clusters, N_ROUNDS)], 1)

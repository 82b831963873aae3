"""Modularity of a whole graph on the host. The evidence estimates it from a sample instead."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp


def compute_edge_fractions(
    graph: sp.csr_array, clusters: np.ndarray, node_weights: np.ndarray | None = None
) -> tuple[float, float]:
    """The share of a symmetric graph's weight inside clusters, and that share by chance.

    ``clusters`` are numbered from zero, or -1 for nodes without edges. Each edge is multiplied by
    the weights of both its ends.
    """
    clusters = clusters.clip(min=0).astype(np.min_scalar_type(clusters.max()))
    lengths, weights = np.diff(graph.indptr), graph.data
    if node_weights is not None:
        weights = weights * node_weights[graph.indices] * np.repeat(node_weights, lengths)
    linked = np.flatnonzero(lengths)
    volumes = np.bincount(
        clusters[linked], np.add.reduceat(weights, graph.indptr[linked], dtype=np.float64)
    )
    same = clusters[graph.indices] == np.repeat(clusters, lengths)
    inside, total = (weights * same).sum(dtype=np.float64), volumes.sum()
    return (float(inside / total), float(np.square(volumes / total).sum())) if total else (0.0, 0.0)


def compute_mean_modularity(
    graphs: Iterable[sp.csr_array], clusters: np.ndarray, node_weights: np.ndarray | None = None
) -> float | None:
    """The mean over the graphs that have edges, or None if none has."""
    shares = [
        compute_edge_fractions(graph, clusters, node_weights) for graph in graphs if graph.nnz
    ]
    return float(np.mean([inside - expected for inside, expected in shares])) if shares else None

"""Matrices of edge weights: checking them, and bringing them to one canonical form."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend.random import sample_rows
from .matrices import as_matrix, is_frame

_TESTED_ROWS = 200
# Standard errors by which a matrix must look like distances to be refused.
_DISTANCE_SIGNIFICANCE = 5.0


def as_weights(data: Any, name: str) -> sp.csr_array:
    """Validate a matrix of edge weights of any shape, or take those of a Graph."""
    if hasattr(data, "relations") and not is_frame(data):
        return data.adjacency
    advice = "For a list of edges or an edge_index, use Graph.from_edges."
    try:
        matrix = as_matrix(data, name, are_weights=True)
    except ValueError as error:
        raise ValueError(
            f"{name} must be a matrix of finite edge weights. {advice} ({error})"
        ) from error
    matrix = sp.csr_array(matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix)
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{name} contains NaN or infinity. Use a weight of 0 for no edge.")
    if matrix.data.min(initial=0) < 0:
        raise ValueError(
            f"{name} contains negative weights. Weights are similarities: drop or clip those edges."
        )
    return matrix


def reject_distances(matrix: sp.csr_array, name: str) -> None:
    """Refuse a full square matrix in which alike rows have small entries.

    After centring its rows and columns, a matrix of similarities has large positive eigenvalues,
    and one of distances has large negative ones. The sum of their cubes tells which.
    """
    n = matrix.shape[0]
    if n < 3 or matrix.nnz < 0.5 * n * (n - 1):
        return
    rows = sample_rows(n, _TESTED_ROWS)
    block = matrix[rows][:, rows].toarray().astype(np.float64)
    block, m = np.maximum(block, block.T), len(rows)
    # Only equal rows are at no distance, so a zero between unlike rows is an absent edge.
    first, second = np.nonzero(np.triu(block == 0, 1))
    unlike = abs(block[first[:500]] - block[second[:500]]).max(initial=0) > 1e-3 * block.max()
    if unlike or block.diagonal().max() >= 1e-3 * block.max():
        return
    block /= block.max()
    np.fill_diagonal(block, block.sum(1) / (m - 1))
    block += block.mean() - block.mean(0) - block.mean(1)[:, None]
    by_chance = math.sqrt(6 * m**3) * block.std() ** 3
    if ((block @ block) * block).sum() < -_DISTANCE_SIGNIFICANCE * by_chance - 1e-9:
        raise ValueError(
            f"{name} looks like distances: its diagonal is zero, and alike rows have small values. "
            "Weights must be similarities. Convert distances D with "
            "np.exp(-(D / np.median(D)) ** 2), or with "
            "sklearn.neighbors.kneighbors_graph(D, 15, metric='precomputed')."
        )


def symmetrize_weights(weights: sp.csr_array) -> sp.csr_array:
    """``max(A, A')`` without the diagonal or stored zeros."""
    weights = weights.astype(np.result_type(weights.dtype, np.float32), copy=False)
    if (diagonal := weights.diagonal()).any():
        weights = weights - sp.diags_array(diagonal, format="csr")
    if not weights.has_canonical_format:
        weights = weights.sorted_indices()
    mirrored = weights.T.tocsr()
    arrays = [
        (getattr(weights, name), getattr(mirrored, name)) for name in ("indptr", "indices", "data")
    ]
    # torch can share only arrays that may be written to, although it never writes to these.
    if weights.data.all() and all(
        own.flags.writeable and np.array_equal(own, other) for own, other in arrays
    ):
        return weights
    return weights.maximum(mirrored)


def keep_largest_per_row(matrix: sp.csr_array, k: int) -> sp.csr_array:
    """Entries that tie with the k-th largest all stay, so column order decides nothing."""
    lengths = np.diff(matrix.indptr)
    cutoffs = np.zeros(len(lengths), matrix.dtype)
    long = matrix[lengths > k]
    rows = np.repeat(np.arange(long.shape[0]), np.diff(long.indptr))
    ascending = long.data[np.lexsort((long.data, rows))]
    cutoffs[lengths > k] = ascending[long.indptr[1:] - k]
    kept = matrix.copy()
    kept.data[matrix.data < np.repeat(cutoffs, lengths)] = 0
    kept.eliminate_zeros()
    return kept


def prune_and_clip_weights(graph: sp.csr_array) -> sp.csr_array:
    """Keep each node's sqrt(n) strongest edges, and level the heaviest n / 20 in the graph.

    In a dense kernel, the many weak edges outweigh the few that tell clusters apart. A few very
    heavy edges would hold most of the total weight. Graphs with equal weights are left as they are.
    """
    if not graph.nnz or graph.data.min() == graph.data.max():
        return graph
    n = graph.shape[0]
    graph = symmetrize_weights(keep_largest_per_row(graph, max(10, math.isqrt(n))))
    # Each edge is stored twice.
    rank = max(0, graph.nnz - 1 - 2 * max(1, min(n, graph.nnz // 2) // 20))
    # np.partition is far slower than a sort where most weights are equal.
    graph.data = np.minimum(graph.data, np.sort(graph.data)[rank])
    return graph


def compute_mean_weight(weights: sp.csr_array) -> float:
    return float(weights.data.mean(dtype=np.float64)) if weights.nnz else 1.0


def rescale_weights(weights: sp.csr_array, unit: float) -> sp.csr_array:
    """The weights divided by ``unit``, in float32."""
    if unit == 1 and weights.dtype == np.float32 and weights.data.flags.writeable:
        return weights
    values = np.divide(weights.data, unit, dtype=np.float64).astype(np.float32)
    return sp.csr_array((values, weights.indices, weights.indptr), shape=weights.shape)


def canonicalize_relations(
    relations: Sequence[sp.csr_array],
) -> tuple[list[sp.csr_array], list[float]]:
    """Undirected graphs, tempered and with a mean weight of one, and the units that took."""
    tempered = [prune_and_clip_weights(graph) for graph in relations]
    units = [compute_mean_weight(graph) for graph in tempered]
    return [
        rescale_weights(graph, unit) for graph, unit in zip(tempered, units, strict=True)
    ], units


def compute_fingerprint(
    graphs: Sequence[sp.csr_array | None], keys: np.ndarray | None = None
) -> str:
    """Identifies a data set by its canonical graphs and its rows' keys."""
    digest = hashlib.sha256(b"" if keys is None else keys.data)
    for graph in graphs:
        if graph is not None:
            digest.update(graph.indptr.astype(np.int64).data)
            digest.update(graph.indices.astype(np.int32, copy=False).data)
            digest.update(graph.data.data)
    return digest.hexdigest()

"""Embedding a graph by repeated smoothing, in a number of columns that the clusters do not set."""

from __future__ import annotations

from torch import Tensor

from .._backend.budgets import require_spectrum_memory
from .._backend.linalg import compute_eigenpairs, normalize_rows
from .._backend.random import Random
from .._backend.sparse import Sparse, SparseSum

# Eigenvectors cost the square of their number. Beyond this many clusters, a sketch stands in.
MAX_EXACT_CLUSTERS = 48
SKETCH_WIDTH = 64
# The rounds before each of the two sketches. Clean graphs need few, and noisy ones many.
_ROUNDS = (4, 8)


def smooth_unit_rows(
    walk: Sparse | SparseSum, rows: Tensor, n_clusters: int, n_rounds: int
) -> Tensor:
    """Subspace iteration in which every row is kept at length one.

    An eigenvector can put all its mass on one small clique or heavy edge. With unit rows, a group
    holds only its share of the nodes, so the leading directions go to the large communities.
    """
    for _ in range(n_rounds):
        rows = rows - rows.mean(0)
        variances, axes = compute_eigenpairs(rows.T @ rows / len(rows))
        # Full whitening would give the directions that hold noise as much weight as the others.
        balance = (variances.clamp(min=0) + variances[:n_clusters].mean() + 1e-12).rsqrt()
        rows = normalize_rows(walk @ (walk @ normalize_rows(rows @ (axes * balance))))
    return rows


def compute_sketched_embeddings(walk: Sparse | SparseSum, random: Random) -> list[Tensor]:
    """Smoothed random rows, which are a random projection of the walk's leading eigenvectors."""
    require_spectrum_memory(walk, SKETCH_WIDTH, random.device)
    found = [random.normal(walk.n_columns, SKETCH_WIDTH)]
    for n_rounds in _ROUNDS:
        found.append(smooth_unit_rows(walk, found[-1], SKETCH_WIDTH, n_rounds))
    return found[1:]

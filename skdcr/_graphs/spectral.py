"""Leading eigenvectors of a sparse graph."""

from __future__ import annotations

import torch
from torch import Tensor

from .._backend.budgets import require_spectrum_memory
from .._backend.linalg import compute_eigenpairs, orthonormalize_columns
from .._backend.memory import allocate_like
from .._backend.random import Random
from .._backend.sparse import Sparse, stage_matrix

# From a guess, iteration ends when no leading eigenvalue rises by this share of their range.
CONVERGENCE_TOLERANCE = 0.02
_GUESS_NOISE = 0.02
_LIVE_ARRAYS = 4  # three terms of the recurrence, and their orthonormal basis


def compute_graph_spectrum(
    graph: Sparse,
    n_vectors: int,
    regularization: float,
    random: Random,
    n_rounds: int = 6,
    guess: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues and their vectors for a symmetric graph, normalised by degree.

    ``regularization`` times the mean degree is added to each degree, which keeps small
    dangling groups from taking the leading vectors. Chebyshev-filtered subspace iteration
    needs only products, and unlike Lanczos it finds the repeated eigenvalues of a
    disconnected graph. Columns ``guess`` that are near the leading vectors save rounds.
    """
    n = graph.n_columns
    # Sparse products are quickest on a multiple of eight columns.
    width = min(n, (n_vectors + 13) // 8 * 8)
    require_spectrum_memory(graph, n_vectors, graph.device)
    operator = graph.normalize_symmetrically(regularization * graph.values.sum() / n)
    operator, device = stage_matrix(operator, _LIVE_ARRAYS * width)
    vectors = random.normal(n, width).to(device)
    if guess is not None:
        # The noise that remains lets the iteration find what the guess lacks.
        vectors[:, : guess.shape[1]].mul_(_GUESS_NOISE).add_(guess[:, :width].to(device))
    cutoff, values = 0.0, vectors.new_zeros(width)
    for _ in range(n_rounds):
        vectors = orthonormalize_columns(_apply_chebyshev_filter(operator, vectors, cutoff))
        previous, (values, rotation) = values, compute_eigenpairs(vectors.T @ (operator @ vectors))
        vectors = torch.mm(vectors, rotation, out=allocate_like(vectors))
        cutoff = max(float(values[-1]), 0.0)
        # The later vectors are spares, among which nearly equal values never settle.
        rise = (values - previous)[: n_vectors // 2 + 1].max()
        if guess is not None and rise < CONVERGENCE_TOLERANCE * (values[0] - values[-1]):
            break
    return values[:n_vectors].to(graph.device), vectors[:, :n_vectors].to(graph.device)


def _apply_chebyshev_filter(operator: Sparse, vectors: Tensor, cutoff: float) -> Tensor:
    """Apply the polynomial that stays within 1 on [-1, cutoff] and grows fastest above.

    ``vectors`` may be overwritten.
    """
    # Eigenvalues that crowd near one, as in few dimensions, need a steeper polynomial.
    degree = max(6, round(2 / max(1 - cutoff, 0.004) ** 0.5))
    middle, radius = (cutoff - 1) / 2, (cutoff + 1) / 2
    doubled, shift = operator * (2 / radius), 2 * middle / radius
    previous, current = vectors, (doubled @ vectors).sub_(vectors, alpha=shift).mul_(0.5)
    spare = None
    for _ in range(degree - 1):
        following = doubled.multiply_dense(current, spare).sub_(current, alpha=shift).sub_(previous)
        spare, previous, current = previous, current, following
    return current

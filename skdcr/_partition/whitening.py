"""Tables in the coordinates in which the evidence reads them, and their rounding noise there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._backend.kmeans import find_nearest_centers
from .._backend.linalg import compute_eigenpairs, compute_squared_norms
from .._backend.random import Random
from .._backend.sparse import invert_nonzero

# Added to the total covariance, times its mean variance, so that no direction gains without bound.
RIDGE = 0.01
# Rows are shortened to this many times the mean squared length, so that outliers gain little.
LENGTH_LIMIT = 2.0

_N_MOVES = 1024


class Whitened(NamedTuple):
    """A table in which the covariances of the shortened rows and of the noise sum to at most I."""

    points: Tensor  # zero where a row is missing
    shortened: Tensor  # centred
    noise: Tensor


def whiten_features(features: Tensor, observed: Tensor, rounding_noise: Tensor) -> Whitened:
    """Long rows are shortened and the covariance is estimated again, as in Tyler's estimator."""
    weights = observed = observed[:, None].to(features.dtype)
    for step in range(3):
        centered = features - weights.T @ features * invert_nonzero(weights.sum())
        shortened, noise = centered * weights, rounding_noise * weights.square().mean()
        variances, axes = compute_eigenpairs(shortened.T @ shortened / len(features) + noise)
        whitening = axes * (variances + RIDGE * variances.mean() + 1e-12).rsqrt()
        points = centered @ whitening
        if step < 2:
            lengths = compute_squared_norms(points)[:, None] + 1e-12
            typical = (lengths * weights.square()).sum() * invert_nonzero(observed.sum())
            weights = observed * (LENGTH_LIMIT * typical / lengths).clamp(max=1).sqrt()
    shortened = points * weights
    shortened -= shortened.mean(0)
    return Whitened(points * observed, shortened, whitening.T @ noise @ whitening)


def sample_rounding_moves(tables: Sequence[Whitened], weights: Tensor) -> Tensor:
    """A sample of rows, and the row nearest to each once rounding noise is added, as (2, n)."""
    # The moves are part of the score, so they do not draw from the generator of a search.
    random = Random(0, weights.device)
    # The rows of a small table move several times, so that one chance crossing counts little.
    rows = random.permutation(len(tables[0].points))[:_N_MOVES]
    rows = rows.repeat(_N_MOVES // len(rows))
    parts, shifts = [], []
    for table, weight in zip(tables, weights, strict=True):
        # Both rows of a pair are rounded, and only one of them moves here.
        variances, axes = compute_eigenpairs(2 * weight * table.noise)
        parts.append(table.points * weight.sqrt())
        shifts.append(random.normal(len(rows), len(axes)) * variances.clamp(min=0).sqrt() @ axes.T)
    joined = torch.cat(parts, 1)
    return torch.stack([rows, find_nearest_centers(joined[rows] + torch.cat(shifts, 1), joined)])

"""How well pairs of adjacent clusters are separated.

The separation of two clusters is the distance between their means over the sum of their deviations,
along the line between their centres. Cutting a Gaussian gives 1.3. No density with one peak gives
more than a uniform one, 1.73.

A pair is measured on the rows that have its two centres as their nearest. That region is convex,
so a log-concave density still has one peak along the line.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._backend.linalg import compute_inner_products, compute_squared_norms
from .._backend.memory import iterate_blocks
from .._backend.nearest import compute_distance_bias

MIN_ROWS = 5
# Up to this effective number of dimensions, any cloud can be cut across few of its neighbour links.
FEW_DIMENSIONS = 5


def has_few_dimensions(centered: Tensor) -> bool:
    """Whether the participation ratio of the rows' covariance is small."""
    products = (centered.T @ centered).double()
    return bool(products.diagonal().sum() ** 2 < FEW_DIMENSIONS * products.square().sum())


class Margins(NamedTuple):
    pairs: Tensor  # each row's nearest and second nearest centre, as one number
    distances: Tensor  # from the boundary between those

    @classmethod
    def from_points(cls, points: Tensor, centers: Tensor) -> Margins:
        bias, parts = (
            compute_distance_bias(centers),
            iterate_blocks(len(points), len(centers), points.device),
        )
        found = [compute_inner_products(points[rows], centers, bias).topk(2) for rows in parts]
        scores, (own, other) = torch.cat([f[0] for f in found]), torch.cat([f[1] for f in found]).T
        lengths = compute_squared_norms(centers[own] - centers[other]).sqrt().clamp(min=1e-9)
        return cls(own * len(centers) + other, (scores[:, 0] - scores[:, 1]) / lengths)

    def compute_separations(self, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's separation and, as (2, n_pairs), its rows on either side."""
        pairs, distances = self.pairs.cpu().numpy(), self.distances.double().cpu().numpy()
        counts, sums, squares = (
            np.bincount(pairs, distances**power, n_clusters**2).reshape(n_clusters, -1)
            for power in (0, 1, 2)
        )
        first, second = np.nonzero(np.triu(np.minimum(counts, counts.T) >= MIN_ROWS, 1))
        sides = np.stack([first, second]), np.stack([second, first])
        sizes, means = counts[sides], sums[sides] / counts[sides]
        deviations = np.sqrt((squares[sides] - sizes * means**2).clip(min=0) / (sizes - 1))
        return (means.sum(0) + 1e-12) / (deviations.sum(0) + 1e-9), sizes

    def measure_valleys(self, n_clusters: int) -> np.ndarray:
        """By how many standard errors each pair's density is lower at its boundary than beside it.

        A log-concave density, and the usual long-tailed ones, are at least the harmonic mean of
        their values on either side.
        """
        pairs, distances = self.pairs.cpu().numpy(), self.distances.double().cpu().numpy()
        own, other = np.divmod(pairs, n_clusters)
        sizes, sums = (np.bincount(pairs, distances**power, n_clusters**2) for power in (0, 1))
        means = sums / sizes.clip(min=1)
        # The windows are equally wide, and lie at the boundary and at the nearer side's mean.
        offsets = distances / (np.minimum(means[pairs], means[other * n_clusters + own]) + 1e-12)
        inner, outer = (
            np.bincount(pairs, abs(offsets - center) < 0.4, n_clusters**2).reshape(n_clusters, -1)
            for center in (0, 1)
        )
        inner, outer = inner + inner.T, 2 * outer * outer.T / (outer + outer.T + 1e-9)
        is_tested = np.triu(outer >= MIN_ROWS, 1)
        return (outer - inner)[is_tested] / np.sqrt(0.75 * (outer + inner)[is_tested])


def compute_mean_separation(points: Tensor, centers: Tensor) -> float:
    """The harmonic mean over pairs, weighted by their rows. Infinite if no pair has enough."""
    separations, sizes = Margins.from_points(points, centers).compute_separations(len(centers))
    weights = sizes.min(0)
    return float(weights.sum() / (weights / separations).sum()) if len(weights) else np.inf

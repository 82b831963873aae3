"""A Gaussian mixture with a full covariance for each cluster."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from .._backend.memory import iterate_blocks

_EM_STEPS = 12


def refine_by_mixture(
    points: Tensor, labels: Tensor, rows: Tensor, n_clusters: int, noise: Tensor
) -> Tensor:
    """Run EM on ``rows`` from their ``labels``, and return the component of every point.

    The covariance ``noise`` is added to each component's, so that none collapses on a level of a
    discrete column.
    """
    width = points.shape[1]
    moments = _expand_quadratic(points[rows])
    posteriors = one_hot(labels[rows], n_clusters).T.to(points.dtype)
    identity = torch.diag(noise.new_ones(width)).double()
    for _ in range(_EM_STEPS):
        sizes = (posteriors.sum(1) + 1e-3).double()[:, None, None]
        sums = (posteriors @ moments).double()[..., None]
        means = sums[:, :width] / sizes
        scatters = sums[:, width:].view(-1, width, width) - sizes * means @ means.mT
        pooled = scatters.sum(0) / sizes.sum()
        # Two pseudo-rows for each column shrink a small cluster's covariance to the pooled one.
        covariances = (scatters + 2 * width * pooled) / (sizes + 2 * width) + noise
        covariances += (1e-3 * pooled.diagonal().mean() + 1e-6) * identity
        factors = torch.linalg.cholesky_ex(covariances).L
        inverses = torch.linalg.solve_triangular(factors, identity, upper=False)
        precisions = inverses.mT @ inverses
        linear = precisions @ means
        weights = torch.cat([linear.flatten(1), -0.5 * precisions.flatten(1)], 1).float()
        log_determinants = factors.diagonal(dim1=1, dim2=2).log().sum(1)
        biases = (sizes.log() - 0.5 * means.mT @ linear).flatten().sub(log_determinants).float()
        posteriors = torch.addmm(biases[:, None], weights, moments.T).softmax(0)
    return torch.cat(
        [
            torch.addmm(biases, _expand_quadratic(points[block]), weights.T).argmax(1)
            for block in iterate_blocks(len(points), width**2 + n_clusters, points.device)
        ]
    )


def _expand_quadratic(points: Tensor) -> Tensor:
    """Each row beside its outer product, in which a Gaussian's log-density is linear."""
    return torch.cat([points, (points[:, :, None] * points[:, None]).flatten(1)], 1)

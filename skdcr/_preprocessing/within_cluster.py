"""Learning a metric from a first partition."""

from __future__ import annotations

from torch import Tensor

from .._backend.linalg import compute_eigenpairs, compute_squared_norms
from .._backend.sparse import group_means


def fit_within_cluster_metric(features: Tensor, clusters: Tensor, n_clusters: int) -> Tensor:
    """A linear map that shrinks the directions in which members of one cluster differ.

    The mapped rows have a mean squared length of one.
    """
    residuals = features - group_means(features, clusters, n_clusters)[0][clusters]
    variances, axes = compute_eigenpairs(residuals.T @ residuals / max(len(residuals), 1))
    # Full whitening would inflate noise, and reinforce the first partition's mistakes.
    metric = axes * (variances.clamp(min=0) + variances.mean() + 1e-12).rsqrt()
    return metric / compute_squared_norms(features @ metric).mean().nan_to_num(1.0).sqrt().clamp(
        min=1e-12
    )

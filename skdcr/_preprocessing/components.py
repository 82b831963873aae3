"""Principal components of scaled rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._backend.budgets import choose_covariance_device
from .._backend.linalg import compute_eigenpairs, compute_inner_products, orthonormalize_columns
from .._backend.memory import iterate_blocks
from .._backend.random import Random
from .._backend.sparse import Sparse, group_means
from .._backend.tables import SAMPLE_ROWS, Matrix, Table
from .scaling import Scaling


class Components(NamedTuple):
    variances: Tensor
    axes: Tensor
    mean: Tensor


def center_within_groups(rows: Tensor, groups: Tensor) -> Tensor:
    """Each row less the mean of its group."""
    return rows - group_means(rows, groups, int(groups.max()) + 1)[0][groups]


def compute_principal_components(
    rows: Tensor | Sparse,
    n_components: int,
    random: Random,
    n_iterations: int = 4,
    groups: Tensor | None = None,
) -> Components:
    """At least the leading ``n_components``: exact if that is cheap, else by subspace iteration.

    With ``groups``, they are the components of the variation within those.
    """
    n, width = rows.shape
    mean = rows.T.sum_rows() / n if isinstance(rows, Sparse) else rows.mean(0)
    if isinstance(rows, Tensor) and width <= 3 * n_components + 32:
        centered = (
            rows - mean if groups is None else center_within_groups(rows, groups)
        ).T.contiguous()
        return Components(*compute_eigenpairs(compute_inner_products(centered, centered) / n), mean)

    def project_on_basis(basis: Tensor) -> Tensor:
        scores = (rows @ basis).sub_(mean @ basis)
        return scores if groups is None else center_within_groups(scores, groups)

    basis = random.normal(width, min(width, n, n_components + 10))
    for _ in range(n_iterations):
        basis = orthonormalize_columns(rows.T @ project_on_basis(basis))
    scores = project_on_basis(basis)
    variances, rotation = compute_eigenpairs(scores.T @ scores / n)
    return Components(variances, basis @ rotation, mean)


def compute_blockwise_components(X: Matrix, scaling: Scaling, random: Random) -> Components:
    """The exact components of up to ``SAMPLE_ROWS`` random rows, read a block at a time."""
    n, width = X.shape
    chosen = np.sort(random.host.choice(n, min(n, SAMPLE_ROWS), replace=False))
    device = choose_covariance_device(random.device, width)
    products = torch.zeros(width, width, dtype=torch.float64, device=device)
    total, count = products.new_zeros(width), products.new_zeros(())
    for block in iterate_blocks(len(chosen), width, device):
        scaled, observed = scaling.scale_columns(Table(X[chosen[block]], False, device))
        columns = (scaled * observed[:, None]).T.contiguous()  # type: ignore[operator]
        products += compute_inner_products(columns, columns)
        total += columns.sum(1)
        count += observed.sum()
    mean = total / count.clamp(min=1)
    variances, axes = compute_eigenpairs(products / count.clamp(min=1) - mean.outer(mean))
    return Components(*(part.float().to(random.device) for part in (variances, axes, mean)))

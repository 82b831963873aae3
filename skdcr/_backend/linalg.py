"""Dense products and small decompositions."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor

from .memory import allocate_like, allocate_tensor, iterate_blocks


def compute_inner_products(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return ``left @ right.T + bias``."""
    return left @ right.T if bias is None else torch.addmm(bias, left, right.T)


def iterate_product_blocks(
    left: Tensor, right: Tensor, bias: Tensor
) -> Iterator[tuple[slice, Tensor]]:
    """:func:`compute_inner_products` on the device of ``right``, for each row block of ``left``.

    Each block overwrites the last. Fresh memory would take longer than a narrow product does.
    """
    buffer = None
    for rows in iterate_blocks(len(left), 2 * max(right.shape), right.device):
        part = left[rows].to(right.device)
        buffer = right.new_empty(len(part), len(right)) if buffer is None else buffer[: len(part)]
        yield rows, torch.addmm(bias, part, right.T, out=buffer)


def compute_eigenpairs(symmetric: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues and eigenvectors, largest first, with the same signs on every device."""
    values, vectors = torch.linalg.eigh(symmetric.double())
    vectors = vectors * vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
    return values.flip(0).to(symmetric.dtype), vectors.flip(1).to(symmetric.dtype)


def solve_ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """Ridge coefficients. ``penalty`` is a multiple of the mean squared length of a row."""
    gram = (inputs.T @ inputs).double()
    gram.diagonal().add_(penalty * gram.diagonal().sum() / len(inputs) + 1e-12)
    return torch.linalg.solve(gram, (inputs.T @ targets).double()).to(inputs.dtype)


def orthonormalize_columns(columns: Tensor) -> Tensor:
    """An orthonormal basis of the columns' span, by Cholesky QR.

    Directions lost to rounding come back shorter than one instead of failing.
    """
    n, width = columns.shape
    parts = list(iterate_blocks(n, 2 * width, columns.device))
    gram = columns.new_zeros(width, width, dtype=torch.float64)
    for rows in parts:
        precise = columns[rows].double()
        gram += precise.T @ precise
    gram.diagonal().mul_(1 + 1e-10).add_(1e-30)
    factor = torch.linalg.cholesky_ex(gram).L
    identity = torch.eye(width, dtype=gram.dtype, device=gram.device)
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    basis = allocate_like(columns)
    for rows in parts:
        basis[rows] = columns[rows].double() @ inverse.T
    return basis


def compute_squared_norms(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=-1).square()


def compute_inverse_norms(rows: Tensor) -> Tensor:
    """One over each row's length, as a column. It and its gradient are finite for zero rows."""
    squares = rows.square().sum(-1) if rows.requires_grad else compute_squared_norms(rows)
    return (squares[..., None] + 1e-20).rsqrt()


def normalize_rows(rows: Tensor) -> Tensor:
    """Scale rows to length one. Zero rows stay zero."""
    return rows * compute_inverse_norms(rows)


def project_and_normalize(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """``normalize_rows(rows @ weight + bias)``, in no more memory than the result takes."""
    result = allocate_tensor((len(rows), len(bias)), rows.dtype, rows.device)
    for block in iterate_blocks(len(rows), max(weight.shape), rows.device):
        result[block] = normalize_rows(torch.addmm(bias, rows[block], weight))
    return result


def compute_paired_distances(points: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Squared distances between ``points[first]`` and ``points[second]``, row by row."""
    distances = points.new_empty(len(first))
    for block in iterate_blocks(len(first), 4 * points.shape[1], points.device):
        offsets = points.index_select(0, first[block]).sub_(points.index_select(0, second[block]))
        distances[block] = compute_squared_norms(offsets)
    return distances


def compute_prefix_sums(values: Tensor) -> Tensor:
    """``cumsum`` over the last axis, which for floats has no deterministic form on CUDA."""
    if torch.are_deterministic_algorithms_enabled():
        return values.cpu().cumsum(-1).to(values.device)
    return values.cumsum(-1)

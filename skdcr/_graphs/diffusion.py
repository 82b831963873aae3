"""Spreading values over a graph."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .._backend.budgets import choose_diffusion_width
from .._backend.linalg import compute_inverse_norms, normalize_rows
from .._backend.memory import allocate_like
from .._backend.random import sample_tensor_rows
from .._backend.sparse import Sparse, SparseSum, invert_nonzero, stage_matrix
from .._backend.tasks import map_tasks

# The share of the walks that :func:`diffuse_columns` cuts short. Summing more changes few labels.
TOLERANCE = 0.15
# It ends sooner once a step changes the result by less than this share, as on a well-mixed graph.
CONVERGENCE_TOLERANCE = 0.04
_WATCHED_ROWS = 1024


def solve_pagerank(
    transition: Sparse | SparseSum,
    values: Tensor,
    teleport: float,
    tolerance: float,
    min_change: float = 0.0,
    on_sphere: bool = False,
) -> Tensor:
    """Personalised PageRank, ``a (I - (1 - a) P)^-1 X``, without forming the matrix.

    Iteration ends when the walks not yet summed weigh less than ``tolerance``, or when a step
    changes the result by less than the fraction ``min_change``. ``on_sphere`` scales the rows to
    length one after each step.
    """
    if teleport == 1:
        return values.clone()
    result, spare, watched = (
        values,
        None,
        sample_tensor_rows(values, _WATCHED_ROWS) if min_change else None,
    )
    for _ in range(math.ceil(math.log(tolerance) / math.log(1 - teleport))):
        following = transition.multiply_dense(result, spare).lerp_(values, teleport)
        if on_sphere:
            following *= compute_inverse_norms(following)
        if (
            min_change
            and following[watched].dist(result[watched]) <= min_change * result[watched].norm()
        ):
            return following
        result, spare = following, None if result is values else result
    return result


def diffuse_columns(transition: SparseSum, values: Tensor, teleport: float) -> Tensor:
    """:func:`solve_pagerank` a few columns at a time, which bounds the working memory."""
    width = choose_diffusion_width(values)
    if width >= values.shape[1]:
        return _diffuse_block(values, transition, teleport)
    result, transition = allocate_like(values), stage_matrix(transition, 3 * width)[0]
    parts = map_tasks(_diffuse_block, values.split(width, 1), transition, teleport)
    for target, part in zip(result.split(width, 1), parts, strict=True):
        target.copy_(part)
    return result


def diffuse_directions(transition: SparseSum, values: Tensor, teleport: float) -> Tensor:
    """:func:`solve_pagerank` the rows' directions.

    Under plain diffusion, the rows of a well-linked region cancel out, and small dangling groups
    keep their length. Here all nodes count alike at each step, and regions keep sharp borders.
    """
    return _diffuse_block(normalize_rows(values), transition, teleport, on_sphere=True)


def _diffuse_block(
    values: Tensor, transition: SparseSum, teleport: float, on_sphere: bool = False
) -> Tensor:
    transition, device = stage_matrix(transition, 3 * values.shape[1])
    part = values.to(device).contiguous()
    return solve_pagerank(
        transition, part, teleport, TOLERANCE, CONVERGENCE_TOLERANCE, on_sphere
    ).to(values.device)


def fill_from_neighbors(graph: Sparse, values: Tensor, known: Tensor, n_steps: int = 8) -> Tensor:
    """Give each unknown row the mean of its neighbours, spreading out from the known rows."""
    unknown = (~known).nonzero()[:, 0]
    if not len(unknown):
        return values
    links = graph.take_rows(unknown)
    values, reached = values * known[:, None], known.to(values.dtype)[:, None]
    for _ in range(n_steps):
        weight = links @ reached
        values[unknown] = (links @ values) * invert_nonzero(weight)
        reached[unknown] = torch.sign(weight)
    return values

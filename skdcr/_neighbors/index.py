"""Euclidean nearest neighbours: exact on small data, by inverted cells on large."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._backend.budgets import choose_cell_device
from .._backend.linalg import compute_squared_norms, iterate_product_blocks
from .._backend.memory import allocate_tensor, iterate_blocks
from .._backend.nearest import (
    compute_distance_bias,
    compute_pooled_maxima,
    find_nearest_rows,
    pad_reference,
)
from .._backend.random import Random
from .._backend.sparse import Sparse, group_means
from .._backend.tasks import count_workers, map_tasks

EXACT_LIMIT = 8192
CELL_SIZE = 512
# A query probes this many cells divided by the root of their number, within these bounds. Among few
# cells, few probes would make each cell a community of the neighbour graph.
PROBE_FACTOR, MIN_PROBES, MAX_PROBES = 80, 4, 10
# More centres than this are indexed themselves, which keeps the time for each query bounded.
_MAX_FLAT_CENTERS = 3072
_SAMPLED_PER_CELL, _SEEDING_ROWS = 32, 4096
# Queries are searched in at least this many at once, and in at most so many parts for each worker.
_MIN_QUERIES, _MAX_PARTS = 2**17, 3


class Cells(NamedTuple):
    """An index over reference rows: cell ``c`` holds ``members[bounds[c]:bounds[c + 1]]``.

    Members are shuffled, so ties between equally near rows do not depend on the row order.
    """

    centers: Tensor
    members: Tensor
    bounds: Tensor


def build_cells(points: Tensor, random: Random) -> Cells:
    """Index the rows: in one cell, which makes the search exact, if they are few."""
    return _build_index(points, random, None, EXACT_LIMIT)[0]


def _build_index(
    points: Tensor, random: Random, eligible: Tensor | None, exact_limit: int
) -> tuple[Cells, Tensor | None]:
    """The index of the ``eligible`` rows, and the cells that each row would probe."""
    members = random.permutation(len(points))
    if eligible is not None:
        members = members[eligible[members]]
    if len(members) <= exact_limit:
        bounds = members.new_tensor([0, len(members)])
        return Cells(points.new_zeros(1, points.shape[1]), members, bounds), None

    centers = _fit_cell_centers(points[members[: _SAMPLED_PER_CELL * (len(members) // CELL_SIZE)]])
    probes = torch.cat(
        list(
            map_tasks(_choose_probed_cells, points.split(_choose_part_length(len(points))), centers)
        )
    )
    cell, order = probes[members, 0].sort(stable=True)
    # Duplicate rows pile up in one cell; without a cap the search there would be quadratic.
    rank = torch.arange(len(cell), device=cell.device) - torch.searchsorted(cell, cell)
    kept = rank < 8 * CELL_SIZE
    sizes = cell[kept].bincount(minlength=len(centers))
    return Cells(centers, members[order[kept]], pad(sizes.cumsum(0), (1, 0))), probes


def _fit_cell_centers(sample: Tensor) -> Tensor:
    # A lone noisy row, in many dimensions, would stay a cell of one. A local mean does not.
    centers = torch.cat(
        [
            part[find_nearest_rows(part[::_SAMPLED_PER_CELL], part, 8)[0]].mean(1)
            for part in sample.split(_SEEDING_ROWS)
        ]
    )
    for _ in range(4):
        means, sizes = group_means(
            sample, _choose_probed_cells(sample, centers, 1)[:, 0], len(centers)
        )
        centers = means[sizes > 0]
    return centers


def count_probes(n_cells: int) -> int:
    return min(n_cells, MAX_PROBES, max(MIN_PROBES, round(PROBE_FACTOR / n_cells**0.5)))


def _choose_probed_cells(queries: Tensor, centers: Tensor, k: int | None = None) -> Tensor:
    """Each query's ``k`` nearest centres, or as many as it should probe, nearest first."""
    centers, k = centers.to(queries.dtype), k or count_probes(len(centers))
    if len(centers) <= _MAX_FLAT_CENTERS:
        return find_nearest_rows(queries, centers, k, 16 * k)[0]
    index = _build_index(centers, Random(0, centers.device), None, 0)[0]
    return _search_cells((queries, None), centers, index, k)[0]


def _choose_part_length(n_queries: int) -> int:
    return max(_MIN_QUERIES, -(-n_queries // (_MAX_PARTS * count_workers())))


def search_neighbors(
    queries: Tensor, points: Tensor, cells: Cells, k: int, probes: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Find each query's ``k`` nearest indexed rows, in the queries' precision.

    Returns their indices and squared distances, nearest first. Where the probed cells hold
    fewer than ``k`` rows, the remaining distances are infinite.
    """
    if len(cells.centers) == 1:
        positions, scores = find_nearest_rows(queries, points[cells.members].to(queries.dtype), k)
        indices = cells.members.int()[positions]
    else:
        scores = allocate_tensor((len(queries), k), queries.dtype, queries.device)
        indices = allocate_tensor((len(queries), k), torch.int32, queries.device)
        length = _choose_part_length(len(queries))
        spans = [slice(start, start + length) for start in range(0, len(queries), length)]
        parts = [(queries[rows], None if probes is None else probes[rows]) for rows in spans]
        for rows, found in zip(
            spans, map_tasks(_search_cells, parts, points, cells, k), strict=True
        ):
            indices[rows], scores[rows] = found
    return indices, scores.mul_(-2).add_(compute_squared_norms(queries)[:, None]).clamp_(min=0)


def _search_cells(
    part: tuple[Tensor, Tensor | None], points: Tensor, cells: Cells, k: int
) -> tuple[Tensor, Tensor]:
    """As :func:`find_nearest_rows`, among the members of the cells that each query probes.

    A cell's members are dealt into at least ``2 k`` pools, and only each pool's nearest competes.
    That is several times quicker, and swaps up to one neighbour in five for the next nearest.
    """
    queries, probes = part
    probes = _choose_probed_cells(queries, cells.centers) if probes is None else probes
    n_probed = probes.shape[1]
    # Where many probes are affordable, so are many pools.
    n_pools = 16 * math.ceil(max(k, 8) * max(n_probed, MIN_PROBES) / 32)
    order = probes.flatten().argsort()
    counts = probes.flatten().bincount(minlength=len(cells.centers)).tolist()
    scores, lanes = _find_pooled_maxima(
        queries, (order // n_probed).split(counts), points, cells, n_pools
    )
    # The row of ``scores`` and ``lanes`` that holds each probe of each query.
    visits = torch.empty_like(order).scatter_(
        0, order, torch.arange(len(order), device=order.device)
    )

    best = scores.new_empty(len(queries), k)
    indices = torch.empty_like(best, dtype=torch.int32)
    for rows in iterate_blocks(len(queries), 2 * n_probed * n_pools, queries.device):
        own = visits.view_as(probes)[rows]
        best[rows], slots = scores.index_select(0, own.flatten()).view(len(own), -1).topk(k)
        probe, pool = slots // n_pools, slots % n_pools
        lane = lanes.take(pool.add(own.gather(1, probe), alpha=n_pools))
        positions = (cells.bounds[probes[rows]].gather(1, probe) + pool).add_(lane, alpha=n_pools)
        indices[rows] = cells.members.take(positions.clamp_(max=len(cells.members) - 1))
    return indices, best


def _find_pooled_maxima(
    queries: Tensor, probing: Sequence[Tensor], points: Tensor, cells: Cells, n_pools: int
) -> tuple[Tensor, Tensor]:
    """Each cell's :func:`compute_pooled_maxima` for the queries ``probing`` it, concatenated."""
    counts = list(map(len, probing))
    scores = allocate_tensor((sum(counts), n_pools), queries.dtype, queries.device).fill_(
        -torch.inf
    )
    lanes = allocate_tensor(scores.shape, torch.int16, queries.device).zero_()
    by_cell = cells.members.split(cells.bounds.diff().tolist())
    for rows, members, highest, lane in zip(
        probing, by_cell, scores.split(counts), lanes.split(counts), strict=True
    ):
        if len(rows) and len(members):
            device = choose_cell_device(queries, len(members))
            reference = points.index_select(0, members).to(device, queries.dtype)
            padded = pad_reference(reference, compute_distance_bias(reference), n_pools)
            for block, products in iterate_product_blocks(queries.index_select(0, rows), *padded):
                highest[block], lane[block] = compute_pooled_maxima(products, n_pools)
    return scores, lanes


def build_neighbor_graph(
    points: Tensor, k: int, random: Random, eligible: Tensor | None = None
) -> tuple[Sparse, Cells]:
    """Links from each ``eligible`` row to its ``k`` nearest others, and the index that found them.

    The values are squared distances.
    """
    cells, probes = _build_index(points, random, eligible, EXACT_LIMIT)
    n_found = max(1, min(k + 1, len(cells.members)))
    indices, distances = search_neighbors(points, points, cells, n_found, probes)
    others = indices != torch.arange(len(points), dtype=torch.int32, device=points.device)[:, None]
    # Among many duplicates a row may not find itself, and then has one neighbour too many.
    others[:, -1] &= ~others.all(1)
    keep = others & (distances < torch.inf)
    if eligible is not None:
        keep &= eligible[:, None]
    return Sparse.from_table(indices, distances, len(points)).select(keep.flatten()), cells


def symmetrize_graph(neighbors: Sparse) -> Sparse:
    """``(G + G') / 2``: a link keeps its weight if both ends chose it, and half if one did."""
    halves = neighbors * 0.5
    return halves + Sparse.from_entries(halves.indices, halves.rows, halves.values, halves.shape)

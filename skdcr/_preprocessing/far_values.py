"""Narrowing the wide empty gaps in a column.

A sentinel such as -999, or one cluster at a great distance, would otherwise hold nearly all of a
column's variance, and float32 could not resolve the distances among the other rows.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

_N_SPACINGS = 16
# Bounds the passes over the data. The widest gaps are narrowed first.
_MAX_GAPS = 7


def find_occupied_intervals(values: np.ndarray) -> np.ndarray:
    """Each column's intervals that hold values, as (n_intervals, 2, n_columns).

    Every interval has a margin of the column's spread on both sides, so a gap is narrowed to twice
    the spread. The first interval holds the median. The others are zero where a column has fewer.
    """
    ordered = np.sort(values.T, axis=1)
    counts = (ordered == ordered).sum(1)
    ranks = np.linspace(0, 1, _N_SPACINGS + 3)[1:-1] * (counts[:, None] - 1)
    quantiles = np.take_along_axis(ordered, ranks.round().astype(int), 1)
    spread = _measure_spread(quantiles)
    # NaN sorts last. Repeating the largest value in its place adds no gap.
    ordered = np.fmin(ordered, ordered[np.arange(len(counts)), counts - 1, None])
    gaps = np.diff(ordered, axis=1)
    columns, positions = np.nonzero(gaps > 2 * spread[:, None])
    by_width = np.lexsort((-gaps[columns, positions], columns))
    widest = np.sort(by_width[_rank_in_run(columns) < _MAX_GAPS])

    # Each interval starts at a column's first value or after a gap, and ends before the next start.
    n = ordered.shape[1]
    starts = np.sort(np.r_[n * np.arange(len(ordered)), (n * columns + positions + 1)[widest]])
    column, lows = starts // n, ordered.ravel()[starts]
    highs = ordered.ravel()[np.r_[starts[1:], ordered.size] - 1]
    median = quantiles[column, _N_SPACINGS // 2]
    outer = (median < lows) | (highs < median)
    # One far value, however often it is repeated, is a code and not a group of measurements.
    kept = np.lexsort((outer, column))
    kept = kept[(~outer | (lows < highs))[kept]]
    slots, bounds = _rank_in_run(column[kept]), np.c_[lows - spread[column], highs + spread[column]]
    intervals = np.zeros((slots.max() + 1, 2, len(ordered)))
    intervals[slots, :, column[kept]] = bounds[kept]
    intervals[0][:, counts == 0] = [[-np.inf], [np.inf]]
    return intervals


def _rank_in_run(ascending: np.ndarray) -> np.ndarray:
    """Each value's position among the equal values."""
    return np.arange(len(ascending)) - ascending.searchsorted(ascending)


def _measure_spread(quantiles: np.ndarray) -> np.ndarray:
    """The range between each row's outer quantiles, without the gaps between groups of values."""
    spacings = np.sort(np.diff(quantiles, axis=1), axis=1)
    middle = ((spacings == 0).sum(1, keepdims=True) + _N_SPACINGS - 1) // 2
    typical = np.take_along_axis(spacings, middle, 1)[:, 0]
    spread = np.minimum(_N_SPACINGS * typical, spacings.sum(1))
    # A nearly constant column has no scale against which a value could be called far.
    return np.where(spread > 0, spread, np.inf)


def shrink_gaps(values: Tensor, intervals: np.ndarray) -> Tensor:
    """Remove from each column the stretches outside its ``intervals``, keeping the order."""
    bounds = torch.tensor(intervals, device=values.device)
    narrowed = values.clamp(*bounds[0])
    for outer, on_host in zip(bounds[1:], intervals[1:], strict=True):
        columns = torch.tensor(np.flatnonzero(on_host.any(0)), device=values.device)
        low, high = outer[:, columns]
        nearer_end = bounds[0, 0, columns].clamp(low, high)
        narrowed[:, columns] += values[:, columns].clamp(low, high) - nearer_end
    return narrowed

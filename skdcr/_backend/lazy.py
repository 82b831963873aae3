"""A matrix that stays in a Dask collection, and gathering a few of its rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing

from .tasks import map_tasks

type Matrix = np.ndarray | sp.csr_array


@dataclass(frozen=True, kw_only=True)
class LazyMatrix:
    """A matrix whose rows Dask computes, a partition at a time."""

    parts: list[Any]  # each a Delayed that gives a Matrix
    lengths: list[int]
    sample: Matrix
    sampled_rows: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.lengths), self.sample.shape[1]

    def __getitem__(self, rows: np.ndarray | slice) -> Matrix | LazyMatrix:
        positions = np.arange(self.shape[0])[rows]
        if isinstance(rows, slice) and len(positions) == self.shape[0]:
            return self
        ascending, inverse = np.unique(positions, return_inverse=True)
        taken = gather_partition_rows(self.parts, self.lengths, ascending)
        return taken if np.array_equal(ascending, positions) else taken[inverse]

    def select_rows(self, is_kept: np.ndarray) -> LazyMatrix:
        """The rows that a mask keeps, which unlike indexing leaves them in their partitions."""
        masks = np.split(is_kept, np.cumsum(self.lengths)[:-1])
        is_sampled = is_kept[self.sampled_rows]
        return LazyMatrix(
            parts=[part[mask] for part, mask in zip(self.parts, masks, strict=True) if mask.any()],
            lengths=[int(mask.sum()) for mask in masks if mask.any()],
            sample=self.sample[is_sampled],
            sampled_rows=(is_kept.cumsum() - 1)[self.sampled_rows[is_sampled]],
        )


def _return_unchanged(value: Any) -> Any:
    return value


def gather_partition_rows(parts: list[Any], lengths: list[int], rows: np.ndarray) -> Any:
    """Bring the ascending ``rows`` of delayed arrays, sparse matrices or frames to this process."""
    from dask import delayed

    ends = np.cumsum(lengths)
    local = np.split(rows, rows.searchsorted(ends[:-1]))
    chosen = [
        delayed(_safe_indexing)(part, own - start)
        for part, own, start in zip(parts, local, ends - lengths, strict=True)
        if len(own)
    ]
    pieces = list(map_tasks(_return_unchanged, chosen))
    if hasattr(pieces[0], "iloc"):
        import pandas as pd

        return pd.concat(pieces, ignore_index=True)
    return sp.vstack(pieces, format="csr") if sp.issparse(pieces[0]) else np.concatenate(pieces)

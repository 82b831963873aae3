"""Reading raw features onto a device, in blocks and samples of bounded size."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from .lazy import LazyMatrix, Matrix
from .memory import HOST, allocate_tensor, iterate_blocks
from .random import Random, sample_rows
from .sparse import Sparse
from .tasks import map_tasks

SAMPLE_ROWS = 100_000
SAMPLE_VALUES = 2**23
_GATHERED_VALUES = 2**26
# Up to this width, dense storage and an exact decomposition are the cheapest.
NARROW = 512


@dataclass(frozen=True)
class InputTable:
    """One table of raw features, on the host or in a Dask collection."""

    values: Matrix | LazyMatrix
    n_indicators: int = 0  # the last columns, which mark categories with 0 or 1
    batches: np.ndarray | None = None  # each row's batch, as a number
    is_bag: bool = False  # of words or items, which gets TF-IDF and in which an empty row is blank

    def __getitem__(self, rows: np.ndarray | slice) -> InputTable:
        return self._replace_values(self.values[rows], rows)

    def select_rows(self, is_kept: np.ndarray) -> InputTable:
        """The rows that a mask keeps. A lazy table stays lazy."""
        if isinstance(self.values, LazyMatrix):
            return self._replace_values(self.values.select_rows(is_kept), is_kept)
        return self[is_kept]

    def _replace_values(self, values: Matrix | LazyMatrix, rows: np.ndarray | slice) -> InputTable:
        batches = None if self.batches is None else self.batches[rows]
        return InputTable(values, self.n_indicators, batches, self.is_bag)

    @property
    def at_hand(self) -> InputTable:
        """The rows that are in this process: all of them, or a random sample of a lazy table."""
        lazy = self.values
        return (
            self._replace_values(lazy.sample, lazy.sampled_rows)
            if isinstance(lazy, LazyMatrix)
            else self
        )

    @property
    def local_rows(self) -> np.ndarray:
        """The index in this table of each row of :attr:`at_hand`."""
        lazy = self.values
        return lazy.sampled_rows if isinstance(lazy, LazyMatrix) else np.arange(lazy.shape[0])

    def sample_for_axes(self, random: Random) -> InputTable:
        """The table, or if it is lazy as many random rows as its principal axes need."""
        n, width = self.values.shape
        size = min(n, SAMPLE_ROWS, _GATHERED_VALUES // width)
        if not isinstance(self.values, LazyMatrix) or size <= len(self.values.sampled_rows):
            return self.at_hand
        return self[np.sort(random.host.choice(n, size, replace=False))]

    def map_partitions[Result](
        self, work: Callable[[InputTable], Result]
    ) -> Iterator[tuple[slice, Result]]:
        """Each partition's rows and its result. A table in this process is one partition."""
        if not isinstance(self.values, LazyMatrix):
            return iter([(slice(None), work(self))])
        from dask import delayed

        spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *self.values.lengths]))]
        parts = [
            delayed(InputTable)(
                part, self.n_indicators, self._replace_values(part, rows).batches, self.is_bag
            )
            for part, rows in zip(self.values.parts, spans, strict=True)
        ]
        return zip(spans, map_tasks(work, parts), strict=True)

    def map_rows(
        self, work: Callable[[InputTable], tuple[Tensor, ...]], device: torch.device
    ) -> tuple[Tensor, ...]:
        """The tensors that ``work`` gives for each partition's rows, joined on ``device``."""
        n, joined = self.values.shape[0], list[Tensor]()
        for rows, results in self.map_partitions(work):
            if len(results[0]) == n:
                return tuple(result.to(device) for result in results)
            joined = joined or [
                allocate_tensor((n, *r.shape[1:]), r.dtype, device) for r in results
            ]
            for whole, result in zip(joined, results, strict=True):
                whole[rows] = result
        return tuple(joined)


class Table:
    """Float64 rows on a device, with the same operations whether stored dense or sparse.

    Float64 centres values like 1e12 + 1 exactly. With ``columns``, a sparse table holds only those,
    after one column for all the others.
    """

    def __init__(
        self, rows: Matrix, sparse: bool, device: torch.device, columns: np.ndarray | None = None
    ) -> None:
        rows = rows if columns is None else _compact_columns(_to_csr(rows), columns)
        self.columns = columns
        self.shape: tuple[int, int] = rows.shape
        self.pattern = Sparse.from_scipy(_to_csr(rows), device, torch.float64) if sparse else None
        if self.pattern is not None:
            self.values = self.pattern.values
        else:
            array = rows if isinstance(rows, np.ndarray) else rows.toarray()
            # Float32 crosses to a GPU in half the time.
            dtype = np.float32 if array.dtype == np.float32 else np.float64
            self.values = torch.from_numpy(np.array(array, dtype, order="C")).to(device).double()

    def replace_values(self, values: Tensor) -> Tensor | Sparse:
        """The matrix with other stored values."""
        return values if self.pattern is None else self.pattern.replace_values(values)

    def broadcast_columns(self, per_column: Tensor) -> Tensor:
        """Line one number for each column up with the stored values."""
        return (
            per_column if self.pattern is None else per_column.index_select(0, self.pattern.indices)
        )

    def broadcast_rows(self, per_row: Tensor) -> Tensor:
        return (
            per_row[:, None] if self.pattern is None else per_row.index_select(0, self.pattern.rows)
        )

    def sum_columns(self, values: Tensor) -> Tensor:
        if self.pattern is None:
            return values.sum(0).double()
        # A weighted bincount would fail on CUDA under torch.use_deterministic_algorithms.
        sums = self.values.new_zeros(self.shape[1])
        return sums.index_add_(0, self.pattern.indices, values.double())

    def sum_rows(self, values: Tensor) -> Tensor:
        return (
            values.sum(1)
            if self.pattern is None
            else self.pattern.replace_values(values).sum_rows()
        )


def _compact_columns(rows: sp.csr_array, columns: np.ndarray) -> sp.csr_array:
    """The ascending ``columns``, after the sum of the absolute values of all other columns.

    Words that the fit never saw thus still count in a row's length and in its outlier score.
    """
    # A lookup table is quicker than a search, unless it is far larger than the entries.
    if rows.shape[1] <= 8 * rows.nnz:
        lookup = np.zeros(rows.shape[1], np.int32)
        lookup[columns] = np.arange(1, len(columns) + 1)
        indices = lookup[rows.indices]
    else:
        indices = columns.searchsorted(rows.indices) + 1
        indices *= np.r_[columns, -1][indices - 1] == rows.indices
    values = rows.data.astype(np.float64)
    np.abs(values, out=values, where=indices == 0)
    compact = sp.csr_array(
        (values, indices, rows.indptr.copy()), shape=(rows.shape[0], len(columns) + 1)
    )
    compact.sum_duplicates()
    return compact


def read_blocks(
    X: Matrix, sparse: bool, device: torch.device, columns: np.ndarray | None
) -> Iterator[tuple[slice, Table]]:
    """Read all of ``X``, without ever loading a memory map whole."""
    n, width = X.shape
    row_size = 128 + X.nnz // n if sparse and not isinstance(X, np.ndarray) else 4 * width
    for rows in iterate_blocks(n, row_size, device):
        yield rows, Table(X if rows == slice(0, n) else X[rows], sparse, device, columns)


def plan_sample(X: Matrix | LazyMatrix) -> tuple[int, int, bool]:
    """A sample's rows, the values stored for each, and whether it is wide and mostly zero."""
    X = X.sample if isinstance(X, LazyMatrix) else X
    n, width = X.shape
    probe = X[sample_rows(n, 256)]
    stored = probe if isinstance(probe, np.ndarray) else probe.data
    n_stored, n_missing = np.count_nonzero(stored), np.count_nonzero(stored != stored)
    sparse = bool(
        width > NARROW and n_stored - n_missing < 0.5 * (probe.shape[0] * width - n_missing)
    )
    row_size = max(1, n_stored // probe.shape[0]) if sparse else width
    return min(n, SAMPLE_ROWS, max(4096, SAMPLE_VALUES // row_size)), row_size, sparse


class Sample(NamedTuple):
    """Rows of an :class:`InputTable` on a device."""

    table: Table
    n_indicators: int
    batches: Tensor | None

    @classmethod
    def from_table(cls, source: InputTable, sparse: bool, device: torch.device) -> Sample:
        batches = None if source.batches is None else torch.tensor(source.batches, device=device)
        if not sparse:
            return cls(Table(source.values, False, device), source.n_indicators, batches)
        # Most columns of hashed text are empty, and must cost no time or memory.
        rows = _to_csr(source.values)
        columns = np.unique(rows.indices[abs(rows.data) > 0])
        indicator_count = int((columns >= rows.shape[1] - source.n_indicators).sum())
        return cls(Table(rows, True, device, columns), indicator_count, batches)


def read_sample(source: InputTable, random: Random) -> Sample:
    """Random rows that hold values."""
    X = source.values
    n, width = X.shape
    limit, _, sparse = plan_sample(X)
    rows = np.arange(n) if n <= limit else np.sort(random.host.choice(n, limit, replace=False))
    if sparse and isinstance(X, np.ndarray):
        parts = iterate_blocks(len(rows), width, HOST)
        values = sp.vstack([_to_csr(X[rows[part]]) for part in parts], format="csr")
    else:
        values = X if n <= limit else X[rows]
    batches = None if source.batches is None else source.batches[rows]
    chosen = InputTable(values, source.n_indicators, batches)
    sample = Sample.from_table(chosen, sparse, random.device)
    if sample.table.values.sum().isnan():
        n_missing = sample.table.sum_rows(sample.table.values.isnan().double())
        if (observed := (n_missing < sample.table.shape[1]).cpu().numpy()).any():
            return Sample.from_table(chosen[observed], sparse, random.device)
    return sample


def _to_csr(rows: Matrix) -> sp.csr_array:
    """Several times quicker than SciPy's own conversion, which goes through coordinates."""
    if not isinstance(rows, np.ndarray):
        return rows
    n, width = rows.shape
    positions = np.flatnonzero(rows != 0)
    indptr = np.searchsorted(positions, np.arange(n + 1) * width)
    values = rows.ravel()[positions].astype(np.float64)
    return sp.csr_array((values, positions % width, indptr), shape=rows.shape)

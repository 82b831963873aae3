"""Dask arrays and DataFrames, as partitions of whole rows that stay where they are."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._backend.lazy import gather_partition_rows
from .._backend.random import sample_rows
from .._backend.tables import SAMPLE_ROWS
from .ids import Ids, is_dask, is_dask_frame, to_id_array
from .views import Views, is_view_list

UNSTABLE_ORDER = "X is a shuffled Dask DataFrame, whose rows change order with each computation"

_PARTITION_BYTES = 2**27
# About this many values of X are kept in this process, to learn its columns and their scalings.
_SAMPLE_VALUES = 2**22


def list_dask_tables(X: Any) -> list[Any]:
    """Each view of ``X``, or ``X`` alone, if it is a Dask collection. Otherwise none."""
    given = list(X) if isinstance(X, Views) or is_view_list(X) else [X]
    given = list(X.values()) if isinstance(X, dict) and is_view_list(X) else given
    tables = [table.data if type(table).__name__ == "DataArray" else table for table in given]
    if not any(map(is_dask, tables)):
        return []
    if not all(map(is_dask, tables)):
        raise ValueError(
            "Some views are Dask collections and others are not. Convert the others with "
            "dask.array.from_array or dask.dataframe.from_pandas."
        )
    if any(table.ndim != 2 for table in tables):
        raise ValueError("A Dask collection must have two dimensions: samples and features.")
    return tables


class Partitions(NamedTuple):
    """The views of X, cut at the same rows."""

    parts: list[list[Any]]  # for each view, a Delayed for each partition
    lengths: list[int]
    ids: Ids | None
    has_views: bool  # or else X was one table
    has_stable_order: bool  # whether each computation of X gives its rows in this order

    @classmethod
    def from_collection(cls, X: Any) -> Partitions:
        """This computes the index of each DataFrame, and the chunk sizes that are unknown."""
        tables = list_dask_tables(X)
        frames = {v: split_frame(t) for v, t in enumerate(tables) if is_dask_frame(t)}
        arrays = {v: _compute_chunk_sizes(t) for v, t in enumerate(tables) if v not in frames}
        is_shuffled = any(_has_disk_shuffle(tables[v]) for v in frames)
        if is_shuffled:
            from dask import persist

            # Each computation would repeat the whole shuffle, and give the rows in another order.
            (frames,) = persist(frames, optimize_graph=False)
        if frames:
            lengths, ids, is_sorted = _read_frame_index(list(frames.values()))
        else:
            lengths, ids, is_sorted = arrays[0].chunks[0], None, False
        has_stable_order = is_sorted or not is_shuffled
        if arrays and not has_stable_order:
            raise make_order_error("a Dask array")
        parts = [frames.get(v) or _split_array(arrays[v], lengths) for v in range(len(tables))]
        if not sum(lengths):
            raise ValueError("X has no rows.")
        filled = np.flatnonzero(lengths)
        return cls(
            [[view[p] for p in filled] for view in parts],
            [lengths[p] for p in filled],
            ids,
            isinstance(X, Views) or is_view_list(X),
            has_stable_order,
        )

    def join_views(self, tables: list[Any]) -> Any:
        """One table for each view, in the form that X had."""
        return Views._from_aligned(tables) if self.has_views else tables[0]

    def sample(self, width: int) -> tuple[np.ndarray, Any]:
        """A bounded number of random rows' positions, and those rows of X."""
        n = sum(self.lengths)
        size = min(n, SAMPLE_ROWS, max(4096, _SAMPLE_VALUES // width))
        rows = sample_rows(n, size)
        return rows, self.join_views(
            [gather_partition_rows(view, self.lengths, rows) for view in self.parts]
        )


def _compute_chunk_sizes(array: Any) -> Any:
    """The array with known chunk sizes, and if it is dense, partitions of bounded size."""
    from dask.array.utils import meta_from_array

    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    longest = max(1, _PARTITION_BYTES // max(1, array.shape[1] * array.dtype.itemsize))
    too_long = isinstance(meta_from_array(array), np.ndarray) and max(array.chunks[0]) > longest
    return array.rechunk((longest, -1)) if too_long else array


def _split_array(array: Any, lengths: list[int]) -> list[Any]:
    if len(array) != sum(lengths):
        raise ValueError(
            f"One view has {len(array)} rows, and another has {sum(lengths)}. Every view needs one "
            "row for each sample."
        )
    return list(array.rechunk((tuple(lengths), -1)).to_delayed()[:, 0])


def split_frame(frame: Any) -> list[Any]:
    # Optimising would join partitions, in another way for each choice of columns.
    return frame.to_delayed(optimize_graph=False)


def _has_disk_shuffle(frame: Any) -> bool:
    """Whether the frame is merged or sorted on disk, as it is by default without a Client."""
    return any(
        type(step).__name__ == "DiskShuffle" for step in frame.expr.lower_completely().walk()
    )


def make_order_error(other_input: str) -> ValueError:
    return ValueError(
        f"{UNSTABLE_ORDER}, so they cannot be paired by position with {other_input}. Index X by "
        "id with X.set_index('id'), or fix the order with X = X.persist()."
    )


def _read_frame_index(frames: list[list[Any]]) -> tuple[list[int], Ids | None, bool]:
    """The partitions' lengths, the ids, and whether distinct, ascending ids fix the order."""
    from dask import compute

    first, *others = compute(*([part.index for part in parts] for parts in frames))
    for other in others:
        if len(other) != len(first) or not all(map(type(first[0]).equals, first, other)):
            raise ValueError(
                "Dask DataFrames must have the same index in the same partitions, because rows "
                "are not moved between workers. Merge them into one, and split that with views=."
            )
    lengths = [len(part) for part in first]
    ids = Ids(to_id_array(first[0].append(list(first[1:]))), first[0].name)
    # Files that were saved without an index number the rows of each partition from zero.
    numbered = ids.may_be_row_numbers and all(
        np.array_equal(part, np.arange(len(part))) for part in first
    )
    is_sorted = all(part.is_unique and part.is_monotonic_increasing for part in first)
    return lengths, None if numbered else ids, is_sorted and not numbered

"""Row ids, and the one rule by which two inputs are paired.

Two inputs that both carry ids are paired by id. They are paired by position if one has no ids, or
if its index only numbers the rows and the other's ids are of another kind.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Literal
from unicodedata import normalize

import numpy as np
from torch import Tensor

_INTEGER_TEXT = re.compile(r"^0*(\d+)(\.0*)?$")


@dataclass(frozen=True)
class Ids:
    """The ids of an input's rows."""

    values: np.ndarray  # int64 or object
    name: Hashable = None  # of the pandas index that held them
    # "stated": the user listed them as the rows of X. "arbitrary": their order means nothing.
    order: Literal["index", "stated", "arbitrary"] = "index"
    # The index of the table whose column held them, which X usually still has.
    table_index: Ids | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> Ids:
        index = None if self.table_index is None else self.table_index.take(rows)
        return replace(self, values=self.values[rows], table_index=index)

    @property
    def may_be_row_numbers(self) -> bool:
        """An unnamed integer index may be what filtering or shuffling left of a default one."""
        return self.order == "index" and self.name is None and self.values.dtype.kind == "i"

    @property
    def is_default(self) -> bool:
        return self.may_be_row_numbers and are_ids_equal(self.values, np.arange(len(self)))


def is_dask(data: Any) -> bool:
    # An xarray has this method too, even if it is in memory.
    return hasattr(data, "__dask_graph__") and not hasattr(data, "dims")


def is_dask_frame(data: Any) -> bool:
    return is_dask(data) and hasattr(data, "iloc")


def get_index_ids(data: Any) -> Ids | None:
    """The index of a pandas DataFrame or Series, or a Graph's ids. Other containers have none."""
    if hasattr(data, "iloc") and not is_dask(data):
        return Ids(to_id_array(data.index), data.index.name)
    return getattr(data, "_ids", None)


def to_id_array(values: Any) -> np.ndarray:
    """Any sequence of ids as one array, of int64 where they are all integers."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and np.can_cast(dtype, np.int64) and dtype.kind != "b":
        return np.array(values, dtype=np.int64)
    items = to_list(values)
    if all(type(item) is int or isinstance(item, np.integer) for item in items) and (
        max(map(abs, items), default=0) < 2**63
    ):
        return np.array(items, dtype=np.int64)
    return np.fromiter(items, dtype=object, count=len(items))


def to_list(values: Any) -> list[Any]:
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(values, method):
            return getattr(values, method)()
    items = list(values)
    # A 0-d tensor hashes by identity, and a 0-d array does not hash, so take their values.
    wrappers = {kind for kind in set(map(type, items)) if issubclass(kind, Tensor | np.ndarray)}
    if not wrappers:
        return items
    return [item.item() if type(item) in wrappers and item.ndim == 0 else item for item in items]


def as_text(ids: Ids) -> np.ndarray:
    return to_id_array([str(value) for value in ids.values.tolist()])


def is_null(value: Any) -> bool:
    """Whether this is None, NaN, NaT, ``pandas.NA`` or a blank string."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def format_level(value: Any) -> str | None:
    """A category or an item as text, so that 1 and 1.0 agree. None for a blank."""
    if hasattr(value, "__len__") and not isinstance(value, str):
        return str(value)
    if is_null(value):
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def are_ids_equal(first: np.ndarray, second: np.ndarray) -> bool:
    if first.dtype.kind == second.dtype.kind == "i":
        return np.array_equal(first, second)
    try:
        return first.tolist() == second.tolist()
    except TypeError:  # pandas.NA has no truth value.
        return False


def require_distinct(ids: np.ndarray, name: str) -> None:
    values = ids.tolist()
    if len(set(values)) < len(values):
        repeated = [value for value, count in Counter(values).items() if count > 1]
        raise ValueError(f"Duplicate {name}: {repeated[:5]}. Keep one row for each id.")


def find_id_indices(queries: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The position in ``ids`` of each query, or -1."""
    if queries.dtype.kind == ids.dtype.kind == "i" and len(ids):
        low, high = int(ids.min()), int(ids.max())
        if high - low < 8 * len(ids):
            # The table's two ends stand for all ids outside its range.
            table = np.full(high - low + 3, -1)
            table[ids - (low - 1)] = np.arange(len(ids))
            return table.take(queries - (low - 1), mode="clip")
        order = ids.argsort()
        positions = order[ids[order].searchsorted(queries).clip(max=len(ids) - 1)]
        return np.where(ids[positions] == queries, positions, -1)
    index_of = {value: position for position, value in enumerate(ids.tolist())}
    return np.fromiter(map(index_of.get, queries.tolist(), repeat(-1)), np.int64, len(queries))


def describe_near_matches(unknown: Sequence[Any], ids: np.ndarray) -> str | None:
    """A sentence on unknown ids that equal one of ``ids`` but for type, case or spaces."""

    def normalize_spelling(value: Any) -> str:
        return _INTEGER_TEXT.sub(r"\1", normalize("NFKC", str(value)).strip().casefold())

    spelled = {normalize_spelling(value): value for value in ids.tolist()}
    for value in unknown:
        if (match := spelled.get(normalize_spelling(value))) is not None:
            if isinstance(value, str) and isinstance(match, str):
                cause = "in case, spaces or encoding: spell both one way"
            else:
                cause = "as integer and string: give both one type"
            return f"{value!r} and {match!r} differ only {cause}."
    return None


def match_rows(
    rows: Ids | None,
    other: Ids | None,
    names: tuple[str, str],
    advice: str,
    taken: np.ndarray | None = None,
) -> np.ndarray | None:
    """The position in ``other`` of each of ``rows``, or None to pair them by position.

    If cross-validation took some positions of both inputs, those are ``taken``, and ``other`` is
    still whole. ``advice`` ends the error for ids that do not match.
    """
    found = locate_rows(rows, other, names, taken)
    if found is None:
        return None
    assert rows is not None and other is not None
    absent = rows.values[found < 0].tolist()
    spare = [] if taken is not None else np.delete(other.values, found[found >= 0]).tolist()
    if not absent and not spare:
        return found
    lists = [
        f"{len(ids)} only in {name}: {ids[:5]}"
        for ids, name in zip((absent, spare), names, strict=True)
        if ids
    ]
    raise ValueError(
        f"The ids of {names[0]} and {names[1]} do not match. There are {', and '.join(lists)}. "
        f"{describe_near_matches(absent, other.values) or advice} "
        "If an index holds no ids and the rows are "
        "in the same order, pass that table's .to_numpy()."
    )


def locate_rows(
    rows: Ids | None, other: Ids | None, names: tuple[str, str], taken: np.ndarray | None = None
) -> np.ndarray | None:
    """As :func:`match_rows`, but with -1 for an id that ``other`` lacks."""
    if other is None:
        return None
    positions = np.arange(len(other)) if taken is None else taken
    if rows is None:
        if not are_ids_equal(other.values[positions], positions):
            _require_meaningful_order(other, names)
        return None
    index = other.table_index
    if index is not None and index.name != rows.name:
        index = None
    if any(
        ids is not None and are_ids_equal(rows.values, ids.values[positions])
        for ids in (other, index)
    ):
        return None

    found = find_id_indices(rows.values, other.values)
    numbered = rows.may_be_row_numbers and are_ids_equal(rows.values, positions)
    by_index = None if index is None else find_id_indices(rows.values, index.values)
    if by_index is not None and by_index.min() < 0:
        by_index = None
    if found.min() >= 0:
        if (numbered and other.order == "stated" and len(rows) == len(positions)) or (
            by_index is not None and not are_ids_equal(by_index, found)
        ):
            raise ValueError(
                f"The index of {names[0]} may hold row numbers or node ids, and the two pair the "
                "rows differently. If it holds ids, build the graph with nodes=X.index, or name "
                "the index with X.rename_axis('id'). If not, use X.set_axis(graph.nodes)."
            )
    elif by_index is not None and index is not None:
        found, other = by_index, index
    elif len(rows) == len(positions) and _has_other_id_type(rows, other, found, numbered):
        _require_meaningful_order(other, names)
        return None
    for ids, name in zip((rows, other), names, strict=True):
        require_distinct(ids.values, f"ids in {name}")
    return found


def _has_other_id_type(rows: Ids, other: Ids, found: np.ndarray, numbered: bool) -> bool:
    """Whether one index only numbers the rows, and the other's ids are unrelated to it."""
    if other.order == "stated":
        return numbered or (
            rows.may_be_row_numbers
            and other.values.dtype.kind != "i"
            and found.max() < 0
            and not describe_near_matches(rows.values[:100].tolist(), other.values)
        )
    if not (numbered or other.is_default) or 2 * (found >= 0).sum() > len(found):
        return False
    # Row numbers that were read as text are still the same ids.
    texts = as_text(rows), as_text(other)
    return are_ids_equal(*texts) or find_id_indices(*texts).min() < 0


def _require_meaningful_order(other: Ids, names: tuple[str, str]) -> None:
    if other.order == "arbitrary":
        raise ValueError(
            f"It is not certain which row of {names[0]} describes which node. Pass a DataFrame "
            "indexed by node, or list the node of each row with Graph.from_networkx(graph, "
            "nodes=...) or Graph.from_edges(edges, nodes=...)."
        )

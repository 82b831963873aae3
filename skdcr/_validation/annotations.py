"""Columns that give one value for each row: batches, groups and known labels."""

from __future__ import annotations

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .ids import (
    Ids,
    describe_near_matches,
    find_id_indices,
    get_index_ids,
    is_dask,
    is_null,
    locate_rows,
    match_rows,
    to_id_array,
)
from .matrices import from_torch

# The mean of fewer rows says more about their clusters than about their batch.
MIN_BATCH_ROWS = 5


def _read_column(values: Any, name: str) -> np.ndarray:
    values = from_torch(values)
    if np.isscalar(values) or len(getattr(values, "shape", (0,))) != 1:
        raise ValueError(f"{name} must hold one value for each row, such as one column of a table.")
    return to_id_array(values)


def _require_length(column: np.ndarray, n_rows: int, name: str) -> None:
    if len(column) != n_rows:
        raise ValueError(f"{name} has {len(column)} values, but there are {n_rows} rows.")


def _sort_distinct_values(column: np.ndarray) -> list[Any]:
    """The distinct values but the null ones, in an order that does not depend on the rows'."""
    names = [name for name in set(column.tolist()) if not is_null(name)]
    return sorted(names, key=lambda n: (0, n, "") if isinstance(n, Real) else (1, 0, str(n)))


def read_groups(
    values: Any, rows: Ids | None, n_rows: int, name: str
) -> tuple[np.ndarray, list[Any]]:
    """Each row's group as a number, and the groups' names. A Series is aligned by id."""
    values = values.compute() if is_dask(values) else values
    column = _read_column(values, name)
    advice = f"Give {name} one value for each row."
    if (found := match_rows(rows, get_index_ids(values), ("X", name), advice)) is not None:
        column = column[found]
    _require_length(column, n_rows, name)
    names = _sort_distinct_values(column)
    codes = find_id_indices(column, to_id_array(names))
    if codes.min() < 0:
        raise ValueError(f"{name} is blank in row {codes.argmin()}. Give every row a value.")
    return codes, names


def read_batches(
    batches: Any, rows: Ids | None, n_rows: int, fitted: list[Any]
) -> tuple[np.ndarray, list[Any]]:
    """Each row's batch as a number, and the batches' names, starting with the ``fitted`` ones."""
    codes, names = read_groups(batches, rows, n_rows, "batches")
    known = set(fitted)
    for name, size in zip(names, np.bincount(codes), strict=True):
        if name not in known and size < MIN_BATCH_ROWS:
            raise ValueError(
                f"Batch {name!r} has {size} rows, and its shift needs at least {MIN_BATCH_ROWS}. "
                "Pass more of its rows together, or join it to a similar batch."
            )
    ordered = fitted + [name for name in names if name not in known]
    return find_id_indices(to_id_array(names), to_id_array(ordered))[codes], ordered


def read_sample_weight(weights: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray | None:
    if weights is None:
        return None
    values = np.array(from_torch(weights), dtype=np.float64)
    _require_length(values, n_rows, name)
    if not (values.min() >= 0 and 0 < values.sum() < np.inf):
        raise ValueError(f"{name} must be finite and non-negative, and not all zero.")
    return values


def read_row_weights(weights: Any, rows: Ids | None, n_rows: int) -> np.ndarray | None:
    """Weights with a mean of one, or None if they are equal. A Series is aligned by id."""
    if weights is None:
        return None
    weights = weights.compute() if is_dask(weights) else weights
    if np.ndim(from_torch(weights)) != 1:
        raise ValueError("row_weight must hold one number for each row.")
    advice = "Give row_weight one value for each row."
    found = match_rows(rows, get_index_ids(weights), ("X", "row_weight"), advice)
    values = read_sample_weight(weights, n_rows, "row_weight")
    assert values is not None
    values = values if found is None else values[found]
    return None if values.min() == values.max() else values / values.mean()


class KnownLabels(NamedTuple):
    """The rows whose class the user knows."""

    rows: np.ndarray
    classes: np.ndarray  # positions in ``names``
    names: list[Any]


def read_known_labels(
    labels: Any, rows: Ids | None, n_rows: int, argument: str = "known_labels"
) -> KnownLabels | None:
    """None if no label is known. A Series may leave out rows, and cover rows that X lacks."""
    labels = labels.compute() if is_dask(labels) else labels
    column = _read_column(labels, argument)
    ids = get_index_ids(labels)
    if (found := locate_rows(rows, ids, ("X", argument))) is not None:
        assert rows is not None and ids is not None
        spare = np.delete(ids.values, found[found >= 0]).tolist()
        cause = describe_near_matches(spare, rows.values[found < 0])
        off_by_one = spare and len(ids) == n_rows and (ids.is_default or rows.is_default)
        if cause or off_by_one or found.max() < 0:
            raise ValueError(
                f"The index of {argument} holds ids that X lacks: {spare[:5]}. "
                + (cause or f"Index both by the same ids, or pass {argument}.to_numpy().")
            )
        column = column[found].astype(object)
        column[found < 0] = None
    _require_length(column, n_rows, argument)
    # NumPy turns a list of strings and -1 or NaN into strings.
    names = [name for name in _sort_distinct_values(column) if name not in (-1, "-1", "nan")]
    classes = find_id_indices(column, to_id_array(names))
    known = np.flatnonzero(classes >= 0)
    return KnownLabels(known, classes[known], names) if names else None

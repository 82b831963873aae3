"""Short texts for single rows of the user's data."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from .._validation.graph import Graph
from .._validation.ids import is_null, to_list
from .._validation.matrices import is_annotated_data, is_frame
from .._validation.views import list_tables

_MAX_COLUMNS, _MAX_ITEMS, _MAX_CHARACTERS = 8, 6, 240


def format_rows(X: Any, rows: np.ndarray, preferred: Collection[str]) -> list[str]:
    """Each row's values in the DataFrames of ``X``. Of many columns, ``preferred`` ones show."""
    columns = sorted(_list_columns(X), key=lambda column: column[0] not in preferred)[:_MAX_COLUMNS]
    cells = [
        (name, to_list(column.iloc[rows] if hasattr(column, "iloc") else column[rows]))
        for name, column in columns
    ]
    return [
        " · ".join(
            text if len(cells) == 1 else f"{name}: {text}"
            for name, values in cells
            if (text := _format_cell(values[index]))
        )
        for index in range(len(rows))
    ]


def _list_columns(X: Any) -> Iterator[tuple[str, Any]]:
    if X is None or isinstance(X, Graph) or is_annotated_data(X):
        return
    for table in list_tables(X):
        table = table.to_frame() if hasattr(table, "to_frame") else table
        if is_frame(table):
            columns = table.items() if hasattr(table, "iloc") else table.to_dict().items()
            yield from ((str(name), column) for name, column in columns)


def _format_cell(value: Any) -> str:
    """An empty string for a blank or a vector."""
    if isinstance(value, dict):
        value = sorted(value, key=lambda item: -value[item])
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        items = to_list(value)
        if any(isinstance(item, float) for item in items):
            return ""
        return ", ".join(map(str, items[:_MAX_ITEMS])) + ", …" * (len(items) > _MAX_ITEMS)
    if is_null(value):
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e16 else f"{value:.3g}"
    text = " ".join(str(value).split()).removesuffix(" 00:00:00")
    return text[:_MAX_CHARACTERS] + "…" * (len(text) > _MAX_CHARACTERS)

"""The user's data as named numeric tables, in its own units."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._backend.tables import Matrix
from .._validation.frames import Encoding, fit_encodings
from .._validation.graph import Graph
from .._validation.ids import Ids, to_id_array
from .._validation.matrices import as_matrix, is_annotated_data, is_frame, materialize_input
from .._validation.modalities import align_modality
from .._validation.views import PerView, Views, find_leading_ids, is_view_list, list_tables


class NamedTable(NamedTuple):
    values: Matrix
    names: Any  # of the columns
    view: Any = None  # its name or position, if there are several
    encoding: Encoding | None = None

    @property
    def dates(self) -> dict[int, float]:
        """The origin of each column that counts seconds."""
        columns = self.encoding.list_output_columns() if self.encoding else []
        return {index: origin for index, (_, origin) in enumerate(columns) if origin is not None}

    @property
    def categories(self) -> dict[int, str]:
        """The category that each 0/1 column is a level of."""
        if (encoding := self.encoding) is None:
            return {}
        pairs = zip(encoding.names, encoding.levels, strict=False)
        owners = [name for name, levels in pairs for _ in levels]
        return dict(enumerate(owners, self.values.shape[1] - len(owners)))


def read_row_ids(X: Any) -> Ids | None:
    if is_annotated_data(X):
        return Ids(to_id_array(X.obs_names), X.obs_names.name)
    return find_leading_ids(list_tables(X))


def read_named_tables(X: Any, steps: list[Any], feature_names: Any) -> list[NamedTable]:
    """``steps`` are the transformers of a pipeline. A graph has no tables."""
    if X is None or isinstance(X, Graph):
        return []
    tables = _read_annotated_tables(X) if is_annotated_data(X) else _read_numeric_tables(X, steps)
    if feature_names is not None:
        names = _split_names(feature_names, [table.values.shape[1] for table in tables])
        tables = [table._replace(names=own) for table, own in zip(tables, names, strict=True)]
    return tables if len(tables) > 1 else [tables[0]._replace(view=None)]


def _read_annotated_tables(adata: Any) -> list[NamedTable]:
    return [
        NamedTable(
            as_matrix(align_modality(adata, key, materialize_input(part.X)), "X"),
            part.var_names,
            key,
        )
        for key, part in getattr(adata, "mod", {None: adata}).items()
    ]


def _read_numeric_tables(X: Any, steps: list[Any]) -> list[NamedTable]:
    """The views of ``X`` after the fewest steps that make it numeric."""
    if is_view_list(X):
        X = Views(X)
    names: list[Any] = [None] * len(list_tables(X))
    for step in steps:
        tables = list_tables(X)
        with suppress(TypeError, ValueError):
            return _convert_views(X, names, encode=False)
        try:
            transformed = step.transform(X)
        except (KeyError, ValueError):
            # This is another table than the pipeline's input.
            break
        names = [list(t.columns) if is_frame(t) else n for t, n in zip(tables, names, strict=True)]
        X, parts = transformed, step.transformers_ if isinstance(step, PerView) else [step]
        if len(parts) == len(names) == len(list_tables(X)):
            names = [
                _get_output_names(part, known) for part, known in zip(parts, names, strict=True)
            ]
        else:
            names = [None] * len(list_tables(X))
    return _convert_views(X, names, encode=True)


def _convert_views(X: Any, names: list[Any], encode: bool) -> list[NamedTable]:
    tables = list_tables(X)
    keys = X.names if isinstance(X, Views) else None
    views = keys or (range(len(tables)) if len(tables) > 1 else [None])
    return [
        part
        for table, own, view in zip(tables, names, views, strict=True)
        for part in _convert_table(table, own, view, encode)
    ]


def _convert_table(table: Any, names: Any, view: Any, encode: bool) -> list[NamedTable]:
    # As an array of strings, every document would be padded to the longest.
    if isinstance(table, list | tuple) and table and isinstance(table[0], str):
        raise ValueError(
            "X holds text. Put it in a DataFrame, or pass the Pipeline that vectorises it."
        )
    table = table.to_frame() if hasattr(table, "to_frame") else table
    if not is_frame(table):
        return [NamedTable(as_matrix(table, "X"), names, view)]
    is_named_column = isinstance(view, str) and table.shape[1] == 1
    return [
        NamedTable(as_matrix(table, "X"), list(table.columns), view)
        if encoding is None
        else NamedTable(
            encoding.encode(table, "X"),
            [name for name, _ in encoding.list_output_columns()],
            encoding.column.name if encoding.column and not is_named_column else view,
            encoding,
        )
        for encoding in (fit_encodings(table, "X", skip_unusable=True) if encode else [None])
    ]


def _get_output_names(step: Any, names: Any) -> Any:
    # Not every transformer can name its output.
    with suppress(AttributeError):
        return names if step == "passthrough" else step.get_feature_names_out(names)
    return None


def _split_names(feature_names: Any, widths: list[int]) -> list[Any]:
    names = list(feature_names)
    if len(names) == sum(widths) and all(map(np.isscalar, names)):
        ends = np.cumsum(widths)
        return [names[end - width : end] for end, width in zip(ends, widths, strict=True)]
    if not any(map(np.isscalar, names)) and [len(group) for group in names] == widths:
        return [list(group) for group in names]
    raise ValueError(
        f"feature_names must hold {sum(widths)} names, or a list for each view, of lengths "
        f"{widths}. Got {len(names)} items."
    )

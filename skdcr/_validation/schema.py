"""Reading X as one matrix for each view, in the same way in ``fit`` and afterwards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._backend.lazy import LazyMatrix
from .._backend.tables import InputTable, Matrix
from .adjacency import read_fitted_links
from .annotations import read_batches
from .frames import Encoding, fit_encodings
from .graph import Graph, is_networkx, is_relation_list, reorder_columns
from .ids import Ids, get_index_ids, is_dask
from .matrices import as_matrix, is_frame, is_object_column, materialize_input
from .partitions import Partitions, list_dask_tables, make_order_error
from .views import Views, find_leading_ids, is_view_list
from .weights import as_weights

_SPLIT_BY_VIEW = (
    "Cross-validation splits a plain list by view, not by sample: pass skdcr.Views([...]) instead."
)


@dataclass(frozen=True, kw_only=True)
class Schema:
    """The columns and rows that a model was fitted on."""

    widths: list[int]  # of each table as it was given
    groups: list[np.ndarray] | None  # each view's columns, if one table held them all
    names: list[list[str] | None] | None  # each view's column names, if views were given apart
    encodings: list[Encoding | None]  # of each view, of which one given table may hold several
    ids: Ids | None
    batch_names: list[Any] | None
    batches: np.ndarray | None  # of each fitted row
    table_names: list[str] | None = None  # the column names, if X was one DataFrame
    keys: list[Any] | None = None  # the name of each given table, if they have names
    origins: list[int] | None = None  # the given table of each view; None if they correspond

    @property
    def table_indices(self) -> list[int]:
        return self.origins or list(range(len(self.encodings)))

    @property
    def view_names(self) -> list[Any]:
        """A column's or a table's name, or else the table's position."""
        keys = self.keys or list(range(len(self.widths)))
        if self.keys is None and len(keys) == 1 < len(self.encodings):
            keys = ["other columns"]
        pairs = list(zip(self.encodings, self.table_indices, strict=True))
        if self.keys is not None and len(keys) == len(pairs):
            return list(keys)
        names = [e.column.name if e and e.column else keys[index] for e, index in pairs]
        return [
            f"{keys[index]}: {name}"
            if encoding and encoding.column and names.count(name) > 1
            else name
            for name, (encoding, index) in zip(names, pairs, strict=True)
        ]


class Rows(NamedTuple):
    """X, ready for the numerical stages."""

    tables: list[InputTable]
    ids: Ids | None
    schema: Schema
    has_stable_order: bool = True  # see Partitions

    def require_pairable(self, other_input: Any, name: str) -> None:
        """Rows whose order is not stable can be paired with another input only by id."""
        if self.has_stable_order or other_input is None:
            return
        other_input = Graph(other_input) if is_relation_list(other_input) else other_input
        has_ids = is_dask(other_input) or is_networkx(other_input) or get_index_ids(other_input)
        if self.ids is None or not has_ids:
            raise make_order_error(name)

    @property
    def n_rows(self) -> int:
        return self.tables[0].values.shape[0]

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.tables[0].values, LazyMatrix)

    @property
    def matrices(self) -> list[Matrix]:
        return [table.values for table in self.tables]


def read_rows(
    estimator: BaseEstimator,
    X: Any,
    fitted: Schema | None,
    batches: Any = None,
    views: Sequence[Any] | Mapping[Any, Any] | None = None,
    precomputed: bool = False,
) -> Rows:
    """Read X as the ``fitted`` schema says, or else learn a schema.

    scikit-learn's record of the columns is set or checked on ``estimator``. ``views`` splits one
    table into several.
    """
    X, keys = materialize_input(X), None
    if isinstance(views, Mapping):
        keys, views = list(views), list(views.values())
    if isinstance(X, Views) or (isinstance(X, Mapping) and is_view_list(X)):
        X = Views(X)._reorder_views(fitted.keys if fitted else None)
        keys = X.names
    elif is_object_column(X):
        X = X.to_frame()
    if not precomputed and list_dask_tables(X):
        rows = _read_lazy_rows(estimator, X, fitted, views)
        rows = rows if fitted else rows._replace(schema=replace(rows.schema, keys=keys))
        return rows if batches is None else _attach_batches(rows, batches, fitted is None, False)
    groups = names = table_names = None
    if isinstance(X, Views) or is_view_list(X):
        parts = _read_given_views(estimator, X, fitted is None, views)
        if fitted and fitted.names and not precomputed and len(parts) == len(fitted.names):
            parts = list(map(_align_columns, parts, fitted.names))
        names = list(map(_get_column_names, parts))
        titles = [f"view {key!r}" for key in keys or range(len(parts))]
    else:
        if fitted and not precomputed:
            X = _align_columns(X, fitted.table_names)
        table_names = None if precomputed else _get_column_names(X)
        table = X if is_frame(X) else as_weights(X, "X") if precomputed else as_matrix(X, "X")
        groups = _resolve_column_groups(estimator, table, fitted, views, precomputed)
        parts = [table] if groups is None else [_take_columns(table, group) for group in groups]
        titles = ["X"] * len(parts)
    ids = find_leading_ids(parts)
    parts = [
        part if is_frame(part) or precomputed or names is None else as_matrix(part, title)
        for part, title in zip(parts, titles, strict=True)
    ]
    widths = [part.shape[-1] for part in parts]
    if fitted is None:
        encodings = [
            (index, encoding)
            for index, (part, title) in enumerate(zip(parts, titles, strict=True))
            for encoding in (
                fit_encodings(part, title) if is_frame(part) and not precomputed else [None]
            )
        ]
        schema = Schema(
            widths=widths,
            groups=groups,
            names=names,
            encodings=[encoding for _, encoding in encodings],
            origins=[index for index, _ in encodings],
            keys=keys,
            ids=ids,
            batch_names=None,
            batches=None,
            table_names=table_names,
        )
    else:
        schema = fitted
        _require_fitted_columns(widths, None if precomputed else names, fitted)

    tables = [
        InputTable(_read_similarities(parts[index], titles[index], fitted))
        if precomputed
        else _encode_table(parts[index], titles[index], encoding)
        for index, encoding in zip(schema.table_indices, schema.encodings, strict=True)
    ]
    rows = Rows(tables, ids, schema)
    return rows if batches is None else _attach_batches(rows, batches, fitted is None, precomputed)


def _get_column_names(table: Any) -> list[str] | None:
    return list(map(str, table.columns)) if is_frame(table) else None


def _align_columns(table: Any, fitted_names: list[str] | None) -> Any:
    """A frame's columns in the fitted order, if it has exactly the fitted names, each once."""
    names = _get_column_names(table)
    if names is None or fitted_names is None or names == fitted_names:
        return table
    index_of = {name: index for index, name in enumerate(names)}
    if sorted(index_of) != sorted(fitted_names) or len(index_of) < len(names):
        return table
    return _take_columns(table, np.array([index_of[name] for name in fitted_names]))


def _read_lazy_rows(
    estimator: BaseEstimator, X: Any, fitted: Schema | None, views: Sequence[Any] | None
) -> Rows:
    """Dask collections. The schema is learned from a sample of the rows, or checked on it."""
    from dask import delayed

    partitions = Partitions.from_collection(X)
    positions, sample = partitions.sample(
        sum(len(t.columns) if is_frame(t) else t.shape[1] for t in list_dask_tables(X))
    )
    sampled = read_rows(estimator, sample, fitted, None, views)
    schema = sampled.schema if fitted else replace(sampled.schema, ids=partitions.ids)
    tables = []
    for view, table, encoding in zip(
        schema.table_indices, sampled.tables, schema.encodings, strict=True
    ):
        parts = partitions.parts[view if partitions.has_views else 0]
        columns = schema.groups[view] if schema.groups and not partitions.has_views else None
        names = schema.names[view] if schema.names else schema.table_names
        read = delayed(partial(_read_partition, names=names, columns=columns, encoding=encoding))
        values = LazyMatrix(
            parts=list(map(read, parts)),
            lengths=partitions.lengths,
            sample=table.values,
            sampled_rows=positions,
        )
        tables.append(replace(table, values=values))
    return Rows(tables, partitions.ids, schema, partitions.has_stable_order)


def _read_partition(
    part: Any, names: list[str] | None, columns: np.ndarray | None, encoding: Encoding | None
) -> Matrix:
    part = _align_columns(part, names)
    return _encode_table(
        part if columns is None else _take_columns(part, columns), "X", encoding
    ).values


def reject_view_list(X: Any) -> None:
    """A scorer that is handed a list was probably handed some of the views, not of the rows."""
    if is_view_list(X):
        raise ValueError(f"score does not take a list of views. {_SPLIT_BY_VIEW}")


def read_default_tables(tables: Sequence[Any]) -> list[InputTable]:
    """Tables as a fit would read them, for a caller that keeps no schema."""
    return [
        _encode_table(table, "X", encoding)
        for table in tables
        for encoding in (fit_encodings(table, "X") if is_frame(table) else [None])
    ]


def _read_given_views(
    estimator: Any, X: Any, reset: bool, views: Sequence[Any] | None
) -> list[Any]:
    if views is not None:
        raise ValueError(
            "views= splits one matrix into views, but X is split already. Leave views=None."
        )
    if reset and is_view_list(X) and len(X) == 1:
        raise ValueError(f"X is a list of one view; pass that matrix itself. {_SPLIT_BY_VIEW}")
    parts = [part.to_frame() if is_object_column(part) else part for part in Views(X).views]
    if reset:
        estimator.__dict__.pop("feature_names_in_", None)
        estimator.n_features_in_ = sum(part.shape[-1] for part in parts)
    return parts


def _resolve_column_groups(
    estimator: Any,
    table: Any,
    fitted: Schema | None,
    views: Sequence[Any] | None,
    precomputed: bool,
) -> list[np.ndarray] | None:
    if fitted is not None and len(fitted.widths) > 1 and fitted.groups is None:
        raise ValueError(
            f"X is one matrix, but the model was fitted on {len(fitted.widths)} views."
        )
    if not (precomputed and is_frame(table)):
        validate_data(estimator, table, reset=fitted is None, skip_check_array=True)
    elif fitted is None:
        # These columns are samples, which are matched by id and not by order.
        estimator.__dict__.pop("feature_names_in_", None)
        estimator.n_features_in_ = table.shape[1]
    if fitted is not None or views is None:
        return None if fitted is None else fitted.groups
    names = [name for name in table.columns if isinstance(name, str)] if is_frame(table) else []
    return _locate_view_columns(
        views, table.shape[1], names if len(names) == table.shape[1] else None
    )


def _require_fitted_columns(
    widths: list[int], names: list[list[str] | None] | None, fitted: Schema
) -> None:
    if widths != fitted.widths:
        raise ValueError(
            f"X has views of widths {widths}, but the model was fitted on {fitted.widths}. Pass "
            "the same views in the same order, with NaN where one is missing."
        )
    for position, (new, old) in enumerate(zip(names or [], fitted.names or [], strict=False)):
        if new and old and new != old:
            raise ValueError(
                f"View {position} must have the columns it had in fit, but it differs in "
                f"{sorted(set(new) ^ set(old))[:5] or 'the order of repeated names'}."
            )


def _encode_table(table: Any, title: str, encoding: Encoding | None) -> InputTable:
    if encoding is None:
        return InputTable(as_matrix(table, title))
    if is_frame(table):
        return InputTable(
            encoding.encode(table, title), encoding.n_indicators, is_bag=encoding.is_bag
        )
    if set(encoding.kinds) != {"number"}:
        raise ValueError(
            f"{title} had categories, dates, text or lists in fit, so it must be a DataFrame with "
            f"the columns {encoding.names}."
        )
    return InputTable(as_matrix(table, title))


def _read_similarities(table: Any, title: str, fitted: Schema | None) -> Matrix:
    """A precomputed view, with its columns in the order of the fitted rows."""
    if fitted is None:
        weights = as_weights(table, title)
        square = weights.shape[0] == weights.shape[1]
        return reorder_columns(weights, table, get_index_ids(table), title) if square else weights
    fitted_ids = fitted.ids or Ids(np.arange(fitted.widths[0]))
    return read_fitted_links(table, title, None, table.shape[0], fitted_ids)


def _attach_batches(rows: Rows, batches: Any, fitting: bool, precomputed: bool) -> Rows:
    if precomputed:
        raise ValueError("batches= shifts features, and precomputed views have none.")
    if not fitting and rows.schema.batch_names is None:
        raise ValueError("The model was fitted without batches=. Refit with it, or leave it out.")
    rows.require_pairable(batches, "batches")
    codes, names = read_batches(batches, rows.ids, rows.n_rows, rows.schema.batch_names or [])
    schema = replace(rows.schema, batch_names=names, batches=codes) if fitting else rows.schema
    return rows._replace(
        tables=[replace(table, batches=codes) for table in rows.tables], schema=schema
    )


def _locate_view_columns(
    views: Sequence[Any], n_columns: int, names: list[str] | None
) -> list[np.ndarray]:
    """The column positions of each view, from widths or from groups of names or positions."""
    if all(isinstance(width, Integral) for width in views):
        if sum(views) != n_columns or min(views, default=0) < 1:
            raise ValueError(
                f"views={views} must be positive widths that add up to X's {n_columns} columns."
            )
        return np.split(np.arange(n_columns), np.cumsum(views)[:-1])
    position_of: dict[Any, int] = {position: position for position in range(n_columns)}
    position_of |= {name: position for position, name in enumerate([] if names is None else names)}
    groups = []
    for group in views:
        if isinstance(group, str | Integral) or not len(group):
            raise ValueError(
                f"views must be all widths or all non-empty lists of columns, got {group!r}."
            )
        if unknown := [column for column in group if column not in position_of]:
            advice = " X has no column names; in a Pipeline, use set_output(transform='pandas')."
            raise ValueError(
                f"views names columns that X lacks: {unknown[:5]}." + advice * (names is None)
            )
        groups.append(np.array([position_of[column] for column in group]))
    return groups


def _take_columns(table: Any, columns: np.ndarray) -> Any:
    if is_frame(table):
        if hasattr(table, "iloc"):
            return table.iloc[:, columns]
        return nw.from_native(table, eager_only=True)[:, columns.tolist()].to_native()
    # A slice leaves a memory map on disk.
    if (np.diff(columns) == 1).all():
        return table[:, columns[0] : columns[-1] + 1]
    return table[:, columns]

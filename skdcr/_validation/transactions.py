"""A long table of purchases or events, as one basket for each customer."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from .._warnings import warn_caller
from .column_views import format_item
from .ids import (
    describe_near_matches,
    find_id_indices,
    format_level,
    is_null,
    require_distinct,
    to_id_array,
)
from .matrices import is_frame, materialize_input


def group_transactions(
    transactions: Any, by: str, item: str, amount: str | None = None, *, table: Any = None
) -> Any:
    """Return a table with one row for each id, and its basket in a column named ``item``.

    A basket is a dict from item to amount. The estimators read such a column as a sparse view, and
    ignore items that are new in ``predict``.

    Parameters
    ----------
    transactions : pandas or polars DataFrame
        One row for each purchase or event. Rows with a blank id or item are skipped.
    by : str
        The column that holds the ids, such as the customer's.
    item : str
        The column that holds the items, such as the product.
    amount : str or None, default=None
        The column to sum for each id and item. None counts the rows. Refunds may be negative, and
        an item whose sum is not positive is left out.
    table : pandas or polars DataFrame, default=None
        Other columns about the same ids, which are its column ``by`` or else its index. The result
        has its rows, in its order. An id without transactions gets an empty basket, and the
        transactions of other ids are ignored.

    Returns
    -------
    DataFrame
        In the library of ``table``, or else of ``transactions``. The ids are not among its columns,
        because they are no features: pandas holds them in the index, and polars needs ``table`` to
        give the rows their order.

    Examples
    --------
    >>> import pandas as pd
    >>> from skdcr import group_transactions
    >>> orders = pd.DataFrame({"customer": ["b", "a", "b"], "product": ["tea", "jam", "tea"]})
    >>> group_transactions(orders, "customer", "product")["product"].to_dict()
    {'a': {'jam': 1.0}, 'b': {'tea': 2.0}}
    """
    transactions, table = materialize_input(transactions), materialize_input(table)
    if not is_frame(transactions) or not (table is None or is_frame(table)):
        raise TypeError("transactions and table must be pandas or polars DataFrames.")
    names = list(transactions.columns)
    if absent := [name for name in (by, item, amount) if name is not None and name not in names]:
        raise ValueError(f"transactions has no column {absent[0]!r}; it has {names}.")
    ids, id_codes = _factorize_ids(transactions[by], by)
    levels = transactions[item].to_list()
    level_of = {value: format_item(value) for value in set(levels)}
    items = sorted({level for level in level_of.values() if level is not None})
    index_of = {level: index for index, level in enumerate(items)}
    code_of = {value: -1 if level is None else index_of[level] for value, level in level_of.items()}
    item_codes = np.array([code_of.get(value, -1) for value in levels], np.int64)
    is_used = (id_codes >= 0) & (item_codes >= 0)
    amounts = _read_amounts(transactions, amount, is_used)

    # The last row stays empty, for an id without transactions.
    entries = amounts, (id_codes[is_used], item_codes[is_used])
    totals = sp.csr_array(entries, shape=(len(ids) + 1, max(1, len(items))))
    totals.data[totals.data < 1e-9 * abs(amounts).mean(where=amounts != 0).clip(0)] = 0
    totals.eliminate_zeros()
    if table is None:
        if not hasattr(transactions, "iloc"):
            raise ValueError(
                "A polars table has no index to hold the ids. Pass table=, such as "
                f"transactions.select({by!r}).unique().sort({by!r}), to give the rows their order."
            )
        table = type(transactions)({by: ids.tolist()})
    if item in table.columns:
        raise ValueError(f"table already has a column {item!r}. Rename one of the two.")
    table, row_ids = _split_ids(table, by)
    totals = totals[_locate_rows(row_ids, ids, by)]
    keys, values = to_id_array(items)[totals.indices].tolist(), totals.data.tolist()
    baskets = [
        dict(zip(keys[a:b], values[a:b], strict=True)) for a, b in pairwise(totals.indptr.tolist())
    ]
    if hasattr(table, "iloc"):
        table[item] = baskets
        return table
    import polars as pl

    return pl.DataFrame([*table.get_columns(), pl.Series(item, baskets, dtype=pl.Object)])


def _factorize_ids(column: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct ids, and each row's index among them, which is -1 for a blank."""
    values = to_id_array(column)
    distinct = [value for value in set(values.tolist()) if not is_null(value)]
    # pandas reads integers as floats if one of them is blank.
    distinct = [int(v) if isinstance(v, float) and v.is_integer() else v for v in distinct]
    if len({format_level(value) for value in distinct}) < len(distinct):
        levels = sorted(distinct, key=lambda value: format_level(value) or "")
        pair = next(p for p in pairwise(levels) if format_level(p[0]) == format_level(p[1]))
        raise ValueError(f"Column {name!r} spells one id in two ways, {pair}. Use only one.")
    ids = to_id_array(sorted(distinct, key=lambda value: (isinstance(value, str), value)))
    return ids, find_id_indices(values, ids)


def _read_amounts(transactions: Any, name: str | None, is_used: np.ndarray) -> np.ndarray:
    if not is_used.any():
        raise ValueError("transactions has no row with both an id and an item.")
    if name is None:
        return np.ones(is_used.sum())
    column = nw.from_native(transactions[name], series_only=True)
    if column.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Date, nw.Datetime):
        raise ValueError(f"Column {name!r} holds {column.dtype} values. Convert them to numbers.")
    amounts = column.cast(nw.Float64).to_numpy()
    if len(bad := np.flatnonzero(is_used & ~np.isfinite(amounts))):
        raise ValueError(
            f"Column {name!r} is blank or infinite in {len(bad)} rows, of which the first is row "
            f"{bad[0]}. Fill or drop those rows."
        )
    return amounts[is_used]


def _split_ids(table: Any, by: str) -> tuple[Any, np.ndarray]:
    """A copy of ``table`` without a column of ids, and those ids."""
    if hasattr(table, "iloc"):
        table = table.set_index(by) if by in table.columns else table.copy()
        if table.index.name != by and np.array_equal(table.index, np.arange(len(table))):
            raise ValueError(
                f"table has no column {by!r}, and its index only numbers the rows. Name its column "
                f"of ids {by!r}, or use table.rename_axis({by!r}) if those numbers are the ids."
            )
        return table, to_id_array(table.index)
    if by not in table.columns:
        raise ValueError(f"table has no column {by!r}; it has {table.columns}.")
    return table.drop(by), to_id_array(table[by])


def _locate_rows(row_ids: np.ndarray, ids: np.ndarray, by: str) -> np.ndarray:
    require_distinct(row_ids, "ids in table")
    indices = find_id_indices(row_ids, ids)
    unused = np.delete(ids, indices[indices >= 0]).tolist()
    cause = describe_near_matches(unused, row_ids[indices < 0])
    message = f"The ids in column {by!r} of transactions do not match those of table. "
    if cause:
        raise ValueError(message + cause)
    if indices.max(initial=0) < 0:
        warn_caller(f"{message}None of {unused[:3]} is in it, so every basket is empty.")
    return indices

"""Warning about columns in which a blank was probably meant as "no" or as zero."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend.random import sample_rows
from .._backend.tables import Matrix
from .._warnings import warn_caller
from .schema import Rows

_SAMPLED_ROWS = 1024


def warn_about_constant_columns(rows: Rows) -> None:
    """A blank is unknown, so a column with blanks and one nonzero value tells no rows apart."""
    names = [
        _get_column_name(rows, view, column)
        for view, table in enumerate(rows.tables)
        for column in _find_constant_columns(table.at_hand.values).tolist()
    ]
    if names:
        warn_caller(
            f"{len(names)} columns have one constant value wherever they are not missing, so they "
            f"are ignored: {names[:5]}. If a missing cell means zero or no, fill it, as "
            "X.fillna(0) does. In a sparse DataFrame, a NaN fill value also means missing."
        )


def _find_constant_columns(matrix: Matrix) -> np.ndarray:
    sample = matrix[sample_rows(matrix.shape[0], _SAMPLED_ROWS)]
    is_missing = sample != sample
    # A row that lacks the whole table says nothing about the meaning of a blank cell.
    is_partial = np.asarray(is_missing.sum(1)) < matrix.shape[1]
    columns = np.unique(is_missing[is_partial].nonzero()[1])
    # The sample rules out most columns cheaply, and all rows then confirm the rest.
    for table in (sample, matrix):
        part = table[:, columns]
        values = part.toarray() if isinstance(part, sp.csr_array) else part
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        columns = columns[(low == high) & (low != 0)]
    return columns


def _get_column_name(rows: Rows, view: int, column: int) -> Any:
    schema = rows.schema
    if encoding := schema.encodings[view]:
        return encoding.list_output_columns()[column][0]
    view = schema.table_indices[view]
    column = int(schema.groups[view][column]) if schema.groups else column
    names = schema.names[view] if schema.names else schema.table_names
    return names[column] if names else column

"""Rows about which nothing is known. They are left out, and get the label -1."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from .._backend.memory import HOST, iterate_blocks
from .._backend.tables import InputTable
from .._warnings import warn_caller

BLANK_LABEL = -1


def find_blank_rows(
    tables: Iterable[InputTable], graphs: Iterable[sp.csr_array | None], row_count: int
) -> np.ndarray:
    """A mask of the rows that have no edge in any graph and only NaN in every table."""
    is_blank = np.ones(row_count, bool)
    for graph in graphs:
        if graph is not None:
            is_blank &= np.diff(graph.indptr) == 0
    for table in tables:
        if is_blank.any():
            is_blank &= table.map_rows(_mask_nan_rows, HOST)[0].numpy()
    return is_blank


def _mask_nan_rows(table: InputTable) -> tuple[Tensor]:
    matrix = table.values
    width = matrix.shape[1]
    # A cheap test first, so that complete data is not read in full.
    if isinstance(matrix, np.ndarray):
        is_nan = matrix[:, 0] != matrix[:, 0]
    else:
        assert isinstance(matrix, sp.csr_array)
        if table.is_bag:
            return (torch.from_numpy(np.diff(matrix.indptr) == 0),)
        is_nan = np.diff(matrix.indptr) == width
    rows = np.flatnonzero(is_nan)
    for block in iterate_blocks(len(rows), width, HOST):
        part = matrix[rows[block]]
        values = part if isinstance(part, np.ndarray) else part.data.reshape(-1, width)
        is_nan[rows[block]] = (values != values).all(1)
    return (torch.from_numpy(is_nan),)


def warn_about_blank_rows(is_blank: np.ndarray) -> None:
    if is_blank.any():
        warn_caller(
            f"{is_blank.sum()} of {len(is_blank)} rows have only missing values and no edges, so "
            f"they get the label {BLANK_LABEL}. The first is row {is_blank.argmax()}."
        )


def insert_blank_rows(values: np.ndarray, is_blank: np.ndarray, fill: float) -> np.ndarray:
    """``values`` in the rows that are not blank, and ``fill`` in the others."""
    result = np.full((len(is_blank), *values.shape[1:]), fill, values.dtype)
    result[~is_blank] = values
    return result


def require_fitted_neighbors(recognized_share: float) -> None:
    """Nodes without features or edges to fitted nodes can be placed only among recognised ones."""
    if recognized_share <= 0.25:
        raise ValueError(
            "New nodes without features can only be placed by their edges into the fitted graph. "
            "Pass those as adjacency_to_fitted."
        )

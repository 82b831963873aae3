"""The rows of a MuData's modalities, which may each lack some cells."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp


def align_modality(mdata: Any, key: str | None, matrix: Any) -> Any:
    """``matrix`` in the order of ``mdata.obs``, with NaN for the cells that modality lacks.

    For an AnnData, ``key`` is None.
    """
    if key is None:
        return matrix
    # obsmap counts from one, and holds zero for an absent cell.
    rows = np.ravel(mdata.obsmap[key]).astype(np.int64) - 1
    if np.array_equal(rows, np.arange(matrix.shape[0])):
        return matrix
    blank = np.full((1, matrix.shape[1]), np.nan, np.float32)
    if sp.issparse(matrix):
        return sp.vstack([sp.csr_array(matrix), sp.csr_array(blank)], format="csr")[rows]
    return np.vstack([matrix, blank])[rows]

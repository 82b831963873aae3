"""Turning any container of numbers into a NumPy array or a CSR matrix."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
import torch
from sklearn.utils import assert_all_finite, check_array

from .._backend.tables import Matrix
from .ids import is_null

# Neighbour lists hold row indices as int32.
MAX_ROWS = 2**31 - 1


def is_frame(data: Any) -> bool:
    """Whether ``data`` is a pandas or polars DataFrame, without importing either."""
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def is_object_column(data: Any) -> bool:
    """Whether ``data`` is a pandas or polars Series of something other than numbers."""
    is_series = nw.dependencies.is_pandas_series(data) or nw.dependencies.is_polars_series(data)
    return is_series and not nw.from_native(data, series_only=True).dtype.is_numeric()


def is_annotated_data(data: Any) -> bool:
    """Whether ``data`` is an AnnData or a MuData, without importing either."""
    return hasattr(type(data), "obs_names") and hasattr(type(data), "obsm")


def from_torch(data: Any) -> Any:
    """Bring a tensor of any device or layout to the host; pass anything else through."""
    if not isinstance(data, torch.Tensor):
        return data
    data = data.detach().cpu()
    if data.dtype == torch.bfloat16:
        data = data.float()
    if data.layout == torch.strided:
        return data.numpy()
    entries = data.to_sparse_coo().coalesce()
    return sp.coo_array(
        (entries.values().numpy(), tuple(entries.indices().numpy())), shape=data.shape
    )


def materialize_input(data: Any) -> Any:
    """Unwrap a polars LazyFrame, a pyarrow table, a backed AnnData matrix or an xarray."""
    if is_annotated_data(data):
        raise TypeError(
            f"Got a {type(data).__name__} object, where a table is needed. Use "
            "skdcr.cluster_anndata(adata, n_clusters), or pass adata.X."
        )
    match type(data).__module__.partition(".")[0], type(data).__name__:
        case "polars", "LazyFrame":
            return data.collect()
        case "pyarrow", "Table" | "RecordBatch":
            return data.to_pandas()
        case "anndata", _ if hasattr(data, "format"):
            return data.to_memory()
        case "xarray", "DataArray":
            return data.data
    return from_torch(data)


def require_row_limit(data: Any, name: str) -> None:
    row_count = (getattr(data, "shape", None) or (0,))[0]
    if row_count > MAX_ROWS:
        raise ValueError(
            f"{name} has {row_count:,} rows, and the limit is {MAX_ROWS:,}. Fit on a sample, and "
            "predict the rest in parts."
        )


def as_matrix(data: Any, name: str, are_weights: bool = False) -> Matrix:
    """Validate a 2-D container. Arrays and memory maps are not copied, and never written to."""
    data = materialize_input(data)
    require_row_limit(data, name)
    if hasattr(data, "relations") and not is_frame(data):
        raise ValueError(f"{name} is a Graph, where a table is needed. Pass it as adjacency=.")
    if is_frame(data):
        data = _read_frame_values(data, name, are_weights)
    elif isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    elif isinstance(data, np.matrix):
        data = np.asarray(data)
    matrix = check_array(data, accept_sparse="csr", ensure_all_finite=False, input_name=name)
    # A broadcast array repeats one row, so the memory check need not wait for a scan of them all.
    is_broadcast = isinstance(matrix, np.ndarray) and matrix.strides[0] == 0
    assert_all_finite(matrix[:1] if is_broadcast else matrix, allow_nan=True, input_name=name)
    if not sp.issparse(matrix):
        return (
            matrix
            if matrix.dtype.kind in "biuf"
            else as_matrix(_convert_to_numbers(matrix, name), name)
        )
    matrix = sp.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.astype(np.float64, copy=True)
        matrix.sum_duplicates()
    return matrix


def _convert_to_numbers(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind != "O":
        raise ValueError(f"{name} holds {values.dtype} values. Convert them to numbers.")
    return values.astype(np.float64)


def _is_sparse_frame(frame: Any, nan_is_zero: bool) -> bool:
    """Whether every column is a pandas sparse array whose fill value means zero."""
    fills = [getattr(dtype, "fill_value", 1) for dtype in set(frame.dtypes)]
    return all(nan_is_zero if is_null(fill) else fill == 0 for fill in fills)


def _read_sparse_frame(frame: Any) -> sp.csc_array:
    columns = [frame.iloc[:, index].array for index in range(frame.shape[1])]
    values = np.concatenate([column.sp_values for column in columns])
    rows = [column.sp_index.to_int_index().indices for column in columns]
    indptr = np.cumsum([0, *map(len, rows)])
    return sp.csc_array((values, np.concatenate(rows), indptr), shape=frame.shape)


def _read_frame_values(frame: Any, name: str, are_weights: bool) -> Any:
    """The values of a DataFrame of numbers, with NaN for its missing values."""
    # A NaN fill value means missing, as it does in pandas. A missing weight is an absent edge.
    if frame.shape[1] and _is_sparse_frame(frame, are_weights):
        return _read_sparse_frame(frame)
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in dtypes):
        return frame.to_numpy()
    if all(getattr(dtype, "kind", "O") in "biuf" for dtype in dtypes):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan)
    table = nw.from_native(frame, eager_only=True)
    for column, dtype in table.schema.items():
        if dtype in (nw.String, nw.Categorical, nw.Enum, nw.Datetime, nw.Date) and not (
            table.get_column(column).is_null().all()
        ):
            raise ValueError(
                f"Column {column!r} of {name} holds {dtype} values, where numbers are needed. "
                "Convert it, or drop it if it is an id."
            )
    return np.column_stack([column.cast(nw.Float64).to_numpy() for column in table.iter_columns()])


def sample_positions(key: Any, n_samples: int) -> np.ndarray:
    """The rows that an index selects. scikit-learn writes ``container[rows, ...]``."""
    if isinstance(key, tuple):
        if any(part is not Ellipsis for part in key[1:]):
            raise IndexError("Index this container by sample only, as container[rows].")
        key = key[0]
    return np.atleast_1d(np.arange(n_samples)[key])

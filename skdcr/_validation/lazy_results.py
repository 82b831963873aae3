"""The results of inference on a Dask collection, as Dask collections."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .ids import Ids, is_dask_frame, to_id_array
from .partitions import Partitions, split_frame
from .views import Views


def map_lazy_rows(
    method: Callable[[Any], np.ndarray], X: Any, shape: tuple[int, ...], dtype: type
) -> Any:
    """Lazily apply ``method`` to each partition. It gives one result of ``shape`` for each row.

    One value for each row of a DataFrame is a Series of the same expression, so that the two stay
    paired however Dask reorders or repartitions the rows. Any other result is an array.
    """
    import dask.array as da
    from dask import delayed

    # The model is one task, which each worker fetches once.
    shared = delayed(_Holder(method), traverse=False)
    if is_dask_frame(X) and not shape:
        return X.map_partitions(_compute_series, shared, dtype, meta=(None, dtype))
    if is_dask_frame(X):
        # One DataFrame needs no alignment, so not even its index is read.
        blocks = split_frame(X)
        lengths = [np.nan] * len(blocks)
    else:
        partitions = Partitions.from_collection(X)
        blocks, lengths = partitions.parts[0], list(partitions.lengths)
        if partitions.has_views:
            blocks = [
                delayed(Views._from_aligned)(list(views), Views(X).names)
                for views in zip(*partitions.parts, strict=True)
            ]
    return da.concatenate(
        [
            da.from_delayed(
                delayed(_compute_array)(block, shared, shape, dtype), (length, *shape), dtype
            )
            for block, length in zip(blocks, lengths, strict=True)
        ]
    )


def wrap_lazy_result(values: np.ndarray, X: Any, ids: Ids | None) -> Any:
    """A result that was computed at once for the rows ``ids``, in the form of a lazy one."""
    import dask.array as da
    from dask import delayed

    if not is_dask_frame(X) or values.ndim > 1 or ids is None:
        return da.from_array(values)
    import pandas as pd

    result = pd.Series(values, ids.values)
    if not result.index.is_unique:
        return da.from_array(values)
    shared = delayed(_Holder(partial(_look_up_rows, result)), traverse=False)
    return X.map_partitions(_compute_series, shared, values.dtype, meta=(None, values.dtype))


def _look_up_rows(result: Any, part: Any) -> np.ndarray:
    return result.loc[to_id_array(part.index)].to_numpy()


class _Holder:
    """Dask would take a bare function for a task to run."""

    def __init__(self, method: Callable[[Any], np.ndarray]) -> None:
        self.method = method


def _compute_array(block: Any, holder: _Holder, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    if not block.shape[0]:
        return np.empty((0, *shape), dtype)
    return np.asarray(holder.method(block), dtype)


def _compute_series(block: Any, holder: _Holder, dtype: type) -> Any:
    import pandas as pd

    return pd.Series(_compute_array(block, holder, (), dtype), block.index)

"""Placing new rows among the fitted ones. Runs in float64, so batching changes nothing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._backend.linalg import normalize_rows
from .._backend.sparse import Sparse, group_means
from .index import Cells, search_neighbors


def as_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Share a fitted array with torch, which wants a copy if it is read-only."""
    return torch.from_numpy(array if array.flags.writeable else array.copy()).to(device)


def _compute_duplicate_means(keys: Tensor, embedding: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct keys in order, each row's index among them, and their mean embeddings."""
    distinct, indices = keys.unique(return_inverse=True)
    return distinct, indices, group_means(embedding, indices, len(distinct))[0]


def average_duplicates(keys: Tensor, embedding: Tensor, on_sphere: bool) -> Tensor:
    """Give equal rows one embedding: without edges, only ties among neighbours set them apart."""
    _, indices, means = _compute_duplicate_means(keys, embedding)
    return (normalize_rows(means) if on_sphere else means)[indices]


class IndexedRows(NamedTuple):
    """The rows of a fit, as new rows will be compared with them."""

    features: Tensor
    cells: Cells
    keys: Tensor


@dataclass(frozen=True, kw_only=True)
class FittedArrays:
    """What :class:`FittedRows` needs, on the host."""

    features: np.ndarray
    keys: np.ndarray  # the distinct ones, in order
    key_indices: np.ndarray  # of each row's key
    means: np.ndarray  # the mean embedding for each key
    centers: np.ndarray  # the fields of Cells
    members: np.ndarray
    bounds: np.ndarray

    @classmethod
    def from_rows(cls, rows: IndexedRows, embedding: Tensor) -> FittedArrays:
        distinct, indices, means = _compute_duplicate_means(rows.keys, embedding)
        parts = {
            "features": rows.features,
            "keys": distinct,
            "key_indices": indices,
            "means": means,
        }
        return cls(**{name: t.cpu().numpy() for name, t in (parts | rows.cells._asdict()).items()})

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())


class Neighbors(NamedTuple):
    links: Sparse  # the step from each query to its nearest fitted rows
    nearest: Tensor
    match: Tensor  # from 0 to 1, whether the query is its nearest row but for rounding


def match_strength(distances: Tensor, limit: float) -> Tensor:
    """From 0 to 1, how far each row's first squared distance is below ``limit`` times its last."""
    # The search breaks ties by adding up to 2e-8 to a distance.
    nearest, last = (distances[:, 0] - 1e-7).clamp(min=0), distances[:, -1].nan_to_num(posinf=0)
    return (1 - nearest / (limit * last + 1e-12)).clamp(min=0)


class FittedRows:
    """The fitted rows' features and embeddings, searchable."""

    def __init__(self, arrays: FittedArrays, device: torch.device) -> None:
        tensors = {name: as_tensor(array, device) for name, array in vars(arrays).items()}
        self.features, self.keys = tensors["features"], tensors["keys"]
        self.key_indices, self.means = tensors["key_indices"], tensors["means"]
        self.cells = Cells(*(tensors[name] for name in Cells._fields))

    def find_duplicates(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Which rows equal fitted rows, and for those the fitted rows' mean embedding."""
        indices = torch.searchsorted(self.keys, keys).clamp_(max=len(self.keys) - 1)
        return self.keys[indices] == keys, self.means[indices].double()

    def search(self, queries: Tensor, k: int, columns: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each query's ``k`` nearest fitted rows and their squared distances, in ``columns``."""
        features, cells = self.features, self.cells
        if columns is not None:
            queries, features = queries[:, columns], features[:, columns]
            cells = cells._replace(centers=cells.centers[:, columns])
        return search_neighbors(queries, features, cells, min(k, len(cells.members)))

    def find_neighbors(self, queries: Tensor, k: int, columns: Tensor | None = None) -> Neighbors:
        """Each query's ``k`` nearest fitted rows, judged by ``columns``."""
        indices, distances = self.search(queries, k, columns)
        # Falling weights keep clusters smaller than k from being outvoted.
        ranks = torch.arange(1, indices.shape[1] + 1, dtype=queries.dtype, device=queries.device)
        weights = distances.isfinite() / ranks.sqrt()
        links = Sparse.from_table(indices, weights, len(self.features))
        return Neighbors(
            links.normalize_row_sums(),
            self.means[self.key_indices[indices[:, 0]]].to(queries.dtype),
            match_strength(distances, 1e-3)[:, None],
        )


def group_by_view_pattern(
    present: Tensor, widths: list[int]
) -> Iterator[tuple[Tensor, Tensor | None]]:
    """The rows that have the same views, and a mask of those views' columns, or None for all.

    Rows that have none of the views are compared in all columns, as average rows.
    """
    complete = present.all(1) | ~present.any(1)
    if complete.any():
        yield complete.nonzero()[:, 0], None
    for pattern in present[~complete].unique(dim=0) if not complete.all() else []:
        columns = pattern.repeat_interleave(torch.tensor(widths, device=present.device))
        yield (present == pattern).all(1).nonzero()[:, 0], columns


def sum_weighted_rows(links: Sparse, rows: Tensor) -> Tensor:
    """``links @ rows`` in the precision of ``links``, converting only the rows it reads."""
    used, indices = links.indices.unique(return_inverse=True)
    compact = Sparse(links.indptr, indices.to(links.indptr.dtype), links.values, len(used))
    return compact @ rows[used].to(links.values.dtype)

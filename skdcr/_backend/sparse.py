"""A sparse matrix on any torch device, and the operations that graphs need."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from .memory import LARGE_BYTES, allocate_like, allocate_tensor, choose_block_length, compute_device


@dataclass(frozen=True, eq=False)
class Sparse:
    """Compressed sparse rows, held as three ordinary tensors.

    The product runs on ``embedding_bag``, which is quicker on CPU than torch's own CSR
    product, deterministic on CUDA, and can be captured in a CUDA graph.
    """

    indptr: Tensor
    indices: Tensor
    values: Tensor
    n_columns: int

    @classmethod
    def from_scipy(
        cls,
        matrix: sp.csr_array,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        share: bool = False,
    ) -> Sparse:
        """Bring a SciPy CSR matrix to ``device``, as a copy unless it may ``share`` its arrays."""
        index, convert = choose_index_dtype(matrix.nnz), torch.as_tensor if share else torch.tensor
        return cls(
            convert(matrix.indptr, dtype=index, device=device),
            convert(matrix.indices, dtype=index, device=device),
            convert(matrix.data, dtype=dtype, device=device),
            matrix.shape[1],
        )

    @classmethod
    def from_sorted(
        cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]
    ) -> Sparse:
        """Build from entries whose rows ascend."""
        index = choose_index_dtype(len(rows))
        bounds = torch.arange(shape[0] + 1, dtype=rows.dtype, device=rows.device)
        indptr = torch.searchsorted(rows.contiguous(), bounds)
        return cls(indptr.to(index), columns.to(index), values, shape[1])

    @classmethod
    def from_table(cls, columns: Tensor, values: Tensor, n_columns: int) -> Sparse:
        """Build from two (n_rows, width) tables, such as a neighbour search returns."""
        index = choose_index_dtype(columns.numel())
        indptr = torch.arange(len(columns) + 1, dtype=index, device=columns.device)
        return cls(
            indptr * columns.shape[1], columns.flatten().to(index), values.flatten(), n_columns
        )

    @classmethod
    def from_entries(
        cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]
    ) -> Sparse:
        """Build from entries in any order."""
        rows, order = rows.sort(stable=True)
        return cls.from_sorted(
            rows, columns.index_select(0, order), values.index_select(0, order), shape
        )

    @classmethod
    def from_diagonal(cls, values: Tensor) -> Sparse:
        columns = torch.arange(len(values), device=values.device)
        return cls.from_table(columns[:, None], values, len(values))

    def to_scipy(self) -> sp.csr_array:
        """Return the matrix on the host, without repeated entries or stored zeros."""
        parts = [part.cpu().numpy() for part in (self.values, self.indices, self.indptr)]
        matrix = sp.csr_array(tuple(parts), shape=self.shape, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.n_columns

    @property
    def nnz(self) -> int:
        return len(self.indices)

    @property
    def nbytes(self) -> int:
        return self.indptr.nbytes + self.indices.nbytes + self.values.nbytes

    @property
    def device(self) -> torch.device:
        return self.values.device

    def to(self, device: torch.device) -> Sparse:
        parts = (self.indptr, self.indices, self.values)
        indptr, indices, values = (part.to(device) for part in parts)
        return Sparse(indptr, indices, values, self.n_columns)

    @property
    def rows(self) -> Tensor:
        """The row of each stored entry. Not kept: it is as large as the values."""
        return torch.repeat_interleave(self.indptr.diff(), output_size=self.nnz)

    @cached_property
    def T(self) -> Sparse:
        return Sparse.from_entries(self.indices, self.rows, self.values, self.shape[::-1])

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.multiply_dense(dense)

    def multiply_dense(self, dense: Tensor, spare: Tensor | None = None) -> Tensor:
        """The product, on the device of ``dense``. A matrix kept elsewhere streams there.

        A large product is written over ``spare``, which is quicker than fresh memory.
        """
        if dense.requires_grad:
            return _Product.apply(self, dense)
        if not dense.is_contiguous():
            dense = allocate_like(dense).copy_(dense)
        n, width = self.shape[0], dense.shape[1]
        large = dense.device.type == "cpu" and n * width * dense.itemsize >= LARGE_BYTES
        if self.device == dense.device and not large:
            return self._multiply_by_embedding_bag(dense)
        product = allocate_tensor((n, width), dense.dtype, dense.device) if spare is None else spare
        for rows in self.iterate_row_blocks(1, width, dense.device):
            product[rows] = self[rows].to(dense.device)._multiply_by_embedding_bag(dense)
        return product

    def _multiply_by_embedding_bag(self, dense: Tensor) -> Tensor:
        return embedding_bag(
            self.indices,
            dense,
            self.indptr,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )

    def iterate_row_blocks(
        self, entry_size: int, row_size: int, device: torch.device
    ) -> list[slice]:
        """Cover the rows with slices that take bounded memory, however uneven the rows are."""
        n, limit = self.shape[0], choose_block_length(1, device)
        total = n * row_size + self.nnz * entry_size
        if total <= limit:
            return [slice(0, n)]
        sizes = torch.arange(n + 1, device=self.device).mul_(row_size)
        sizes.add_(self.indptr, alpha=entry_size)
        starts = torch.searchsorted(sizes, torch.arange(0, total, limit, device=self.device))
        return [slice(*ends) for ends in pairwise(sorted({*starts.tolist(), n}))]

    def __getitem__(self, rows: slice) -> Sparse:
        """A run of rows that shares its entries with this matrix."""
        if rows == slice(0, self.shape[0]):
            return self
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        return Sparse(
            indptr - entries.start, self.indices[entries], self.values[entries], self.n_columns
        )

    def __add__(self, other: Sparse) -> Sparse:
        """Join the rows. Entries that coincide stay apart, which products do not notice."""
        nnz = self.nnz + other.nnz
        index = choose_index_dtype(nnz)
        total = Sparse(
            self.indptr.to(index) + other.indptr.to(index),
            allocate_tensor([nnz], index, self.device),
            allocate_tensor([nnz], self.values.dtype, self.device),
            self.n_columns,
        )
        for rows in total.iterate_row_blocks(2, 4, self.device):
            joined, first, second = total[rows], self[rows], other[rows]
            lengths = torch.stack([first.indptr.diff(), second.indptr.diff()], 1).flatten()
            turns = torch.arange(len(lengths), device=self.device) % 2 == 0
            own = turns.repeat_interleave(lengths, output_size=joined.nnz)
            for part, slots in ((first, own), (second, ~own)):
                joined.indices.masked_scatter_(slots, part.indices.to(index))
                joined.values.masked_scatter_(slots, part.values)
        return total

    def __mul__(self, factor: float) -> Sparse:
        return self.replace_values(torch.mul(self.values, factor, out=allocate_like(self.values)))

    def take_rows(self, rows: Tensor) -> Sparse:
        starts = self.indptr[rows]
        lengths = self.indptr[rows + 1] - starts
        indptr = pad(lengths.cumsum(0), (1, 0)).to(starts.dtype)
        entries = torch.repeat_interleave(starts - indptr[:-1], lengths)
        entries += torch.arange(len(entries), dtype=entries.dtype, device=entries.device)
        return Sparse(
            indptr,
            self.indices.index_select(0, entries),
            self.values.index_select(0, entries),
            self.n_columns,
        )

    def extract_subgraph(self, nodes: Tensor) -> Sparse:
        """The subgraph of these distinct nodes, in their order."""
        slots = self.indices.new_full((self.n_columns,), -1)
        slots[nodes] = torch.arange(len(nodes), dtype=slots.dtype, device=self.device)
        rows = self.take_rows(nodes)
        indices = slots.index_select(0, rows.indices)
        return Sparse(rows.indptr, indices, rows.values, len(nodes)).select(indices >= 0)

    def renumber_nodes(self, names: Tensor) -> Sparse:
        """The same graph with node ``i`` called ``names[i]``."""
        moved = self.take_rows(names.argsort())
        return replace(moved, indices=names.to(moved.indices.dtype)[moved.indices])

    def replace_values(self, values: Tensor) -> Sparse:
        return replace(self, values=values)

    def sum_rows(self) -> Tensor:
        return (self @ self.values.new_ones(self.n_columns, 1))[:, 0]

    def scale_entries(self, rows: Tensor, columns: Tensor | None = None) -> Sparse:
        """Return diag(rows) @ self @ diag(columns)."""
        result = self.replace_values(allocate_like(self.values))
        for block in self.iterate_row_blocks(2, 1, self.device):
            part, values = self[block], result[block].values
            torch.mul(rows[block].index_select(0, part.rows), part.values, out=values)
            if columns is not None:
                values *= columns.index_select(0, part.indices)
        return result

    def normalize_row_sums(self) -> Sparse:
        """Scale each row to sum to one. Empty rows stay empty."""
        return self.scale_entries(invert_nonzero(self.sum_rows()))

    def normalize_symmetrically(self, extra_degree: Tensor | float = 0.0) -> Sparse:
        """Divide each entry by the geometric mean of its two ends' degrees."""
        scale = invert_nonzero(self.sum_rows() + extra_degree).sqrt()
        return self.scale_entries(scale, scale)

    def add_self_loops(self) -> Sparse:
        return self + Sparse.from_diagonal(self.values.new_ones(self.n_columns))

    def select(self, keep: Tensor) -> Sparse:
        """Keep the stored entries where the mask ``keep`` is true."""
        kept = keep.nonzero()[:, 0]
        indptr = torch.searchsorted(kept, self.indptr).to(self.indptr.dtype)
        indices, values = (part.index_select(0, kept) for part in (self.indices, self.values))
        return Sparse(indptr, indices, values, self.n_columns)


@dataclass(frozen=True, eq=False)
class SparseSum:
    """A sum of square matrices. Large terms stay apart, and may share their indices with others."""

    terms: tuple[Sparse, ...]

    @classmethod
    def from_terms(cls, *terms: Sparse) -> SparseSum:
        total = cls(terms)
        return total if total.nbytes >= LARGE_BYTES else cls((total.merge_terms(),))

    @property
    def nbytes(self) -> int:
        return sum(term.nbytes for term in self.terms)

    @property
    def n_columns(self) -> int:
        return self.terms[0].n_columns

    @property
    def device(self) -> torch.device:
        return self.terms[0].device

    def merge_terms(self) -> Sparse:
        return sum(self.terms[1:], self.terms[0])

    def take_rows(self, rows: Tensor) -> Sparse:
        return SparseSum(tuple(term.take_rows(rows) for term in self.terms)).merge_terms()

    def to(self, device: torch.device) -> SparseSum:
        return SparseSum(tuple(term.to(device) for term in self.terms))

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self.multiply_dense(dense)

    def multiply_dense(self, dense: Tensor, spare: Tensor | None = None) -> Tensor:
        """As :meth:`Sparse.multiply_dense`."""
        product = self.terms[0].multiply_dense(dense, spare)
        for term in self.terms[1:]:
            for rows in term.iterate_row_blocks(1, dense.shape[1], dense.device):
                product[rows] += term[rows].to(dense.device) @ dense
        return product


def stage_matrix[Operator: (Sparse, SparseSum)](
    operator: Operator, n_dense: int
) -> tuple[Operator, torch.device]:
    """Ready a matrix for many products with ``n_dense`` columns in all, and say where.

    It joins them on the GPU if there is room, and otherwise streams there each time.
    """
    storage, dense_bytes = operator.device, 4 * n_dense * operator.n_columns
    kept_on = compute_device(storage, dense_bytes + 2 * operator.nbytes)
    return operator.to(kept_on), compute_device(storage, dense_bytes)


class _Product(torch.autograd.Function):
    """Backward through the cached transpose: autograd's own would sort at every step."""

    @staticmethod
    def forward(ctx: Any, matrix: Sparse, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix @ dense.detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.T @ gradients[0]


def group_means(points: Tensor, groups: Tensor, n_groups: int) -> tuple[Tensor, Tensor]:
    """Each group's mean (zero if empty) and size. Unlike ``index_add``, repeatable on CUDA."""
    members = torch.arange(len(points), device=points.device)
    shape = (n_groups, len(points))
    membership = Sparse.from_entries(groups, members, points.new_ones(len(points)), shape)
    sizes = membership.indptr.diff()
    return (membership @ points) / sizes.clamp(min=1)[:, None], sizes


def choose_index_dtype(n_entries: int) -> torch.dtype:
    return torch.int32 if n_entries <= np.iinfo(np.int32).max else torch.int64


def invert_nonzero(values: Tensor) -> Tensor:
    """Return 1 / values, and 0 where a value is 0."""
    return torch.where(values > torch.finfo(values.dtype).tiny, 1 / values, 0)

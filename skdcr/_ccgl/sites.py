"""The entries of an n x n image on which convolutions run."""

from __future__ import annotations

from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import conv2d, embedding_bag, pad

from .._backend.sparse import Sparse


class Sites(Protocol):
    """An image is an (n_sites, n_channels) table, with sites in row-major order."""

    n_rows: int

    def convolve(self, image: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        """Apply a 3 x 3 kernel laid out as ``torch.nn.Conv2d``'s, with zero padding."""

    def sum_rows(self, image: Tensor) -> Tensor:
        """Sum each row of each channel: (n_rows, n_channels)."""

    def extract_columns(self, image: Tensor, rows: Tensor) -> Tensor:
        """Write out the given rows as columns: (n_channels, n_columns, len(rows))."""

    def multiply(self, image: Tensor, columns: Tensor) -> Tensor:
        """Multiply each channel by its dense ``columns``: (n_channels, n_rows, width)."""


class DenseSites:
    """Every entry, as in the paper."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows

    def _split_channels(self, image: Tensor) -> Tensor:
        return image.reshape(self.n_rows, self.n_rows, -1).permute(2, 0, 1)

    def convolve(self, image: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        batch = image.reshape(1, self.n_rows, self.n_rows, -1).permute(0, 3, 1, 2)
        return conv2d(batch, kernel, bias, padding=1).permute(0, 2, 3, 1).reshape(len(image), -1)

    def sum_rows(self, image: Tensor) -> Tensor:
        return self._split_channels(image).sum(2).T

    def extract_columns(self, image: Tensor, rows: Tensor) -> Tensor:
        return self._split_channels(image)[:, rows].mT.contiguous()

    def multiply(self, image: Tensor, columns: Tensor) -> Tensor:
        return self._split_channels(image).contiguous() @ columns


class SparseSites:
    """Some entries; the others read as zero and are never computed."""

    def __init__(self, rows: Tensor, columns: Tensor, n_rows: int) -> None:
        self.rows, self.columns, self.n_rows = rows, columns, n_rows

    @cached_property
    def _taps(self) -> Sparse:
        """Row s picks, for each of the nine offsets, that offset's slot of the site there."""
        stride, n = 2**31, len(self.rows)
        keys = self.rows.long() * stride + self.columns
        sites = torch.arange(n, device=keys.device)
        # The site at each offset from each site, or n. The last column takes stray writes.
        found = keys.new_full((9, n + 1), n)
        found[4, :n] = sites
        padded = pad(keys, (0, 1), value=-1)

        def find_offset_sites(offset: int, step: int, position: Tensor) -> Tensor:
            """Test for the key plus ``step`` at ``position``. Return the next key's position."""
            hit = padded.index_select(0, position) == keys + step
            found[offset, :n] = torch.where(hit, position, n)
            # Whoever finds a neighbour is that neighbour's, at the opposite offset.
            found[8 - offset].scatter_(0, found[offset, :n], sites)
            return position + hit

        find_offset_sites(5, 1, sites + 1)
        below = torch.searchsorted(keys, keys + (stride - 1))
        for column in (-1, 0, 1):
            below = find_offset_sites(7 + column, stride + column, below)
        present = found[:, :n] < n
        slots = found[:, :n].mul_(9).add_(torch.arange(9, device=keys.device)[:, None])
        slots = slots.T[present.T]
        ones = torch.ones(len(slots), dtype=torch.float32, device=slots.device)
        return Sparse(pad(present.sum(0).cumsum(0), (1, 0)), slots, ones, 9 * n)

    @cached_property
    def _by_row(self) -> Sparse:
        sites = torch.arange(len(self.rows), device=self.rows.device)
        ones = torch.ones(len(sites), dtype=torch.float32, device=sites.device)
        return Sparse.from_sorted(self.rows, sites, ones, (self.n_rows, len(sites)))

    @cached_property
    def _packed_columns(self) -> tuple[int, Tensor]:
        """Only the columns in use take room, however wide the whole image is."""
        used, packed = self.columns.unique(return_inverse=True)
        return len(used), packed.to(self._by_row.indptr.dtype)

    def convolve(self, image: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        n_out, n_in = kernel.shape[:2]
        contributions = image @ kernel.permute(1, 2, 3, 0).reshape(n_in, 9 * n_out)
        return self._taps @ contributions.view(-1, n_out) + bias

    def sum_rows(self, image: Tensor) -> Tensor:
        return self._by_row @ image

    def extract_columns(self, image: Tensor, rows: Tensor) -> Tensor:
        n_columns, packed = self._packed_columns
        chosen = self._by_row.take_rows(rows)
        columns = image.new_zeros(image.shape[1], n_columns, len(rows))
        columns[:, packed[chosen.indices], chosen.rows] = image[chosen.indices].T
        return columns

    def multiply(self, image: Tensor, columns: Tensor) -> Tensor:
        packed, indptr = self._packed_columns[1], self._by_row.indptr
        return torch.stack(
            [
                embedding_bag(
                    packed,
                    table,
                    indptr,
                    mode="sum",
                    per_sample_weights=weights,
                    include_last_offset=True,
                )
                for weights, table in zip(image.T.contiguous(), columns, strict=True)
            ]
        )


class UnorderedSites(SparseSites):
    """The entries of an image whose rows have no order, so that no entry is next to another."""

    def convolve(self, image: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias, image, kernel[:, :, 1, 1].T)

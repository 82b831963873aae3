"""Recognising rows by their values, whatever container or dtype holds them."""

from __future__ import annotations

import torch
from torch import Tensor

from .._backend.sparse import Sparse

# Saved models hold keys: changing these constants changes the format.
_ODD = 0x2545F4914F6CDD1D
_MISSING = 1.2345e300


def hash_rows(rows: Tensor | Sparse) -> Tensor:
    """A 64-bit hash of each float64 row. Zeros add nothing, so sparse and dense rows agree."""
    if isinstance(rows, Tensor):
        return _hash_entries(rows, torch.arange(rows.shape[1], device=rows.device)).sum(1)
    running = torch.nn.functional.pad(
        _hash_entries(rows.values, rows.indices.long()).cumsum(0), (1, 0)
    )
    return running[rows.indptr].diff()


def combine_keys(keys: list[Tensor]) -> Tensor:
    """One key per sample from its key in each view."""
    return sum((_scramble_bits(key * (2 * view + 1)) for view, key in enumerate(keys)), keys[0] * 0)


def _hash_entries(values: Tensor, columns: Tensor) -> Tensor:
    # Adding zero turns -0.0 into 0.0.
    bits = values.nan_to_num(_MISSING).add_(0.0).view(torch.int64)
    bits ^= bits >> 32
    return _scramble_bits(bits.mul_((2 * columns + 1) * _ODD))


def _scramble_bits(bits: Tensor) -> Tensor:
    bits ^= bits >> 29
    bits *= _ODD
    return bits.bitwise_xor_(bits >> 32)

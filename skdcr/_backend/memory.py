"""Where data lives, and how much of it is handled at once.

Rows are stored on the GPU if they fit there, and otherwise on the host. Every stage computes where
they are stored, except that heavy stages ask :func:`compute_device` and send it blocks of rows.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .containers import OVERRIDE_VARIABLE, get_available_memory

HOST = torch.device("cpu")
# malloc maps anything larger afresh, and each page of it then faults.
LARGE_BYTES = 2**25
# With less free, CUDA's libraries may find no room for their own workspaces.
MIN_GPU_BYTES = 2**27


class _GpuBudget(NamedTuple):
    device: torch.device
    available_bytes: float  # bytes for whole arrays
    block_size: int  # values; a block's temporaries take the rest of the memory


_gpu_budget: ContextVar[_GpuBudget | None] = ContextVar("gpu_budget", default=None)


@contextmanager
def set_memory_budget(device: torch.device) -> Iterator[None]:
    """Plan the enclosed work for the memory that ``device`` has free now."""
    gpu = None
    if device.type == "cuda":
        unclaimed, total = torch.cuda.mem_get_info(device)
        allowed = total * torch.cuda.get_per_process_memory_fraction(device.index)
        within_reach = min(allowed, unclaimed + torch.cuda.memory_reserved(device))
        free = max(0, within_reach - torch.cuda.memory_allocated(device))
        available_bytes = 0.8 * free if free > MIN_GPU_BYTES else 0
        gpu = _GpuBudget(device, available_bytes, min(2**27, 2 ** int(math.log2(1 + free / 512))))
    token = _gpu_budget.set(gpu)
    try:
        yield
    finally:
        _gpu_budget.reset(token)


def compute_device(storage: torch.device, n_bytes: float = 0) -> torch.device:
    """Where to compute on data kept on ``storage``, if ``n_bytes`` of it are needed at once."""
    gpu = _gpu_budget.get()
    return (
        gpu.device if gpu and storage.type == "cpu" and n_bytes < gpu.available_bytes else storage
    )


def require_memory(n_bytes: float, device: torch.device, work: str, advice: str) -> None:
    """Refuse ``work`` before it starts if it cannot fit on ``device``."""
    gpu = _gpu_budget.get()
    available = gpu.available_bytes if gpu and device.type == "cuda" else get_available_memory()
    if n_bytes > available:
        raise MemoryError(
            f"{work} needs about {n_bytes / 1e9:.1f} GB, and {available / 1e9:.1f} GB is "
            f"available on {device}. {advice}"
            + f" To override this check, set {OVERRIDE_VARIABLE}=inf."
            * (device.type == "cpu")
        )


def choose_block_length(row_size: int, device: torch.device) -> int:
    """Rows to handle at once: a CPU wants them in cache, a GPU wants few launches."""
    gpu = _gpu_budget.get()
    return max(1, (gpu.block_size if gpu and device.type == "cuda" else 2**21) // max(row_size, 1))


def iterate_blocks(n_rows: int, row_size: int, device: torch.device) -> Iterator[slice]:
    """Cover ``n_rows`` rows with slices of bounded memory."""
    length = choose_block_length(row_size, device)
    return (slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length))


def allocate_tensor(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """``torch.empty``, but quicker to fill and to read at random if it is large."""
    n_bytes = math.prod(shape) * dtype.itemsize
    if device.type != "cpu" or n_bytes < LARGE_BYTES:
        return torch.empty(shape, dtype=dtype, device=device)
    # NumPy asks Linux for huge pages, and torch does not. Rows should start on a cache line.
    buffer = np.empty(n_bytes + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    kind = torch.empty(0, dtype=dtype, device=device).numpy().dtype
    return torch.from_numpy(buffer[start : start + n_bytes].view(kind).reshape(shape))


def allocate_like(like: Tensor) -> Tensor:
    return allocate_tensor(like.shape, like.dtype, like.device)

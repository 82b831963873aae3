"""Random numbers that leave the global generators alone."""

from __future__ import annotations

import zlib

import numpy as np
import torch
from torch import Tensor


def sample_rows(row_count: int, max_size: int) -> np.ndarray:
    """The ascending indices of at most ``max_size`` random rows, from a fixed seed.

    Evenly spaced rows would miss whole clusters of a table whose row order is periodic.
    """
    if row_count <= max_size:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, max_size, replace=False))


def sample_tensor_rows(rows: Tensor, max_size: int) -> Tensor:
    """:func:`sample_rows` for a tensor, on its device."""
    return torch.from_numpy(sample_rows(len(rows), max_size)).to(rows.device)


class Random:
    """A seeded source of tensors on one device.

    Draws are made on the host, so every device starts from the same ones. Training steps,
    which must not wait for the host, draw from ``generator`` instead.
    """

    def __init__(self, seed: int, device: torch.device) -> None:
        self.seed = seed
        self.host = np.random.default_rng(seed)
        self.device = device
        self.generator = torch.Generator(device).manual_seed(seed)

    def spawn(self, name: str) -> Random:
        """A generator that depends on the seed and ``name``, and not on what was drawn so far."""
        return Random(zlib.crc32(f"{self.seed} {name}".encode()), self.device)

    def normal(self, *shape: int) -> Tensor:
        return self._move_to_device(self.host.standard_normal(shape, dtype=np.float32))

    def uniform(self, *shape: int) -> Tensor:
        return self._move_to_device(self.host.random(shape, dtype=np.float32))

    def integers(self, high: int, *shape: int) -> Tensor:
        return self._move_to_device(self.host.integers(high, size=shape))

    def sample(self, n: int, max_count: int) -> Tensor:
        """Distinct integers below ``n``, in random order."""
        return self._move_to_device(self.host.choice(n, min(n, max_count), replace=False))

    def permutation(self, n: int) -> Tensor:
        return self._move_to_device(self.host.permutation(n))

    def draw_batch(self, n: int, size: int) -> Tensor:
        """All integers below ``n`` if they are few, else ``size`` drawn on the device."""
        if n <= size:
            return torch.arange(n, device=self.device)
        return torch.randint(n, (size,), generator=self.generator, device=self.device)

    def draw_noise(self, like: Tensor, deviation: float) -> Tensor:
        """Multiplicative noise with mean one, drawn on the device."""
        return torch.empty_like(like).normal_(1.0, deviation, generator=self.generator)

    def _move_to_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

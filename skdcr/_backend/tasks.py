"""Mapping a stage over the parts of its work, in this process or on a Dask cluster's workers."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .device import lock_device, resolve_device
from .memory import HOST

_N_ATTEMPTS = 3

# The device that workers should use, while the stages after the reduction go to them too.
_worker_device: ContextVar[str | None] = ContextVar("worker_device", default=None)


@contextmanager
def use_workers(device: str | torch.device | None) -> Iterator[None]:
    """Send the enclosed :func:`map_tasks` to the current Dask client, unless ``device`` is None."""
    token = _worker_device.set(None if device is None else str(device))
    try:
        yield
    finally:
        _worker_device.reset(token)


def _get_client() -> Any:
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


def has_cluster() -> bool:
    return _get_client() is not None


def count_workers() -> int:
    client = _worker_device.get() and _get_client()
    return max(1, len(client.nthreads())) if client else 1


def map_tasks[Result](
    work: Callable[..., Result], parts: Sequence[Any], *shared: Any
) -> Iterator[Result]:
    """``work(part, *shared)`` for each part, in order.

    A part may be a Dask ``Delayed``. On a worker, tensors arrive on the host, and ``work`` sends
    blocks of them to a GPU as it does in this process.
    """
    device, lazy = _worker_device.get(), any(hasattr(part, "dask") for part in parts)
    if (lazy or (device and len(parts) > 1)) and (client := _get_client()):
        return _submit_in_batches(client, device or "cpu", work, parts, shared, lazy)
    return (work(part.compute() if lazy else part, *shared) for part in parts)


def _submit_in_batches(
    client: Any, device: str, work: Any, parts: Sequence[Any], shared: Any, lazy: bool
) -> Iterator[Any]:
    from dask import delayed

    def serialize_value(value: Any) -> Any:
        # The scheduler holds a copy of what it passes on, so arrays go one at a time.
        return [client.scatter(array, hash=False) for array in _pack_value(value)]

    # One wave of tasks at a time bounds the results that wait for this process.
    length, common = max(1, len(client.nthreads())) * (4 if lazy else 1), None
    for start in range(0, len(parts), length):
        for attempt in range(1, _N_ATTEMPTS + 1):
            try:
                common = common or serialize_value((work, shared))
                tasks = [
                    delayed(_run_task)(
                        part if lazy else serialize_value(part), common, lazy, device
                    )
                    for part in parts[start : start + length]
                ]
                results = client.gather(client.compute(tasks))
                break
            except CancelledError:
                # Dask recomputes what a dead worker had computed, but not what was sent to it.
                if attempt == _N_ATTEMPTS:
                    raise
                common = None
        while results:
            yield _unpack_value(results.pop(0))


def _run_task(part: Any, common: list[np.ndarray], lazy: bool, device: str) -> list[np.ndarray]:
    work, shared = _unpack_value(common)
    with lock_device(resolve_device(device)):
        return _pack_value(work(part if lazy else _unpack_value(part), *shared))


class _TensorPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # torch would copy the whole storage of which a tensor is a slice.
        if isinstance(value, Tensor):
            return torch.from_numpy, (value.to(HOST).contiguous().numpy(),)
        return NotImplemented


def _pack_value(value: Any) -> list[np.ndarray]:
    """A value as plain arrays, which Dask sends without copying them."""
    header, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _TensorPickler(header, 5, buffer_callback=buffers.append).dump(value)
    return [
        np.frombuffer(part, np.uint8)
        for part in (header.getbuffer(), *map(pickle.PickleBuffer.raw, buffers))
    ]


def _unpack_value(arrays: list[np.ndarray]) -> Any:
    return pickle.loads(arrays[0].tobytes(), buffers=arrays[1:])

"""Choosing a device, and staying clear of the caller's torch settings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from threading import RLock

import torch

from .memory import set_memory_budget

_CUDA_LOCK = RLock()


def resolve_device(device: str | torch.device) -> torch.device:
    """Return the torch device that the ``device`` parameter names."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() and _is_gpu_supported() else "cpu"
    advice = "Use 'auto', 'cpu', 'cuda' or 'cuda:<index>'."
    try:
        resolved = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"device={device!r} is not a device. {advice}") from error
    if resolved.type not in ("cpu", "cuda"):
        raise ValueError(f"device={device!r} is not supported. {advice}")
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r} was asked for, but torch {torch.__version__} finds "
            f"{torch.cuda.device_count()} CUDA device(s). Use device='auto' or 'cpu', or install "
            "a CUDA build of torch."
        )
    if resolved.type == "cuda" and resolved.index is None:
        # Each new thread starts on GPU 0, whichever GPU the caller has selected.
        return torch.device("cuda", torch.cuda.current_device())
    return resolved


def _is_gpu_supported() -> bool:
    """Whether torch has code for the selected GPU. ``is_available`` checks only the driver.

    A binary runs on later minor versions of its architecture, and PTX on any later version.
    """
    major, minor = torch.cuda.get_device_capability()
    builds = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    # ROCm names its architectures otherwise.
    return not builds or any(
        int(version) <= 10 * major + minor and (kind == "compute" or int(version) // 10 == major)
        for kind, version in builds
    )


@contextmanager
def lock_device(device: torch.device) -> Iterator[None]:
    """:func:`use_device` a device, and if it is a GPU, wait until no other fit or prediction is.

    While torch records a training step, no other thread of the process may use CUDA.
    """
    with _CUDA_LOCK if device.type == "cuda" else nullcontext(), use_device(device):
        yield


@contextmanager
def use_device(device: torch.device) -> Iterator[None]:
    """Budget the memory, and suspend a surrounding ``no_grad``, ``inference_mode`` or autocast."""
    with (
        set_memory_budget(device),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast(device.type, enabled=False),
    ):
        yield

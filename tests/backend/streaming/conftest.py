"""A stand-in for a small CUDA GPU, so that placement can be tested on any machine.

Tensors stay on the CPU, but those "on the GPU" say so, count against its memory, and refuse to
mix with the host's as CUDA's do. It knows nothing of speed, or of a kernel's own workspace.
"""

import weakref
from collections import Counter

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from skdcr._backend import memory, training

GPU = torch.device("cuda", 0)


def _tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, Tensor)]


class SimulatedGpu(TorchFunctionMode):
    def __init__(self, capacity, share, monkeypatch):
        super().__init__()
        self.capacity, self.used, self.peak = capacity, 0, 0
        self.held, self.calls = set(), Counter()
        substitutes = {
            "is_available": lambda: True,
            "current_device": lambda: 0,
            "get_device_capability": lambda: (9, 0),
            "get_arch_list": lambda: ["sm_80", "sm_90"],
            "device_count": lambda: 1,
            "mem_get_info": lambda device: (capacity / share - self.used, capacity / share),
            "get_per_process_memory_fraction": lambda index: share,
            "memory_reserved": lambda device: self.used,
            "memory_allocated": lambda device: self.used,
        }
        for name, substitute in substitutes.items():
            monkeypatch.setattr(torch.cuda, name, substitute)
        monkeypatch.setattr(memory, "MIN_GPU_BYTES", 1e6)
        generator = torch.Generator
        monkeypatch.setattr(torch, "Generator", lambda device=None: generator())
        monkeypatch.setattr(training, "_get_recorder", lambda *_: None)

    def holds(self, tensor):
        return id(tensor.untyped_storage()) in self.held

    def hold(self, tensor):
        storage = tensor.untyped_storage()
        if id(storage) not in self.held:
            self.held.add(id(storage))
            self.used += storage.nbytes()
            self.peak = max(self.peak, self.used)
            weakref.finalize(storage, self.release, id(storage), storage.nbytes())
            if self.used > self.capacity:
                raise torch.OutOfMemoryError(f"The simulated GPU holds {self.capacity} bytes.")
        return tensor

    def release(self, key, n_bytes):
        self.held.remove(key)
        self.used -= n_bytes

    def move(self, tensor, device=None, dtype=None):
        on_gpu = self.holds(tensor) if device is None else device.type == "cuda"
        moved = tensor.to(dtype or tensor.dtype, copy=on_gpu != self.holds(tensor))
        return self.hold(moved) if on_gpu else moved

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if func == Tensor.device.__get__:
            return GPU if self.holds(args[0]) else func(*args)
        if func is Tensor.cpu:
            return self.move(args[0], torch.device("cpu"))
        if func is Tensor.to:
            return self.move(args[0], *torch._C._nn._parse_to(*args[1:], **kwargs)[:2])
        if torch.device(kwargs.get("device") or "cpu").type == "cuda":
            return self.hold(func(*args, **kwargs | {"device": "cpu"}).clone())

        inputs = _tensors(args, kwargs)
        if not any(map(self.holds, inputs)):
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError("A tensor on the GPU cannot become an array.")
        if name == "copy_" or (name == "__setitem__" and not _tensors(args[1])):
            return func(*args, **kwargs)
        # The host may supply single numbers, and the indices into a tensor on the GPU.
        operands = _tensors(args[0], args[2:]) if name.endswith("item__") else inputs
        if any(tensor.dim() and not self.holds(tensor) for tensor in operands):
            raise RuntimeError(f"{name} got tensors on both the host and the GPU.")
        if torch.are_deterministic_algorithms_enabled() and (
            (name == "cumsum" and args[0].is_floating_point())
            or (name == "bincount" and inputs[1:])
        ):
            raise RuntimeError(f"{name} has no deterministic implementation on CUDA.")
        self.calls[name] += 1
        result = func(*args, **kwargs)
        for tensor in _tensors(result):
            self.hold(tensor)
        return result


@pytest.fixture
def make_gpu(monkeypatch):
    """Makes a GPU, of which torch may use ``capacity`` bytes: that ``share`` of the whole."""
    return lambda capacity, share=1.0: SimulatedGpu(capacity, share, monkeypatch)

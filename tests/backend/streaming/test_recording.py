"""Recording a training step, against stand-ins for CUDA's streams and graphs."""

import weakref
from unittest.mock import MagicMock

import pytest
import torch
from torch.torch_version import TorchVersion

from skdcr._backend.budgets import FitBudget
from skdcr._backend.memory import set_memory_budget
from skdcr._backend.training import _CudaRecorder

GPU = torch.device("cuda", 0)


@pytest.mark.parametrize(("version", "n_registered"), [("2.13.0", 1), ("2.14.0", 0)])
def test_a_recording_is_released_after_training(monkeypatch, version, n_registered):
    calls, held = [], []

    class Recording:
        def __getattr__(self, name):
            return lambda *_, **__: calls.append(name)

    for name in ("Stream", "current_stream", "device", "stream"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Recording)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: calls.append([ref() for ref in held]))
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    recorder = _CudaRecorder(GPU)
    with recorder.use_stream():
        recorder.record_step(lambda: torch.ones(1), MagicMock())
        held += [weakref.ref(recorder.graph), weakref.ref(recorder.replay())]
    # The cache can give the pool back only once the recording and its output are gone.
    expected = ["capture_begin", "capture_end", "replay", [None, None]]
    assert calls == ["register_generator_state"] * n_registered + expected


def test_a_recorded_step_needs_its_memory_twice(make_gpu):
    make_gpu(1e9)
    with set_memory_budget(GPU):
        assert (
            FitBudget(lambda k: 0, 1, 0, 3 * 10**8, "", "").choose_storage_device(2, 2, GPU) == GPU
        )
        with pytest.raises(MemoryError):
            FitBudget(lambda k: 0, 1, 0, 5 * 10**8, "", "").choose_storage_device(2, 2, GPU)

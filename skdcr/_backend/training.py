"""The optimisation loop of every method."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from threading import get_ident
from typing import Any

import numpy as np
import torch
from sklearn.callback import CallbackContext
from torch import Tensor

# The Adam class imports torch's compiler, which takes longer than a whole fit.
from torch.optim.adam import adam
from tqdm.auto import tqdm

from .random import Random


@dataclass(frozen=True)
class EpochCallbacks:
    """Reports each epoch to scikit-learn's callbacks, as a subtask of the fit."""

    context: CallbackContext
    estimator: Any
    X: Any
    y: Any
    reconstruct: Callable[[Any], dict[str, Any]] = vars  # the fitted attributes of a result

    def begin_epoch(self, get_result: Callable[[], Any]) -> Callable[[], bool]:
        """Return the function that ends the epoch, and says whether a callback asks to stop.

        ``get_result`` is called only if a callback asks for the estimator as fitted so far.
        """
        arguments = {"estimator": self.estimator, "X": self.X, "y": self.y}
        epoch = self.context.subcontext("epoch").call_on_fit_task_begin(**arguments)
        return partial(
            epoch.call_on_fit_task_end,
            **arguments,
            reconstruction_attributes=lambda: self.reconstruct(get_result()),
        )


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train."""

    n_steps: int
    learning_rate: float
    verbose: bool
    callbacks: EpochCallbacks | None = None


def minimize_objective(
    parameters: list[Tensor],
    objective: Callable[[], dict[str, Tensor]],
    schedule: Schedule,
    random: Random,
    title: str,
    after_step: Callable[[int], bool] | None = None,
    finish: Callable[[dict[str, np.ndarray]], Any] = dict,
) -> dict[str, np.ndarray]:
    """Minimise the sum of the terms that ``objective`` returns, and return each term's curve.

    ``objective`` must keep its shapes and never read a tensor on the host: on CUDA it is
    recorded once and replayed. ``after_step`` gets the number of steps done and may return
    true to stop. ``finish`` makes a result from the curves so far, for scikit-learn's callbacks.
    """
    means = [torch.zeros_like(parameter) for parameter in parameters]
    squares = [torch.zeros_like(parameter) for parameter in parameters]
    counts = [parameter.new_zeros(()) for parameter in parameters]
    names: list[str] = []

    def step() -> Tensor:
        terms = objective()
        names[:] = terms
        losses = torch.stack(list(terms.values()))
        gradients = torch.autograd.grad(losses.sum(), parameters, materialize_grads=True)
        with torch.no_grad():
            adam(
                parameters,
                [gradient.contiguous() for gradient in gradients],
                means,
                squares,
                [],
                counts,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=schedule.learning_rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
        return losses.detach()

    def get_curves() -> dict[str, np.ndarray]:
        if not history:
            return {}
        curves = torch.stack(history, 1).cpu().numpy().astype(np.float64)
        for step, term in np.argwhere(~np.isfinite(curves.T))[:1]:
            raise FloatingPointError(
                f"Loss term {names[term]!r} is not finite at iteration {step + 1} with "
                f"learning_rate={schedule.learning_rate}. Decrease it, or that term's weight."
            )
        return dict(zip(names, curves, strict=True))

    history: list[Tensor] = []
    run: Callable[[], Tensor] = step
    steps = range(1, schedule.n_steps + 1)
    recorder = _get_recorder(random.device, get_ident()) if random.device.type == "cuda" else None
    with recorder.use_stream() if recorder else nullcontext():
        for done in tqdm(steps, desc=title) if schedule.verbose else steps:
            # The first step runs as it is, and fills every cache.
            if recorder and done == 2:
                recorder.record_step(step, random)
                run = recorder.replay
            end_epoch = schedule.callbacks and schedule.callbacks.begin_epoch(
                lambda: finish(get_curves())
            )
            history.append(run().clone())
            has_converged = after_step is not None and after_step(done)
            if ((end_epoch and end_epoch()) or has_converged) and done < schedule.n_steps:
                break
    return get_curves()


class _CudaRecorder:
    """Turns a step's few hundred kernel launches into one.

    torch's allocator caches memory for each stream, so a thread reuses one.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream = device, torch.cuda.Stream(device)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.losses: Tensor | None = None

    @contextmanager
    def use_stream(self) -> Iterator[None]:
        """CUDA cannot record work on its default stream."""
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        try:
            with torch.cuda.device(self.device), torch.cuda.stream(self.stream):
                yield
        finally:
            self.stream.synchronize()
            if self.graph is not None:
                # A recording has a private pool, which no other work can use until it is released.
                self.graph = self.losses = None
                torch.cuda.empty_cache()

    def record_step(self, step: Callable[[], Tensor], random: Random) -> None:
        self.graph = torch.cuda.CUDAGraph()
        if torch.__version__ < "2.14":  # Later versions register it themselves, and warn.
            self.graph.register_generator_state(random.generator)
        self.graph.capture_begin(capture_error_mode="thread_local")
        try:
            self.losses = step()
        finally:
            self.graph.capture_end()

    def replay(self) -> Tensor:
        assert self.graph is not None and self.losses is not None
        self.graph.replay()
        return self.losses


@cache
def _get_recorder(device: torch.device, thread: int) -> _CudaRecorder:
    return _CudaRecorder(device)

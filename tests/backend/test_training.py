import torch
from torch.testing import assert_close

from skdcr._backend.random import Random
from skdcr._backend.training import Schedule, minimize_objective
from tests.tensors import (
    CPU,
)


def test_training_matches_torchs_adam():
    ours, plain = (torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(2))
    curves = minimize_objective(
        [ours], lambda: {"quartic": (ours**4).sum()}, Schedule(9, 0.1, False), Random(0, CPU), ""
    )
    optimizer = torch.optim.Adam([plain], 0.1)
    for _ in range(9):
        optimizer.zero_grad()
        (plain**4).sum().backward()
        optimizer.step()
    assert_close(ours, plain)
    assert curves["quartic"][0] == 17

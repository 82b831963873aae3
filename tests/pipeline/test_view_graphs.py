from types import SimpleNamespace

import torch
from numpy.testing import assert_allclose

from skdcr._pipeline.view_graphs import stack_graphs
from tests.tensors import (
    POINTS,
    find_nearest,
)


def test_damped_graphs_get_even_degrees(random):
    points = torch.cat([POINTS, 30 * random.normal(3, 6)])
    graph, weights = find_nearest(points), torch.ones(1)
    settings = SimpleNamespace(n_neighbors=8, joint_weight=0.2, damping=5)
    stack = stack_graphs([graph], graph, torch.ones(203), [points], weights, settings, random)
    degrees = stack.mean(weights).sum_rows()
    assert_allclose(degrees, 8, rtol=0.2)

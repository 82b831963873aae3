"""Generated data that has no clusters."""

import numpy as np

from skdcr import Graph


def _draw_correlated_noise(rng, n, width):
    mixing = rng.normal(size=(width, width)) / np.arange(1, width + 1)[:, None]
    return rng.normal(size=(n, width)) @ mixing


TABLES = {
    "round": lambda rng, n, width: rng.normal(size=(n, width)),
    "correlated": _draw_correlated_noise,
    "skewed": lambda rng, n, width: rng.lognormal(size=(n, width)),
    "uniform": lambda rng, n, width: rng.random((n, width)),
}


def generate_hub_graph(rng, n, degree):
    """Random edges whose ends are drawn by a power law."""
    weights = rng.pareto(1.3, n) + 1
    ends = rng.choice(n, (2, n * degree // 2), p=weights / weights.sum())
    return Graph.from_edges(ends, n).adjacency.sign()

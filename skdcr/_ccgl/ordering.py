"""An order of the samples in which neighbouring rows really are alike."""

from __future__ import annotations

import torch
from torch import Tensor

from .._backend.linalg import normalize_rows
from .._backend.random import Random
from .._backend.sparse import group_means

_LEAF_SIZE = 4


def learn_order(embedding: Tensor, clusters: Tensor, random: Random) -> Tensor:
    """Group by cluster, then halve every group along its principal direction, repeatedly."""
    groups, order = clusters.sort(stable=True)
    positions = torch.arange(len(order), device=order.device)
    while True:
        _, groups, sizes = groups.unique_consecutive(return_inverse=True, return_counts=True)
        if sizes.max() <= _LEAF_SIZE:
            return order
        points = embedding[order]
        points -= group_means(points, groups, len(sizes))[0][groups]
        along = points @ random.normal(points.shape[1])
        for _ in range(2):
            directions = normalize_rows(group_means(points * along[:, None], groups, len(sizes))[0])
            along = (points * directions[groups]).sum(1)
        by_value = along.argsort(stable=True)
        order = order[by_value[groups[by_value].argsort(stable=True)]]
        middles = sizes.cumsum(0) - sizes // 2
        groups = 2 * groups + (positions >= middles[groups])

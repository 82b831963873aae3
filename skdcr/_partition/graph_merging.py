"""Merging an over-clustering along the edges between its clusters."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor


def merge_by_edges(
    labels: Tensor, endpoints: Tensor, n_clusters: int, volume_exponent: float
) -> Tensor:
    """Repeatedly join the two clusters with most edges for their volumes, down to ``n_clusters``.

    ``endpoints`` is a (2, n_edges) sample of the edges, as indices into ``labels``.
    """
    count = int(labels.max()) + 1
    first, second = labels[endpoints]
    edges = (first * count + second).bincount(minlength=count**2).view(count, count).cpu().numpy()
    # The offset lets disconnected clusters merge too, the smallest first.
    edges = edges + edges.T + 1e-6
    volumes, groups = edges.sum(1) ** volume_exponent, np.arange(count)
    affinities = edges / np.outer(volumes, volumes)
    np.fill_diagonal(affinities, -1)
    for _ in range(count - n_clusters):
        kept, merged = divmod(int(affinities.argmax()), count)
        groups[groups == merged] = kept
        edges[kept] += edges[merged]
        edges[:, kept] += edges[:, merged]
        edges[merged] = edges[:, merged] = 0
        volumes[kept] = edges[kept].sum() ** volume_exponent
        affinities[kept] = affinities[:, kept] = edges[kept] / (volumes[kept] * volumes)
        affinities[merged] = affinities[:, merged] = affinities[kept, kept] = -1
    return torch.from_numpy(np.unique(groups, return_inverse=True)[1]).to(labels.device)[labels]

"""How well partitions of the same rows agree."""

from __future__ import annotations

import torch
from torch import Tensor

from .._backend.memory import iterate_blocks


def count_pairs(first: Tensor, second: Tensor, k: int) -> Tensor:
    """The (n_partitions, k, k) contingency tables of two broadcastable stacks of labels."""
    count = max(len(first), len(second))
    cells = first * k + second + k * k * torch.arange(count, device=first.device)[:, None]
    return cells.flatten().bincount(minlength=count * k * k).view(count, k, k)


def compute_nmi(first: Tensor, second: Tensor, k: int) -> Tensor:
    """The normalised mutual information of each pair of rows of two stacks of labels."""
    first, second = torch.broadcast_tensors(first, second)
    parts = []
    for rows in iterate_blocks(len(first), k * k + first.shape[1], first.device):
        joint = count_pairs(first[rows], second[rows], k).double() / first.shape[1]
        total = torch.special.entr(torch.cat([joint.sum(1), joint.sum(2)], 1)).sum(1)
        variation = 2 * torch.special.entr(joint).sum((1, 2)) - total
        parts.append(1 - variation / total.clamp(min=1e-9))
    return torch.cat(parts).clamp(0, 1)


def compute_agreements(labels: Tensor, k: int) -> Tensor:
    """The symmetric matrix of :func:`compute_nmi` between all rows of ``labels``."""
    first, second = torch.triu_indices(len(labels), len(labels), 1, device=labels.device)
    agreements = torch.eye(len(labels), dtype=torch.float64, device=labels.device)
    if len(first):
        values = compute_nmi(labels[first], labels[second], k)
        agreements[first, second] = agreements[second, first] = values
    return agreements


def compute_mean_ari(labels: Tensor, k: int) -> float:
    """The mean adjusted Rand index over all pairs of rows of ``labels``."""
    first, second = torch.triu_indices(len(labels), len(labels), 1, device=labels.device)
    row_count, total = labels.shape[1], 0.0
    for pairs in iterate_blocks(len(first), k * k + row_count, labels.device):
        joint = count_pairs(labels[first[pairs]], labels[second[pairs]], k).double()
        both, left, right = (
            (counts * (counts - 1)).sum(1)
            for counts in (joint.flatten(1), joint.sum(1), joint.sum(2))
        )
        expected = left * right / (row_count * (row_count - 1))
        total += float(((both - expected + 1e-9) / ((left + right) / 2 - expected + 1e-9)).sum())
    return total / len(first)

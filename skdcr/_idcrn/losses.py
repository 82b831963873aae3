"""The terms of IDCRN's objective, each at a cost linear in nodes and edges."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .._backend.linalg import normalize_rows
from .._backend.sparse import Sparse


def _compute_squared_correlation(first: Tensor, second: Tensor) -> Tensor:
    """The squared norm of ``first @ second.T``, from two d x d products."""
    return ((first.T @ first) * (second.T @ second)).sum()


def compute_affinity_loss(
    first: Tensor, second: Tensor, confident: Tensor, pattern: Sparse | None
) -> Tensor:
    """Eq. 6: the mean of ``(first @ second.T - T)^2``, for unit rows.

    ``confident`` is one-hot by pseudo-cluster, with zero rows for unsure nodes. Between
    confident nodes T says whether they share a cluster; elsewhere it is ``pattern``, the 0/1
    matrix of A + I, or the identity if that is None.
    """
    sure = confident.sum(1, keepdim=True)
    overlap = ((confident.T @ first) * (confident.T @ second)).sum()
    n_ones = confident.sum(0).square().sum()
    if pattern is None:
        linked = second * (1 - sure)
        n_ones = n_ones + (1 - sure).sum()
    else:
        linked = pattern @ second - sure * (pattern @ (sure * second))
        n_ones = n_ones + pattern.nnz - (sure * (pattern @ sure)).sum()
    overlap = overlap + (first * linked).sum()
    return (_compute_squared_correlation(first, second) - 2 * overlap + n_ones) / len(first) ** 2


def sample_decorrelation(first: Tensor, second: Tensor) -> Tensor:
    """DCRN's version of Eq. 6: the identity as target, on and off the diagonal weighted equally."""
    n = len(first)
    diagonal = (first * second).sum(1)
    elsewhere = _compute_squared_correlation(first, second) - diagonal.square().sum()
    return (diagonal - 1).square().mean() + elsewhere / max(n * (n - 1), 1)


def compute_edge_loss(nodes: Tensor, neighbors: Tensor) -> Tensor:
    """One minus the mean cosine of each node with its mean neighbour, for unit rows."""
    return 1 - (nodes * neighbors).sum() / len(nodes)


def compute_redundancy_loss(first: Tensor, second: Tensor, members: Tensor) -> Tensor:
    """Eqs. 7 and 8, with the means of the one-hot groups ``members`` as the readout."""
    readout = members / members.sum(0).clamp(min=1)
    correlation = normalize_rows(first.T @ readout) @ normalize_rows(second.T @ readout).T
    identity = torch.eye(len(correlation), dtype=first.dtype, device=first.device)
    return (correlation - identity).square().mean()


def compute_propagation_loss(embedding: Tensor, propagated: Tensor) -> Tensor:
    """Eq. 9: the Jensen-Shannon divergence of row softmaxes, as a mean over entries."""
    logs = torch.stack([embedding, propagated]).log_softmax(2)
    probabilities = logs.exp()
    middle = (probabilities.sum(0) + 1e-30).log() - math.log(2)
    return (probabilities * (logs - middle)).mean()


def compute_alignment_loss(heads: Tensor, centers: Tensor) -> Tensor:
    """KL divergence from the sharpened Student-t assignments of ``heads[0]`` to all heads'.

    ``heads`` is (n_heads, n, d).
    """
    distances = (
        heads.square().sum(2)[:, None] - 2 * centers @ heads.mT + centers.square().sum(1)[:, None]
    )
    kernel = 1 / (1 + distances.clamp(min=0))
    assignments = kernel / kernel.sum(1, keepdim=True)
    leading = assignments[0].detach()
    target = leading.square() / leading.sum(1, keepdim=True)
    target = target / target.sum(0)
    return (target * (target.log() - assignments.log().mean(0))).sum() / heads.shape[1]


def compute_structure_loss(
    factors: list[Tensor], graph: Sparse, entries: Tensor, columns: Tensor
) -> Tensor:
    """An unbiased estimate of the mean of ``(sum of sigmoid(F @ F.T) - graph)^2``.

    ``entries`` samples the graph's stored entries and ``columns`` its nodes; the estimate is
    exact when they cover everything once.
    """
    rows, ends, weights = graph.rows[entries], graph.indices[entries], graph.values[entries]
    anywhere = torch.stack([(f @ f.index_select(0, columns).T).sigmoid() for f in factors]).sum(0)
    on_edges = torch.stack(
        [(f.index_select(0, rows) * f.index_select(0, ends)).sum(1).sigmoid() for f in factors]
    ).sum(0)
    density = graph.nnz / graph.n_columns**2
    return anywhere.square().mean() + density * (weights * (weights - 2 * on_edges)).mean()

"""Answers to "are these two rows in one cluster?" as evidence, any of which may be wrong."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from .._backend.memory import iterate_blocks
from .._validation.pairs import Answers
from .settings import TUNING

ANSWER_ERROR_RATE = 0.05
_MAX_SWEEPS = 5


def compute_link_probabilities(n_clusters: int) -> tuple[float, float]:
    """The probability of "yes" for a pair that a partition separates, and for one that it joins."""
    apart = (1 - TUNING.pair_reliability) / n_clusters
    apart = ANSWER_ERROR_RATE + (1 - 2 * ANSWER_ERROR_RATE) * apart
    return apart, apart + (1 - 2 * ANSWER_ERROR_RATE) * TUNING.pair_reliability


def compute_posterior(
    priors: Tensor, labels: Tensor, pairs: Tensor, is_linked: Tensor, n_clusters: int
) -> Tensor:
    """Each partition's weight after the answers. ``pairs`` holds columns of ``labels``."""
    apart, together = compute_link_probabilities(n_clusters)
    ratios = torch.where(
        is_linked, math.log(together / apart), math.log((1 - together) / (1 - apart))
    ).double()
    scores = priors.double().log()
    for block in iterate_blocks(len(ratios), len(labels), labels.device):
        is_joined = labels[:, pairs[0, block]] == labels[:, pairs[1, block]]
        scores += is_joined.double() @ ratios[block]
    return scores.softmax(0)


def reassign_answered_rows(
    embedding: Tensor, centers: Tensor, answers: Answers, fixed_rows: Tensor | None
) -> None:
    """Move a row to another centre, in place, if its answers outweigh its membership."""
    rows, pairs = np.unique(answers.pairs, return_inverse=True)
    indices = torch.from_numpy(rows).to(embedding.device)
    # As in compute_memberships, a membership falls with the fourth power of the distance.
    scores = -4 * (torch.cdist(embedding[indices], centers) + 1e-6).log().cpu().numpy()
    votes = np.where(answers.is_linked, 1, -1) * math.log(1 / ANSWER_ERROR_RATE - 1)
    starts, ends = np.concatenate([pairs, pairs[::-1]], 1)
    order, bounds = starts.argsort(kind="stable"), np.r_[0, np.bincount(starts).cumsum()]
    ends, votes = ends[order], np.tile(votes, 2)[order]
    is_free = ~np.isin(rows, [] if fixed_rows is None else fixed_rows.cpu().numpy())
    labels = (nearest := scores.argmax(1)).copy()
    # Iterated conditional modes. Of two rows in conflict, the less certain one moves first.
    margins = scores.max(1) - np.sort(scores, axis=1)[:, -min(2, len(centers))]
    for _ in range(_MAX_SWEEPS):
        previous = labels.copy()
        for row in np.flatnonzero(is_free)[margins[is_free].argsort(kind="stable")]:
            own = slice(bounds[row], bounds[row + 1])
            totals = np.bincount(labels[ends[own]], votes[own], len(centers))
            labels[row] = (scores[row] + totals).argmax()
        if np.array_equal(labels, previous):
            break
    moved = np.flatnonzero(labels != nearest)
    embedding[indices[moved.tolist()]] = centers[labels[moved].tolist()]

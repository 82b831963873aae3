"""The third stage: one weight for each candidate, and their vote."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor

from .._backend.memory import iterate_blocks
from .._backend.sparse import Sparse
from .._partition.agreement import compute_agreements, count_pairs
from .._partition.evidence import Measures
from .candidates import Candidate
from .given_graph import is_assortative_partition
from .settings import TUNING
from .sources import Sources

_VOTING_ROUNDS = 4


@dataclass(frozen=True, kw_only=True)
class Consensus:
    """The result of the vote, for the evidence's rows."""

    labels: Tensor
    support: Tensor  # from 0 to 1, the weighted probability of each row's label
    weights: Tensor  # of each candidate; they sum to one
    measures: Measures  # of each candidate


def compute_consensus(candidates: Collection[Candidate], sources: Sources) -> Consensus:
    k, evidence = sources.n_clusters, sources.evidence
    labels = torch.stack([candidate.labels for candidate in candidates])
    measures = evidence.measure_partitions(labels, k)
    weights = compute_log_weights(candidates, measures, sources).softmax(0)
    agreements = compute_agreements(labels[:, evidence.table_rows], k)
    start = labels[select_central_partition(agreements, weights, measures.n_used)]
    result, support = count_votes(labels, weights.float(), start, k)
    return Consensus(labels=result, support=support, weights=weights.float(), measures=measures)


def select_central_partition(agreements: Tensor, weights: Tensor, cluster_counts: Tensor) -> int:
    """The partition that agrees most with the others, among those without empty clusters."""
    return int((agreements @ weights + (cluster_counts == cluster_counts.max())).argmax())


def compute_log_weights(
    candidates: Collection[Candidate], measures: Measures, sources: Sources
) -> Tensor:
    """Each source counts by the logarithm of what a partition explains of it.

    Weights are thus nearly flat among plausible partitions, and favour those that both sources
    support. They are decisive against a cut through noise, and for an isolated partition.
    """
    evidence = sources.evidence
    scores = TUNING.gain_exponent * (evidence.compute_gain(measures) + TUNING.gain_offset).log()
    if evidence.given:
        scores += TUNING.edge_exponent * evidence.compute_edge_likelihood(measures).log1p()
        scores -= measures.entropy / 2
    else:
        scores += evidence.score(measures) - evidence.compute_gain(measures)
    stabilities = scores.new_tensor([c.stability or torch.nan for c in candidates])
    stabilities = stabilities.where(stabilities.isfinite(), stabilities.nanmean().nan_to_num(1))
    isolations = scores.new_tensor([c.isolation for c in candidates]) / TUNING.isolation_ratio
    scores += TUNING.stability_exponent * stabilities.log()
    scores += TUNING.isolation_exponent * isolations.clamp(min=1).log()
    if evidence.given and sources.settings.graph_trust:
        # The user asked for the graph, so a partition that ignores it may not win.
        is_related = is_assortative_partition(measures, evidence)
        scores.masked_fill_(~is_related & is_related.any(), -torch.inf)
    return scores * (TUNING.graph_sharpness if evidence.given else 1)


def count_votes(labels: Tensor, weights: Tensor, start: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Give each row the cluster with the highest weighted ``P(cluster | candidate's cluster)``.

    The probabilities are counted from the current result, so the candidates' cluster numbers need
    not match. Also returns that weighted probability.
    """
    member_count, row_count = labels.shape
    offsets = k * torch.arange(member_count, device=labels.device)
    ballots = Sparse.from_table(
        labels.T + offsets, weights.expand(row_count, -1).contiguous(), member_count * k
    )
    result, support = start, weights.new_ones(row_count)
    for _ in range(_VOTING_ROUNDS):
        counts = count_pairs(labels, result[None], k).float()
        probabilities = (counts / counts.sum(2, keepdim=True).clamp(min=1)).flatten(end_dim=1)
        parts = [
            (ballots[rows] @ probabilities).max(1)
            for rows in iterate_blocks(row_count, k, labels.device)
        ]
        following = torch.cat([part.indices for part in parts])
        if len(following.unique()) < len(result.unique()):
            # The caller asked for this many clusters, so the vote may not dissolve one.
            is_lost = (following.bincount(minlength=k) == 0)[result]
            following = torch.where(is_lost, result, following)
        result, support = following, torch.cat([part.values for part in parts])
    return result, support

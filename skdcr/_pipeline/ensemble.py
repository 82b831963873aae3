"""Every plausible partition, from which the user's answers and the alternatives select."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._backend.linalg import solve_ridge
from .._backend.sparse import group_means
from .._partition.agreement import compute_agreements, compute_nmi
from .._partition.evidence import Measures
from .answers import compute_posterior
from .candidates import MAX_MERGED_CLUSTERS, Candidate
from .consensus import Consensus, compute_log_weights, count_votes, select_central_partition
from .encoder import MIN_CONTEXT_WEIGHT
from .settings import TUNING
from .single_sources import SingleSource, switch_source
from .sources import Sources
from .variants import Variant

type Choice = tuple[dict[str, Candidate], Consensus, Sources]

_MAX_MEMBERS, _MAX_ALTERNATIVES = 48, 3
# The candidates' weights measure the sources that won. Clear clusters in another source together
# get this weight instead, beside the candidates' total of one.
_NOVEL_WEIGHT = 0.25


@dataclass(frozen=True, kw_only=True)
class EnsembleState:
    """The members on a sample of the rows, on the host."""

    rows: np.ndarray  # ascending positions in ``labels_``
    labels: np.ndarray  # (n_members, len(rows))
    priors: np.ndarray
    n_clusters: int

    def insert_blank_rows(self, is_blank: np.ndarray) -> EnsembleState:
        return replace(self, rows=np.flatnonzero(~is_blank)[self.rows])


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """The candidates, their other restarts and the variants. Each of those is a member."""

    sources: Sources
    owners: dict[str, Variant]  # the candidates and the variants
    measures: Measures  # of those
    owner_indices: Tensor  # of each member
    labels: Tensor  # of each member, on the rows that vote
    weights: Tensor

    @property
    def sample(self) -> Tensor:
        """Enough of the rows that vote to compare partitions."""
        return self.sources.evidence.table_rows[: max(1024, 20 * self.sources.n_clusters)]

    @cached_property
    def agreements(self) -> Tensor:
        return compute_agreements(self.labels[:, self.sample], self.sources.n_clusters)

    @property
    def priors(self) -> Tensor:
        """The probability that each member is the partition that the user has in mind."""
        return self.weights.lerp(self.weights.mean(), TUNING.uniform_prior)

    def compute_weights(self) -> Tensor:
        """The members' weights, given the user's answers if there are any."""
        if (answers := self.sources.answers) is None:
            return self.weights
        pairs, is_linked = (torch.tensor(part, device=self.labels.device) for part in answers)
        pairs = torch.searchsorted(self.sources.evidence.rows, pairs.contiguous())
        k = self.sources.n_clusters
        return compute_posterior(self.priors, self.labels, pairs, is_linked, k)

    def compute_consensus(self, weights: Tensor, start: int | None = None) -> Choice:
        """The vote under other ``weights``, with the candidates and sources that explain it."""
        k, weights = self.sources.n_clusters, weights / weights.sum()
        if start is None:
            start = select_central_partition(self.agreements, weights, weights > 0)
        is_voting = weights > 1e-3 * weights.max()
        labels, support = count_votes(
            self.labels[is_voting], weights[is_voting].float(), self.labels[start], k
        )
        owners = list(self.owners.values())
        is_owned = self.owner_indices == torch.arange(len(owners), device=weights.device)[:, None]
        totals = (is_owned * weights).sum(1).float()
        candidates, is_needed = {}, (totals > MIN_CONTEXT_WEIGHT * totals.max()).tolist()
        for (name, (candidate, _, _)), needed in zip(self.owners.items(), is_needed, strict=True):
            if needed and candidate.embedding is None:
                candidate = candidate._replace(embedding=self._embed_candidate(candidate))
            candidates[name] = candidate
        leader: SingleSource | None = owners[int(totals.argmax())].source
        consensus = Consensus(
            labels=labels, support=support, weights=totals, measures=self.measures
        )
        return candidates, consensus, switch_source(self.sources, leader)

    def _embed_candidate(self, candidate: Candidate) -> Tensor:
        """The linear map of the candidate's basis that best predicts its clusters' means.

        The basis follows with less weight, because the hierarchy divides the clusters along it.
        """
        sources, k = self.sources, self.sources.n_clusters
        basis = candidate.basis
        basis = sources.select_leading(sources.features.values) if basis is None else basis
        sample = basis[sources.evidence.rows]
        mean = sample.mean(0)
        means = group_means(sample - mean, candidate.labels, k)[0]
        weight = solve_ridge(sample - mean, means[candidate.labels], TUNING.ridge)
        parts = [sources.embed_leading(part, "basis")[:] for part in (basis @ weight, basis)]
        return torch.cat([parts[0], parts[1] / 2], 1)

    def generate_alternatives(
        self, labels: Tensor, weights: Tensor
    ) -> Iterator[tuple[float, Choice]]:
        """The votes of groups that differ clearly from ``labels``, each with its fraction."""
        k, listed = self.sources.n_clusters, labels[None, self.sample]
        for member, is_member in self._group_members(labels, weights):
            group = weights * is_member
            if group.sum() < TUNING.min_alternative_fraction:
                continue
            choice = self.compute_consensus(group, member)
            found = choice[1].labels[None, self.sample]
            if compute_nmi(listed, found, k).max() < TUNING.max_alternative_agreement:
                listed = torch.cat([listed, found])
                yield float(group.sum()), choice

    def _group_members(self, labels: Tensor, weights: Tensor) -> list[tuple[int, Tensor]]:
        """Greedy facility location, with the result ``labels`` as the first facility.

        Returns each further facility's member, and the members that are nearest to it.
        """
        k, agreements = self.sources.n_clusters, self.agreements
        coverage = compute_nmi(self.labels[:, self.sample], labels[None, self.sample], k)
        facilities, assigned = [], torch.full_like(self.owner_indices, -1)
        for _ in range(_MAX_ALTERNATIVES):
            is_nearer = agreements > coverage
            is_eligible = coverage < TUNING.max_alternative_agreement
            is_eligible &= (is_nearer * weights).sum(1) > TUNING.min_alternative_fraction
            if not is_eligible.any():
                break
            gains = (agreements - coverage).relu() @ weights + is_eligible
            facilities.append(member := int(gains.argmax()))
            assigned[is_nearer[member]] = member
            coverage = torch.maximum(coverage, agreements[member])
        return [(member, assigned == member) for member in facilities]

    def export_state(self) -> EnsembleState:
        sources, sample = self.sources, self.sample
        if sources.answers is not None:
            answered = torch.tensor(sources.answers.pairs, device=sample.device).flatten()
            sample = torch.cat([sample, torch.searchsorted(sources.evidence.rows, answered[:4096])])
        sample = sample.unique()
        rows = sources.evidence.rows[sample]
        rows, order = (rows if sources.views.rows is None else sources.views.rows[rows]).sort()
        return EnsembleState(
            rows=rows.cpu().numpy(),
            labels=self.labels[:, sample[order]].short().cpu().numpy(),
            priors=self.priors.cpu().numpy(),
            n_clusters=sources.n_clusters,
        )


def build_ensemble(
    candidates: dict[str, Candidate], variants: dict[str, Variant], sources: Sources
) -> Ensemble:
    k, owners = sources.n_clusters, {n: Variant(c) for n, c in candidates.items()} | variants
    members = [owner.candidate for owner in owners.values()]
    measures = sources.evidence.measure_partitions(torch.stack([m.labels for m in members]), k)
    is_complete = measures.n_used == measures.n_used.max()
    scores = (
        compute_log_weights(members, measures, sources).masked_fill(~is_complete, -1e9).tolist()
    )
    # Another restart has half of the best one's weight, less its deficit in the search.
    restarts = [
        (scores[index] - max(deficit, 0) - np.log(2), index, labels.long())
        for index, member in enumerate(members)
        for labels, deficit in (member.runners_up if k <= MAX_MERGED_CLUSTERS else ())
    ]
    restarts.sort(key=lambda restart: -restart[0])
    entries = [(scores[index], index, member.labels) for index, member in enumerate(members)]
    entries += restarts[: max(0, _MAX_MEMBERS - len(members))]
    weights = measures.entropy.new_tensor([entry[0] for entry in entries]).softmax(0)
    is_novel = weights.new_tensor([owner.is_novel for owner in owners.values()])
    weights[: len(owners)] += _NOVEL_WEIGHT * is_novel / is_novel.sum().clamp(min=1)
    return Ensemble(
        sources=sources,
        owners=owners,
        measures=measures,
        owner_indices=torch.tensor([entry[1] for entry in entries], device=weights.device),
        labels=torch.stack([entry[2] for entry in entries]),
        weights=weights / weights.sum(),
    )

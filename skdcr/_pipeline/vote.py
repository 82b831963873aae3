"""The stages before training, in order."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from .._backend.random import Random
from .candidates import Candidate, generate_candidates
from .consensus import Consensus, compute_consensus
from .encoder import build_context
from .ensemble import Ensemble, build_ensemble
from .graph_use import is_graph_followed
from .known_labels import apply_known_labels
from .model import Vote, VoteResult
from .settings import Settings
from .single_sources import SingleSource, list_single_sources, name_supporting_sources
from .sources import FitInput, Sources, build_sources
from .variants import generate_variants


def run_vote(
    data: FitInput, settings: Settings, seed: int, device: torch.device, n_jobs: int | None
) -> VoteResult:
    random = Random(seed, device)
    sources = build_sources(data, settings, random, n_jobs)
    candidates = generate_candidates(sources)
    consensus = compute_consensus(candidates.values(), sources)
    vote = _build_vote(candidates, consensus, sources)

    single_sources = list_single_sources(sources)
    variants = generate_variants(consensus.labels, vote.context, single_sources, sources)
    ensemble = build_ensemble(candidates, variants, sources)
    weights = ensemble.compute_weights()
    if sources.answers is not None:
        candidates, consensus, sources = ensemble.compute_consensus(weights)
        vote = _build_vote(candidates, consensus, sources)
    if sources.known is not None:
        consensus = apply_known_labels(consensus, candidates.values(), vote.context, sources)
        vote = _build_vote(candidates, consensus, sources)
    votes = _add_alternatives(vote, ensemble, weights, single_sources)
    for each in votes:
        each.sources.release_embeddings()
    return VoteResult(votes, ensemble.export_state())


def _build_vote(candidates: dict[str, Candidate], consensus: Consensus, sources: Sources) -> Vote:
    members = candidates.values()
    pairs = zip(members, consensus.weights.tolist(), strict=True)
    return Vote(
        sources=sources,
        consensus=consensus,
        context=build_context(members, consensus, sources, sources.random.spawn("context")),
        names=list(candidates),
        labels=torch.stack([member.labels[sources.evidence.table_rows] for member in members]),
        teleport=max(pairs, key=lambda pair: (pair[0].teleport < 1, pair[1]))[0].teleport,
        follows_graph=is_graph_followed(members, consensus, sources),
    )


def _add_alternatives(
    vote: Vote, ensemble: Ensemble, weights: Tensor, single_sources: list[SingleSource]
) -> list[Vote]:
    """``vote`` and the clearly different ones, each with its fraction and its sources."""
    votes, fractions = [vote], [1.0]
    # Known labels have said which partition is meant.
    if vote.sources.known is None:
        labels = vote.consensus.labels
        for fraction, choice in ensemble.generate_alternatives(labels, weights):
            votes.append(_build_vote(*choice))
            fractions.append(fraction)
    labels = torch.stack([each.consensus.labels for each in votes])
    names = name_supporting_sources(labels, single_sources, vote.sources.n_clusters)
    return [
        replace(each, fraction=fraction, source_names=own)
        for each, fraction, own in zip(votes, fractions, names, strict=True)
    ]

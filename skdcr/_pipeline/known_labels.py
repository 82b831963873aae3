"""Correcting the consensus by a few known labels."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from .._backend.linalg import normalize_rows
from .._partition.guidance import embed_for_classification, vote_on_classes
from .candidates import Candidate
from .consensus import Consensus
from .encoder import build_targets
from .sources import Sources


def apply_known_labels(
    consensus: Consensus,
    candidates: Collection[Candidate],
    context: Tensor,
    sources: Sources,
) -> Consensus:
    """Let the embeddings vote as classifiers, and weigh each candidate by its accuracy instead."""
    known, random = sources.known, sources.random.spawn("known labels")
    assert known is not None
    rows, k = sources.evidence.rows, sources.n_clusters
    known = known._replace(rows=torch.searchsorted(rows, known.rows))
    embeddings = [normalize_rows(c.embedding[rows]) for c in candidates if c.embedding is not None]
    has_embedding = consensus.weights.new_tensor([c.embedding is not None for c in candidates]) > 0
    embeddings.append(build_targets(context[rows], consensus.labels, k, max(k, context.shape[1])))
    if sources.has_features:
        # Labels can make use of more components than the candidates hold.
        tables = (sources.features.values, sources.short_diffusion)
        embeddings += [embed_for_classification(table[rows], k, random) for table in tables]
    labels, support, merits = vote_on_classes(embeddings, consensus.labels, known, k, random)
    weights = torch.zeros_like(consensus.weights).masked_scatter_(has_embedding, merits)
    return replace(consensus, labels=labels, support=support, weights=weights / weights.sum())

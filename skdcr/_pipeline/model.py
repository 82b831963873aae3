"""What the shared stages hand to a method's training, and what that returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from .._backend.kmeans import find_nearest_centers
from .._backend.sparse import Sparse, group_means
from .._partition.agreement import compute_nmi
from .consensus import Consensus
from .encoder import MAX_LATENT_SIZE, RowEncoder, build_targets
from .ensemble import EnsembleState
from .sources import Sources


class Trained(NamedTuple):
    encoder: RowEncoder
    embedding: Tensor
    centers: Tensor
    curves: dict[str, np.ndarray]
    has_unit_rows: bool = True
    graph: Sparse | None = None  # CCGL's consensus graph


@dataclass(frozen=True, kw_only=True)
class Vote:
    """A consensus, and what training needs in order to reproduce it."""

    sources: Sources
    consensus: Consensus
    context: Tensor
    names: list[str]  # of the candidates
    labels: Tensor  # of the candidates, on the evidence's table rows
    teleport: float  # of the diffusion with most weight
    follows_graph: bool
    fraction: float = 1.0  # of the ensemble's weight
    source_names: Sequence[str] = ()  # that support it

    @property
    def rows(self) -> Tensor:
        """The rows that voted."""
        return self.sources.evidence.rows

    def initialize_encoder(self, context: Tensor, latent_size: int | None) -> RowEncoder:
        """The encoder that best reproduces the consensus by regression."""
        k, labels = self.sources.n_clusters, self.consensus.labels
        width = latent_size or min(max(20, 2 * k), MAX_LATENT_SIZE)
        encoder = RowEncoder(self.sources, context, self.follows_graph)
        encoder.fit_ridge(build_targets(context[self.rows], labels, k, width), labels)
        return encoder

    def compute_centers(self, embedding: Tensor) -> Tensor:
        """The mean of each consensus cluster, given the embedding of the rows that voted."""
        return group_means(embedding, self.consensus.labels, self.sources.n_clusters)[0]

    def extend_labels(self) -> Tensor:
        """The consensus, with the nearest cluster in the context for rows that did not vote."""
        labels = find_nearest_centers(self.context, self.compute_centers(self.context[self.rows]))
        return labels.index_copy_(0, self.rows, self.consensus.labels)

    def report_candidates(self, labels: Tensor) -> list[dict[str, Any]]:
        """Each candidate's name, weight and NMI with the rows' final ``labels``, heaviest first."""
        sampled = labels[self.rows[self.sources.evidence.table_rows]]
        agreements = compute_nmi(self.labels, sampled[None], self.sources.n_clusters).tolist()
        reports = zip(self.names, self.consensus.weights.tolist(), agreements, strict=True)
        return [
            {"name": name, "weight": weight, "agreement": agreement}
            for name, weight, agreement in sorted(reports, key=lambda report: -report[1])
        ]

    def distill_embedding(
        self, embedding: Tensor, centers: Tensor, curves: dict[str, np.ndarray], has_unit_rows: bool
    ) -> Trained:
        """Fit the encoder to an embedding whose own method cannot run on new rows."""
        encoder = RowEncoder(self.sources, embedding, self.follows_graph)
        targets = embedding[self.rows]
        encoder.fit_ridge(targets, find_nearest_centers(targets, centers))
        return Trained(encoder, embedding, centers, curves, has_unit_rows)

    def distill_consensus(self, width: int) -> Trained:
        """For an alternative, which is not trained: the encoder's targets are the embedding."""
        embedding = build_targets(
            self.context, self.extend_labels(), self.sources.n_clusters, width
        )
        return self.distill_embedding(
            embedding, self.compute_centers(embedding[self.rows]), {}, True
        )


class VoteResult(NamedTuple):
    """The result of all stages before training, which is the unit that ``memory`` caches."""

    votes: list[Vote]  # the consensus, followed by its alternatives
    ensemble: EnsembleState

"""One objective and one trainer, for both encoders and all three methods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._backend.kmeans import compute_closeness, find_nearest_centers, fit_kmeans
from .._backend.linalg import compute_squared_norms, normalize_rows
from .._backend.random import Random
from .._backend.training import Schedule, minimize_objective
from .._pipeline.model import Trained, Vote
from . import losses
from .dfcn_encoder import DFCNEncoder
from .encoding import Encoder, EncoderSettings, Encoding
from .linear_encoder import LinearEncoder

# Many clusters enlarge a batch, but only to this size, because a step costs rows times clusters.
_MAX_ADDED_ROWS = 4096
_CHECK_INTERVAL = 10


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    encoder: str
    encoding: EncoderSettings
    latent_size: int | None
    batch_size: int
    pretrain_iter: tuple[int, int]
    confidence: float
    weights: dict[str, float]
    tol: float
    schedule: Schedule


class Objective:
    """The weighted loss terms of one step.

    The pseudo-labels are ``labels``, of which those with most ``support`` are confident. Without
    them they come from k-means on the embedding, as in the paper.
    """

    def __init__(
        self,
        encoder: Encoder,
        centers: Tensor,
        settings: TrainingSettings,
        consensus: tuple[Tensor, Tensor] | None,
    ) -> None:
        self.encoder, self.settings, self.centers = encoder, settings, centers.clone()
        self.learned_centers = (encoder.head_scale * centers).requires_grad_()
        self.consensus = consensus and (consensus[0], self._select_confident(-consensus[1]))

    def _select_confident(self, doubts: Tensor) -> Tensor:
        return (
            doubts <= doubts.kthvalue(max(1, round(self.settings.confidence * len(doubts)))).values
        )

    @torch.no_grad()
    def _compute_pseudo_labels(self, code: Encoding) -> tuple[Tensor, Tensor]:
        """One-hot rows for all nodes, and for the confident ones. The centres follow them."""
        if self.consensus and code.batch is not None:
            labels, is_confident = (part.index_select(0, code.batch) for part in self.consensus)
        else:
            best, labels = compute_closeness(code.fused, self.centers).max(0)
            is_confident = self._select_confident(compute_squared_norms(code.fused) - 2 * best)
        members = code.fused.new_zeros(len(labels), len(self.centers))
        members.scatter_(1, labels[:, None], 1.0)
        # The old centre counts as one member, which keeps an empty cluster in place.
        self.centers.copy_((members.T @ code.fused + self.centers) / (members.sum(0)[:, None] + 1))
        return members, members * is_confident[:, None]

    def __call__(self) -> dict[str, Tensor]:
        code = self.encoder.encode()
        members, confident = self._compute_pseudo_labels(code)
        first, second, neighbors = code.first, code.second, code.propagated
        if code.pattern is not None:
            first, second, neighbors = normalize_rows(torch.stack([first, second, neighbors]))
        terms: dict[str, Callable[[], Tensor]] = {
            "affinity": lambda: (
                losses.sample_decorrelation(first, second)
                if self.settings.encoding.method == "dcrn"
                else losses.compute_affinity_loss(first, second, confident, code.pattern)
            ),
            "edge": lambda: losses.compute_edge_loss(first, neighbors),
            "redundancy": lambda: losses.compute_redundancy_loss(code.first, code.second, members),
            "propagation": lambda: losses.compute_propagation_loss(
                code.heads[0] / self.encoder.head_scale, code.propagated
            ),
            "reconstruction": lambda: code.reconstruction,
            "kl": lambda: losses.compute_alignment_loss(code.heads, self.learned_centers),
        }
        return {
            name: weight * terms[name]() for name, weight in self.settings.weights.items() if weight
        }


def train_encoder(
    vote: Vote,
    settings: TrainingSettings,
    random: Random,
    observer: Callable[[int, Tensor, Tensor], None] | None,
) -> Trained:
    sources, consensus, k = vote.sources, vote.consensus, vote.sources.n_clusters
    graph = sources.graph.edges if sources.graph and vote.follows_graph else sources.neighbors.graph
    is_linear = settings.encoder == "linear"
    # The few steps of the linear encoder read a sample of the rows that voted.
    sample = sources.evidence.table_rows.sort().values
    encoder: Encoder
    if is_linear:
        layer = vote.initialize_encoder(vote.context, settings.latent_size)
        batch_size = max(settings.batch_size, min(32 * k, _MAX_ADDED_ROWS))
        noise, two_views = settings.encoding.noise, settings.encoding.method != "dfcn"
        encoder = LinearEncoder(
            layer, graph, vote.rows[sample], batch_size, noise, two_views, random
        )
    else:
        latent_size = settings.latent_size or max(20, 2 * k)
        encoder = DFCNEncoder(sources, graph, settings.encoding, latent_size, random)
        encoder.pretrain_networks(*settings.pretrain_iter, settings.schedule.verbose)

    def find_centers() -> Tensor:
        points = encoder.embed(vote.rows)
        if sources.settings.assign_labels == "kmeans" and sources.known is None:
            return fit_kmeans(points, k, random.spawn("centers"))
        return vote.compute_centers(points)

    pseudo_labels = (consensus.labels[sample], consensus.support[sample]) if is_linear else None
    objective = Objective(encoder, find_centers(), settings, pseudo_labels)
    checked_labels = consensus.labels

    def handle_step_end(done: int) -> bool:
        nonlocal checked_labels
        if observer is not None:
            embedding = encoder.embed()
            observer(done, embedding, find_nearest_centers(embedding, objective.centers))
        if not settings.tol or done % _CHECK_INTERVAL:
            return False
        previous, checked_labels = (
            checked_labels,
            find_nearest_centers(encoder.embed(vote.rows), objective.centers),
        )
        return int((previous != checked_labels).sum()) < settings.tol * len(previous)

    def build_result(curves: dict[str, np.ndarray]) -> Trained:
        if is_linear:
            return Trained(layer, encoder.embed(), find_centers(), curves)
        return vote.distill_embedding(
            encoder.embed(), find_centers(), curves, settings.encoding.normalize
        )

    parameters = [*encoder.parameters(), objective.learned_centers]
    return build_result(
        minimize_objective(
            parameters,
            objective,
            settings.schedule,
            random,
            "Training",
            handle_step_end,
            build_result,
        )
    )

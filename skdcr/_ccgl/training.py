"""Training the autoencoder, and reading the consensus graph off it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._backend.kmeans import fit_kmeans
from .._backend.linalg import normalize_rows
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._backend.training import Schedule, minimize_objective
from .._graphs.spectral import compute_graph_spectrum
from .._partition.embeddings import smooth_embedding
from .._pipeline.model import Trained, Vote
from .._pipeline.view_graphs import Stack
from .image import (
    Image,
    as_graph,
    build_image,
    encode_in_blocks,
    encode_unordered,
    select_training_rows,
)
from .losses import Contrast, compute_view_weights
from .network import Autoencoder
from .ordering import learn_order
from .sites import DenseSites, Sites

_N_NEGATIVES = 32


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    ordering: str | None
    band: int | None
    bias: bool
    consensus_weight: float
    contrastive_weight: float
    weight_exponent: float
    temperature: float
    schedule: Schedule


def train_encoder(vote: Vote, settings: TrainingSettings, random: Random) -> Trained:
    """Learn the consensus graph, then fit the encoder on the context smoothed over that graph."""
    sources, k = vote.sources, vote.sources.n_clusters
    stack, priors = sources.neighbors.stack, sources.features.view_weights
    assert stack is not None and sources.views.rows is not None
    is_spectral = sources.settings.assign_labels == "kmeans" and sources.known is None
    labels = vote.extend_labels()
    if not is_spectral:
        stack, priors = _add_consensus_channel(stack, priors, labels)

    def build_result(graph: Sparse, curves: dict[str, np.ndarray]) -> Trained:
        if is_spectral:
            own = random.spawn("spectral clustering")
            embedding = normalize_rows(compute_graph_spectrum(graph, k, 0.0, own)[1])
            centers = fit_kmeans(embedding[vote.rows], k, own)
            return vote.distill_embedding(embedding, centers, curves, True)._replace(graph=graph)
        encoder = vote.initialize_encoder(smooth_embedding(vote.context, graph, 2), None)
        embedding = encoder.embed()
        centers = vote.compute_centers(embedding[vote.rows])
        return Trained(encoder, embedding, centers, curves, graph=graph)

    if settings.schedule.n_steps == 0:
        return build_result(stack.mean(priors), {})
    order = sources.views.rows.argsort() if settings.ordering == "given" else None
    if settings.ordering == "learned":
        order = learn_order(sources.components[:], labels, random)
    return _train_network(stack, priors, labels, order, settings, random, build_result)


def _add_consensus_channel(stack: Stack, weights: Tensor, labels: Tensor) -> tuple[Stack, Tensor]:
    """The vote as one more view: the mean graph without its links between clusters."""
    is_inside = labels[stack.pairs.rows] == labels[stack.pairs.indices]
    channels = torch.cat([stack.channels, (stack.channels @ weights * is_inside)[:, None]], 1)
    return Stack(stack.pairs, channels), pad(weights, (0, 1), value=1.0) / 2


def _train_network(
    stack: Stack,
    priors: Tensor,
    labels: Tensor,
    order: Tensor | None,
    settings: TrainingSettings,
    random: Random,
    finish: Callable[[Sparse, dict[str, np.ndarray]], Trained],
) -> Trained:
    """Train the autoencoder on the channels, whose weights are ``priors``, and encode them."""
    n, ordered = len(labels), order is not None
    everyone = torch.arange(n, device=random.device)
    if order is None:
        order, image = everyone, Image(stack.sites, stack.channels)
    else:
        image = build_image(stack, order, settings.band)
    sites: Sites
    if ordered and settings.band is None:
        sites, graphs, negatives, clusters = (
            DenseSites(n),
            image.gather_values(image.sites),
            everyone,
            None,
        )
    else:
        sites, graphs, chosen = select_training_rows(image, ordered, random)
        negatives, clusters = (
            random.sample(len(chosen), _N_NEGATIVES),
            labels[order[chosen]],
        )
    network = Autoencoder(priors, random, settings.bias)
    contrast = Contrast(sites, graphs, negatives, settings.temperature, clusters)

    def compute_losses() -> dict[str, Tensor]:
        consensus = network.encode(sites, graphs)
        reconstruction = network.decode(sites, consensus)
        terms = {"reconstruction": (reconstruction - graphs).square().sum() / sites.n_rows}
        if settings.consensus_weight:
            errors = (consensus - graphs).square().sum(0) / sites.n_rows
            weights = compute_view_weights(errors, priors, settings.weight_exponent)
            terms["consensus"] = settings.consensus_weight * (weights * errors).sum()
        if settings.contrastive_weight:
            terms["contrastive"] = settings.contrastive_weight * contrast(reconstruction)
        return terms

    @torch.no_grad()
    def encode_graph(curves: dict[str, np.ndarray]) -> Trained:
        if not ordered:
            graph = encode_unordered(network, sites, stack)
        elif settings.band is None:
            graph = as_graph(image, network.encode(sites, graphs)[:, 0]).renumber_nodes(order)
        else:
            graph = as_graph(image, encode_in_blocks(network, image)).renumber_nodes(order)
        if not graph.nnz and n > 1:
            raise FloatingPointError("The consensus graph came out empty. Lower learning_rate.")
        return finish(graph, curves)

    parameters: list[Tensor] = [p for p in network.parameters() if p.requires_grad]
    schedule = settings.schedule
    return encode_graph(
        minimize_objective(
            parameters, compute_losses, schedule, random, "Training", None, encode_graph
        )
    )

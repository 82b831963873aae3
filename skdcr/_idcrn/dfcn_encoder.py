"""The papers' encoder: DFCN's autoencoder and graph autoencoder, fused."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_, mse_loss, scaled_dot_product_attention

from .._backend.linalg import compute_inner_products, compute_paired_distances, normalize_rows
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._backend.training import Schedule, minimize_objective
from .._graphs.diffusion import solve_pagerank
from .._pipeline.sources import Sources
from .._preprocessing.components import compute_principal_components
from .encoding import Encoder, EncoderSettings, Encoding
from .losses import compute_structure_loss

type Propagate = Callable[[Tensor], Tensor]

ATTENTION_KEYS = 1024
SAMPLED_COLUMNS = 256
SAMPLED_EDGES = 16_384
# Preprocessing leaves rows of length one; the benchmarks' raw components are about this long.
_FEATURE_LENGTH = 5.0
_LEAK, _MAX_PASSTHROUGH_WIDTH = 0.2, 64
# Between unit rows, Student-t assignments would be nearly even, so the heads are longer.
_UNIT_HEAD_SCALE = 3.0


def apply_global_fusion(local: Tensor, keys: Tensor) -> Tensor:
    """``softmax(Z Z') Z`` over the rows ``keys``, without storing the attention matrix."""
    chosen = local.index_select(0, keys)[None, None]
    return scaled_dot_product_attention(local[None, None], chosen, chosen, scale=1.0)[0, 0]


def build_softmax_neighbors(neighbors: Sparse, features: Tensor) -> Sparse:
    """Eq. 2: softmax weights over the cosines with each node's neighbours and itself."""
    links = neighbors.add_self_loops()
    cosines = 1 - compute_paired_distances(normalize_rows(features), links.rows, links.indices) / 2
    return links.replace_values(cosines.exp()).normalize_row_sums()


def drop_dissimilar_edges(graph: Sparse, features: Tensor, random: Random) -> Sparse:
    """DCRN's first view: drop edges whose ends are in each other's least similar tenth."""
    directions = normalize_rows(features)
    others = directions[random.sample(len(features), SAMPLED_COLUMNS)]
    cutoffs = compute_inner_products(directions, others).kthvalue(max(1, len(others) // 10)).values
    cosines = 1 - compute_paired_distances(directions, graph.rows, graph.indices) / 2
    return graph.select(cosines >= torch.minimum(cutoffs[graph.rows], cutoffs[graph.indices]))


def _draw_uniform_parameter(bound: float, random: Random, *shape: int) -> nn.Parameter:
    return nn.Parameter((2 * random.uniform(*shape) - 1) * bound)


def _build_identity(like: Tensor) -> Tensor:
    return torch.diag(like.new_ones(like.shape[1]))


def _set_passthrough_weights(
    weights: nn.ParameterList, first: Tensor, middle: Tensor, last: Tensor
) -> None:
    """Set the weights into each layer's first units, which then read only the first units before.

    The other units keep their random weights, and count once training links them to the output.
    """
    for weight, block in zip(weights, [first, *[middle] * (len(weights) - 2), last], strict=True):
        weight[:, : block.shape[1]] = 0
        weight[: len(block), : block.shape[1]] = block


class DenseNetwork(nn.Module):
    """Affine layers and leaky ReLUs. ``nn.Linear`` would draw from the global generator."""

    def __init__(self, sizes: list[int], random: Random) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for n_in, n_out in pairwise(sizes):
            self.weights.append(_draw_uniform_parameter(n_in**-0.5, random, n_in, n_out))
            self.biases.append(_draw_uniform_parameter(n_in**-0.5, random, n_out))

    @torch.no_grad()
    def initialize_as_product(self, first: Tensor, last: Tensor) -> None:
        """Become ``rows @ first @ last``. A value passes a layer as two units of opposite sign."""
        signs = _build_identity(first).repeat(1, 2)
        signs[:, len(signs) :] *= -1
        _set_passthrough_weights(
            self.weights, first @ signs, signs.T @ signs / (1 + _LEAK), signs.T @ last / (1 + _LEAK)
        )
        for bias in self.biases:
            bias.zero_()

    def forward(self, rows: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            rows = torch.addmm(bias, leaky_relu_(rows, _LEAK) if depth else rows, weight)
        return rows


class GraphNetwork(nn.Module):
    """Layers ``propagate(tanh(H W))``. An encoder's last layer has no tanh."""

    def __init__(self, sizes: list[int], is_encoder: bool, random: Random) -> None:
        super().__init__()
        self.n_squashed = len(sizes) - 1 - is_encoder
        self.weights = nn.ParameterList(
            _draw_uniform_parameter((6 / sum(shape)) ** 0.5, random, *shape)
            for shape in pairwise(sizes)
        )

    @torch.no_grad()
    def initialize_as_product(self, first: Tensor, last: Tensor) -> None:
        """Become ``rows @ first @ last``, but for the propagation and the tanh."""
        _set_passthrough_weights(self.weights, first, _build_identity(first), last)

    def forward(self, rows: Tensor, propagate: Propagate) -> Tensor:
        for depth, weight in enumerate(self.weights):
            # Each propagation commutes with the next weight, and runs on the narrower side of it.
            if depth and weight.shape[1] < weight.shape[0]:
                rows = propagate(rows @ weight)
            else:
                rows = (propagate(rows) if depth else rows) @ weight
            rows = rows.tanh_() if depth < self.n_squashed else rows
        return propagate(rows)


class DFCNEncoder(Encoder):
    """One network, applied to the features with each view's graph."""

    def __init__(
        self,
        sources: Sources,
        graph: Sparse,
        settings: EncoderSettings,
        latent_size: int,
        random: Random,
    ) -> None:
        super().__init__()
        self.random, self.settings = random, settings
        self.head_scale = _UNIT_HEAD_SCALE if settings.normalize else 1.0
        method, teleport = settings.method, sources.short_teleport
        values = diffused = sources.features.values
        if sources.graph is not None and not sources.has_features:
            values = diffused = sources.graph.communities
        elif settings.init == "pca":
            diffused = sources.short_diffusion
        self.features = _FEATURE_LENGTH * values
        looped = Sparse.from_scipy(graph.add_self_loops().to_scipy(), random.device)
        self.pattern = looped.replace_values(torch.ones_like(looped.values))
        self.graph = looped.normalize_symmetrically()
        self.smoothed = self.graph @ self.features
        self.fixed_keys = random.permutation(len(self.features))[:ATTENTION_KEYS]

        self.views: list[Propagate] = [self.graph.__matmul__]
        if method != "dfcn":
            if method == "idcrn":
                first = build_softmax_neighbors(sources.neighbors.links.distances, self.features)
            else:
                kept = drop_dissimilar_edges(graph, self.features, random)
                first = kept.add_self_loops().normalize_symmetrically()
            self.views = [first.__matmul__, lambda z: solve_pagerank(self.graph, z, teleport, 0.02)]

        dense_sizes = [self.features.shape[1], 128, 256, 512, latent_size]
        graph_sizes = [self.features.shape[1], 128, 256, latent_size]
        self.dense_encoder = DenseNetwork(dense_sizes, random)
        self.dense_decoder = DenseNetwork(dense_sizes[::-1], random)
        self.graph_encoder = GraphNetwork(graph_sizes, True, random)
        self.graph_decoder = GraphNetwork(graph_sizes[::-1], False, random)
        self.dense_share = nn.Parameter(self.features.new_full((latent_size,), 0.5))
        self.global_share = nn.Parameter(self.features.new_zeros(()))
        if settings.init == "pca":
            self._initialize_from_axes(
                compute_principal_components(diffused, diffused.shape[1], random).axes[
                    :, :latent_size
                ]
            )

    def _initialize_from_axes(self, axes: Tensor) -> None:
        """Make both autoencoders project on ``axes``, in their first latent columns."""
        # The first hidden layer has room for two units for each of this many axes.
        axes = axes[:, :_MAX_PASSTHROUGH_WIDTH]
        for encoder, decoder in (
            (self.dense_encoder, self.dense_decoder),
            (self.graph_encoder, self.graph_decoder),
        ):
            encoder.initialize_as_product(axes, _build_identity(axes))
            decoder.initialize_as_product(_build_identity(axes), axes.T)

    def _run_networks(
        self, features: Tensor, views: list[Propagate], keys: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each view's fused embedding, then the dense and the mean graph embedding."""
        dense = self.dense_encoder(features)
        by_graph = [self.graph_encoder(features, propagate) for propagate in views]
        fused = []
        for propagate, embedding in zip(views, by_graph, strict=True):
            local = propagate(torch.lerp(embedding, dense, self.dense_share))
            fused.append(local + self.global_share * apply_global_fusion(local, keys))
        return torch.stack(fused), dense, torch.stack(by_graph).mean(0)

    def _compute_dense_error(self, latent: Tensor) -> Tensor:
        return mse_loss(self.dense_decoder(latent), self.features)

    def _compute_graph_error(self, latent: Tensor, by_graph: Tensor) -> Tensor:
        latent = self.graph_decoder(latent, self.graph.__matmul__)
        entries = self.random.draw_batch(self.graph.nnz, SAMPLED_EDGES)
        columns = self.random.draw_batch(len(latent), SAMPLED_COLUMNS)
        structure = compute_structure_loss([by_graph, latent], self.graph, entries, columns)
        return mse_loss(latent, self.smoothed) + 0.1 * structure

    def _scale_rows(self, rows: Tensor) -> Tensor:
        return normalize_rows(rows) if self.settings.normalize else rows

    def _fuse_views(self, by_view: Tensor) -> Tensor:
        """Eq. 10, in which the paper gives both views the same share."""
        scaled = self._scale_rows(by_view)
        return self._scale_rows(scaled[0].lerp(scaled[-1], self.settings.diffusion_share))

    def _encode_views(self, features: Tensor, views: list[Propagate]) -> Encoding:
        keys = self.random.draw_batch(len(features), ATTENTION_KEYS)
        by_view, dense, by_graph = self._run_networks(features, views, keys)
        mean = by_view.mean(0)
        error = self._compute_dense_error(mean) + self._compute_graph_error(mean, by_graph)
        fused = self._fuse_views(by_view)
        heads = self.head_scale * torch.stack(
            [fused, self._scale_rows(dense), self._scale_rows(by_graph)]
        )
        return Encoding(
            by_view[0], by_view[-1], fused, self.graph @ fused, heads, error, self.pattern
        )

    def pretrain_networks(self, n_separate: int, n_joint: int, verbose: bool) -> None:
        """Fit each autoencoder alone, then both together, to reconstruct the plain graph."""
        plain: list[Propagate] = [self.graph.__matmul__]

        def compute_separate_losses() -> dict[str, Tensor]:
            # The two share no weights, so one run on the sum trains each on its own.
            by_graph = self.graph_encoder(self.features, plain[0])
            dense = self.dense_encoder(self.features)
            return {
                "dense": self._compute_dense_error(dense),
                "graph": self._compute_graph_error(by_graph, by_graph),
            }

        def compute_joint_losses() -> dict[str, Tensor]:
            return {"reconstruction": self._encode_views(self.features, plain).reconstruction}

        schedule = Schedule(n_separate, 1e-3, verbose)
        minimize_objective(
            list(self.parameters()),
            compute_separate_losses,
            schedule,
            self.random,
            "Pre-training apart",
        )
        minimize_objective(
            list(self.parameters()),
            compute_joint_losses,
            replace(schedule, n_steps=n_joint),
            self.random,
            "Pre-training fused",
        )

    def encode(self) -> Encoding:
        return self._encode_views(
            self.features * self.random.draw_noise(self.features, self.settings.noise), self.views
        )

    @torch.no_grad()
    def embed(self, rows: Tensor | slice = slice(None)) -> Tensor:
        return self._fuse_views(self._run_networks(self.features, self.views, self.fixed_keys)[0])[
            rows
        ]

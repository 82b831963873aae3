"""Untrained embeddings in which k-means may find the clusters. All lie on the unit sphere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._backend.linalg import compute_squared_norms, normalize_rows, project_and_normalize
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._graphs.sketch import MAX_EXACT_CLUSTERS, compute_sketched_embeddings
from .._graphs.spectral import compute_graph_spectrum
from .._preprocessing.components import compute_principal_components

# The constant coordinate, as a multiple of the share of the variance that the first axis holds.
CONSTANT_FACTOR = 2.5
# Eigenvectors are weighted as after this many steps of a random walk.
WALK_STEPS = 4

_AXIS_ROWS = 20_000


class Projection(NamedTuple):
    """The principal axes of centred rows, and a constant coordinate to put beside them.

    Scaling rows to length one helps in many dimensions, and in few it discards what tells the
    clusters apart. Beside the constant coordinate, a row's length survives that scaling.
    """

    axes: Tensor
    constant: float

    @classmethod
    def from_values(
        cls, values: Tensor, spherical: bool, random: Random, n_axes: int | None = None
    ) -> Projection:
        """Find all the axes, or at least ``n_axes`` of them."""
        sample = values[random.sample(len(values), _AXIS_ROWS)]
        variances, axes, _ = compute_principal_components(sample, n_axes or values.shape[1], random)
        return cls(axes, 0.0 if spherical else _compute_constant_coordinate(float(variances[0])))

    def build_affine_map(self, n_axes: int) -> tuple[Tensor, Tensor]:
        """The weight and bias that give the leading axes and the constant coordinate."""
        weight = pad(self.axes[:, :n_axes], (0, 1)).contiguous()
        bias = weight.new_zeros(weight.shape[1])
        bias[-1] = self.constant
        return weight, bias

    def embed(self, values: Tensor, n_clusters: int) -> Tensor:
        return project_and_normalize(values, *self.build_affine_map(2 * n_clusters))


def _compute_constant_coordinate(leading_share: float) -> float:
    return min(1.0, CONSTANT_FACTOR * leading_share)


def soft_normalize_rows(components: Tensor) -> Tensor:
    """Principal components whose rows are brought towards one length, as in :class:`Projection`."""
    squares = compute_squared_norms(components)
    total = float(squares.mean()) + 1e-20
    constant = _compute_constant_coordinate(float(components[:, 0].square().mean()) / total)
    return components * (squares / total + constant**2 + 1e-20).rsqrt()[:, None]


def standardize_rows(values: Tensor, spherical: bool) -> Tensor:
    """Centre in place, after scaling to a length of one: each row's, or else the mean square's."""
    lengths = torch.linalg.vector_norm(values, dim=1, keepdim=True)
    values /= (lengths if spherical else lengths.square().mean().sqrt()).clamp(min=1e-12)
    return values.sub_(values.mean(0))


def compute_principal_embedding(
    values: Tensor, n_clusters: int, random: Random, spherical: bool = False
) -> Tensor:
    """The leading components of ``values``, which are standardised in place."""
    standardize_rows(values, spherical)
    return Projection.from_values(values, spherical, random, 2 * n_clusters).embed(
        values, n_clusters
    )


type RowReader = Callable[[Tensor | slice], Tensor]


@dataclass(frozen=True)
class LazyEmbedding:
    """:func:`compute_principal_embedding`, for only the rows that are indexed.

    The vote reads a sample of the rows, so most candidates never hold an embedding of all of them.
    """

    read_rows: RowReader
    spherical: bool
    weight: Tensor
    bias: Tensor

    @classmethod
    def from_reader(
        cls, read_rows: RowReader, row_count: int, n_clusters: int, random: Random, spherical: bool
    ) -> LazyEmbedding:
        sample = read_rows(random.sample(row_count, _AXIS_ROWS))
        scale = 1.0 if spherical else 1 / max(float(sample.norm()) / len(sample) ** 0.5, 1e-12)
        sample = normalize_rows(sample) if spherical else sample * scale
        variances, axes, mean = compute_principal_components(sample, 2 * n_clusters, random)
        constant = 0.0 if spherical else _compute_constant_coordinate(float(variances[0]))
        weight, bias = Projection(axes, constant).build_affine_map(2 * n_clusters)
        return cls(read_rows, spherical, weight * scale, bias - mean @ weight)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        values = self.read_rows(rows)
        values = normalize_rows(values) if self.spherical else values
        return project_and_normalize(values, self.weight, self.bias)


def smooth_embedding(embedding: Tensor, graph: Sparse, n_steps: int) -> Tensor:
    """Average each row with its neighbours in a neighbour graph, as PageRank does."""
    walk, smoothed = graph.normalize_row_sums(), embedding
    for _ in range(n_steps):
        smoothed = (walk @ smoothed).lerp_(embedding, 1 / (n_steps + 1))
    return normalize_rows(smoothed)


def compute_spectral_coordinates(
    graph: Sparse, n_vectors: int, random: Random, n_rounds: int = 6, guess: Tensor | None = None
) -> Tensor:
    """The weighted leading eigenvectors of a neighbour graph."""
    values, vectors = compute_graph_spectrum(graph, n_vectors, 0.0, random, n_rounds, guess)
    return vectors * values.clamp(min=0.1) ** WALK_STEPS


def compute_spectral_embeddings(
    graph: Sparse, n_clusters: int, random: Random, n_rounds: int = 6, guess: Tensor | None = None
) -> list[Tensor]:
    """The first k eigenvectors, and twice as many in case small cliques have taken those."""
    if n_clusters > MAX_EXACT_CLUSTERS:
        return compute_sketched_embeddings(graph.normalize_row_sums(), random)
    coordinates = compute_spectral_coordinates(graph, 2 * n_clusters + 2, random, n_rounds, guess)
    return [normalize_rows(coordinates[:, :n_clusters]), normalize_rows(coordinates)]

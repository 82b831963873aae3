"""The graph construction layer: from each view's features to a stack of graphs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .._backend.linalg import compute_paired_distances
from .._backend.memory import allocate_tensor, iterate_blocks
from .._backend.random import Random
from .._backend.sparse import Sparse, choose_index_dtype, invert_nonzero
from .._neighbors.near_duplicates import NeighborLinks, link_distinct_neighbors
from .settings import Settings

# Sinkhorn steps that even out the degrees after damping.
N_BALANCING_STEPS = 5


@dataclass(frozen=True)
class Stack:
    """Symmetric graphs without loops, on one set of pairs: ``channels`` has a column for each."""

    pairs: Sparse  # the upper triangle, whose values count its entries
    channels: Tensor

    @cached_property
    def sites(self) -> Sparse:
        """Both triangles. Each value is the number of its pair."""
        pairs = self.pairs
        return Sparse.from_entries(pairs.indices, pairs.rows, pairs.values, pairs.shape) + pairs

    def graph(self, values: Tensor) -> Sparse:
        """The symmetric graph with one value for each pair."""
        return self.sites.replace_values(values.index_select(0, self.sites.values))

    def mean(self, weights: Tensor) -> Sparse:
        return self.graph(self.channels @ weights)


def link_view(
    features: Tensor, observed: Tensor | None, settings: Settings, n_clusters: int, random: Random
) -> tuple[Sparse, NeighborLinks]:
    """Weighted, directed links to each observed sample's nearest, and the search's result."""
    links = link_distinct_neighbors(features, settings.n_neighbors, n_clusters, random, observed)
    graph = links.weights
    if settings.bandwidth is not None:
        graph.values.mul_((-links.distances.values / (2 * settings.bandwidth**2)).exp())
    return graph, links


def enumerate_pairs(ends: list[tuple[Tensor, Tensor]], n: int) -> tuple[Sparse, tuple[Tensor, ...]]:
    """Number the unordered pairs in several lists of two ends.

    Returns the upper triangle, whose values count its entries, and each list's numbers.
    """
    lengths = [first.numel() for first, _ in ends]
    keys = allocate_tensor([sum(lengths)], torch.int64, ends[0][0].device)
    for part, (first, second) in zip(keys.split(lengths), ends, strict=True):
        part.copy_(first.minimum(second).flatten()).mul_(n).add_(first.maximum(second).flatten())
    keys, positions = keys.unique(return_inverse=True)
    numbers = torch.arange(len(keys), dtype=choose_index_dtype(len(keys)), device=keys.device)
    indptr = torch.searchsorted(keys, torch.arange(n + 1, device=keys.device) * n)
    upper = Sparse(indptr.to(numbers.dtype), keys.remainder_(n).to(numbers.dtype), numbers, n)
    return upper, positions.split(lengths)


def overlay_graphs(graphs: list[Sparse]) -> Stack:
    """Put ``(G + G') / 2`` of each graph on the union of their entries."""
    ends = [(graph.rows, graph.indices) for graph in graphs]
    pairs, positions = enumerate_pairs(ends, graphs[0].n_columns)
    channels = allocate_tensor((pairs.nnz, len(graphs)), torch.float32, pairs.device).zero_()
    for channel, where, graph in zip(channels.T, positions, graphs, strict=True):
        # Two terms add alike in either order, so this is repeatable on CUDA too.
        channel.index_add_(0, where, graph.values / 2)
    return Stack(pairs, channels)


class DistanceRanks:
    """Turns a view's distances into their rank among random pairs', which has no units."""

    def __init__(self, features: Tensor, random: Random) -> None:
        self.features = features
        first, second = random.integers(len(features), 2, 2048)
        self.typical = compute_paired_distances(features, first, second).sort().values

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        distances = compute_paired_distances(self.features, first, second)
        return torch.searchsorted(self.typical, distances).to(distances.dtype) / len(self.typical)


def stack_graphs(
    graphs: list[Sparse],
    joint: Sparse,
    row_weights: Tensor,
    views: list[Tensor],
    weights: Tensor,
    settings: Settings,
    random: Random,
) -> Stack:
    """Blend each view's graph with the joint one, and weaken edges that other views dispute."""
    stack = overlay_graphs([*graphs, joint] if settings.joint_weight else graphs)
    pairs, channels = stack.pairs, stack.channels
    if settings.joint_weight:
        channels = channels[:, :-1].add(channels[:, -1:], alpha=settings.joint_weight)
    stack = Stack(pairs, channels)
    if not settings.damping:
        return stack
    first, second = pairs.rows, pairs.indices
    ranks = [DistanceRanks(features, random) for features in views]
    for block in iterate_blocks(pairs.nnz, 4, pairs.device):
        remoteness = [rank(first[block], second[block]).sqrt_() for rank in ranks]
        channels[block] *= (-settings.damping * weights @ torch.stack(remoteness)).exp_()[:, None]

    # Damping leaves outliers little weight, and each would then get an eigenvector of its own.
    mean, scale = stack.mean(weights), channels.new_ones(pairs.n_columns, 1)
    for _ in range(N_BALANCING_STEPS):
        scale *= (row_weights[:, None] * invert_nonzero(scale * (mean @ scale))).sqrt()
    channels *= scale.index_select(0, first).mul_(scale.index_select(0, second))
    channels *= settings.n_neighbors
    return stack

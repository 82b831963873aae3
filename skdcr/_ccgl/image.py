"""The stack of graphs as the n x n image that the network sees."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from .._backend.budgets import choose_block_device
from .._backend.memory import allocate_tensor, iterate_blocks
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._pipeline.view_graphs import Stack, enumerate_pairs
from .network import DEPTH, Autoencoder
from .sites import Sites, SparseSites, UnorderedSites

# The kernels are shared by all entries and hold a few hundred weights, so a few runs of
# adjacent rows train them as well as the whole image would.
_N_RUNS, _RUN_LENGTH = 8, 32
_VALUES_PER_SITE = 32


class Image(NamedTuple):
    """A symmetric image. A site and its mirror share a row of ``channels``."""

    sites: Sparse  # each value is that row's number
    channels: Tensor

    def gather_values(self, sites: Sparse) -> Tensor:
        return self.channels.index_select(0, sites.values)


def build_image(stack: Stack, order: Tensor, band: int | None) -> Image:
    """Put the samples in ``order``, with sites at the graphs' entries and near the diagonal."""
    n, device = len(order), order.device
    position = order.argsort().int()
    width = n if band is None else min(n, band + 1)
    diagonal = torch.arange(n, dtype=torch.int32, device=device)[:, None].expand(n, width)
    near = (diagonal + torch.arange(width, dtype=torch.int32, device=device)).clamp_(max=n - 1)
    ends = [(position[stack.pairs.rows], position[stack.pairs.indices]), (diagonal, near)]
    upper, (offsets, _) = enumerate_pairs(ends, n)
    channels = allocate_tensor(
        (upper.nnz, stack.channels.shape[1]), stack.channels.dtype, device
    ).zero_()
    channels[offsets] = stack.channels
    del ends, offsets
    return Image(upper.select(upper.rows != upper.indices).T + upper, channels)


def select_training_rows(
    image: Image, ordered: bool, random: Random
) -> tuple[SparseSites, Tensor, Tensor]:
    """Evenly spaced runs of rows: their sites, their values and their positions."""
    n = image.sites.n_columns
    positions = torch.arange(n, device=random.device)
    period = max(_RUN_LENGTH, -(-n // _N_RUNS))
    chosen = positions[(positions + random.integers(period, 1)) % period < _RUN_LENGTH]
    part = image.sites.take_rows(chosen)
    kind = SparseSites if ordered else UnorderedSites
    return kind(part.rows, part.indices, len(chosen)), image.gather_values(part), chosen


def encode_in_blocks(network: Autoencoder, image: Image) -> Tensor:
    """Encode a block of rows at a time, with the rows around it that the kernels reach."""
    sites, device = image.sites, choose_block_device(image.sites.device)
    consensus = sites.replace_values(
        allocate_tensor([sites.nnz], image.channels.dtype, sites.device)
    )
    for rows in sites.iterate_row_blocks(_VALUES_PER_SITE, 0, device):
        around = slice(max(rows.start - DEPTH, 0), min(rows.stop + DEPTH, sites.n_columns))
        part, target = sites[around], consensus[rows].values
        local = SparseSites(part.rows.to(device), part.indices.to(device), part.shape[0])
        encoded = network.encode(local, image.gather_values(part).to(device))
        start = int(part.indptr[rows.start - around.start])
        target.copy_(encoded[start : start + len(target), 0])
    return consensus.values


def encode_unordered(network: Autoencoder, sites: Sites, stack: Stack) -> Sparse:
    """The consensus graph, where each pair's weight depends on that pair alone."""
    channels, device = stack.channels, choose_block_device(stack.channels.device)
    values = allocate_tensor([len(channels)], channels.dtype, channels.device)
    for block in iterate_blocks(len(channels), _VALUES_PER_SITE, device):
        values[block] = network.encode(sites, channels[block].to(device))[:, 0]
    graph = stack.graph(values)
    return graph if values.all() else graph.select(graph.values > 0)


def as_graph(image: Image, consensus: Tensor) -> Sparse:
    """Symmetrise ``consensus`` in place."""
    sites, channels = image
    graph, means = sites.replace_values(consensus), channels.new_zeros(len(channels))
    for rows in sites.iterate_row_blocks(channels.shape[1], 0, sites.device):
        part, values = sites[rows], graph[rows].values
        # Two terms add alike in either order, so this is repeatable on CUDA too.
        means.index_add_(0, part.values, values * (part.rows + rows.start != part.indices) / 2)
    torch.index_select(means, 0, sites.values, out=consensus)
    return graph.select(consensus > 0)

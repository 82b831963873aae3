"""Neighbour graphs in which the copies of a row count as one row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from .._backend.linalg import compute_paired_distances
from .._backend.nearest import find_nearest_rows
from .._backend.random import Random, sample_tensor_rows
from .._backend.sparse import Sparse
from .index import Cells, build_neighbor_graph

# Radii, as fractions of the typical distance to a neighbour. Dense regions connect at the larger
# ones, so copies in them appear only at the smaller ones.
_RADII = (1 / 2, 1 / 16, 1 / 128)
# A larger group, as a fraction of the mean cluster size, may be a cluster itself.
_MAX_GROUP_FRACTION = 0.5
_MIN_SAMPLE_SIZE = 512


class NeighborLinks(NamedTuple):
    distances: Sparse  # squared, from each row to its neighbours
    row_weights: Tensor  # one over the number of copies
    cells: Cells  # the index of all eligible rows

    @property
    def weights(self) -> Sparse:
        return self.distances.replace_values(self.row_weights.index_select(0, self.distances.rows))


def link_distinct_neighbors(
    points: Tensor, k: int, n_clusters: int, random: Random, eligible: Tensor | None = None
) -> NeighborLinks:
    """Link each ``eligible`` row to its ``k`` nearest rows, counting near duplicates once.

    Copies would otherwise fill each other's lists, and form components of their own.
    """
    links, cells = build_neighbor_graph(points, k, random, eligible)
    originals = find_originals(points, links, cells.members, k, n_clusters)
    is_original = originals == torch.arange(len(points), device=points.device)
    if not is_original.all():
        searched = is_original if eligible is None else is_original & eligible
        links = build_neighbor_graph(points, k, random, searched)[0].take_rows(originals)
    return NeighborLinks(links, 1 / originals.bincount()[originals].to(points.dtype), cells)


def find_originals(points: Tensor, links: Sparse, rows: Tensor, k: int, n_clusters: int) -> Tensor:
    """For each row, the one that represents its group of near duplicates, or itself.

    A group is a component of the ``links`` within a radius, whose rows all lie within that radius
    of its representative, and which fills at least a third of a neighbour list.
    """
    originals = torch.arange(len(points), device=points.device)
    min_size, max_size = max(2, k / 3), _MAX_GROUP_FRACTION * len(rows) / n_clusters
    if max_size < min_size:
        return originals
    # In a sample of this size, a cluster fills its rows' lists and a smaller group does not.
    sample_size = max(_MIN_SAMPLE_SIZE, int(k * n_clusters / _MAX_GROUP_FRACTION))
    sample = points[rows[sample_tensor_rows(rows, sample_size)]]
    queries = sample[sample_tensor_rows(sample, _MIN_SAMPLE_SIZE)]
    farthest = sample[find_nearest_rows(queries, sample, min(k + 1, len(sample)))[0][:, -1]]
    typical = float((queries - farthest).square().sum(1).quantile(0.75))

    is_grouped = np.zeros(len(points), bool)
    for radius in _RADII:
        links = links.select(links.values < radius**2 * typical)
        if not links.nnz:
            break
        count, components = connected_components(
            links.replace_values(torch.ones_like(links.values)).to_scipy(), directed=False
        )
        sizes = np.bincount(components)
        is_sized = (sizes >= min_size) & (sizes <= max_size)
        members = np.flatnonzero(is_sized[components] & ~is_grouped)
        representatives = np.zeros(count, np.int64)
        representatives[components[members]] = members
        pairs = originals.new_tensor(np.stack([members, representatives[components[members]]]))
        is_far = (compute_paired_distances(points, *pairs) > radius**2 * typical).cpu().numpy()
        members = members[~np.isin(components[members], components[members[is_far]])]
        originals[originals.new_tensor(members)] = originals.new_tensor(
            representatives[components[members]]
        )
        is_grouped[members] = True
    return originals

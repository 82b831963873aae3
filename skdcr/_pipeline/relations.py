"""Blending several kinds of edge into one graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from .._backend.random import Random
from .._backend.sparse import Sparse
from .._graphs.assortativity import measure_assortativity, split_edges
from .._graphs.sketch import MAX_EXACT_CLUSTERS
from .._graphs.spectral import compute_graph_spectrum
from .._partition.evidence import ScoredTable
from .._validation.adjacency import NewEdges, align_relations
from .._validation.weights import (
    compute_mean_weight,
    prune_and_clip_weights,
    rescale_weights,
    symmetrize_weights,
)
from .settings import TUNING

# Relations with fewer edges, and under one for every two nodes, are too small to judge one by one.
# They are measured together, and each gets that weight.
MIN_EDGES = 1000
# The walk gives each node a loop that weighs one, so a blend is scaled to a sparse graph's degree.
BLENDED_DEGREE = 4.0


def compute_degree_scales(degrees: np.ndarray) -> np.ndarray:
    """The factor for each end of an edge, so that a dense relation does not outweigh others."""
    return np.where(degrees > 0, degrees.clip(min=1e-30) ** -0.5, 1).astype(np.float32)


def _sum_scaled_graphs(
    graphs: Sequence[sp.csr_array], weights: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> sp.csr_array:
    """The sum of ``weight * diag(rows) @ graph @ diag(columns)`` over the graphs."""
    parts = []
    for graph, weight, left, right in zip(graphs, weights, rows, columns, strict=True):
        values = graph.data * np.repeat(np.float32(weight) * left, np.diff(graph.indptr))
        values *= right[graph.indices]
        parts.append(sp.csr_array((values, graph.indices, graph.indptr), shape=graph.shape))
    return _sum_graphs(parts)


def _sum_graphs(parts: list[sp.csr_array]) -> sp.csr_array:
    # Adding in pairs keeps the time near linear in the number of relations.
    while len(parts) > 1:
        parts = [sum(parts[i + 1 : i + 2], parts[i]) for i in range(0, len(parts), 2)]
    return parts[0]


class Blend(NamedTuple):
    graph: sp.csr_array
    # Of shape (n_used_relations, n_nodes), or None if one relation has all the weight.
    scales: np.ndarray | None
    unit: float


def blend_relations(relations: Sequence[sp.csr_array], weights: np.ndarray) -> Blend:
    """The weighted sum of the relations, each normalised by its degrees."""
    used = [graph for graph, weight in zip(relations, weights, strict=True) if weight]
    if len(used) == 1:
        return Blend(used[0], None, 1.0)
    scales = np.stack([compute_degree_scales(graph.sum(1)) for graph in used])
    total = _sum_scaled_graphs(used, weights[weights > 0], scales, scales)
    unit = float(total.data.sum(dtype=np.float64)) / total.shape[0] / BLENDED_DEGREE
    return Blend(rescale_weights(total, unit), scales, unit)


def weigh_relations(
    relations: Sequence[sp.csr_array],
    even_blend: Sparse,
    table: ScoredTable,
    n_clusters: int,
    random: Random,
) -> np.ndarray:
    """Each relation's share, by how alike its ends are in the features and in their communities."""
    n_edges = np.array([graph.nnz // 2 for graph in relations])
    alone = n_edges >= min(MIN_EDGES, len(table.features) / 2)
    groups = list(compress(relations, alone))
    if not alone.all():
        groups.append(_sum_graphs(list(compress(relations, ~alone))))
    graphs = [Sparse.from_scipy(graph, random.device, share=True) for graph in groups]
    leading = table.features[:, : 2 * n_clusters].contiguous()
    by_features = np.array(
        [measure_assortativity(graph, leading, table.observed) for graph in graphs]
    )
    # Any edges agree with the eigenvectors that were fitted to them, so other edges are measured.
    codes, everyone = random.integers(2**30, len(leading)), torch.ones_like(table.observed)
    n_vectors = min(n_clusters, MAX_EXACT_CLUSTERS)
    vectors = compute_graph_spectrum(split_edges(even_blend, codes)[0], n_vectors, 1.0, random, 4)[
        1
    ]
    # Squared correlations would let the stronger relation hide what only the other one separates.
    by_communities = np.sqrt(
        [measure_assortativity(split_edges(graph, codes)[1], vectors, everyone) for graph in graphs]
    )
    merits, fraction = np.zeros(len(groups)), TUNING.community_fraction
    for share, part in ((1 - fraction, by_features), (fraction, by_communities)):
        merits += share * part / (part.sum() or 1)
    merits = merits[np.where(alone, alone.cumsum() - 1, -1)] * (n_edges > 0)
    if not merits.any():
        merits = (n_edges > 0).astype(float)
    return merits / merits.sum()


@dataclass(frozen=True, kw_only=True)
class EdgeModel:
    """How a fit read its edges, so that new edges are read alike."""

    names: list[Any]
    units: list[float]
    weights: np.ndarray
    scales: np.ndarray | None = None  # those of the Blend
    blend_unit: float = 1.0
    tempered: bool = True

    @classmethod
    def from_relations(
        cls, names: list[Any], units: list[float], weights: np.ndarray, blended: Blend | None
    ) -> EdgeModel:
        if blended is None:
            # New rows may have edges of any kind, although the fitted rows had none.
            return cls(names=[0], units=[1.0], weights=np.ones(1))
        return cls(
            names=names,
            units=units,
            weights=weights,
            scales=blended.scales,
            blend_unit=blended.unit,
        )

    def read_edges(self, edges: NewEdges) -> tuple[sp.csr_array | None, sp.csr_array | None]:
        """One graph among the new rows and one to the fitted rows. Each is None without edges."""
        used = np.flatnonzero(self.weights)
        among, to_fitted = (
            [] if part is None else [align_relations(part, self.names)[r] for r in used]
            for part in edges
        )
        units = [self.units[r] for r in used]
        among = [symmetrize_weights(graph) for graph in among]
        among = [prune_and_clip_weights(graph) if self.tempered else graph for graph in among]
        # Beside edges into the fitted graph, those among new rows must be in that graph's units.
        own_units = units if to_fitted else list(map(compute_mean_weight, among))
        among = list(map(rescale_weights, among, own_units))
        to_fitted = list(map(rescale_weights, to_fitted, units))
        if self.scales is not None and to_fitted:
            degrees = sum(np.stack([g.sum(1) for g in part]) for part in (among, to_fitted) if part)
            scales = compute_degree_scales(np.asarray(degrees))
            weights = self.weights[used] / self.blend_unit
            among = among and [_sum_scaled_graphs(among, weights, scales, scales)]
            to_fitted = [_sum_scaled_graphs(to_fitted, weights, scales, self.scales)]
        elif among:
            among = [blend_relations(among, self.weights[used]).graph]
        first, second = (p[0] if p and p[0].data.any() else None for p in (among, to_fitted))
        return first, second

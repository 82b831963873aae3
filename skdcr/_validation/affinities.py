"""Precomputed similarity matrices as neighbour graphs."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from .weights import (
    compute_mean_weight,
    keep_largest_per_row,
    reject_distances,
    rescale_weights,
    symmetrize_weights,
)


def build_strongest_graph(affinity: sp.csr_array, k: int) -> sp.csr_array:
    """A square matrix as an undirected graph of its rows' ``k`` largest entries."""
    graph = symmetrize_weights(keep_largest_per_row(symmetrize_weights(affinity), k))
    return rescale_weights(graph, compute_mean_weight(graph))


def read_precomputed_views(affinities: list[sp.csr_array], k: int) -> list[sp.csr_array]:
    """Check the views that are to be fitted, and make each a :func:`build_strongest_graph`."""
    graphs = []
    for position, affinity in enumerate(affinities):
        if affinity.shape[0] != affinity.shape[1]:
            raise ValueError(
                f"With affinity='precomputed' each view must be square, but view {position} "
                f"has shape {affinity.shape}. In a search, pass the views as skdcr.Views([...])."
            )
        reject_distances(affinity, f"view {position}")
        graphs.append(build_strongest_graph(affinity, k))
    if not any(graph.nnz for graph in graphs):
        raise ValueError("The precomputed graphs have no edges.")
    return graphs


def select_strongest_affinities(
    affinities: list[sp.csr_array], k: int, first_row: int
) -> list[sp.csr_array]:
    """Each new sample's ``k`` strongest links to the fitted samples."""
    links = [keep_largest_per_row(affinity, k) for affinity in affinities]
    unlinked = np.flatnonzero(sum(np.diff(link.indptr) for link in links) == 0)
    if len(unlinked):
        raise ValueError(
            f"Row {first_row + unlinked[0]} has no similarity to any fitted sample, so nothing "
            "says where it belongs. Drop it."
        )
    return links

"""How alike the two ends of an edge are. It needs no partition, so none can bias it."""

from __future__ import annotations

import torch
from torch import Tensor

from .._backend.linalg import compute_eigenpairs, compute_paired_distances, normalize_rows
from .._backend.random import sample_tensor_rows
from .._backend.sparse import Sparse, invert_nonzero

# Standard errors by which a correlation must exceed the largest that chance usually gives.
SIGNIFICANCE = 4.0

_TESTED_ROWS, _RANKED_ROWS, _DEGREE_FACTOR = 64, 2048, 5.0


def _compute_edge_correlations(
    graph: Sparse, values: Tensor, observed: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The columns' correlations between the ends of an edge and within a row, and their error.

    Edges are normalised by the degrees of their ends, so that hubs do not decide.
    """
    present = observed.to(values.dtype)
    links = graph.scale_entries(present, present).normalize_symmetrically()
    degrees = links.sum_rows()[:, None]
    scale = invert_nonzero(degrees.sum())
    # Rows of one length keep a few far rows from deciding.
    rows = normalize_rows(values * invert_nonzero(values.std(0, correction=0)))
    rows = (rows - degrees.T @ rows * scale) * present[:, None]
    rows *= invert_nonzero((degrees.T @ rows.square() * scale).sqrt())
    error = torch.linalg.vector_norm(links.values) * scale
    return rows.T @ (links @ rows) * scale, rows.T @ (degrees * rows) * scale, error


def measure_assortativity(graph: Sparse, values: Tensor, observed: Tensor) -> float:
    """The sum of the squared correlations, beyond chance, between linked rows of ``values``.

    There is one correlation for each direction in the columns.
    """
    across, _, error = _compute_edge_correlations(graph, values, observed)
    # The spectrum of symmetric noise ends at twice its error times the root of its size.
    by_chance = error * (2 * values.shape[1] ** 0.5 + SIGNIFICANCE)
    correlations = compute_eigenpairs(across)[0].clamp(min=0)
    return float((correlations.square() - by_chance**2).clamp(min=0).sum())


def is_assortative(graph: Sparse, values: Tensor, observed: Tensor) -> bool:
    """Whether linked rows are alike beyond chance, in all the columns together."""
    across, within, error = _compute_edge_correlations(graph, values, observed)
    by_chance = error * 2**0.5 * torch.linalg.matrix_norm(within)
    return bool(across.diagonal().sum() > (SIGNIFICANCE - 1) * by_chance)


def is_neighbor_graph(graph: Sparse, features: Tensor) -> bool:
    """Whether most edges join a row to one of its nearest rows, as if built from the features.

    Such a graph has communities even if the features are noise, so it is no evidence of clusters.
    """
    rows = sample_tensor_rows(features, _TESTED_ROWS)
    links, others = graph.take_rows(rows), features[sample_tensor_rows(features, _RANKED_ROWS)]
    # The graph may have been built under another scaling, so allow for several times the degree.
    fractions = (_DEGREE_FACTOR * links.indptr.diff().float() / len(features)).clamp(max=0.25)
    ranks = (fractions * len(others)).long().clamp(1, len(others) - 1)
    radii = torch.cdist(features[rows], others).sort().values.gather(1, ranks[:, None])[:, 0]
    lengths = compute_paired_distances(features, rows[links.rows], links.indices).sqrt()
    return bool(2 * (lengths < radii[links.rows]).sum() > links.nnz)


def split_edges(graph: Sparse, codes: Tensor) -> tuple[Sparse, Sparse]:
    """Four fifths of the edges and the other fifth, given a random 30-bit code for each node.

    A pair of nodes falls in the same part in both directions, and in every graph.
    """
    held_out = (codes[graph.rows] * codes[graph.indices] >> 20) % 5 == 0
    return graph.select(~held_out), graph.select(held_out)

"""Recovering a graph that cross-validation split by rows alone.

scikit-learn indexes a ``fit`` argument by row, and does not say which rows it took.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .graph import Graph
from .ids import Ids, are_ids_equal


class Fold(NamedTuple):
    """The rows ``start:stop`` that cross-validation held out of ``total``."""

    start: int
    stop: int
    total: int

    def select_training_rows(self) -> np.ndarray:
        return np.r_[: self.start, self.stop : self.total]


def extract_square_block(weights: sp.csr_array) -> tuple[sp.csr_array, Fold | None]:
    """The square block of a matrix that ``KFold`` may have cut down to its training rows.

    scikit-learn does not say which rows those are, but only the right guess leaves an
    undirected graph symmetric.
    """
    n, total = weights.shape
    if n == total:
        return weights, None
    size = total - n
    starts = set()
    for n_splits in range(max(2, total // (size + 1)), min(total, total // max(size - 1, 1)) + 1):
        sizes = total // n_splits + (np.arange(n_splits) < total % n_splits)
        starts |= set((np.cumsum(sizes) - sizes)[sizes == size].tolist())
        if len(starts) > 100:
            raise build_slice_error(weights)
    found = []
    for start in sorted(starts):
        fold = Fold(start, start + size, total)
        block = weights[:, fold.select_training_rows()]
        if not (block != block.T).nnz:
            found.append((block, fold))
    if not found or any((block != found[0][0]).nnz for block, _ in found):
        raise build_slice_error(weights)
    return found[0]


def build_slice_error(weights: sp.csr_array) -> ValueError:
    return ValueError(
        f"adjacency has shape {weights.shape} and is not square. If cross-validation sliced its "
        "rows, pass skdcr.Graph(adjacency), which slices the columns too. Edges from new rows "
        "into the fitted graph go in adjacency_to_fitted."
    )


def is_neighbor_list(data: Any) -> bool:
    """Whether ``data`` is ``[graph[node] for node in rows]``, as a split networkx graph is."""
    return isinstance(data, list) and bool(data) and type(data[0]).__module__.startswith("networkx")


def from_neighbor_list(neighbors: list[Mapping[Any, Any]], rows: Ids | None) -> Graph:
    """The graph among the nodes whose ``neighbors`` these are.

    An undirected edge has one attribute dict for both of its ends, so the edges among these nodes
    are those whose dict occurs twice.
    """
    n = len(neighbors)
    met: dict[int, tuple[int, int]] = {}
    edges, nodes = [], np.full(len(neighbors), -1)
    entries = [
        (row, node, data)
        for row, around in enumerate(neighbors)
        for node, link in around.items()
        for data in ([link] if isinstance(link, dict) else link.values())
    ]
    for row, node, data in entries:
        if id(data) in met:
            other, nodes[row] = met[id(data)]
            nodes[other] = node
            edges.append((row, other, float(data.get("weight", 1))))
        met[id(data)] = row, node
    linked = nodes >= 0
    is_whole = all(node in range(n) for _, node, _ in entries)
    if is_whole and are_ids_equal(nodes[linked], np.flatnonzero(linked)):
        edges = [(row, node, float(data.get("weight", 1))) for row, node, data in entries]
        return Graph._from_relations(Graph.from_edges(edges, n).relations, Ids(np.arange(n)))
    if not edges or not (rows is None or are_ids_equal(rows.values[linked], nodes[linked])):
        raise ValueError(
            "Cross-validation split a networkx graph that is directed, or whose nodes are not the "
            "rows of X in order. Pass skdcr.Graph.from_networkx(graph) instead."
        )
    return Graph.from_edges(edges, n)

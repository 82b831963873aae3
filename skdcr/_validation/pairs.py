"""Pairs of rows that belong together or apart, given by id or by position."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._warnings import warn_caller
from .adjacency import read_graph
from .graph import Graph
from .ids import Ids, describe_near_matches, find_id_indices, to_id_array, to_list
from .matrices import from_torch, is_frame
from .schema import Rows


class Answers(NamedTuple):
    """Distinct pairs of rows, each with whether the user put them in one cluster."""

    pairs: np.ndarray  # (2, n_pairs) row positions
    is_linked: np.ndarray

    def select_rows(self, is_kept: np.ndarray) -> Answers | None:
        """The pairs of rows that a mask keeps, with their new positions."""
        is_used = is_kept[self.pairs].all(0)
        positions = (is_kept.cumsum() - 1)[self.pairs[:, is_used]]
        return Answers(positions, self.is_linked[is_used]) if is_used.any() else None


def read_answers(must_link: Any, cannot_link: Any, rows: Rows) -> Answers | None:
    """The pairs that were passed to ``fit``."""
    if must_link is None and cannot_link is None:
        return None
    rows.require_pairable(must_link, "must_link")
    rows.require_pairable(cannot_link, "cannot_link")
    return locate_answers(
        must_link, cannot_link, get_distinct_ids(rows.schema.ids or rows.ids), rows.n_rows
    )


def get_distinct_ids(ids: Ids | None) -> Ids | None:
    """An index with repeats, as concatenating tables leaves, cannot name a row."""
    return ids if ids is not None and len(set(ids.values.tolist())) == len(ids) else None


def locate_answers(
    must_link: Any, cannot_link: Any, ids: Ids | None, n_rows: int
) -> Answers | None:
    """None if there is no pair. Order and repetition within a list have no effect."""
    linked = _read_pairs(must_link, "must_link", ids, n_rows)
    apart = _read_pairs(cannot_link, "cannot_link", ids, n_rows)
    if (is_loop := apart[0] == apart[1]).any():
        raise ValueError(
            f"cannot_link pairs the row at position {apart[0, is_loop][0]} with itself."
        )
    linked = linked[:, linked[0] != linked[1]]
    pairs = np.concatenate([linked, apart], 1)
    return Answers(pairs, np.arange(pairs.shape[1]) < linked.shape[1]) if pairs.size else None


def _read_pairs(pairs: Any, name: str, ids: Ids | None, n_rows: int) -> np.ndarray:
    if isinstance(pairs, Graph):
        graphs = read_graph(pairs, ids, n_rows)[0].relations.values()
        positions = np.concatenate([np.stack(graph.nonzero()) for graph in graphs], 1)
    else:
        endpoints = _read_endpoints([] if pairs is None else pairs, name)
        positions = _locate_endpoints(endpoints, name, ids, n_rows).reshape(-1, 2).T
    positions = np.sort(positions[:, (positions >= 0).all(0)].astype(np.int64), axis=0)
    return np.unique(positions, axis=1)


def _read_endpoints(pairs: Any, name: str) -> np.ndarray:
    """Both rows of each pair, interleaved."""
    message = f"{name} must be a list of pairs of rows, such as [(0, 5), (2, 7)], or a skdcr.Graph."
    pairs = pairs.to_numpy() if is_frame(pairs) else from_torch(pairs)
    if np.isscalar(pairs) or sp.issparse(pairs) or isinstance(pairs, dict):
        raise ValueError(message)
    items = to_list(pairs)
    for pair in items:
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"{message} It holds {pair!r:.60}.")
    return to_id_array([row for pair in items for row in pair])


def _locate_endpoints(endpoints: np.ndarray, name: str, ids: Ids | None, n_rows: int) -> np.ndarray:
    """Each endpoint's position, or -1 for an id that a cross-validation fold may lack."""
    if not len(endpoints):
        return endpoints
    are_integers = endpoints.dtype.kind == "i"
    if ids is not None:
        indices = find_id_indices(endpoints, ids.values)
        if not are_integers or ids.values.dtype.kind == "i" or indices.max() >= 0:
            _report_unknown_ids(endpoints, indices, name, ids)
            return indices
    if not are_integers:
        raise ValueError(
            f"{name} holds {endpoints[:2].tolist()}, but X has no distinct ids, so it takes "
            "integer row positions. In a Pipeline, set_output(transform='pandas') keeps the index."
        )
    if len(outside := endpoints[(endpoints < 0) | (endpoints >= n_rows)]):
        raise ValueError(
            f"{name} holds position {outside[0]}, but X has {n_rows} rows. Cross-validation does "
            "not renumber positions: use cv=WholeData(), or pass "
            f"{name}=Graph.from_edges(pairs, nodes=range(n_rows))."
        )
    return endpoints


def _report_unknown_ids(endpoints: np.ndarray, indices: np.ndarray, name: str, ids: Ids) -> None:
    if not (unknown := endpoints[indices < 0].tolist()):
        return
    message = f"{name} holds ids that the index of X lacks: {unknown[:5]}. "
    if cause := describe_near_matches(unknown, ids.values):
        raise ValueError(message + cause)
    if indices.max() < 0 and endpoints.dtype.kind == "i" and not ids.may_be_row_numbers:
        raise ValueError(message + "X has integer ids, so integers are not read as positions.")
    warn_caller(message + "Those pairs are ignored.")

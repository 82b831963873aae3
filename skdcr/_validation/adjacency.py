"""Matching any form of graph to the rows of X, and to the fitted rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .folds import (
    Fold,
    build_slice_error,
    extract_square_block,
    from_neighbor_list,
    is_neighbor_list,
)
from .graph import Graph, is_networkx, is_relation_list, reorder_columns
from .ids import (
    Ids,
    describe_near_matches,
    find_id_indices,
    get_index_ids,
    locate_rows,
    match_rows,
    to_id_array,
)
from .weights import as_weights, symmetrize_weights


def is_graph_like(data: Any, n_samples: int) -> bool:
    square = n_samples > 1 and tuple(getattr(data, "shape", ())) == (n_samples, n_samples)
    return square or is_networkx(data) or is_relation_list(data)


def split_featureless(X: Any, adjacency: Any) -> tuple[Any, Any]:
    """Move a graph that was passed as ``X`` to ``adjacency``."""
    graphs = list(X.values()) if type(X) is dict else X
    first = graphs[0] if isinstance(graphs, list | tuple) and graphs else X
    if not (isinstance(first, Graph) or is_networkx(first)):
        return X, adjacency
    if adjacency is not None:
        raise ValueError(
            "X is a graph and adjacency is given too. Pass the features, or None, as X."
        )
    return None, X


def _is_matrix(adjacency: Any) -> bool:
    return not (
        isinstance(adjacency, Graph) or is_networkx(adjacency) or is_relation_list(adjacency)
    )


def read_graph(adjacency: Any, rows: Ids | None, n_rows: int) -> tuple[Graph, Fold | None]:
    """The graph among the rows of X in their order, and the fold that was cut from it, if any."""
    fold = None
    if is_neighbor_list(adjacency):
        adjacency = from_neighbor_list(adjacency, rows)
    elif _is_matrix(adjacency) and len(set(getattr(adjacency, "shape", ()))) > 1:
        adjacency, fold = _extract_split_block(adjacency, rows, n_rows)
    graph = Graph(adjacency)._reorder_nodes(rows)
    if len(graph) != n_rows:
        raise _build_shape_error(graph.shape, n_rows, is_relation_list(adjacency))
    return graph, fold


def _build_shape_error(shape: tuple[int, ...], n_rows: int, several: bool = False) -> ValueError:
    advice = (
        "Cross-validation does not split a list of graphs: pass skdcr.Graph([...]) instead."
        if several
        else "For a list of edges or an edge_index, use Graph.from_edges."
    )
    return ValueError(
        f"adjacency has shape {shape}, but X has {n_rows} rows, so it must be "
        f"({n_rows}, {n_rows}). {advice}"
    )


def _extract_split_block(matrix: Any, rows: Ids | None, n_rows: int) -> tuple[Graph, Fold | None]:
    """The square part of a matrix that kept all its columns when it was split."""
    weights, ids = as_weights(matrix, "adjacency"), get_index_ids(matrix)
    if weights.shape[0] != n_rows or weights.shape[1] < n_rows:
        raise _build_shape_error(weights.shape, n_rows)
    if (
        ids is None
        or (columns := find_id_indices(ids.values, to_id_array(matrix.columns))).min() < 0
    ):
        block, fold = extract_square_block(weights)
        return Graph(block), fold
    whole = Ids(to_id_array(matrix.columns), ids.name)
    found = locate_rows(rows, whole, ("X", "adjacency"), taken=columns)
    order = np.arange(n_rows) if found is None else find_id_indices(found, columns)
    if order.min() < 0:
        raise build_slice_error(weights)
    return Graph(weights[order][:, columns[order]]), None


def extract_held_out_block(adjacency: Any, fold: Fold | None) -> Any:
    """The square part of the plain matrix that cross-validation hands to ``score``."""
    if fold is None or not _is_matrix(adjacency) or is_neighbor_list(adjacency):
        return adjacency
    weights = as_weights(adjacency, "adjacency")
    if weights.shape == (fold.stop - fold.start, fold.total):
        block = weights[:, fold.start : fold.stop]
        # With two folds, the training rows have this shape too.
        if not (block != block.T).nnz:
            return block
    return adjacency


class NewEdges(NamedTuple):
    """The edges of rows that are being placed, with one matrix for each relation."""

    among: dict[Any, sp.csr_array] | None
    to_fitted: dict[Any, sp.csr_array] | None


def read_new_edges(
    adjacency: Any,
    to_fitted: Any,
    rows: Ids | None,
    n_rows: int,
    *,
    fitted_ids: Ids | None,
    n_fitted: int,
    featureless: bool,
) -> NewEdges:
    """The edges among the rows of X, and those from them to the fitted rows."""
    among, fitted = None, fitted_ids or Ids(np.arange(n_fitted))
    if adjacency is not None:
        shape: tuple[int, ...] = getattr(adjacency, "shape", ())
        if _is_matrix(adjacency) and len(set(shape)) > 1:
            raise (
                build_slice_error(adjacency)
                if shape[0] == n_rows
                else _build_shape_error(shape, n_rows)
            )
        if not is_neighbor_list(adjacency):
            graph = Graph(adjacency)
            if to_fitted is None and _has_fitted_rows(graph, rows, n_rows, fitted_ids, featureless):
                return _split_covering_graph(graph, rows, n_rows, fitted_ids)
            adjacency = graph
        among = read_graph(adjacency, rows, n_rows)[0].relations
    if to_fitted is None:
        return NewEdges(among, None)
    if not is_relation_list(to_fitted):
        to_fitted = [to_fitted]
    named = to_fitted.items() if isinstance(to_fitted, Mapping) else enumerate(to_fitted)
    name = "adjacency_to_fitted"
    links = {kind: read_fitted_links(part, name, rows, n_rows, fitted) for kind, part in named}
    return NewEdges(among, links)


def read_fitted_links(
    matrix: Any, name: str, rows: Ids | None, n_rows: int, fitted: Ids
) -> sp.csr_array:
    """A matrix with a row for each row of X and a column for each fitted row, in their orders."""
    weights = as_weights(matrix, name)
    if hasattr(matrix, "iloc"):
        advice = f"Give {name} one row for each row of X."
        if (found := match_rows(rows, get_index_ids(matrix), ("X", name), advice)) is not None:
            weights = weights[found]
        columns = find_id_indices(to_id_array(matrix.columns), fitted.values)
        if weights.shape[1] < len(fitted) and columns.min() >= 0 and not fitted.is_default:
            # A table made from an edge list lacks the fitted rows that have no new edge.
            parts = weights.data, columns[weights.indices], weights.indptr
            weights = sp.csr_array(parts, shape=(weights.shape[0], len(fitted))).sorted_indices()
        else:
            weights = reorder_columns(weights, matrix, fitted, "the fitted rows")
    if weights.shape != (n_rows, len(fitted)):
        raise ValueError(
            f"{name} has shape {weights.shape}, but needs a row for each row of X and a column for "
            f"each fitted row: {(n_rows, len(fitted))}."
        )
    return weights


def _has_fitted_rows(
    graph: Graph, rows: Ids | None, n_rows: int, fitted: Ids | None, featureless: bool
) -> bool:
    if len(graph) > n_rows:
        # Without ids, the nodes are numbered, and X must say which of the numbers it holds.
        return graph._ids is not None or (
            rows is not None and not rows.is_default and rows.values.dtype.kind == "i"
        )
    if not featureless or fitted is None or graph._ids is None or graph._ids.is_default:
        return False
    is_fitted = find_id_indices(graph._ids.values, fitted.values) >= 0
    return bool(is_fitted.any() and not is_fitted.all())


def _split_covering_graph(
    graph: Graph, rows: Ids | None, n_rows: int, fitted: Ids | None
) -> NewEdges:
    """Read both kinds of edge from a graph that covers the rows of X and fitted rows."""
    if fitted is None:
        raise ValueError(
            f"The graph has {len(graph)} nodes for the {n_rows} rows of X, but the model does not "
            "know which of them it was fitted on. Fit on a DataFrame or a Graph with ids, or pass "
            "the edges to the fitted rows as adjacency_to_fitted."
        )
    ids = graph._ids or Ids(np.arange(len(graph)))
    nodes = ids.values
    old = find_id_indices(fitted.values, nodes)
    if old.max() < 0:
        raise ValueError(
            f"The graph has {len(graph)} nodes for the {n_rows} rows of X, and none is a fitted "
            f"row: its ids start with {nodes[:3].tolist()}, and the fitted ids with "
            f"{fitted.values[:3].tolist()}. "
            + (
                describe_near_matches(fitted.values[:100].tolist(), nodes)
                or "Fit on a DataFrame or a Graph with ids, or pass graph.loc[X.index]."
            )
        )
    new = _locate_new_nodes(ids, rows, n_rows, np.delete(np.arange(len(graph)), old[old >= 0]))
    present = np.flatnonzero(old >= 0)
    ones = np.ones(len(present), np.float32)
    to_columns = sp.csr_array((ones, (old[present], present)), shape=(len(graph), len(fitted)))
    # An edge to a row that is both fitted and in X counts once, as an edge to a fitted row.
    unfitted = sp.diags_array((~np.isin(new, old)).astype(np.float32))
    links = {kind: symmetrize_weights(matrix)[new] for kind, matrix in graph.relations.items()}
    return NewEdges(
        {kind: (unfitted @ part[:, new] @ unfitted).tocsr() for kind, part in links.items()},
        {kind: part @ to_columns for kind, part in links.items()},
    )


def _locate_new_nodes(
    nodes: Ids, rows: Ids | None, n_rows: int, unfitted: np.ndarray
) -> np.ndarray:
    """The position among ``nodes`` of each row of X."""
    if rows is None or rows.is_default:
        if len(unfitted) == n_rows and nodes.order != "arbitrary":
            return unfitted
        if rows is None or not np.array_equal(nodes.values[:n_rows], rows.values):
            raise ValueError(
                f"X has no ids, and its {n_rows} rows are not the graph's {len(unfitted)} nodes "
                "that were not fitted, in order. Index X by id, as in X.set_index('id')."
            )
    found = locate_rows(rows, nodes, ("X", "the graph"))
    if found is None:
        return np.arange(n_rows)
    if absent := rows.values[found < 0].tolist():
        raise ValueError(
            f"{len(absent)} ids of X are not in the graph: {absent[:5]}. "
            + (
                describe_near_matches(absent, nodes.values)
                or "Add them to its nodes, with or without edges."
            )
        )
    return found


def align_relations(relations: dict[Any, sp.csr_array], names: list[Any]) -> list[sp.csr_array]:
    """One matrix for each of the fitted relations ``names``, empty where there is none."""
    matrices = list(relations.values())
    if list(relations) == list(range(len(names))):
        return matrices
    if names == [0]:
        return [sum(matrices[1:], matrices[0])]
    if not any(matrix.nnz for matrix in matrices):
        return matrices[:1] * len(names)
    unnamed = list(relations) == list(range(len(relations)))
    if unnamed or not set(relations) <= set(names):
        given = (
            f"{len(relations)} without names" if unnamed else list(set(relations) - set(names))[:5]
        )
        raise ValueError(
            f"The model was fitted on the {len(names)} relations {names[:5]}, but got {given}. "
            "Pass one graph for each of them, or a Graph built with the same relation=."
        )
    return [relations.get(name, sp.csr_array(matrices[0].shape)) for name in names]

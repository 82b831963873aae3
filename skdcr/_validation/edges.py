"""Reading lists and tables of edges."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import torch

from .._warnings import warn_caller
from .ids import describe_near_matches, find_id_indices, is_null, to_id_array, to_list
from .matrices import from_torch, is_frame, materialize_input

_END_NAMES = (("source", "src", "from"), ("target", "dst", "to"))
_WEIGHT_NAMES = ("weight", "weights")


class EdgeList(NamedTuple):
    """One entry for each edge."""

    ends: list[np.ndarray]
    weights: np.ndarray
    kinds: np.ndarray | None
    rows: np.ndarray  # each edge's position in what the user gave

    def take(self, kept: np.ndarray) -> EdgeList:
        kinds = None if self.kinds is None else self.kinds[kept]
        return EdgeList(
            [end[kept] for end in self.ends], self.weights[kept], kinds, self.rows[kept]
        )

    def describe(self, edge: int) -> str:
        first, second = (end[edge : edge + 1].tolist()[0] for end in self.ends)
        return f"Row {self.rows[edge]} of the edges ({first!r} to {second!r})"


def read_edges(edges: Any, source: Any, target: Any, weights: Any, relation: Any) -> EdgeList:
    """The arguments are those of :meth:`Graph.from_edges`."""
    edges = edges if isinstance(edges, torch.Tensor) else materialize_input(edges)
    if is_frame(edges):
        ends, weights, relation = _read_table_columns(edges, source, target, weights, relation)
    elif hasattr(edges, "shape"):
        ends = _read_array_columns(edges)
    else:
        ends, weights = _read_tuple_columns(edges, weights)
    ends = [to_id_array(end) for end in ends]
    n = len(ends[0])
    values = np.ones(n) if weights is None or weights is False else np.asarray(from_torch(weights))
    kinds = None if relation is None else to_id_array(from_torch(relation))
    for name, column in (("weights", values), ("relation", kinds)):
        if column is not None and column.shape != (n,):
            raise ValueError(f"Got {n} edges, but {name} of shape {column.shape}.")
    return EdgeList(ends, values, kinds, np.arange(n))


def _find_nulls(values: np.ndarray) -> np.ndarray:
    if values.dtype != object:
        return np.zeros(len(values), bool)
    # Testing only the distinct values is several times quicker.
    items = values.tolist()
    nulls = {value for value in set(items) if is_null(value)}
    return (
        np.array([item in nulls for item in items], bool) if nulls else np.zeros(len(items), bool)
    )


def list_endpoint_ids(edges: EdgeList) -> np.ndarray:
    """The ids that the edges name."""
    if all(end.dtype != object for end in edges.ends):
        return np.union1d(*edges.ends)
    named = dict.fromkeys(edges.ends[0].tolist() + edges.ends[1].tolist())
    return to_id_array([node for node in named if not is_null(node)])


def index_edges(edges: EdgeList, nodes: np.ndarray, on_unknown: str) -> EdgeList:
    """The edges with positions in ``nodes`` for ends, checked, and without blank rows."""
    positions = [find_id_indices(end, nodes) for end in edges.ends]
    known = (positions[0] >= 0) & (positions[1] >= 0)
    if not known.all():
        filled = np.ones(len(known), bool)
        filled[~known] = ~(_find_nulls(edges.ends[0][~known]) & _find_nulls(edges.ends[1][~known]))
        if (filled & ~known).any():
            _check_unknown(
                edges.take(filled), [position[filled] for position in positions], nodes, on_unknown
            )
        edges, positions = edges.take(known), [position[known] for position in positions]
    if edges.kinds is not None and (blank := _find_nulls(edges.kinds)).any():
        raise ValueError(
            f"{edges.describe(int(blank.argmax()))} has no relation. Fill the {blank.sum()} blanks "
            "with a name such as 'other', or drop those rows."
        )
    return edges._replace(ends=positions, weights=_validate_weights(edges))


def _check_unknown(
    edges: EdgeList, positions: list[np.ndarray], nodes: np.ndarray, on_unknown: str
) -> None:
    missing = [
        end[position < 0].tolist() for end, position in zip(edges.ends, positions, strict=True)
    ]
    unknown = [node for node in dict.fromkeys(missing[0] + missing[1]) if not is_null(node)]
    lost = (positions[0] < 0) | (positions[1] < 0)
    # Dropping edges over a difference in spelling is never what the user meant.
    advice = describe_near_matches(unknown, nodes)
    named_count = np.count_nonzero(np.bincount(np.concatenate(positions) + 1)[1:])
    # The edges of a subset mostly leave it, but they still name most of its nodes.
    if advice is None and 2 * lost.sum() > len(lost) > 2 and 2 * named_count < len(nodes):
        advice = (
            f"That is {lost.sum()} of the {len(lost)} edges, and they name only {named_count} "
            f"of the {len(nodes)} nodes. The edges may use other ids than nodes, which starts with "
            f"{nodes[:3].tolist()}."
        )
        if on_unknown == "drop" and named_count:
            return warn_caller(f"Dropped the edges with an unknown end. {advice}")
    if advice is None and on_unknown == "drop":
        return
    if not unknown:
        raise ValueError(
            f"{edges.describe(int(lost.argmax()))} lacks one end. Drop such rows, or pass "
            "on_unknown='drop'."
        )
    raise ValueError(
        f"{len(unknown)} ids in the edges are not in nodes: {unknown[:5]}. "
        + (advice or "Add them to nodes, or pass on_unknown='drop'.")
    )


def _validate_weights(edges: EdgeList) -> np.ndarray:
    def parse_weight(value: Any) -> float:
        try:
            return float(value)
        except (TypeError, ValueError):
            return np.nan

    given = edges.weights
    weights = np.asarray(
        given if given.dtype.kind in "biuf" else list(map(parse_weight, given)), float
    )
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        advice = (
            "Weights are similarities: drop or clip negative ones."
            if weights[bad[0]] < 0
            else "Weights must be finite numbers: fill in a blank or NaN, with 0 for no edge."
        )
        raise ValueError(
            f"{edges.describe(int(bad[0]))} has the weight {given[bad[:1]].tolist()[0]!r}, and "
            f"{len(bad) - 1} more rows have a bad weight. {advice}"
        )
    return weights


def _read_table_columns(
    table: Any, source: Any, target: Any, weights: Any, relation: Any
) -> tuple[list[Any], Any, Any]:
    """The two end columns, the weights and the kinds."""
    frame = nw.from_native(table, eager_only=True)
    names = list(frame.columns)
    plain = {name: str(name).strip(" \t\xa0\ufeff").casefold() for name in names}

    def is_name(argument: Any) -> bool:
        return isinstance(argument, str | Integral) and not isinstance(argument, bool)

    def list_unused_columns() -> list[Hashable]:
        used = [name for name in (source, target, weights, relation) if is_name(name)]
        return [name for name in names if name not in used]

    def find_column(usual: tuple[str, ...]) -> Hashable | None:
        return next(
            (name for word in usual for name in list_unused_columns() if plain[name] == word), None
        )

    for name in (source, target, weights, relation):
        if is_name(name) and name not in names:
            raise ValueError(f"The edge table has no column {name!r}; it has {names}.")
    weights = find_column(_WEIGHT_NAMES) if weights is None else weights
    source = find_column(_END_NAMES[0]) if source is None else source
    target = find_column(_END_NAMES[1]) if target is None else target
    if len(rest := list_unused_columns()) == [source, target].count(None):
        source, target = (rest.pop(0) if end is None else end for end in (source, target))
    if source is None or target is None:
        raise ValueError(
            f"It is not certain which of the columns {names} hold the ends of the edges. Name "
            "them with source= and target=."
        )
    numeric = [
        name
        for name in list_unused_columns()
        if frame.schema[name].is_numeric() and not frame.get_column(name).is_null().all()
    ]
    if weights is None and numeric:
        warn_caller(
            f"Every edge weighs 1, and the numeric columns {numeric} were not used. Pass "
            f"weights={numeric[0]!r} to use one, or weights=False to silence this."
        )
    columns = [
        table[name] if is_name(name) else name for name in (source, target, weights, relation)
    ]
    return columns[:2], columns[2], columns[3]


def _read_array_columns(edges: Any) -> list[Any]:
    array = from_torch(edges)
    if array.ndim != 2 or 2 not in array.shape:
        raise ValueError(
            f"edges must have shape (n_edges, 2) or (2, n_edges), got {array.shape}. Pass any "
            "weights as weights=."
        )
    # A tensor is an edge_index by convention. An array has none.
    if array.shape == (2, 2) and not isinstance(edges, torch.Tensor) and array[0, 1] != array[1, 0]:
        raise ValueError(
            "A 2 x 2 array may hold its edges in rows or in columns. Pass a list of pairs."
        )
    return list(array if array.shape[0] == 2 else array.T)


def _read_tuple_columns(edges: Any, weights: Any) -> tuple[list[Any], Any]:
    # A networkx view yields a multigraph's edge keys as third items, unless it is called.
    items = [tuple(edge) for edge in (edges() if callable(edges) else edges)]
    if getattr(edges, "keys", None) is True:
        items = [item[:2] + item[3:] for item in items]
    lengths = {len(item) for item in items}
    if lengths - {2} and (lengths != {3} or not (weights is None or weights is False)):
        raise ValueError(
            "Each edge must be (source, target), or (source, target, weight) without weights=."
        )
    if lengths == {3} and weights is None:
        if _are_edge_keys(items):
            raise ValueError(
                "The third items count 0, 1, ... for each pair, so they are a multigraph's edge "
                "keys and not weights. Use Graph.from_networkx, or pass weights=False."
            )
        thirds = (item[2] for item in items)
        weights = to_id_array([w.get("weight", 1) if isinstance(w, Mapping) else w for w in thirds])
    return [[item[0] for item in items], [item[1] for item in items]], weights


def _are_edge_keys(items: list[tuple[Any, ...]]) -> bool:
    seen: Counter[tuple[Any, ...]] = Counter()
    for item in items:
        if type(item[2]) is not int or item[2] != seen[item[:2]]:
            return False
        seen[item[:2]] += 1
    return True


def read_node_list(nodes: Any) -> np.ndarray:
    if is_frame(nodes) or isinstance(nodes, set | frozenset | str):
        raise TypeError(
            "nodes must list the id of each row of X in order, such as table['id'] or table.index."
        )
    ids = to_id_array(to_list(nodes))
    if (blank := _find_nulls(ids)).any():
        raise ValueError(f"The node id at position {blank.argmax()} is null. Give every row an id.")
    return ids

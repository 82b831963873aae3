"""A graph that knows its nodes' ids, and that scikit-learn can split by node."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, check_scalar

from .annotations import read_groups
from .coordinates import link_nearest_positions
from .directions import link_common_neighbors
from .edges import index_edges, list_endpoint_ids, read_edges, read_node_list
from .ids import (
    Ids,
    as_text,
    find_id_indices,
    get_index_ids,
    match_rows,
    require_distinct,
    to_id_array,
)
from .matrices import as_matrix, sample_positions
from .weights import as_weights, reject_distances

# Each relation takes memory for every node.
MAX_RELATIONS = 1000


class Graph:
    """Edges among the rows of ``X``, with their ids, in a form that cross-validation can split.

    ``graph[rows]`` is the subgraph at those positions, and ``graph.loc[ids]`` the subgraph on those
    ids. Ids that are not integers also work in ``graph[ids]``.

    Parameters
    ----------
    adjacency : matrix of shape (n_nodes, n_nodes), or a list or dict of them
        Finite, non-negative edge weights, as an array, sparse matrix, DataFrame or tensor. A
        DataFrame's labels are the ids. A list or dict holds one matrix or graph for each kind of
        edge. For lists of edges, see :meth:`from_edges`.

    Attributes
    ----------
    relations : dict of scipy.sparse.csr_array
        The weights of each kind of edge, by name or position.

    Examples
    --------
    >>> from skdcr import Graph
    >>> graph = Graph.from_edges([("a", "b"), ("b", "c")], nodes=["c", "b", "a"])
    >>> graph.loc[["c", "b"]].adjacency.toarray()
    array([[0., 0.],
           [1., 0.]])
    """

    relations: dict[Any, sp.csr_array]
    _ids: Ids | None = None
    # Cross-validation takes the same positions of X and of the graph, although their ids may be in
    # different orders. The whole graph and those positions let the ids decide afterwards.
    _split_from: tuple[Graph, np.ndarray] | None = None

    def __init__(self, adjacency: Any) -> None:
        if is_networkx(adjacency):
            adjacency = Graph.from_networkx(adjacency)
        if isinstance(adjacency, Graph):
            self.__dict__.update(vars(adjacency))
        elif is_relation_list(adjacency):
            self.relations, self._ids = _join_relations(adjacency)
        else:
            self.relations, self._ids = (
                {0: _read_square_weights(adjacency)},
                get_index_ids(adjacency),
            )

    @classmethod
    def _from_relations(cls, relations: dict[Any, sp.csr_array], ids: Ids | None) -> Graph:
        graph = cls.__new__(cls)
        graph.relations, graph._ids = relations, ids
        return graph

    @classmethod
    def from_edges(
        cls,
        edges: Any,
        nodes: Iterable[Hashable] | int | None = None,
        *,
        weights: Any = None,
        source: Hashable | None = None,
        target: Hashable | None = None,
        relation: Any = None,
        on_unknown: Literal["error", "drop"] = "error",
    ) -> Graph:
        """Build a graph from a list of edges. Repeated edges add up, and blank rows are skipped.

        Parameters
        ----------
        edges : DataFrame, list of tuples, or array of shape (n_edges, 2) or (2, n_edges)
            The ids at the two ends of each edge. Tuples may hold a weight as a third item.
        nodes : iterable of ids, int or None, default=None
            The id of each row of ``X``, in order. An integer ``n`` means the ids 0 to n - 1. None
            takes the ids that the edges name; ``X`` must then be indexed by id.
        weights : column name, array-like of shape (n_edges,) or False, default=None
            By default a table's column "weight" or "weights", in any case, and otherwise 1. False
            gives every edge the weight 1.
        source, target : column names, default=None
            A table's end columns. By default those named "source" and "target", "src" and "dst"
            or "from" and "to", in any case, or else the only columns that are left.
        relation : column name or array-like of shape (n_edges,), default=None
            The kind of each edge. The estimators weigh each kind by how much it says.
        on_unknown : {"error", "drop"}, default="error"
            What to do with an edge whose end is not in ``nodes``. It is an error in any case if
            no edge names any node, or if an id differs from a node's only in its spelling.

        Returns
        -------
        Graph
        """
        if on_unknown not in ("error", "drop"):
            raise ValueError(f"on_unknown must be 'error' or 'drop', got {on_unknown!r}.")
        listed = read_edges(edges, source, target, weights, relation)
        ids = (
            Ids(list_endpoint_ids(listed), order="arbitrary")
            if nodes is None
            else _read_node_ids(nodes)
        )
        known = np.arange(int(nodes)) if ids is None else ids.values  # type: ignore[arg-type]
        ends, values, kinds, _ = index_edges(listed, known, on_unknown)
        groups = (
            {0: slice(None)} if kinds is None or not len(kinds) else _group_edges_by_kind(kinds)
        )
        shape = (len(known), len(known))
        relations = {
            kind: sp.csr_array((values[rows], (ends[0][rows], ends[1][rows])), shape=shape)
            for kind, rows in groups.items()
        }
        return cls._from_relations(relations, ids)

    @classmethod
    def from_networkx(
        cls,
        graph: Any,
        nodes: Iterable[Hashable] | int | None = None,
        *,
        weight: str | None = "weight",
        relation: str | None = None,
        on_unknown: Literal["error", "drop"] = "error",
    ) -> Graph:
        """Build a graph from a networkx graph of any class.

        Parameters
        ----------
        graph : networkx.Graph
            The graph. An undirected edge is stored in both directions.
        nodes : iterable of ids, int or None, default=None
            The node that each row of ``X`` describes, in order. None takes the graph's own nodes;
            ``X`` must then be indexed by node, unless those are 0, 1, ... in order.
        weight : str or None, default="weight"
            The edge attribute that holds the weights. Edges without it weigh 1.
        relation : str or None, default=None
            The edge attribute that holds each edge's kind.
        on_unknown : {"error", "drop"}, default="error"
            As in :meth:`from_edges`.

        Returns
        -------
        Graph
        """
        edges = list(graph.edges(data=True))
        if not graph.is_directed():
            edges += [(second, first, data) for first, second, data in edges if first != second]
        result = cls.from_edges(
            [edge[:2] for edge in edges],
            list(graph) if nodes is None else nodes,
            weights=to_id_array([data.get(weight, 1.0) for _, _, data in edges]),
            relation=None if relation is None else [data.get(relation) for _, _, data in edges],
            on_unknown=on_unknown,
        )
        if nodes is None:
            result._ids = Ids(to_id_array(list(graph)), order="arbitrary")
        return result

    @classmethod
    def from_coordinates(cls, coords: Any, n_neighbors: int = 6, groups: Any = None) -> Graph:
        """Link each point to its nearest points, such as the spots of a tissue section.

        Parameters
        ----------
        coords : array-like or DataFrame of shape (n_nodes, n_dimensions)
            Positions in a few dimensions with the same unit. A DataFrame's index holds the ids.
        n_neighbors : int, default=6
            The nearest other positions that each point is linked to. Links go both ways and weigh
            1. Where points share a position, each is linked to all points at its own and at those
            positions, or to 16 random ones at a position that has more.
        groups : array-like of shape (n_nodes,), default=None
            The slide or site of each point. Points of different groups are never linked.

        Returns
        -------
        Graph
        """
        check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
        points = check_array(as_matrix(coords, "coords"), dtype=np.float64, input_name="coords")
        n, ids = len(points), get_index_ids(coords)
        codes = np.zeros(n, int) if groups is None else read_groups(groups, ids, n, "groups")[0]
        links = link_nearest_positions(points, codes, int(n_neighbors))
        return cls._from_relations({0: links}, None if ids and ids.is_default else ids)

    def split_directions(self) -> Graph:
        """Return a graph in which out-links and in-links are relations of their own.

        The estimators read a directed graph as undirected, which loses who links to whom. The
        result has three relations for each of this graph's, and the fit weighs them:

        - "links" has the edges themselves.
        - "out" joins nodes that link to the same node, as in bibliographic coupling.
        - "in" joins nodes that the same node links to, as in co-citation.

        Of the nodes that share a neighbour, each is joined to at most six random others.

        Returns
        -------
        Graph
        """
        relations = {}
        for kind, links in self.relations.items():
            parts = {
                "out": link_common_neighbors(links.T.tocsr()),
                "in": link_common_neighbors(links),
            }
            for name, part in ({"links": links} | parts).items():
                relations[name if len(self.relations) == 1 else (kind, name)] = part
        return Graph._from_relations(relations, self._ids)

    @property
    def adjacency(self) -> sp.csr_array:
        """The weights as given, summed over the relations. Estimators symmetrise them."""
        first, *others = self.relations.values()
        return sum((other.astype(np.float64) for other in others), first)

    @property
    def nodes(self) -> list[Any] | None:
        """The id of each node, where ids were given."""
        return None if self._ids is None or self._ids.is_default else self._ids.values.tolist()

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the adjacency matrix."""
        return next(iter(self.relations.values())).shape

    @property
    def loc(self) -> _ByIds:
        """``graph.loc[ids]`` is the subgraph on those ids, in that order."""
        return _ByIds(self)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Graph:
        if isinstance(key, tuple):
            # scikit-learn splits with graph[rows, ...].
            rows = sample_positions(key, len(self))
            part, (whole, taken) = self._take_rows(rows), self._get_parent_graph()
            if self._ids is not None:
                part._split_from = whole, rows if taken is None else taken[rows]
            return part
        if not isinstance(key, slice) and np.size(key) and np.asarray(key).dtype.kind not in "biu":
            return self.loc[key]
        try:
            return self._take_rows(sample_positions(key, len(self)))
        except IndexError as error:
            raise IndexError(f"{error}. Integers are positions; for ids, use graph.loc.") from None

    def __repr__(self) -> str:
        n_entries = sum(matrix.nnz for matrix in self.relations.values())
        kinds = f" in {len(self.relations)} relations" * (len(self.relations) > 1)
        return f"<Graph with {len(self)} nodes and {n_entries} stored entries{kinds}>"

    def _get_parent_graph(self) -> tuple[Graph, np.ndarray | None]:
        return self._split_from or (self, None)

    def _take_rows(self, rows: np.ndarray) -> Graph:
        relations = {kind: matrix[rows][:, rows] for kind, matrix in self.relations.items()}
        return Graph._from_relations(relations, None if self._ids is None else self._ids.take(rows))

    def _reorder_nodes(self, rows: Ids | None, name: str = "X") -> Graph:
        """The same graph, with its nodes in the order of ``rows``."""
        whole, taken = self._get_parent_graph()
        advice = (
            "Keep the ids that both have, with graph.loc[ids] and X.loc[ids], or add rows of NaN "
            "with X.reindex(graph.nodes)."
        )
        found = match_rows(rows, whole._ids, (name, "the graph"), advice, taken)
        return self if found is None else whole._take_rows(found)


class _ByIds:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def __getitem__(self, ids: Any) -> Graph:
        graph, queries = self.graph, to_id_array([ids] if np.isscalar(ids) else ids)
        found = find_id_indices(queries, graph._ids.values if graph._ids else np.arange(len(graph)))
        if (found < 0).any():
            raise KeyError(f"The graph has no nodes {queries[found < 0][:5].tolist()}.")
        return Graph._from_relations(
            graph._take_rows(found).relations, _read_node_ids(ids if np.ndim(ids) else queries)
        )


def is_networkx(data: Any) -> bool:
    return hasattr(data, "adj") and hasattr(data, "is_multigraph")


def is_relation_list(data: Any) -> bool:
    """Whether ``data`` holds several graphs, and is not one matrix written as a list of rows."""
    # A SciPy matrix in DOK format is a dict.
    if isinstance(data, Mapping) and not sp.issparse(data):
        data = list(data.values())
    if not isinstance(data, list | tuple) or not data:
        return False
    return is_networkx(data[0]) or len(getattr(data[0], "shape", ())) == 2


def _read_node_ids(nodes: Any) -> Ids | None:
    if isinstance(nodes, Integral):
        return None
    values = read_node_list(nodes)
    require_distinct(values, "node ids")
    return Ids(values, order="stated", table_index=get_index_ids(nodes))


def _read_square_weights(adjacency: Any) -> sp.csr_array:
    weights = as_weights(adjacency, "adjacency")
    if weights.shape[0] != weights.shape[1]:
        raise ValueError(
            f"adjacency must be square, got shape {weights.shape}. For a list of edges or an "
            "edge_index, use Graph.from_edges."
        )
    weights = reorder_columns(weights, adjacency, get_index_ids(adjacency), "adjacency's index")
    reject_distances(weights, "adjacency")
    return weights


def reorder_columns(weights: sp.csr_array, frame: Any, ids: Ids | None, name: str) -> sp.csr_array:
    """Put the columns of ``weights``, which came from ``frame``, in the order of ``ids``."""
    if ids is None or not hasattr(frame, "iloc"):
        return weights
    labels = Ids(to_id_array(frame.columns), frame.columns.name)
    if labels.values.dtype != ids.values.dtype:
        # A CSV file's header is always read as text.
        found = find_id_indices(as_text(ids), as_text(labels))
        if found.min() >= 0 and len(ids) == len(labels):
            return weights[:, found]
    advice = "Give the matrix one column for each of those ids."
    positions = match_rows(labels, ids, ("the matrix's columns", name), advice)
    return weights if positions is None else weights[:, positions.argsort()]


def _join_relations(graphs: Any) -> tuple[dict[Any, sp.csr_array], Ids | None]:
    """The relations of all the graphs, with their nodes in one order."""
    relations: dict[Any, sp.csr_array] = {}
    ids = None
    for name, item in graphs.items() if isinstance(graphs, Mapping) else enumerate(graphs):
        graph = Graph(item)
        if relations:
            graph = graph._reorder_nodes(ids, "the first relation")
            if graph.shape != (shape := next(iter(relations.values())).shape):
                raise ValueError(
                    f"Relation {name!r} has shape {graph.shape}, but the first has {shape}. All "
                    "relations must cover the same nodes."
                )
        if ids is None or (ids.is_default and graph._ids is not None):
            ids = graph._ids
        for kind, matrix in graph.relations.items():
            relations[name if len(graph.relations) == 1 else (name, kind)] = matrix
    return relations, ids


def _group_edges_by_kind(kinds: np.ndarray) -> dict[Any, Any]:
    codes, names = read_groups(kinds, None, len(kinds), "relation")
    if len(names) > MAX_RELATIONS:
        raise ValueError(
            f"relation has {len(names)} kinds, and at most {MAX_RELATIONS} can be weighed. Group "
            "the rare kinds, or leave relation= out."
        )
    parts = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    return dict(zip(names, parts, strict=True))

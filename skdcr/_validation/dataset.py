"""Everything that ``fit`` was given, checked and in the order of the rows of X."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._warnings import warn_caller
from .adjacency import is_graph_like, read_graph, split_featureless
from .annotations import KnownLabels, read_known_labels, read_row_weights
from .blank_rows import find_blank_rows
from .folds import Fold, from_neighbor_list, is_neighbor_list
from .graph import Graph, is_networkx, is_relation_list
from .ids import Ids
from .pairs import Answers, read_answers
from .partitions import UNSTABLE_ORDER
from .schema import Rows
from .weights import symmetrize_weights

# Merging clusters and counting the edges between them take memory for each pair of clusters.
MAX_CLUSTERS, MAX_AUTO_CLUSTERS = 10_000, 128


class Guidance(NamedTuple):
    """What the user knows about the rows, as it was passed to ``fit``."""

    known_labels: Any = None
    must_link: Any = None
    cannot_link: Any = None
    row_weight: Any = None


class Dataset(NamedTuple):
    rows: Rows
    relations: dict[Any, sp.csr_array]  # undirected; empty without a graph
    fold: Fold | None
    known: KnownLabels | None
    answers: Answers | None
    row_weights: np.ndarray | None
    n_clusters: int | None  # None leaves the number to the fit
    cluster_counts: range  # from which the fit then chooses
    is_paired_by_id: bool  # whether X and the graph both have ids that are not row numbers

    def find_blank_rows(self) -> np.ndarray:
        """A mask of the rows without any value, edge or known label."""
        is_blank = find_blank_rows(self.rows.tables, self.relations.values(), self.rows.n_rows)
        if self.known is not None:
            is_blank[self.known.rows] = False
        return is_blank

    def select_rows(self, is_kept: np.ndarray) -> Dataset:
        """The rows that a mask keeps, which must include the known ones. The schema stays whole."""
        if is_kept.all():
            return self
        tables = [table.select_rows(is_kept) for table in self.rows.tables]
        return self._replace(
            rows=self.rows._replace(tables=tables),
            relations={kind: graph[is_kept][:, is_kept] for kind, graph in self.relations.items()},
            known=self.known and self.known._replace(rows=is_kept.cumsum()[self.known.rows] - 1),
            answers=self.answers and self.answers.select_rows(is_kept),
            row_weights=None if self.row_weights is None else self.row_weights[is_kept],
        )


def read_dataset(
    read_rows: Callable[[Any], Rows],
    X: Any,
    adjacency: Any,
    guidance: Guidance,
    n_clusters: int | str | range,
) -> Dataset:
    """``read_rows`` reads the features."""
    known_labels, must_link, cannot_link, row_weight = guidance
    X, adjacency = split_featureless(X, adjacency)
    featureless = X is None
    if featureless:
        X, adjacency = build_constant_features(adjacency)
    rows, relations, fold, is_paired_by_id = read_rows(X), {}, None, False
    rows.require_pairable(adjacency, "adjacency")
    rows.require_pairable(known_labels, "known_labels")
    if not rows.has_stable_order:
        warn_caller(
            f"{UNSTABLE_ORDER}, so labels_ and embedding_ are not in the order of X.compute(). "
            "Use X.assign(cluster=model.predict(X)), or fix the order with X = X.persist()."
        )
    if featureless and isinstance(adjacency, Graph):
        rows = rows._replace(ids=adjacency._ids)
    if adjacency is not None:
        graph, fold = read_graph(adjacency, rows.ids, rows.n_rows)
        relations = {kind: symmetrize_weights(matrix) for kind, matrix in graph.relations.items()}
        lacks_ids = featureless or rows.ids is None or rows.ids.may_be_row_numbers
        is_paired_by_id = not lacks_ids and graph._ids is not None and not graph._ids.is_default
        if lacks_ids and graph._ids and not graph._ids.is_default:
            ids = Ids(
                graph._ids.values, order="stated", table_index=None if featureless else rows.ids
            )
            rows = rows._replace(schema=replace(rows.schema, ids=ids))
    known = None if known_labels is None else _read_known(known_labels, rows)
    answers = read_answers(must_link, cannot_link, rows)
    rows.require_pairable(row_weight, "row_weight")
    weights = read_row_weights(row_weight, rows.ids, rows.n_rows)
    counts = _read_cluster_counts(n_clusters, rows.n_rows, known)
    if weights is not None and np.count_nonzero(weights) < counts[0]:
        raise ValueError(
            f"row_weight is positive for {np.count_nonzero(weights)} rows, which is too few for "
            f"n_clusters={n_clusters}."
        )
    is_given = not isinstance(n_clusters, str) and len(counts) == 1
    return Dataset(
        rows,
        relations,
        fold,
        known,
        answers,
        weights,
        counts[0] if is_given else None,
        counts,
        is_paired_by_id,
    )


def build_constant_features(adjacency: Any, to_fitted: Any = None) -> tuple[np.ndarray, Any]:
    """One constant column for a graph that comes without features, and that graph."""
    if adjacency is None and to_fitted is None:
        raise ValueError("X is None and there is no adjacency. Pass features, a graph or both.")
    if is_neighbor_list(adjacency):
        adjacency = from_neighbor_list(adjacency, None)
    elif is_networkx(adjacency) or is_relation_list(adjacency) or hasattr(adjacency, "iloc"):
        adjacency = Graph(adjacency)
    if is_relation_list(to_fitted):
        to_fitted = next(iter(to_fitted.values() if isinstance(to_fitted, dict) else to_fitted))
    return np.zeros((np.shape(to_fitted if adjacency is None else adjacency)[0], 1)), adjacency


def reject_graph_as_y(y: Any, n_rows: int) -> None:
    if is_graph_like(y, n_rows):
        raise ValueError("y is ignored, but it looks like a graph. Pass it as adjacency=.")


def reject_graph_as_views(relations: dict[Any, sp.csr_array]) -> None:
    if relations:
        raise ValueError(
            "X is a graph. Use IDCRNClustering, or pass its matrix with affinity='precomputed'."
        )


def _read_known(labels: Any, rows: Rows) -> KnownLabels | None:
    # A Series that does not have the index of X may have the graph's node ids.
    index = getattr(labels, "index", None) if hasattr(labels, "iloc") else None
    by_node = index is not None and (index.dtype.kind != "i" or index.name is not None)
    ids = (rows.schema.ids if by_node else None) or rows.ids
    return read_known_labels(labels, ids, rows.n_rows)


def _read_cluster_counts(
    n_clusters: int | str | range, n_rows: int, known: KnownLabels | None
) -> range:
    """The ascending numbers of clusters that the parameter, the rows and the classes allow."""
    class_count = len(known.names) if known else 1
    if isinstance(n_clusters, str):
        return range(class_count, max(MAX_AUTO_CLUSTERS, class_count) + 1)
    counts = n_clusters if isinstance(n_clusters, range) else range(n_clusters, n_clusters + 1)
    counts = counts if counts.step > 0 else counts[::-1]
    if not counts or counts[0] < 1:
        raise ValueError(
            f"n_clusters={n_clusters} must hold at least one number, and none below 1."
        )
    if counts[-1] > MAX_CLUSTERS:
        raise ValueError(f"n_clusters={n_clusters} is above the limit of {MAX_CLUSTERS:,}.")
    if counts[0] > n_rows:
        raise ValueError(
            f"n_samples={n_rows} should be >= n_clusters={n_clusters}. Ask for fewer clusters."
        )
    if known is not None and class_count > counts[-1]:
        raise ValueError(
            f"known_labels has {class_count} classes, such as {known.names[:5]}, but "
            f"n_clusters={n_clusters}. Raise n_clusters, or use 'auto'. Mark unknown rows with -1, "
            "None or NaN."
        )
    return counts[bisect_left(counts, class_count) :]


def require_clusterable_rows(is_blank: np.ndarray, min_count: int, min_size: int) -> None:
    if (row_count := int((~is_blank).sum())) < min_count:
        raise ValueError(
            f"Only {row_count} of the {len(is_blank)} rows have a value that is not NaN, or an "
            f"edge. That is too few for n_clusters={min_count}."
        )
    if row_count < min_count * min_size:
        raise ValueError(
            f"{row_count} rows are too few for n_clusters={min_count} with "
            f"min_cluster_size={min_size}."
        )


def read_view_weights(weights: Any, names: list[Any]) -> tuple[float, ...] | None:
    """The ``view_weights`` parameter as shares, or None for "auto"."""
    if isinstance(weights, str):
        return None
    if isinstance(weights, dict):
        if weights.keys() != set(names):
            raise ValueError(f"view_weights names {list(weights)}, but the views are {names}.")
        weights = [weights[name] for name in names]
    values, n_views = np.asarray(weights, dtype=float), len(names)
    if values.shape != (n_views,) or not (values.min() >= 0 and 0 < values.sum() < np.inf):
        raise ValueError(
            f"view_weights must be {n_views} non-negative numbers, one for each of {names} and "
            f"not all zero, or 'auto'. Got {weights!r}."
        )
    return tuple((values / values.sum()).tolist())


def require_two_counts(counts: Any, name: str) -> None:
    if len(counts) != 2 or not all(isinstance(n, Integral) and int(n) >= 0 for n in counts):
        raise ValueError(f"{name} must be two counts of epochs, got {counts!r}.")

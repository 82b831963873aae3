"""Scores of a clustering, with and without true labels."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.utils import check_consistent_length, column_or_1d

from ._backend.tables import InputTable
from ._graphs.modularity import compute_mean_modularity
from ._pipeline.labelling import score_evidence, score_neighborhoods
from ._validation.adjacency import read_graph, split_featureless
from ._validation.annotations import read_groups, read_sample_weight
from ._validation.dataset import build_constant_features
from ._validation.ids import get_index_ids
from ._validation.matrices import from_torch
from ._validation.schema import read_default_tables
from ._validation.views import find_leading_ids, list_tables
from ._validation.weights import canonicalize_relations, symmetrize_weights

__all__ = [
    "clustering_accuracy",
    "clustering_f1",
    "clustering_report",
    "evidence_score",
    "modularity",
    "neighborhood_score",
]

# The table of edges between clusters is dense.
_MAX_SCORED_CLUSTERS = 5000


def _read_labels(labels: Any) -> np.ndarray:
    return column_or_1d(from_torch(labels))


def _match_labels(y_true: Any, y_pred: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The class-by-cluster counts, and the one-to-one matching that covers most samples."""
    check_consistent_length(y_true, y_pred)
    counts = contingency_matrix(_read_labels(y_true), _read_labels(y_pred))
    # Of equally good matchings take the best by F1, so that numbering changes nothing.
    tie_break = counts / (counts.sum(1, keepdims=True) + counts.sum(0)) / len(counts)
    return counts, *linear_sum_assignment(counts + tie_break, maximize=True)


def clustering_accuracy(y_true: Any, y_pred: Any) -> float:
    """The share of samples that agree under the best one-to-one matching of clusters to classes.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Classes and clusters, under any names.

    Returns
    -------
    float

    Examples
    --------
    >>> clustering_accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    counts, classes, clusters = _match_labels(y_true, y_pred)
    return float(counts[classes, clusters].sum() / counts.sum())


def clustering_f1(y_true: Any, y_pred: Any) -> float:
    """The mean F1 score over classes, under the matching of :func:`clustering_accuracy`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Classes and clusters. A class that no cluster matches scores zero.

    Returns
    -------
    float
    """
    counts, classes, clusters = _match_labels(y_true, y_pred)
    sizes = counts.sum(1)[classes] + counts.sum(0)[clusters]
    return float((2 * counts[classes, clusters] / sizes).sum() / len(counts))


def clustering_report(y_true: Any, y_pred: Any) -> dict[str, float]:
    """The four scores that the papers report.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Classes and clusters.

    Returns
    -------
    dict
        The keys are "accuracy", "nmi", "ari" and "f1". A perfect score is 1.
    """
    y_true, y_pred = _read_labels(y_true), _read_labels(y_pred)
    return {
        "accuracy": clustering_accuracy(y_true, y_pred),
        "nmi": float(normalized_mutual_info_score(y_true, y_pred)),
        "ari": float(adjusted_rand_score(y_true, y_pred)),
        "f1": clustering_f1(y_true, y_pred),
    }


def modularity(adjacency: Any, labels: Any, *, sample_weight: Any = None) -> float:
    """The share of edge weight inside clusters, less what the degrees alone would put there.

    Parameters
    ----------
    adjacency : Graph or matrix of shape (n_samples, n_samples)
        Read as the estimators read it: symmetrised, and without the diagonal. Several kinds of
        edge give the mean of their modularities.
    labels : array-like of shape (n_samples,)
        The cluster of each node.
    sample_weight : array-like of shape (n_samples,), default=None
        Multiplies each edge by the weights of both its ends.

    Returns
    -------
    float
        Between -0.5 and 1, and 0 for a graph without edges.
    """
    clusters, _, graphs, weights = _read_scored_data(None, labels, adjacency, sample_weight)
    return compute_mean_modularity(graphs, clusters, weights) or 0.0


def _read_scored_data(
    X: Any, labels: Any, adjacency: Any, sample_weight: Any
) -> tuple[np.ndarray, list[InputTable], list[sp.csr_array], np.ndarray | None]:
    """The numbered clusters, the tables, the graphs that have edges, and the rows' weights."""
    X, adjacency = split_featureless(X, adjacency)
    parts = [] if X is None else list_tables(X)
    tables, ids = read_default_tables(parts), find_leading_ids(parts)
    if not hasattr(labels, "iloc") or labels.ndim > 1:
        labels = _read_labels(labels)
    n = tables[0].values.shape[0] if tables else len(labels)
    if X is None and adjacency is not None:
        adjacency = build_constant_features(adjacency)[1]
        ids = get_index_ids(labels) or getattr(adjacency, "_ids", None)
    relations = {} if adjacency is None else read_graph(adjacency, ids, n)[0].relations
    graphs = [symmetrize_weights(graph) for graph in relations.values()]
    return (
        read_groups(labels, ids, n, "labels")[0],
        tables,
        [graph for graph in graphs if graph.nnz],
        read_sample_weight(sample_weight, n),
    )


def evidence_score(
    X: Any, labels: Any, *, adjacency: Any = None, sample_weight: Any = None
) -> float:
    """How well clusters explain the features and the edges. It needs no true labels.

    This is the score by which the estimators choose among partitions; see :ref:`evidence`. The
    data is prepared in a fixed way that no estimator's parameters affect, so the score can compare
    any two clusterings of the same data into the same number of clusters.

    Parameters
    ----------
    X : table, Views, list of tables, or None
        The features. At most 10,000 rows are used, drawn with a fixed seed.
    labels : array-like of shape (n_samples,)
        The cluster of each sample, in at most 5,000 clusters.
    adjacency : Graph or matrix of shape (n_samples, n_samples), default=None
        Edges among the samples. Without them, the features' neighbour graph stands in.
    sample_weight : array-like of shape (n_samples,), default=None
        Samples are drawn in proportion to it, and edges to the product at their two ends.

    Returns
    -------
    float
        Higher is better.

    Examples
    --------
    >>> from skdcr.datasets import make_attributed_graph
    >>> X, A, y = make_attributed_graph(300, random_state=0)
    >>> evidence_score(X, y, adjacency=A) > 2 > evidence_score(X, y[::-1], adjacency=A)
    True
    """
    clusters, tables, graphs, weights = _read_scored_data(X, labels, adjacency, sample_weight)
    if (n_clusters := clusters.max() + 1) > _MAX_SCORED_CLUSTERS:
        raise ValueError(
            f"labels has {n_clusters} clusters, and at most {_MAX_SCORED_CLUSTERS} can be scored."
        )
    return score_evidence(tables, canonicalize_relations(graphs)[0], clusters, weights)


def neighborhood_score(
    X: Any, labels: Any, *, adjacency: Any = None, sample_weight: Any = None
) -> float:
    """How well clusters keep neighbours together. It needs no true labels.

    This is the mean :func:`modularity` over reference graphs that no estimator's parameters
    affect: the 10-neighbour graph of the features (one for each view), and the given graph. It
    can therefore compare any two clusterings of the same data into the same number of clusters.

    Parameters
    ----------
    X : table, Views, list of tables, or None
        The features. The neighbour graphs use at most 10,000 rows, drawn with a fixed seed.
    labels : array-like of shape (n_samples,)
        The cluster of each sample.
    adjacency : Graph or matrix of shape (n_samples, n_samples), default=None
        Edges among the samples.
    sample_weight : array-like of shape (n_samples,), default=None
        Multiplies each edge by the weights of both its ends.

    Returns
    -------
    float
        Higher is better; random labels score about 0.
    """
    clusters, tables, graphs, weights = _read_scored_data(X, labels, adjacency, sample_weight)
    return score_neighborhoods(
        tables, clusters, compute_mean_modularity(graphs, clusters, weights), weights
    )

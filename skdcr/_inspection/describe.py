"""What each cluster is: its size, distinctive features and typical rows."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._partition.assignment import group_rows_by_cluster
from .._validation.annotations import read_known_labels
from .._validation.ids import Ids
from .columns import ColumnContrasts
from .descriptions import Cluster, ClusterDescriptions, Feature, suggest_name
from .markers import MarkerContrasts
from .pipelines import get_class_names, get_fitted_step, list_steps, match_fitted_rows
from .tables import NamedTable, read_named_tables, read_row_ids


def describe_clusters(
    estimator: Any,
    X: Any,
    *,
    labels: Any = None,
    n_features: int = 5,
    n_examples: int = 3,
    feature_names: Sequence[Any] | None = None,
    alternative: int | None = None,
) -> ClusterDescriptions:
    """Tell each cluster's size, most distinctive features and most typical rows.

    Parameters
    ----------
    estimator : fitted skdcr estimator, a Pipeline that ends in one, or array-like of labels
        Its ``labels_`` are described. An array or Series may hold labels of any type from any
        source, with -1, None or NaN for rows in no cluster.
    X : table, Views, list or dict of tables, AnnData, MuData, Graph or None
        Any table of the fitted samples, aligned by id if it and the fit have ids. Categories are
        described by their shares, as "column = value", and columns of ids are left out.
        Missing cells are left out of the means, and "column is missing" gives their fraction.
        Text, lists, and non-negative tables of 20 columns or more that are mostly zero are
        described by their *markers*: the terms or genes that are raised in a cluster.
        Sparse matrices stay sparse. A ``Pipeline``'s steps are applied
        only until the data is numeric: text is described by its words, and numbers in their own
        units rather than by principal components. A graph without features gets no features.
    labels : array-like of shape (n_samples,), default=None
        The estimator's predictions, if ``X`` holds new rows instead of the fitted ones.
    n_features : int, default=5
        The most features to report for each cluster.
    n_examples : int, default=3
        The most typical rows to report for each cluster.
    feature_names : sequence of str, or one sequence for each view, default=None
        By default, the names from a DataFrame or from the pipeline's steps, or else ``x0``,
        ``x1`` and so on.
    alternative : int or None, default=None
        A position in ``alternatives_``. Its clusters are described instead, with their overlaps.

    Returns
    -------
    descriptions : list
        It prints as a report, and ``pandas.DataFrame(descriptions.to_records())`` makes a table.
        It has one item for each cluster with samples, whose attributes are:

        cluster, size, share : int, int, float
            The cluster's label, and the number and share of samples in it.
        name : any
            Its name from ``known_labels``, :func:`rename_clusters` or the labels, or else None.
        suggested_name : str
            A few words from its leading features.
        features : list
            Each has a ``name``, a ``view`` (None for one table), its ``mean`` in the cluster, its
            ``mean_elsewhere``, a ``direction`` ("high" or "low") and an ``effect``: the difference
            of those means, in standard deviations of the whole column. The largest effects come
            first, discounted where missing cells leave few values. A marker also has a
            ``fold_change`` of its part of a row's total, and the ``fraction`` and
            ``fraction_elsewhere`` of the rows that have it. Its effect is measured on the square
            root of that part, and counts less where the fold change is near one.
        examples : list of int
            The positions in ``X`` of the rows nearest to the cluster's centre in ``embedding_``.
            For new rows or plain labels, they are nearest to its mean in the reported features.
        example_labels : list or None
            Their index labels if ``X`` is from pandas, or their ids if it is a :class:`Graph`.
        overlaps : dict or None
            With ``alternative``, the fraction of its rows in each cluster of ``labels_``, largest
            first.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdcr import IDCRNClustering, describe_clusters
    >>> wine = load_wine()
    >>> model = IDCRNClustering(n_clusters=3, random_state=0).fit(wine.data)
    >>> clusters = describe_clusters(model, wine.data, feature_names=wine.feature_names)
    >>> ("proline", "high") in [(f.name, f.direction) for c in clusters for f in c.features]
    True
    """
    check_scalar(n_features, "n_features", Integral, min_val=0)
    check_scalar(n_examples, "n_examples", Integral, min_val=0)
    is_model = hasattr(estimator, "fit") or hasattr(estimator, "labels_")
    if labels is not None and not is_model:
        raise ValueError("The first argument holds labels already. Leave labels=None.")
    if alternative is not None and (labels is not None or not is_model):
        raise ValueError("alternative= describes a model's fitted rows, so it takes no labels.")
    model = get_fitted_step(estimator, "embedding_") if is_model else None
    tables = read_named_tables(X, list_steps(estimator)[:-1] if is_model else [], feature_names)
    if not tables and X is not None and labels is None and model is not None:
        match_fitted_rows(model, read_row_ids(X), len(X))
    given = labels if is_model else estimator
    return describe_tables(
        model, tables, read_row_ids(X), n_features, n_examples, alternative, given
    )


def describe_tables(
    model: Any,
    tables: list[NamedTable],
    ids: Ids | None,
    n_features: int,
    n_examples: int,
    alternative: int | None = None,
    given: Any = None,
) -> ClusterDescriptions:
    """Describe the ``given`` labels, or else the fitted rows of ``model``."""
    row_count = tables[0].values.shape[0] if tables else None if ids is None else len(ids)
    positions = original_labels = None
    if model is not None and given is None:
        positions = match_fitted_rows(model, ids, row_count or len(model.labels_))
        if alternative is not None:
            original_labels, model = model.labels_[positions], model.follow_alternative(alternative)
        clusters, names = model.labels_[positions], get_class_names(model)
    else:
        clusters, names = _read_labels(given, model, ids, row_count or len(given))

    contrasts, descriptions = _build_contrasts(tables), ClusterDescriptions()
    for cluster, rows in group_rows_by_cluster(clusters).items():
        scored = [
            (*found, view) for view in contrasts for found in view.find_features(rows, n_features)
        ]
        scored = sorted(scored, key=lambda found: -found[0])[:n_features]
        if positions is None or model is None:
            offsets = [view.measure_offsets(rows, column) for _, _, column, view in scored]
            order = np.argsort(sum(np.square(offsets), np.zeros(len(rows))), kind="stable")
        else:
            offsets = model.embedding_[positions[rows]] - model.cluster_centers_[cluster]
            order = np.lexsort((positions[rows], np.linalg.norm(offsets, axis=1)))
        features: list[Feature] = [found[1] for found in scored]
        examples = rows[order[:n_examples]]
        descriptions.append(
            Cluster(
                cluster=cluster,
                size=len(rows),
                share=len(rows) / len(clusters),
                features=features,
                examples=examples.tolist(),
                example_labels=None if ids is None else ids.values[examples].tolist(),
                name=names.get(cluster),
                overlaps=None
                if original_labels is None
                else _count_overlaps(original_labels[rows]),
                suggested_name=suggest_name(cluster, features, descriptions),
            )
        )
    return descriptions


def _read_labels(
    labels: Any, model: Any, ids: Ids | None, row_count: int
) -> tuple[np.ndarray, dict[int, Any]]:
    """Each row's cluster number or -1, and the clusters' names. Small integers are kept."""
    known, clusters = read_known_labels(labels, ids, row_count, "labels"), np.full(row_count, -1)
    if known is None:
        raise ValueError("labels holds no cluster: every value is -1, None or NaN.")
    if model is not None:
        if unknown := [
            name for name in known.names if name not in range(len(model.cluster_centers_))
        ]:
            raise ValueError(f"labels holds {unknown[:5]}, which the estimator never predicts.")
    elif not all(isinstance(name, Integral) and 0 <= int(name) < 2**16 for name in known.names):
        clusters[known.rows] = known.classes
        return clusters, dict(enumerate(known.names))
    clusters[known.rows] = np.array(known.names, int)[known.classes]
    return clusters, get_class_names(model)


def _build_contrasts(tables: list[NamedTable]) -> list[ColumnContrasts]:
    contrasts = [MarkerContrasts.from_table(table) or ColumnContrasts(table) for table in tables]
    missing = (view.compare_missing_cells() for view in contrasts)
    return contrasts + [part for part in missing if part]


def _count_overlaps(labels: np.ndarray) -> dict[int, float]:
    clusters, counts = np.unique(labels, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return dict(zip(clusters[order].tolist(), (counts[order] / len(labels)).tolist(), strict=True))

"""Giving a refitted model the cluster numbers of an earlier one."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._inspection.pipelines import (
    get_class_names,
    get_fitted_step,
    match_fitted_rows,
    transform_to_clusterer_input,
)
from .._partition.edits import Edit
from .._validation.ids import find_id_indices, require_distinct
from .._validation.views import find_leading_ids, list_tables
from .editing import apply_edit, complete_names, replace_last_step

# A cluster inherits a number only if the overlap is this fraction of it, or of the earlier cluster.
_MIN_OVERLAP = 0.2


def match_clusters(estimator: Any, reference: Any, X: Any = None, **predict_params: Any) -> Any:
    """Return the fitted model, renumbered so that most rows keep their number in ``reference``.

    The partition is unchanged. A cluster without a match gets a number that ``reference`` has never
    used, and the number of one that is gone stays unused. ``cluster_centers_`` has a row of NaN for
    an unused number, and ``predict_membership`` a column of zeros. A model without cluster names
    inherits those of ``reference``.

    Parameters
    ----------
    estimator : fitted skdcr estimator, or a Pipeline that ends in one
        The later model. It is not changed.
    reference : fitted skdcr estimator, or a Pipeline that ends in one
        The earlier model.
    X : table, Views, list of tables or Graph, default=None
        The rows that ``estimator`` was fitted on, which ``reference`` then predicts. Without them,
        the rows that both fits share are compared: by id if both have ids, and otherwise by their
        values. Nodes with neither ids nor features are compared by position.
    **predict_params
        Passed to ``reference.predict`` with ``X``, such as ``adjacency``.

    Returns
    -------
    estimator or Pipeline
        The model's ``cluster_changes_`` is a :class:`ClusterChanges`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skdcr import IDCRNClustering, match_clusters
    >>> X, _ = make_blobs(330, centers=3, n_features=6, random_state=0)
    >>> earlier = IDCRNClustering(3, random_state=0).fit(X[:300])
    >>> later = match_clusters(IDCRNClustering(3, random_state=1).fit(X), earlier)
    >>> later.cluster_changes_
    ClusterChanges(new=[], gone=[], split={}, merged={}, kept_fraction=1.0)
    """
    model, earlier = (get_fitted_step(each, "alternatives_") for each in (estimator, reference))
    if X is None and not predict_params:
        previous = _look_up_labels(model, earlier)
    else:
        previous = _predict_labels(model, reference, X, predict_params)
    is_shared = (previous >= 0) & (model.labels_ >= 0)
    if not is_shared.any():
        raise ValueError(
            "The two fits share no row, by id or by encoded value. Index the tables by id, or pass "
            "the later fit's rows as X, so that reference can predict them."
        )
    old_count, new_count = len(earlier.cluster_centers_), len(model.cluster_centers_)
    cells = previous[is_shared] * new_count + model.labels_[is_shared]
    overlaps = np.bincount(cells, minlength=old_count * new_count).reshape(old_count, new_count)
    # A cluster that lacks its part of the shared rows is mostly new, or mostly gone.
    old_sizes = _estimate_shared_sizes(earlier, overlaps.sum(1))
    new_sizes = _estimate_shared_sizes(model, overlaps.sum(0))
    is_close = overlaps >= _MIN_OVERLAP * np.minimum(old_sizes[:, None], new_sizes)
    old, new = linear_sum_assignment(overlaps * is_close, maximize=True)
    old, new = old[is_close[old, new]], new[is_close[old, new]]

    numbers = np.full(new_count, -1)
    numbers[new] = old
    unmatched = np.flatnonzero((numbers < 0) & model._is_used)
    numbers[unmatched] = old_count + np.arange(len(unmatched))
    matched = apply_edit(model, Edit(numbers=numbers, count=old_count + len(unmatched)))
    if not get_class_names(model):
        inherited = {n: name for n, name in get_class_names(earlier).items() if n in old}
        matched.cluster_names_ = complete_names(inherited, len(matched.cluster_centers_))

    is_parent, is_heir = overlaps > new_sizes / 2, overlaps > old_sizes[:, None] / 2
    is_parent[old, new] = is_heir[old, new] = True
    matched._changes = {
        "new": numbers[model._is_used & ~is_parent.any(0) & ~is_heir.any(0)].tolist(),
        "gone": np.flatnonzero(earlier._is_used & ~is_heir.any(1) & ~is_parent.any(1)).tolist(),
        "split": {
            number: sorted(numbers[parts].tolist())
            for number, parts in enumerate(is_parent)
            if parts.sum() > 1
        },
        "merged": {
            int(number): np.flatnonzero(parts).tolist()
            for number, parts in zip(numbers, is_heir.T, strict=True)
            if parts.sum() > 1
        },
        "kept_fraction": float(overlaps[old, new].sum() / overlaps.sum()),
    }
    return replace_last_step(estimator, matched)


def _estimate_shared_sizes(model: Any, shared_sizes: np.ndarray) -> np.ndarray:
    """Each cluster's shared rows, or as many as it would have at the model's mean rate."""
    sizes = np.bincount(model.labels_ + 1, minlength=len(shared_sizes) + 1)[1:]
    rate = min(1, shared_sizes.sum() / sizes.sum())
    return np.maximum(shared_sizes, rate * sizes).clip(min=1)


def _look_up_labels(model: Any, earlier: Any) -> np.ndarray:
    """The earlier label of each of the model's rows, or -1 if the earlier fit lacked the row."""
    states = model._state, earlier._state
    has_values = all(state.rows is not None and state.has_features for state in states)
    ids, earlier_ids = (state.schema.ids for state in states)
    if ids and earlier_ids and not (has_values and (ids.is_default or earlier_ids.is_default)):
        require_distinct(earlier_ids.values, "ids in reference")
        return np.append(earlier.labels_, -1)[find_id_indices(ids.values, earlier_ids.values)]
    previous = np.full(len(model.labels_), -1)
    if not has_values:
        previous[: len(earlier.labels_)] = earlier.labels_[: len(previous)]
        return previous
    columns, earlier_columns = (
        [encoding and encoding.list_output_columns() for encoding in state.schema.encodings]
        for state in states
    )
    if columns != earlier_columns:
        # After a category or a term was added, equal hashes may stand for different rows.
        return previous
    hashes, earlier_hashes = (
        state.rows.keys[state.rows.key_indices]
        if any(each.sparse_row_hashes is None for each in states)
        else state.sparse_row_hashes
        for state in states
    )
    distinct, indices = np.unique(earlier_hashes, return_inverse=True)
    labels, by_hash = earlier.labels_[earlier.labels_ >= 0], np.full(len(distinct), -1)
    by_hash[indices] = labels
    # Equal rows that the edges put in different clusters cannot be told apart.
    by_hash[indices[by_hash[indices] != labels]] = -1
    found = distinct.searchsorted(hashes).clip(max=len(distinct) - 1)
    previous[model.labels_ >= 0] = np.where(distinct[found] == hashes, by_hash[found], -1)
    return previous


def _predict_labels(model: Any, reference: Any, X: Any, params: dict[str, Any]) -> np.ndarray:
    """The prediction for each of the model's rows, or -1 if it resembles no earlier row."""
    earlier = get_fitted_step(reference, "alternatives_")
    rows = transform_to_clusterer_input(reference, X)
    labels = np.array(earlier.predict(rows, **params))
    if earlier._state.rows is not None and earlier._state.has_features:
        labels[np.asarray(earlier.outlier_score(rows, batches=params.get("batches"))) > 2] = -1
    previous = np.empty_like(labels)
    previous[match_fitted_rows(model, find_leading_ids(list_tables(X)), len(labels))] = labels
    return previous

"""Merging, splitting and naming the clusters of a fitted model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar

from .._inspection.descriptions import ClusterDescriptions
from .._inspection.pipelines import get_class_names, get_fitted_step
from .._partition.edits import Edit
from .._partition.hierarchy import compute_means, find_split
from .._validation.ids import to_id_array, to_list


def merge_clusters(estimator: Any, clusters: Iterable[Any]) -> Any:
    """Return a fitted model in which ``clusters`` are one cluster.

    It takes the lowest of their numbers, and higher numbers move down to close the gaps. The other
    clusters keep their rows, in ``predict`` too.

    Parameters
    ----------
    estimator : fitted skdcr estimator, or a Pipeline that ends in one
        It is not changed.
    clusters : list
        Two or more cluster numbers, or names from ``cluster_names_``.

    Returns
    -------
    estimator or Pipeline

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skdcr import IDCRNClustering, merge_clusters
    >>> X, _ = make_blobs(200, centers=4, n_features=6, random_state=0)
    >>> merge_clusters(IDCRNClustering(4, random_state=0).fit(X), [1, 3]).n_clusters_
    3
    """
    model = get_fitted_step(estimator, "alternatives_")
    is_list = not isinstance(clusters, str) and np.iterable(clusters)
    merged = sorted({_locate_cluster(model, c) for c in (to_list(clusters) if is_list else [])})
    if len(merged) < 2:
        raise ValueError(f"clusters must list at least two different clusters, got {clusters!r}.")
    is_kept = ~np.isin(np.arange(len(model.cluster_centers_)), merged[1:])
    numbers = is_kept.cumsum() - 1
    numbers[merged] = numbers[merged[0]]
    edit = Edit(numbers=np.where(model._is_used, numbers, -1), count=int(is_kept.sum()))
    return replace_last_step(estimator, apply_edit(model, edit))


def split_cluster(estimator: Any, cluster: Any, n_parts: int = 2) -> Any:
    """Return a fitted model in which ``cluster`` is divided by k-means in ``embedding_``.

    The largest part keeps the number, and the others get the next free numbers. The other clusters
    keep their rows and their numbers, in ``predict`` too.

    Parameters
    ----------
    estimator : fitted skdcr estimator, or a Pipeline that ends in one
        It is not changed.
    cluster : int or name
        A cluster number, or a name from ``cluster_names_``.
    n_parts : int, default=2
        The number of parts.

    Returns
    -------
    estimator or Pipeline
    """
    check_scalar(n_parts, "n_parts", Integral, min_val=2)
    model = get_fitted_step(estimator, "alternatives_")
    number = _locate_cluster(model, cluster)
    points = model.embedding_[model.labels_ == number]
    if (found := find_split(points, int(n_parts))) is None:
        raise ValueError(
            f"Cluster {cluster!r} has {len(points)} rows, of which too few differ for "
            f"n_parts={n_parts}."
        )
    edit = Edit.from_split(number, found[0], len(model.cluster_centers_))
    edit.numbers[np.flatnonzero(~model._is_used)] = -1
    return replace_last_step(estimator, apply_edit(model, edit))


def rename_clusters(estimator: Any, names: Any) -> Any:
    """Return a fitted model with other ``cluster_names_``, which summaries and plots then show.

    ``labels_`` and ``predict`` still give numbers.

    Parameters
    ----------
    estimator : fitted skdcr estimator, or a Pipeline that ends in one
        It is not changed.
    names : dict, list of str, or the result of :func:`describe_clusters`
        A dict renames the clusters that its keys number or name. A list names all of them in order,
        and descriptions give each cluster its ``suggested_name``.

    Returns
    -------
    estimator or Pipeline
    """
    model = get_fitted_step(estimator, "alternatives_")
    if isinstance(names, ClusterDescriptions):
        names = {cluster.cluster: cluster.suggested_name for cluster in names}
    elif not isinstance(names, Mapping):
        if (
            isinstance(names, str)
            or not hasattr(names, "__len__")
            or len(names) != model.n_clusters_
        ):
            raise ValueError(
                f"names must be a dict or a list of {model.n_clusters_}, got {names!r}."
            )
        names = dict(zip(np.flatnonzero(model._is_used), to_list(names), strict=True))
    if not all(isinstance(name, str) and name.strip() for name in names.values()):
        raise ValueError(
            f"Each name must be a string that is not blank, got {list(names.values())}."
        )
    names = get_class_names(model) | {_locate_cluster(model, k): name for k, name in names.items()}
    renamed = model._copy_estimator()
    renamed.cluster_names_ = complete_names(names, len(model.cluster_centers_))
    if len(set(renamed.cluster_names_)) < len(renamed.cluster_names_):
        raise ValueError("Two clusters would have the same name. Use merge_clusters to join them.")
    return replace_last_step(estimator, renamed)


def complete_names(names: dict[int, Any], count: int) -> np.ndarray:
    """``cluster_names_`` for ``count`` numbers, of which some have ``names``."""
    if not any(number >= 0 for number in names):
        return np.arange(count)
    return to_id_array([names.get(number, f"cluster {number}") for number in range(count)])


def _locate_cluster(model: Any, cluster: Any) -> int:
    """An integer is a cluster number, and anything else is a name."""
    numbers, names = np.flatnonzero(model._is_used).tolist(), model.cluster_names_.tolist()
    if isinstance(cluster, Integral) and cluster in numbers:
        return int(cluster)
    if not isinstance(cluster, Integral) and cluster in names and names.index(cluster) in numbers:
        return names.index(cluster)
    raise ValueError(f"There is no cluster {cluster!r}. The clusters are {numbers!r:.200}.")


def apply_edit(model: Any, edit: Edit) -> Any:
    """A copy of ``model`` whose attributes and predictions all follow ``edit``."""
    edited, numbers = model._copy_estimator(), edit.numbers
    edited._discard_derived_attributes()
    edited._state = replace(model._state, assignment=model._state.assignment.add_edits([edit]))
    edited.labels_ = edit.update_labels(model.embedding_, model.labels_)
    source_counts = np.bincount(numbers + 1, minlength=edit.count + 1)[1:]
    centers = compute_means(model.embedding_, edited.labels_, edit.count)[0]
    centers[source_counts == 0] = np.nan
    for old in np.flatnonzero(model._is_used):
        if source_counts[numbers[old]] == 1 and (edit.centers is None or old != edit.cluster):
            centers[numbers[old]] = model.cluster_centers_[old]
    edited.cluster_centers_, edited.n_clusters_ = centers, int(np.count_nonzero(source_counts))
    # Of merged clusters, the first one's name is kept.
    names = {numbers[old]: name for old, name in reversed(get_class_names(model).items())}
    edited.cluster_names_ = complete_names(names, edit.count)
    if edited.n_clusters_ != model.n_clusters_:
        # These describe the partition, and were measured on data that the model does not keep.
        edited.candidates_ = [report | {"agreement": np.nan} for report in model.candidates_]
        if getattr(model, "modularity_", None) is not None:
            edited.modularity_ = np.nan
    return edited


def replace_last_step(estimator: Any, model: Any) -> Any:
    """``model``, inside a copy of ``estimator`` if that is a possibly nested pipeline."""
    if not isinstance(estimator, Pipeline):
        return model
    pipeline, (name, last) = copy(estimator), estimator.steps[-1]
    pipeline.steps = [*estimator.steps[:-1], (name, replace_last_step(last, model))]
    return pipeline

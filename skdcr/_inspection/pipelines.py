"""Reaching the clusterer inside a Pipeline, and its fitted rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._validation.ids import Ids, match_rows


def list_steps(estimator: Any) -> list[Any]:
    """The estimators of a possibly nested pipeline in order, or ``estimator`` alone."""
    if isinstance(estimator, Pipeline):
        return [inner for _, step in estimator.steps for inner in list_steps(step)]
    return [] if estimator in (None, "passthrough") else [estimator]


def get_fitted_step(estimator: Any, attribute: str) -> Any:
    """The estimator, or a pipeline's last step, which must have the fitted ``attribute``."""
    model = list_steps(estimator)[-1]
    if not hasattr(model, attribute):
        check_is_fitted(model)
        raise TypeError(
            f"This needs an estimator with {attribute}; {type(model).__name__} has none."
        )
    return model


def get_class_names(model: Any) -> dict[int, Any]:
    """The name of each cluster that has one other than its number."""
    names = enumerate(np.asarray(getattr(model, "cluster_names_", [])).tolist())
    return {number: name for number, name in names if name not in (number, f"cluster {number}")}


def get_display_names(model: Any, count: int) -> list[str]:
    """The name of each of ``count`` cluster numbers, or the number if it has none."""
    names = get_class_names(model)
    return [str(names.get(number, number)) for number in range(count)]


def transform_to_clusterer_input(estimator: Any, X: Any) -> Any:
    """``X`` after every step but the last."""
    for step in list_steps(estimator)[:-1]:
        X = step.transform(X)
    return X


def match_fitted_rows(model: Any, ids: Ids | None, n_rows: int) -> np.ndarray:
    """The fitted row that each row of the table describes."""
    fitted = model._state.schema.ids if hasattr(model, "_state") else None
    advice = "Pass one row for each fitted row, as table.reindex(X.index) gives."
    found = match_rows(ids, fitted, ("X", "the fitted rows"), advice)
    if n_rows != len(model.labels_):
        raise ValueError(
            f"X has {n_rows} rows, but the estimator was fitted on {len(model.labels_)}. Pass the "
            "fitted samples in the same order, or to describe new rows, their labels=."
        )
    return np.arange(n_rows) if found is None else found

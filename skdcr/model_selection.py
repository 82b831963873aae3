"""Searches that fit on all the data and score the fitted labels.

Ordinary cross-validation cuts the graph into folds, and scikit-learn's scorers call ``predict``
without edges. Clustering describes the data at hand, so it is better to fit it whole.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import BaseCrossValidator

from ._inspection.pipelines import get_fitted_step, transform_to_clusterer_input
from ._validation.annotations import read_known_labels
from ._validation.views import find_leading_ids, is_view_list, list_tables

__all__ = ["LabelScorer", "WholeData", "label_free_scorer"]


class WholeData(BaseCrossValidator):
    """One split, in which every sample is both trained and tested on.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skdcr import IDCRNClustering
    >>> from skdcr.datasets import make_attributed_graph
    >>> X, A, _ = make_attributed_graph(300, random_state=0)
    >>> search = GridSearchCV(
    ...     IDCRNClustering(4), {"teleport": [0.1, 0.3]}, cv=WholeData(), scoring=label_free_scorer
    ... )
    >>> search.fit(X, adjacency=A).best_estimator_.labels_.shape
    (300,)
    """

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield all row numbers twice."""
        if is_view_list(X):
            raise ValueError(
                "A search indexes a plain list by view: pass skdcr.Views([...]) instead."
            )
        rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
        yield rows, rows

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return 1."""
        return 1


def _get_clusterer(estimator: Any, X: Any) -> Any:
    """The last step, which must have been fitted on as many rows as ``X`` has."""
    estimator = get_fitted_step(estimator, "labels_")
    if len(estimator.labels_) != (X.shape[0] if hasattr(X, "shape") else len(X)):
        raise ValueError("This scorer reads the fitted labels_, so it needs cv=WholeData().")
    return estimator


def label_free_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score the fitted ``labels_`` as the estimator's ``score`` would, edges included.

    Pass it as ``scoring=``, with ``cv=WholeData()``.

    Parameters
    ----------
    estimator : fitted skdcr estimator, or a Pipeline that ends in one
        A pipeline's transformers are applied to ``X`` first, so keep them fixed in the search.
    X : the data that it was fitted on
        The features.
    y : ignored
        Never read.

    Returns
    -------
    float
    """
    return _get_clusterer(estimator, X)._score_fitted(transform_to_clusterer_input(estimator, X))


class LabelScorer:
    """Score the fitted ``labels_`` against true labels. Use it with ``cv=WholeData()``.

    Rows whose label is -1, None or NaN are left out. A Series of labels is aligned by id.

    Parameters
    ----------
    metric : callable, default=adjusted_rand_score
        Called as ``metric(y_true, labels)``.
    """

    def __init__(self, metric: Callable[[Any, Any], float] = adjusted_rand_score) -> None:
        self.metric = metric

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        """Return the metric of a fitted clusterer, or of a Pipeline that ends in one."""
        labels = _get_clusterer(estimator, X).labels_
        known = read_known_labels(y, find_leading_ids(list_tables(X)), len(labels))
        if known is None:
            raise ValueError("y holds no known label: every value is -1, None or NaN.")
        return float(self.metric(np.array(known.names)[known.classes], labels[known.rows]))

"""The estimators' alternatives and hierarchy, and the copies that follow or edit them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ._partition.hierarchy import Hierarchy, build_hierarchy, compute_means
from ._pipeline.ensemble import EnsembleState
from ._pipeline.state import FittedState, StoredModel


@dataclass(frozen=True, eq=False)
class Alternative:
    """One of the clearly different partitions in ``alternatives_``.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,)
        The cluster of each fitted row.
    vote_fraction : float
        The weight of the candidates that are nearest to this partition. The fractions sum to one.
    sources : list of str
        The views and graphs that support it: a view's name, "view <position>" or "features", and
        "graph" or "relation <name>".
    """

    labels: np.ndarray
    vote_fraction: float
    sources: list[str]

    def __repr__(self) -> str:
        return f"Alternative(vote_fraction={self.vote_fraction:.2f}, sources={self.sources})"


@dataclass(frozen=True)
class ClusterChanges:
    """How the clusters changed since the reference of :func:`match_clusters`.

    Attributes
    ----------
    new : list of int
        Clusters that come from no one earlier cluster.
    gone : list of int
        Earlier clusters whose rows left or dispersed.
    split : dict
        For an earlier cluster, the clusters that it became.
    merged : dict
        For a cluster, the earlier clusters that it joins.
    kept_fraction : float
        The fraction of the shared rows that keep their number.
    """

    new: list[int]
    gone: list[int]
    split: dict[int, list[int]]
    merged: dict[int, list[int]]
    kept_fraction: float


class ExplorationMixin:
    """Reads only the fitted attributes, so nothing here needs the data."""

    labels_: np.ndarray
    embedding_: np.ndarray
    cluster_centers_: np.ndarray
    n_clusters_: int
    _state: FittedState
    get_params: Callable[..., dict[str, Any]]

    @property
    def alternatives_(self) -> list[Alternative]:
        """The clearly different partitions that the fit found. The first is ``labels_``."""
        check_is_fitted(self)
        return [
            Alternative(attributes["labels_"], state.vote_fraction, list(state.source_names))
            for attributes, state in ((m.attributes, m.state) for m in self._list_models())
        ]

    def follow_alternative(self, index: int) -> Self:
        """Return a fitted model whose clusters are those of ``alternatives_[index]``.

        It needs no data and no training, and this model is unchanged. The new model lists this
        one's partition among its own alternatives.

        Parameters
        ----------
        index : int
            A position in ``alternatives_``.

        Returns
        -------
        estimator
        """
        check_is_fitted(self)
        others = self._list_models()
        check_scalar(index, "index", Integral, min_val=-len(others), max_val=len(others) - 1)
        chosen, model = others.pop(index), self._copy_estimator()
        model._discard_derived_attributes()
        vars(model).update(chosen.attributes)
        if (rows := chosen.state.rows) is not None:
            embedding = model.embedding_[model.labels_ >= 0]
            rows = replace(
                rows, means=compute_means(embedding, rows.key_indices, len(rows.keys))[0]
            )
        ensemble = self._state.ensemble
        model._state = replace(chosen.state, rows=rows, alternatives=others, ensemble=ensemble)
        return model

    @property
    def linkage_(self) -> np.ndarray:
        """The hierarchy in SciPy's format. Its observations are the leaves of ``leaf_labels_``."""
        return self._hierarchy.linkage

    @property
    def leaf_labels_(self) -> np.ndarray:
        """Each fitted row's leaf in ``linkage_``, or -1 for a blank row."""
        return self._hierarchy.leaf_labels

    def cut_tree(self, n_clusters: int, X: Any = None, **predict_params: Any) -> np.ndarray:
        """Return the labels at one level of the hierarchy. The levels are nested.

        ``n_clusters_`` gives ``labels_``. At a finer level, the largest part of each cluster keeps
        its number.

        Parameters
        ----------
        n_clusters : int
            From 1 to the number of leaves, which is ``len(linkage_) + 1``.
        X : table, Views, list of tables or Graph, default=None
            New rows, as for ``predict``. Without them or their edges, the fitted rows are labelled.
        **predict_params
            The other arguments of ``predict``, such as ``adjacency_to_fitted``.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        hierarchy = self._hierarchy
        leaf_count = len(hierarchy.linkage) + 1
        check_scalar(n_clusters, "n_clusters", Integral, min_val=1, max_val=leaf_count)
        edits = hierarchy.list_edits(int(n_clusters), len(self.cluster_centers_))
        if X is None and not predict_params:
            labels = self.labels_.copy()
            for edit in edits:
                labels = edit.update_labels(self.embedding_, labels)
            return labels
        model: Any = self._copy_estimator()
        model._state = replace(self._state, assignment=self._state.assignment.add_edits(edits))
        return model.predict(X, **predict_params)

    @property
    def cluster_changes_(self) -> ClusterChanges:
        """What :func:`match_clusters` found. Only a model that it returned has this attribute."""
        if "_changes" not in vars(self):
            raise AttributeError("Only a model from match_clusters has cluster_changes_.")
        return ClusterChanges(**vars(self)["_changes"])

    @cached_property
    def _hierarchy(self) -> Hierarchy:
        """Built on first use, because most fits never need it."""
        check_is_fitted(self)
        rows, encoder = self._state.rows, self._state.encoder
        tables = [encoder.context, rows.features] if rows and encoder else [self.embedding_]
        return build_hierarchy(self.embedding_, tables, self.labels_, self._is_used)

    @property
    def _is_used(self) -> np.ndarray:
        """Whether each number names a cluster. Only :func:`match_clusters` leaves gaps."""
        return ~np.isnan(self.cluster_centers_[:, 0])

    def _copy_estimator(self) -> Self:
        """A copy whose parameters are plain numbers: a narrow NumPy integer would overflow."""
        model, parameters = object.__new__(type(self)), self.get_params(deep=False)
        plain = {k: v.item() for k, v in parameters.items() if isinstance(v, np.generic)}
        model.__dict__ = vars(self) | plain
        return model

    def _discard_derived_attributes(self) -> None:
        """Call this on a copy whose clusters are about to change."""
        vars(self).pop("_hierarchy", None)
        vars(self).pop("_changes", None)

    def _export_model(self) -> StoredModel:
        attributes = {name: value for name, value in vars(self).items() if name.endswith("_")}
        state = replace(self._state, alternatives=[], ensemble=None)
        return StoredModel(attributes=attributes, state=state)

    def _list_models(self) -> list[StoredModel]:
        return [self._export_model(), *self._state.alternatives]

    def _store_alternatives(self, models: list[Self], ensemble: EnsembleState) -> None:
        stored = [model._export_model() for model in models]
        fraction = 1 - sum(model.state.vote_fraction for model in stored)
        self._state = replace(
            self._state, alternatives=stored, ensemble=ensemble, vote_fraction=fraction
        )

"""The fit and the inference that all estimators share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

# Declared constraints and the output setting have no public storage.
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ._backend.budgets import FitBudget, plan_inference
from ._backend.caching import call_cached
from ._backend.device import lock_device, resolve_device
from ._backend.memory import HOST
from ._backend.random import Random
from ._backend.tables import InputTable
from ._backend.tasks import has_cluster, use_workers
from ._backend.training import EpochCallbacks
from ._exploration_mixin import ExplorationMixin
from ._migration import FORMAT_VERSION, migrate_attributes
from ._neighbors.outliers import compute_outlier_scores
from ._neighbors.placement import FittedRows
from ._partition.assignment import assign_rows, compute_memberships
from ._partition.hierarchy import Hierarchy
from ._pipeline.model import Trained, Vote
from ._pipeline.results import assign_clusters, export_state, measure_cluster_strength
from ._pipeline.settings import Settings
from ._pipeline.sources import FitInput
from ._pipeline.state import FittedState, from_plain, to_plain
from ._pipeline.vote import run_vote
from ._preprocessing.features import FeatureMap
from ._validation.blank_rows import BLANK_LABEL, insert_blank_rows, warn_about_blank_rows
from ._validation.constant_columns import warn_about_constant_columns
from ._validation.dataset import (
    Dataset,
    Guidance,
    read_dataset,
    read_view_weights,
    require_clusterable_rows,
)
from ._validation.lazy_results import map_lazy_rows, wrap_lazy_result
from ._validation.partitions import list_dask_tables
from ._validation.schema import Rows, Schema, read_rows
from ._validation.views import get_output_index
from ._warnings import warn_caller

COUNT = Interval(Integral, 1, None, closed="left")
COUNT_OR_ZERO = Interval(Integral, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
WEIGHT = Interval(Real, 0, None, closed="left")

# Up to this many new rows are placed on the host, where nothing has to be copied.
_MAX_HOST_ROWS = 1000


class BaseClustering(
    ExplorationMixin,
    CallbackSupportMixin,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
    BaseEstimator,
):
    """Base of the estimators: a row's label follows from its position in ``embedding_``."""

    n_clusters: int | str | range
    min_cluster_size: int
    preprocessing: str | None
    n_components: int
    view_weights: Any
    n_neighbors: int
    metric_learning: bool
    assign_labels: str
    max_iter: int
    memory: Any
    device: str | torch.device
    random_state: Any

    labels_: np.ndarray
    embedding_: np.ndarray
    _state: FittedState
    _published: ClassVar[dict[str, Any]]
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_clusters": [COUNT, StrOptions({"auto"}), range],
        "min_cluster_size": [COUNT],
        "preprocessing": [StrOptions({"auto", "tfidf", "proportions", "standardize"}), None],
        "n_components": [COUNT],
        "view_weights": ["array-like", dict, StrOptions({"auto"})],
        "n_neighbors": [COUNT],
        "metric_learning": ["boolean"],
        "assign_labels": [StrOptions({"search", "kmeans"})],
        "learning_rate": [POSITIVE],
        "max_iter": [COUNT_OR_ZERO],
        "memory": [str, HasMethods("cache"), None],
        "device": [str, torch.device],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    @classmethod
    def paper(cls, n_clusters: int | str | range = 8, **parameters: Any) -> Self:
        """Return the estimator with the paper's network, schedule and parameter values.

        It is far slower than the default, and is meant for comparisons. The guide lists the few
        departures that it keeps. Its network trains on all rows at once, and ``fit`` refuses data
        for which that takes too much memory.

        Parameters
        ----------
        n_clusters : int, range or "auto", default=8
            The number of clusters.
        **parameters
            Values that replace the paper's.

        Returns
        -------
        estimator
        """
        return cls(n_clusters=n_clusters, **(cls._published | parameters))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())
        if "_state" in attributes:
            attributes["_state"] = {"format_version": FORMAT_VERSION, **to_plain(self._state, {})}
        if "_hierarchy" in attributes:
            attributes["_hierarchy"] = to_plain(self._hierarchy, {})
        return attributes

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = {name: getattr(type(self), name) for name in self._get_param_names()} | state
        if "_state" in attributes:
            attributes = migrate_attributes(attributes)
            fields = {k: v for k, v in attributes["_state"].items() if k != "format_version"}
            attributes["_state"] = from_plain(FittedState, fields, {})
        if "_hierarchy" in attributes:
            attributes["_hierarchy"] = from_plain(Hierarchy, attributes["_hierarchy"], {})
        super().__setstate__(attributes)

    @with_callbacks
    def _fit(self, X: Any, y: Any, adjacency: Any, batches: Any, guidance: Guidance) -> Self:
        """Fit a copy, so that a fit which fails leaves this estimator as it was."""
        self._validate_params()
        context = self._init_callback_context(max_subtasks=int(self.max_iter))
        context.call_on_fit_task_begin(estimator=self, X=X, y=y)
        model = self._copy_estimator()
        model._discard_derived_attributes()
        data = model._read_dataset(X, adjacency, batches, guidance)
        model._fit_dataset(data, y, EpochCallbacks(context, self, X, y))
        self.__dict__ = vars(model) | self.get_params(deep=False)
        context.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes={})
        return self

    def _fit_dataset(self, data: Dataset, y: Any, callbacks: EpochCallbacks | None = None) -> Self:
        if data.rows.is_lazy and self.memory is not None:
            raise ValueError(
                "memory= cannot tell whether a Dask collection changed. Leave it None."
            )
        # The GPUs then belong to the workers, which may be threads that wait for the same lock.
        remote = data.rows.is_lazy and has_cluster()
        device = HOST if remote else resolve_device(self.device)
        with lock_device(device), use_workers(self.device if remote else None):
            data = self._validate_dataset(data, y)
            counts = data.cluster_counts[0], data.cluster_counts[-1]
            storage = self._build_budget(data).choose_storage_device(*counts, device)
            is_blank = data.find_blank_rows()
            require_clusterable_rows(is_blank, counts[0], self.min_cluster_size)
            warn_about_blank_rows(is_blank)
            data = data.select_rows(~is_blank)
            warn_about_constant_columns(data.rows)
            vote_seed, training_seed = self._draw_seeds()
            (vote, *alternatives), ensemble = call_cached(
                self.memory,
                run_vote,
                FitInput(
                    data.rows.tables,
                    data.relations,
                    data.known,
                    data.answers,
                    data.row_weights,
                    data.rows.schema.view_names,
                ),
                self._get_settings(data),
                vote_seed,
                storage,
                n_jobs=getattr(self, "n_jobs", None),
            )
            random = Random(training_seed, storage)

            def build_model(trained: Trained, others: Sequence[Vote] = ()) -> BaseClustering:
                model = self._copy_estimator()
                strength = measure_cluster_strength(vote, trained, random)
                model._store_results(data, vote, trained, strength, None)
                width = trained.embedding.shape[1]
                models = [model] + [
                    model._build_alternative(data, other, other.sources is vote.sources, width)
                    for other in (others if model.n_clusters_ > 1 else ())
                ]
                if is_blank.any():
                    for each in models:
                        each._insert_blank_rows(is_blank)
                model._store_alternatives(models[1:], ensemble.insert_blank_rows(is_blank))
                return model

            if callbacks is not None:
                callbacks = replace(callbacks, reconstruct=lambda t: build_model(t).__dict__)
            model = build_model(self._train_encoder(vote, random, callbacks), alternatives)
            self.__dict__.update(vars(model))
            self._warn_about_result(data, vote)
        return self

    def _build_alternative(self, data: Dataset, vote: Vote, is_shared: bool, width: int) -> Self:
        """``is_shared`` says that ``vote`` has the same sources as this fit."""
        model, state = self._copy_estimator(), self._state
        trained = vote.distill_consensus(width)
        model._store_results(
            data, vote, trained, state.cluster_strength, state if is_shared else None
        )
        return model

    def _insert_blank_rows(self, is_blank: np.ndarray) -> None:
        """Extend the fitted attributes to the rows that were left out."""
        self.labels_ = insert_blank_rows(self.labels_, is_blank, BLANK_LABEL)
        self.embedding_ = insert_blank_rows(self.embedding_, is_blank, 0)

    def _read_dataset(self, X: Any, adjacency: Any, batches: Any, guidance: Guidance) -> Dataset:
        read = partial(self._read_rows, fitted=None, batches=batches)
        return read_dataset(read, X, adjacency, guidance, self.n_clusters)

    def _read_rows(self, X: Any, fitted: Schema | None, batches: Any) -> Rows:
        return read_rows(self, X, fitted, batches)

    def _validate_dataset(self, data: Dataset, y: Any) -> Dataset:
        """The data after this family's own checks and conversions."""
        raise NotImplementedError

    def _build_budget(self, data: Dataset) -> FitBudget:
        raise NotImplementedError

    def _get_settings(self, data: Dataset) -> Settings:
        """The parameters of the stages before training. Each family adds its own."""
        return Settings(
            n_clusters=data.n_clusters,
            cluster_counts=data.cluster_counts,
            min_cluster_size=self.min_cluster_size,
            preprocessing=self.preprocessing,
            n_components=self.n_components,
            view_weights=read_view_weights(self.view_weights, data.rows.schema.view_names),
            n_neighbors=self.n_neighbors,
            metric_learning=self.metric_learning,
            assign_labels=self.assign_labels,
        )

    def _train_encoder(
        self, vote: Vote, random: Random, callbacks: EpochCallbacks | None
    ) -> Trained:
        """Train the encoder on the consensus, under this family's objective."""
        raise NotImplementedError

    def _draw_seeds(self) -> tuple[int, int]:
        """The seeds of the stages before training, and of training."""
        if self.random_state is None:
            first, second = np.random.default_rng().integers(2**31, size=2).tolist()
            # A fresh seed would miss the cache every time.
            return first if self.memory is None else 0, second
        first, second = check_random_state(self.random_state).randint(2**31 - 1, size=2).tolist()
        return first, second

    def _store_results(
        self,
        data: Dataset,
        vote: Vote,
        trained: Trained,
        strength: float,
        shared: FittedState | None,
    ) -> None:
        """Number the clusters, and keep the results on the host. See :func:`export_state`."""
        sources, views = vote.sources, vote.sources.views
        embedding, centers, self.cluster_names_ = assign_clusters(
            vote, trained, data.known, strength
        )
        labels = assign_rows(embedding, centers)
        self.candidates_ = vote.report_candidates(labels)
        embedding, labels = views.restore_order(embedding), views.restore_order(labels)
        self._state = export_state(data, vote, trained, embedding, centers, strength, shared)
        self.labels_, self.embedding_ = labels.cpu().numpy(), embedding.cpu().numpy()
        self.cluster_centers_, self.n_clusters_ = centers.cpu().numpy(), len(centers)
        self.n_clusters_scores_ = dict(sorted(sources.count_scores.items()))
        self.view_names_ = data.rows.schema.view_names
        self.view_weights_ = np.zeros(len(data.rows.tables))
        self.view_weights_[views.used] = sources.features.view_weights.cpu().numpy()
        self.preprocessing_: Any = [reducer.kind for reducer in views.reducers]
        self.loss_terms_ = curves = trained.curves
        self.loss_curve_ = np.sum(list(curves.values()), axis=0) if curves else np.empty(0)
        self.n_iter_ = len(self.loss_curve_)
        self._n_features_out = embedding.shape[1]

    def _warn_about_result(self, data: Dataset, vote: Vote) -> None:
        if self.n_clusters_ not in data.cluster_counts:
            warn_caller(
                f"Found {self.n_clusters_} clusters instead of n_clusters={self.n_clusters}. No "
                f"further split leaves min_cluster_size={self.min_cluster_size} rows in each.",
                ConvergenceWarning,
            )
        if (n_found := np.count_nonzero(np.bincount(self.labels_ + 1)[1:])) < self.n_clusters_:
            warn_caller(
                f"Found {n_found} distinct clusters, fewer than n_clusters={self.n_clusters_}. The "
                "data probably has too few distinct rows.",
                ConvergenceWarning,
            )

    def _compute_in_blocks(
        self,
        rows: Rows,
        compute: Callable[[FeatureMap | None, slice, torch.device], Tensor],
        n_edges: int = 0,
        together: bool = False,
    ) -> np.ndarray:
        """Compute on rows in blocks of bounded size, or all ``together`` if edges link them."""
        n, state, device = rows.n_rows, self._state, HOST
        together |= rows.is_lazy
        remote = rows.is_lazy and has_cluster()
        if n > _MAX_HOST_ROWS and not remote:
            # The model may have been fitted on a device that this machine lacks.
            with suppress(ValueError):
                device = resolve_device(self.device)
        fitted_bytes = self.embedding_.nbytes + (
            state.rows.nbytes + state.encoder.context.nbytes if state.rows and state.encoder else 0
        )
        with lock_device(device), use_workers(self.device if remote else None):
            length, storage = plan_inference(
                fitted_bytes, len(self.labels_), n, n_edges, together, device
            )
            features = state.features and state.features.add_batches(rows.tables, storage)
            parts = [
                compute(features, slice(start, start + length), storage).float().cpu().numpy()
                for start in range(0, n, length)
            ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _run_inference(
        self,
        method: Callable[..., tuple[np.ndarray, Rows]],
        X: Any,
        keywords: dict[str, Any],
        dtype: type,
        width: int | None = None,
    ) -> Any:
        """Call an unbound ``_compute_*`` method, whose result has that ``dtype`` and ``width``.

        For a Dask collection the result is one too. It is lazy unless edges or batches make a row's
        result depend on other partitions.
        """
        is_lazy = self._state.features is not None and bool(list_dask_tables(X))
        if is_lazy and all(value is None for value in keywords.values()):
            # A copy is not affected if this estimator is fitted again before the computation.
            compute = partial(_compute_partition, method, self._copy_estimator(), keywords)
            return map_lazy_rows(compute, X, () if width is None else (width,), dtype)
        values, rows = method(self, X, **keywords)
        if is_lazy:
            return wrap_lazy_result(values, X, rows.ids)
        return values if width is None else self._as_output(values, X)

    def _embed_input(self, X: Any, **keywords: Any) -> tuple[np.ndarray, Rows]:
        """The embedding of new rows, with NaN for blank ones, and the rows as they were read."""
        raise NotImplementedError

    def _transform(self, X: Any, **keywords: Any) -> Any:
        check_is_fitted(self)
        method, width = BaseClustering._compute_embedding, self.embedding_.shape[1]
        return self._run_inference(method, X, keywords, np.float32, width)

    def _predict(self, X: Any, **keywords: Any) -> Any:
        check_is_fitted(self)
        return self._run_inference(BaseClustering._compute_labels, X, keywords, np.int64)

    def _predict_membership(self, X: Any, **keywords: Any) -> Any:
        check_is_fitted(self)
        method = BaseClustering._compute_memberships
        return self._run_inference(method, X, keywords, np.float64, len(self.cluster_centers_))

    def _compute_embedding(self, X: Any, **keywords: Any) -> tuple[np.ndarray, Rows]:
        embedding, rows = self._embed_input(X, **keywords)
        embedding[self._report_blank_rows(embedding)] = 0
        return embedding, rows

    def _compute_labels(self, X: Any, **keywords: Any) -> tuple[np.ndarray, Rows]:
        embedding, rows = self._embed_input(X, **keywords)
        return self._assign_labels(embedding), rows

    def _compute_memberships(self, X: Any, **keywords: Any) -> tuple[np.ndarray, Rows]:
        embedding, rows = self._embed_input(X, **keywords)
        far = np.zeros(len(embedding)) if self._state.rows is None else self._score_outliers(rows)
        # Known classes mean something to the user, whether or not there are gaps between them.
        strength = 1.0 if self._state.has_known_labels else self._state.cluster_strength
        distances = self._state.assignment.compute_distances(np.nan_to_num(embedding))
        memberships = compute_memberships(distances, strength, far)
        memberships[self._report_blank_rows(embedding)] = self._is_used / self.n_clusters_
        return memberships, rows

    def _assign_labels(self, embedding: np.ndarray) -> np.ndarray:
        labels = self._state.assignment.compute_labels(embedding)
        labels[self._report_blank_rows(embedding)] = BLANK_LABEL
        return labels

    @staticmethod
    def _report_blank_rows(embedding: np.ndarray) -> np.ndarray:
        is_blank = np.isnan(embedding[:, 0])
        warn_about_blank_rows(is_blank)
        return is_blank

    def _read_new_rows(self, X: Any, batches: Any) -> Rows:
        check_is_fitted(self)
        return self._read_rows(X, self._state.schema, batches)

    def _read_fitted_tables(self, X: Any) -> list[InputTable]:
        """The fitted rows ``X``, with their batches, which scorers are not handed."""
        schema = self._state.schema
        tables = self._read_rows(X, schema, None).tables
        return [replace(table, batches=schema.batches) for table in tables]

    def outlier_score(self, X: Any, *, batches: Any = None) -> np.ndarray:
        """Return how far each row's features are from all the fitted rows'.

        Parameters
        ----------
        X : table, Views or list of tables
            Features, as in ``fit``. A row is compared in the views that it has.
        batches : array-like of shape (n_samples,), default=None
            As in :meth:`transform`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The distance to the nearest fitted rows, in units such that 99% of the fitted rows score
            under 1. A row that scores over 2 resembles none of them.
        """
        check_is_fitted(self)
        method = BaseClustering._compute_outlier_scores
        return self._run_inference(method, X, {"batches": batches}, np.float32)

    def _compute_outlier_scores(self, X: Any, batches: Any) -> tuple[np.ndarray, Rows]:
        rows = self._read_new_rows(X, batches)
        if self._state.rows is None:
            raise ValueError("outlier_score compares features, and precomputed views have none.")
        return self._score_outliers(rows), rows

    def _score_outliers(self, rows: Rows) -> np.ndarray:
        def score(features: FeatureMap | None, block: slice, device: torch.device) -> Tensor:
            assert features is not None and self._state.rows is not None
            tables = [table[block] for table in rows.tables]
            new, beyond = (
                features.transform(tables, device),
                features.measure_range_excess(tables, device),
            )
            return compute_outlier_scores(FittedRows(self._state.rows, device), new, beyond)

        return self._compute_in_blocks(rows, score)

    def _as_output(self, values: np.ndarray, X: Any) -> Any:
        """Under ``set_output``, a pandas DataFrame with the index of X, or a polars one."""
        library = _get_output_config("transform", self)["dense"]
        if library == "default":
            return values
        if library == "polars":
            import polars as pl

            return pl.DataFrame(values, list(map(str, range(values.shape[1]))), orient="row")
        import pandas as pd

        return pd.DataFrame(values, index=get_output_index(X), copy=False)


def _compute_partition(
    method: Callable[..., tuple[np.ndarray, Rows]], model: Any, keywords: dict[str, Any], X: Any
) -> np.ndarray:
    return method(model, X, **keywords)[0]

"""The estimator behind IDCRN, DCRN and DFCN."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .._backend.budgets import FitBudget, build_graph_budget
from .._backend.random import Random
from .._backend.training import EpochCallbacks, Schedule
from .._base import COUNT, WEIGHT, BaseClustering
from .._graphs.modularity import compute_mean_modularity
from .._pipeline.graph_use import warn_about_unused_source
from .._pipeline.inference import embed_new_rows
from .._pipeline.labelling import score_neighborhoods
from .._pipeline.matching import recognize_nodes
from .._pipeline.model import Trained, Vote
from .._pipeline.settings import Settings
from .._pipeline.state import FittedState
from .._preprocessing.features import FeatureMap
from .._validation.adjacency import (
    NewEdges,
    extract_held_out_block,
    read_graph,
    read_new_edges,
    split_featureless,
)
from .._validation.annotations import read_sample_weight
from .._validation.blank_rows import find_blank_rows, insert_blank_rows, require_fitted_neighbors
from .._validation.dataset import (
    Dataset,
    Guidance,
    build_constant_features,
    reject_graph_as_y,
    require_two_counts,
)
from .._validation.folds import Fold
from .._validation.graph import Graph
from .._validation.ids import get_index_ids
from .._validation.schema import Rows, reject_view_list
from .._validation.weights import compute_fingerprint, symmetrize_weights
from .encoding import EncoderSettings
from .training import TrainingSettings, train_encoder

_FRACTION = Interval(Real, 0, 1, closed="both")
_EDGES = {"adjacency": True, "adjacency_to_fitted": True, "batches": True}
# Affinity recovery is a mean over all pairs, of which one in n_clusters lies within a cluster.
# With a fixed weight it fades among many clusters, and the edge term then merges them.
AFFINITY_PER_CLUSTER = 0.4
_TERMS = ("affinity", "edge", "redundancy", "propagation", "reconstruction", "kl")


def _parse_optional_float(value: float | str) -> float | None:
    return None if isinstance(value, str) else float(value)


@dataclass(repr=False, eq=False)
class GraphClustering(BaseClustering):
    """Fitting and inference for the three methods, which differ in their loss terms and views."""

    n_clusters: int | str | range = 8
    _: KW_ONLY
    min_cluster_size: int = 1
    encoder: str = "linear"
    preprocessing: str | None = "auto"
    n_components: int = 160
    view_weights: Sequence[float] | str = "auto"
    latent_size: int | None = None
    n_neighbors: int = 10
    teleport: float | str = "auto"
    feature_mix: float | str = "auto"
    graph_trust: float | str = "auto"
    eigenvectors: bool = True
    metric_learning: bool = True
    noise: float = 0.1
    reconstruction_weight: float = 0.1
    kl_weight: float = 1.0
    assign_labels: str = "search"
    learning_rate: float = 0.005
    max_iter: int = 30
    tol: float = 0.002
    batch_size: int = 1024
    pretrain_iter: tuple[int, int] = (30, 100)
    init: str = "pca"
    normalize: bool = True
    diffusion_share: float = 0.75
    callback: Callable[[int, np.ndarray, np.ndarray], Any] | None = None
    memory: Any = None
    device: str | torch.device = "auto"
    random_state: Any = None
    verbose: bool | int = False

    _method: ClassVar[str]
    _published: ClassVar[dict[str, Any]] = {
        "encoder": "dfcn",
        "n_components": 100,
        "latent_size": 20,
        "n_neighbors": 5,
        "teleport": 0.2,
        "feature_mix": 0.25,
        "graph_trust": 1.0,
        "eigenvectors": False,
        "metric_learning": False,
        "reconstruction_weight": 1.0,
        "kl_weight": 10.0,
        "assign_labels": "kmeans",
        "learning_rate": 1e-4,
        "max_iter": 400,
        "tol": 0.0,
    }
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseClustering._parameter_constraints,
        "encoder": [StrOptions({"linear", "dfcn"})],
        "latent_size": [COUNT, None],
        "teleport": [Interval(Real, 0.001, 1, closed="both"), StrOptions({"auto"})],
        "feature_mix": [_FRACTION, StrOptions({"auto"})],
        "eigenvectors": ["boolean"],
        "graph_trust": [_FRACTION, StrOptions({"auto"})],
        "noise": [WEIGHT],
        "confidence": [Interval(Real, 0, 1, closed="right")],
        **{f"{term}_weight": [WEIGHT] for term in _TERMS},
        "affinity_weight": [WEIGHT, StrOptions({"auto"})],
        "tol": [_FRACTION],
        "batch_size": [COUNT],
        "pretrain_iter": [tuple, list],
        "init": [StrOptions({"pca", "random"})],
        "normalize": ["boolean"],
        "diffusion_share": [_FRACTION],
        "callback": [callable, None],
    }

    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "adjacency": True,
        "batches": True,
        "known_labels": True,
        "must_link": True,
        "cannot_link": True,
        "row_weight": True,
    }
    __metadata_request__predict = _EDGES
    __metadata_request__transform = _EDGES
    __metadata_request__score = _EDGES

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        adjacency: Any = None,
        batches: Any = None,
        known_labels: Any = None,
        must_link: Any = None,
        cannot_link: Any = None,
        row_weight: Any = None,
    ) -> Self:
        """Cluster the nodes. Inputs that carry ids are aligned by id, and results follow ``X``.

        Parameters
        ----------
        X : table of shape (n_samples, n_features), Views or list of tables
            Node features as an array, sparse matrix, tensor or DataFrame, with NaN where they are
            missing. A DataFrame may hold categories and dates. For a graph without features, pass
            None, or the :class:`Graph` itself. A Dask collection is :ref:`read in parts <dask>`.
        y : ignored
            Its values are never read.
        adjacency : Graph, matrix of shape (n_samples, n_samples), or a list of them, default=None
            Non-negative edge weights, with one graph for each kind of edge. A directed graph is
            read as ``max(A, A.T)``, and the diagonal is ignored. Without edges, the features'
            neighbour graph stands in.
        batches : array-like of shape (n_samples,), default=None
            Each row's slide, site or run. The shift between their means is removed.
        known_labels : array-like of shape (n_samples,), default=None
            The class of some rows, of any type, with -1, None or NaN for the others.
        must_link, cannot_link : list of pairs or Graph, default=None
            Pairs of rows that belong together, and apart: ids if ``X`` has ids, and otherwise
            positions. They are evidence, so a pair may be overruled. See :func:`suggest_pairs`.
        row_weight : array-like of shape (n_samples,), default=None
            How much each row :ref:`counts <row-weights>`, such as a survey weight or its number of
            copies.

        Returns
        -------
        self
        """
        return self._fit(
            X, y, adjacency, batches, Guidance(known_labels, must_link, cannot_link, row_weight)
        )

    def fit_predict(
        self,
        X: Any,
        y: Any = None,
        *,
        adjacency: Any = None,
        batches: Any = None,
        known_labels: Any = None,
        must_link: Any = None,
        cannot_link: Any = None,
        row_weight: Any = None,
    ) -> np.ndarray:
        """Fit as :meth:`fit` does, and return ``labels_``."""
        return self.fit(
            X,
            y,
            adjacency=adjacency,
            batches=batches,
            known_labels=known_labels,
            must_link=must_link,
            cannot_link=cannot_link,
            row_weight=row_weight,
        ).labels_

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        adjacency: Any = None,
        batches: Any = None,
        known_labels: Any = None,
        must_link: Any = None,
        cannot_link: Any = None,
        row_weight: Any = None,
    ) -> np.ndarray:
        """Fit as :meth:`fit` does, and return a copy of ``embedding_``."""
        self.fit(
            X,
            y,
            adjacency=adjacency,
            batches=batches,
            known_labels=known_labels,
            must_link=must_link,
            cannot_link=cannot_link,
            row_weight=row_weight,
        )
        return self._as_output(self.embedding_.copy(), X)

    def transform(
        self, X: Any, *, adjacency: Any = None, adjacency_to_fitted: Any = None, batches: Any = None
    ) -> np.ndarray:
        """Embed rows, using whatever edges they have.

        The encoder reads a row's features, its nearest fitted rows and its edges. A row without
        edges that equals fitted rows gets their mean embedding. With ``adjacency``, fitted nodes
        are recognised by their features and neighbourhoods, and keep their embedding.

        Parameters
        ----------
        X : table of shape (n_samples, n_features), Views or list of tables
            Node features, as in ``fit``. If it had none, None or a DataFrame with only an index.
        adjacency : Graph, matrix of shape (n_samples, n_samples), or a list of them, default=None
            Edges among these rows. A graph with ids may also cover fitted rows, and its edges to
            those are then used too.
        adjacency_to_fitted : matrix of shape (n_samples, n_fitted_samples), or a list, default=None
            Edges from these rows to the rows given to ``fit``, in the same units.
        batches : array-like of shape (n_samples,), default=None
            Each row's batch, if ``fit`` had batches. A new batch is centred on its rows here.
            Without it, each row is taken to be from the fitted batch whose mean is nearest.

        Returns
        -------
        ndarray of shape (n_samples, n_latent), float32
        """
        return self._transform(
            X, adjacency=adjacency, adjacency_to_fitted=adjacency_to_fitted, batches=batches
        )

    def predict(
        self, X: Any, *, adjacency: Any = None, adjacency_to_fitted: Any = None, batches: Any = None
    ) -> np.ndarray:
        """Return the cluster of each row. The arguments are those of :meth:`transform`."""
        return self._predict(
            X, adjacency=adjacency, adjacency_to_fitted=adjacency_to_fitted, batches=batches
        )

    def predict_membership(
        self, X: Any, *, adjacency: Any = None, adjacency_to_fitted: Any = None, batches: Any = None
    ) -> np.ndarray:
        """Return soft assignments, (n_samples, n_clusters), whose rows sum to one.

        They rank rows by certainty, and are not calibrated probabilities. They are nearly even if
        the data showed no clusters, and for a row with a high :meth:`outlier_score`. The arguments
        are those of :meth:`transform`.
        """
        return self._predict_membership(
            X,
            adjacency=adjacency,
            adjacency_to_fitted=adjacency_to_fitted,
            batches=batches,
        )

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        adjacency: Any = None,
        adjacency_to_fitted: Any = None,
        batches: Any = None,
    ) -> float:
        """Return :func:`~skdcr.metrics.neighborhood_score` of the predicted clusters.

        Higher is better. ``y`` is ignored, and the other arguments are those of :meth:`transform`.
        """
        check_is_fitted(self)
        reject_view_list(X)
        X, adjacency = split_featureless(X, adjacency)
        if X is not None and adjacency is not None and not isinstance(adjacency, Graph):
            rows, held_out = self._read_rows(X, self._state.schema, batches), self._state.held_out
            adjacency = extract_held_out_block(adjacency, Fold(*held_out) if held_out else None)
            adjacency = read_graph(adjacency, rows.ids, rows.n_rows)[0]
        rows, edges = self._read_new(X, adjacency, adjacency_to_fitted, batches)
        labels = self._assign_labels(self._embed_rows(rows, edges, X is None))
        weights = read_sample_weight(sample_weight, rows.n_rows)
        graphs = map(symmetrize_weights, (edges.among or {}).values())
        return score_neighborhoods(
            rows.tables, labels, compute_mean_modularity(graphs, labels, weights), weights
        )

    def _score_fitted(self, X: Any) -> float:
        """The score of ``labels_`` with the fitted graph, which scorers are not handed."""
        tables = [] if isinstance(X, Graph) else self._read_fitted_tables(X)
        return score_neighborhoods(tables, self.labels_, self.modularity_, None)

    def _validate_dataset(self, data: Dataset, y: Any) -> Dataset:
        if not data.relations:
            reject_graph_as_y(y, data.rows.n_rows)
        require_two_counts(self.pretrain_iter, "pretrain_iter")
        return data

    def _build_budget(self, data: Dataset) -> FitBudget:
        return build_graph_budget(
            data.rows.matrices,
            [graph.nnz for graph in data.relations.values()],
            n_components=self.n_components,
            n_neighbors=self.n_neighbors,
            latent_size=self.latent_size,
            whole_graph=self.encoder == "dfcn",
        )

    def _get_settings(self, data: Dataset) -> Settings:
        return replace(
            super()._get_settings(data),
            teleport=_parse_optional_float(self.teleport),
            feature_mix=_parse_optional_float(self.feature_mix),
            graph_trust=_parse_optional_float(self.graph_trust),
            eigenvectors=self.eigenvectors,
        )

    def _train_encoder(
        self, vote: Vote, random: Random, callbacks: EpochCallbacks | None
    ) -> Trained:
        settings = self._get_training_settings(vote.sources.n_clusters, callbacks)
        observer = None if self.callback is None else partial(self._report_epoch, vote)
        return train_encoder(vote, settings, random, observer)

    def _store_results(
        self,
        data: Dataset,
        vote: Vote,
        trained: Trained,
        strength: float,
        shared: FittedState | None,
    ) -> None:
        super()._store_results(data, vote, trained, strength, shared)
        sources = vote.sources
        if len(self.preprocessing_) == 1:
            self.preprocessing_ = self.preprocessing_[0]
        trust = sources.settings.graph_trust if sources.has_features else None
        self.graph_trust_ = vote.follows_graph * (1.0 if trust is None else trust)
        self.teleport_ = float(vote.teleport)
        self.relation_names_ = list(data.relations)
        has_edges = sources.fingerprint is not None
        self.relation_weights_ = (
            sources.edges.weights.copy() if has_edges else np.zeros(len(data.relations))
        )
        self.modularity_ = compute_mean_modularity(data.relations.values(), self.labels_)

    def _warn_about_result(self, data: Dataset, vote: Vote) -> None:
        super()._warn_about_result(data, vote)
        is_undecided = self.graph_trust == "auto" and data.answers is None
        if vote.sources.graph is not None and self.n_clusters_ > 1 and is_undecided:
            warn_about_unused_source(vote, len(self.alternatives_) > 1, data.is_paired_by_id)

    def _insert_blank_rows(self, is_blank: np.ndarray) -> None:
        super()._insert_blank_rows(is_blank)
        edges, signatures = self._state.edges, self._state.signatures
        if edges.scales is not None:
            edges = replace(edges, scales=insert_blank_rows(edges.scales.T, is_blank, 1).T)
        if signatures is not None:
            # No node has this signature, because its degree would be negative.
            signatures = insert_blank_rows(signatures, is_blank, -1)
        encoder = self._state.encoder
        assert encoder is not None
        encoder = replace(encoder, node_context=insert_blank_rows(encoder.context, is_blank, 0))
        self._state = replace(self._state, edges=edges, signatures=signatures, encoder=encoder)

    def _get_training_settings(
        self, n_clusters: int, callbacks: EpochCallbacks | None
    ) -> TrainingSettings:
        weights = {term: getattr(self, f"{term}_weight", 0.0) for term in _TERMS}
        if weights["affinity"] == "auto":
            weights["affinity"] = AFFINITY_PER_CLUSTER * n_clusters
        n_steps = self.max_iter if any(weights.values()) else 0
        return TrainingSettings(
            encoder=self.encoder,
            latent_size=self.latent_size,
            batch_size=self.batch_size,
            pretrain_iter=(int(self.pretrain_iter[0]), int(self.pretrain_iter[1])),
            encoding=EncoderSettings(
                method=self._method,
                noise=self.noise,
                init=self.init,
                normalize=self.normalize,
                diffusion_share=self.diffusion_share,
            ),
            confidence=getattr(self, "confidence", 1.0),
            weights=weights,
            tol=self.tol,
            schedule=Schedule(n_steps, self.learning_rate, bool(self.verbose), callbacks),
        )

    def _report_epoch(self, vote: Vote, epoch: int, embedding: Tensor, labels: Tensor) -> None:
        arrays = [vote.sources.views.restore_order(t).cpu().numpy() for t in (embedding, labels)]
        for array in arrays:
            array.flags.writeable = False
        if self.callback is not None:
            self.callback(epoch, *arrays)

    def _read_new(
        self, X: Any, adjacency: Any, to_fitted: Any, batches: Any
    ) -> tuple[Rows, NewEdges]:
        schema = self._state.schema
        featureless = X is None or getattr(X, "shape", ())[1:] == (0,)
        if X is not None and featureless:
            rows = self._read_rows(np.zeros((len(X), 1)), schema, None)._replace(
                ids=get_index_ids(X)
            )
        elif X is None:
            constant, adjacency = build_constant_features(adjacency, to_fitted)
            ids = adjacency._ids if isinstance(adjacency, Graph) else get_index_ids(to_fitted)
            rows = self._read_rows(constant, schema, None)._replace(ids=ids)
        else:
            rows = self._read_rows(X, schema, batches)
        rows.require_pairable(adjacency, "adjacency")
        rows.require_pairable(to_fitted, "adjacency_to_fitted")
        edges = read_new_edges(
            adjacency,
            to_fitted,
            rows.ids,
            rows.n_rows,
            fitted_ids=schema.ids,
            n_fitted=len(self.labels_),
            featureless=featureless,
        )
        return rows, edges

    def _embed_input(self, X: Any, **keywords: Any) -> tuple[np.ndarray, Rows]:
        X, adjacency = split_featureless(X, keywords["adjacency"])
        rows, edges = self._read_new(
            X, adjacency, keywords["adjacency_to_fitted"], keywords["batches"]
        )
        return self._embed_rows(rows, edges, X is None), rows

    def _embed_rows(self, rows: Rows, edges: NewEdges, featureless: bool) -> np.ndarray:
        state = self._state
        among, to_fitted = state.edges.read_edges(edges)
        is_blank = find_blank_rows(rows.tables, [among, to_fitted], rows.n_rows)

        def is_fitted_graph(keys: Tensor) -> bool:
            assert among is not None
            graph = among[~is_blank][:, ~is_blank] if is_blank.any() else among
            return (
                np.array_equal(is_blank, self.labels_ < 0)
                and compute_fingerprint([graph], keys.cpu().numpy()[~is_blank]) == state.fingerprint
            )

        def embed_block(features: FeatureMap | None, block: slice, device: torch.device) -> Tensor:
            assert features is not None
            new = features.transform([table[block] for table in rows.tables], device)
            links = None if to_fitted is None else to_fitted[block]
            if among is not None and links is None and is_fitted_graph(new.reduced.keys):
                return torch.tensor(self.embedding_, device=device)
            matches = recognize_nodes(new.reduced.features, among, state.signatures)
            if featureless and edges.to_fitted is None:
                require_fitted_neighbors(0.0 if matches is None else float(matches[1].mean()))
            return embed_new_rows(state, self.embedding_, new, among, links, matches)

        n_edges = sum(graph.nnz for graph in (among, to_fitted) if graph is not None)
        embedding = self._compute_in_blocks(rows, embed_block, n_edges, together=among is not None)
        embedding[is_blank] = np.nan
        return embedding

"""The multi-view estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from torch import Tensor

from .._backend.budgets import FitBudget, build_view_budget
from .._backend.random import Random
from .._backend.tables import InputTable
from .._backend.training import EpochCallbacks, Schedule
from .._base import COUNT_OR_ZERO, POSITIVE, WEIGHT, BaseClustering
from .._pipeline.inference import embed_linked_rows, embed_new_rows
from .._pipeline.labelling import score_evidence
from .._pipeline.model import Trained, Vote
from .._pipeline.settings import Settings
from .._pipeline.state import FittedState
from .._preprocessing.features import FeatureMap
from .._validation.affinities import (
    build_strongest_graph,
    read_precomputed_views,
    select_strongest_affinities,
)
from .._validation.annotations import read_sample_weight
from .._validation.blank_rows import find_blank_rows
from .._validation.dataset import Dataset, Guidance, reject_graph_as_views
from .._validation.graph import Graph
from .._validation.schema import Rows, Schema, read_rows, reject_view_list
from .._validation.views import Views, is_view_list
from .._validation.weights import compute_fingerprint
from .training import TrainingSettings, train_encoder

_BATCHES = {"batches": True}


@dataclass(repr=False, eq=False)
class CCGLMultiViewClustering(BaseClustering):
    """Cluster multi-view data by Contrastive Consensus Graph Learning.

    Cheap partitions of the views vote, and a convolutional autoencoder fuses the result and each
    view's neighbour graph into a consensus graph. An encoder fitted on that graph embeds fitted
    and new samples. Row order carries no information, and time and memory are linear in the
    samples. Read more in the :ref:`guide <ccgl>`.

    Parameters
    ----------
    n_clusters : int, range or "auto", default=8
        The number of clusters, or the numbers to choose from. "auto" chooses up to 128, and 1 if it
        finds no clusters.
    min_cluster_size : int, default=1
        The fewest fitted rows in a cluster.
    views : list of int, list of lists, dict or None, default=None
        When ``X`` is one matrix: the width of each view, or each view's column names or
        positions. A dict also names the views. None makes such a matrix a single view.
    affinity : {"nearest_neighbors", "precomputed"}, default="nearest_neighbors"
        With "precomputed", each view is a square matrix of non-negative similarities, of which
        every row keeps its ``n_neighbors`` strongest.
    preprocessing : {"auto", "tfidf", "proportions", "standardize"} or None, default="auto"
        How each view's columns are scaled before PCA, as in :class:`IDCRNClustering`.
    view_weights : list of float, dict by name or "auto", default="auto"
        Each view's relative weight; zero leaves a view out. "auto" weighs each view by how well it
        separates the clusters of a first partition.
    n_neighbors : int, default=10
        Neighbours in each graph (the paper's k).
    device : str or torch.device, default="auto"
        "cpu", "cuda" or "cuda:<index>". "auto" takes CUDA where it is available. Data too large
        for the GPU stays on the host, and streams to it.
    random_state : int, RandomState or None, default=None
        An integer makes the result repeatable.
    verbose : bool, default=False
        Whether to show a progress bar.

    Other Parameters
    ----------------
    n_components : int, default=160
        The most principal components to keep of each view. Beyond 50,000 samples, no more than
        ``max(48, 2 * n_clusters)`` are kept.
    bandwidth : float or None, default=None
        Width of the Gaussian edge weights (epsilon), for views scaled to unit total variance.
        None weighs all neighbours alike.
    joint_weight : float, default=0.2
        Weight of the neighbour graph of all views joined, which is added to each view's.
    damping : float, default=5.0
        How much an edge is weakened when its ends are far apart in other views.
    metric_learning : bool, default=True
        Whether to learn each view's metric from a first partition.
    ordering : {"auto", "learned", "given"} or None, default="auto"
        The order of samples under the convolutions. With None they have no order, and the kernels
        are 1 x 1. "auto" is None, or "learned" if ``band`` is None. Use "given" only where adjacent
        rows are alike for a real reason, such as time: on a sorted file it leaks the labels.
    band : int or None, default=8
        For ordered samples, the entries on each side of the diagonal that are convolved besides the
        graphs' own. None convolves all n x n, as the paper does.
    bias : bool, default=True
        Whether the convolutions have biases. On all n x n entries a bias can link every pair of
        samples, so :meth:`paper` has none.
    consensus_weight : float, default=1.0
        Weight of the consensus loss (alpha). :meth:`paper` has 10, because at the paper's 1 its
        network moves weight to pairs that no view links.
    contrastive_weight : float, default=1.0
        Weight of the contrastive reconstruction loss (beta).
    weight_exponent : float, default=-1.0
        In the consensus loss, a view's weight is multiplied by its distance from the consensus to
        this power (p).
    temperature : float, default=1.0
        Temperature of the contrastive loss (tau).
    assign_labels : {"search", "kmeans"}, default="search"
        "search" takes the clusters from the candidates' vote. "kmeans" is plain spectral
        clustering of the consensus graph, without a vote.
    learning_rate : float, default=0.001
        Adam's step size.
    max_iter : int, default=4
        Epochs. Zero skips the network, and takes the weighted mean of its input graphs.
    memory : str, joblib.Memory or None, default=None
        Where to cache the stages before the network, for searches over its parameters.
    n_jobs : int or None, default=None
        Threads that prepare views side by side. torch uses all cores in any case, and on two
        cores this gains nothing.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each sample. Clusters without a known class are numbered by falling size.
        A sample with only missing values gets -1.
    embedding_ : ndarray of shape (n_samples, n_latent)
        The encoder's output, as rows of length one.
    cluster_centers_ : ndarray of shape (n_clusters, n_latent)
        The centres, in the embedding.
    consensus_graph_ : scipy.sparse.csr_array of shape (n_samples, n_samples)
        The learned graph: symmetric, non-negative, with an empty diagonal.
    view_weights_ : ndarray of shape (n_views,)
        Each view's share in the graphs and in ``predict``. A view of noise gets about zero.
    candidates_ : list of dict
        Each candidate's "name", its "weight" in the :ref:`vote <evidence>`, and its "agreement"
        with ``labels_`` as NMI, in descending order of weight.
    alternatives_ : list of Alternative
        The :ref:`clearly different partitions <steering>`, starting with ``labels_``.
    linkage_ : ndarray of shape (n_leaves - 1, 4)
        The hierarchy, in SciPy's format. See :meth:`cut_tree`.
    leaf_labels_ : ndarray of shape (n_samples,)
        Each row's leaf in ``linkage_``.
    n_clusters_ : int
        The number of clusters, as given or chosen.
    preprocessing_ : list
        The scaling that was applied to each view.
    view_names_ : list
        The name of each view, or its position if it has none. A column of text, lists or vectors is
        a view with the column's name.
    n_clusters_scores_ : dict
        The score of each number of clusters that was tried. It is empty if the number was given.
    cluster_names_ : ndarray of shape (n_clusters,)
        Each cluster's class in ``known_labels``, or else its number.
    n_iter_ : int
        The epochs run.
    loss_curve_ : ndarray of shape (n_iter,)
        The objective at each epoch.
    loss_terms_ : dict of ndarray
        Each weighted term of the objective at each epoch.
    n_features_in_ : int
        The number of columns seen in ``fit``, over all views.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` was one table with string column names.

    References
    ----------
    S. Wang, X. Lin, Z. Fang, S. Du and G. Xiao, "Contrastive Consensus Graph Learning for
    Multi-View Clustering".

    Examples
    --------
    >>> from skdcr import CCGLMultiViewClustering
    >>> from skdcr.datasets import make_multiview
    >>> from skdcr.metrics import clustering_accuracy
    >>> views, y = make_multiview(300, n_clusters=4, random_state=0)
    >>> labels = CCGLMultiViewClustering(n_clusters=4, random_state=0).fit_predict(views)
    >>> clustering_accuracy(y, labels) > 0.9
    True
    """

    n_clusters: int | str | range = 8
    _: KW_ONLY
    min_cluster_size: int = 1
    views: Sequence[Any] | Mapping[Any, Any] | None = None
    affinity: str = "nearest_neighbors"
    preprocessing: str | None = "auto"
    n_components: int = 160
    view_weights: Sequence[float] | str = "auto"
    n_neighbors: int = 10
    bandwidth: float | None = None
    joint_weight: float = 0.2
    damping: float = 5.0
    metric_learning: bool = True
    ordering: str | None = "auto"
    band: int | None = 8
    bias: bool = True
    consensus_weight: float = 1.0
    contrastive_weight: float = 1.0
    weight_exponent: float = -1.0
    temperature: float = 1.0
    assign_labels: str = "search"
    learning_rate: float = 0.001
    max_iter: int = 4
    memory: Any = None
    n_jobs: int | None = None
    device: str | torch.device = "auto"
    random_state: Any = None
    verbose: bool | int = False

    _published: ClassVar[dict[str, Any]] = {
        "bandwidth": 1.0,
        "joint_weight": 0.0,
        "damping": 0.0,
        "metric_learning": False,
        "band": None,
        "bias": False,
        "consensus_weight": 10.0,
        "assign_labels": "kmeans",
        "learning_rate": 0.01,
        "max_iter": 300,
    }
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseClustering._parameter_constraints,
        "views": ["array-like", dict, None],
        "affinity": [StrOptions({"nearest_neighbors", "precomputed"})],
        "bandwidth": [POSITIVE, None],
        "joint_weight": [WEIGHT],
        "damping": [Interval(Real, 0, 50, closed="both")],
        "ordering": [StrOptions({"auto", "learned", "given"}), None],
        "band": [COUNT_OR_ZERO, None],
        "bias": ["boolean"],
        "consensus_weight": [WEIGHT],
        "contrastive_weight": [WEIGHT],
        "weight_exponent": [Interval(Real, None, None, closed="neither")],
        "temperature": [POSITIVE],
        "n_jobs": [Integral, None],
    }

    __metadata_request__fit = _BATCHES | dict.fromkeys(Guidance._fields, True)
    __metadata_request__predict = _BATCHES
    __metadata_request__transform = _BATCHES
    __metadata_request__score = _BATCHES

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.affinity == "precomputed"
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        batches: Any = None,
        known_labels: Any = None,
        must_link: Any = None,
        cannot_link: Any = None,
        row_weight: Any = None,
    ) -> Self:
        """Cluster the samples. Inputs that carry ids are aligned by id, to the first view's order.

        Parameters
        ----------
        X : Views, list of tables, or one table
            Each table is an array, sparse matrix, DataFrame or tensor with one row for each
            sample. A DataFrame may hold categories and dates. A row of NaN means that the sample
            lacks that view. Dask collections are :ref:`read in parts <dask>`.
        y : ignored
            Never read.
        batches : array-like of shape (n_samples,), default=None
            Each sample's slide, site or run. The shift between their means is removed.
        known_labels : array-like of shape (n_samples,), default=None
            The class of some samples, of any type, with -1, None or NaN for the others.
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
            X, y, None, batches, Guidance(known_labels, must_link, cannot_link, row_weight)
        )

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        batches: Any = None,
        known_labels: Any = None,
        must_link: Any = None,
        cannot_link: Any = None,
        row_weight: Any = None,
    ) -> np.ndarray:
        """Fit as :meth:`fit` does, and return a copy of ``embedding_``."""
        self.fit(
            X,
            batches=batches,
            known_labels=known_labels,
            must_link=must_link,
            cannot_link=cannot_link,
            row_weight=row_weight,
        )
        return self._as_output(self.embedding_.copy(), X)

    def transform(self, X: Any, *, batches: Any = None) -> np.ndarray:
        """Embed samples by their nearest fitted ones. Fitted samples keep their embedding.

        Parameters
        ----------
        X : Views, list of tables, or one table
            The same views as in ``fit``. With ``affinity="precomputed"``, each holds similarities
            to the fitted samples, in shape (n_samples, n_fitted_samples).
        batches : array-like of shape (n_samples,), default=None
            Each sample's batch, if ``fit`` had batches. A new batch is centred on its rows here.
            Without it, each sample is taken to be from the fitted batch whose mean is nearest.

        Returns
        -------
        ndarray of shape (n_samples, n_latent), float32
        """
        return self._transform(X, batches=batches)

    def predict(self, X: Any, *, batches: Any = None) -> np.ndarray:
        """Return the cluster of each sample. The arguments are those of :meth:`transform`."""
        return self._predict(X, batches=batches)

    def predict_membership(self, X: Any, *, batches: Any = None) -> np.ndarray:
        """Return soft assignments, (n_samples, n_clusters), whose rows sum to one.

        They rank samples by certainty, and are not calibrated probabilities. They are nearly even
        if the data showed no clusters, and for a sample with a high :meth:`outlier_score`.
        """
        return self._predict_membership(X, batches=batches)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, batches: Any = None
    ) -> float:
        """Return :func:`~skdcr.metrics.evidence_score` of the predicted clusters.

        Higher is better, and ``y`` is ignored. ``X`` must not be a plain list of views. With
        precomputed views, a sample's similarities serve as its features.
        """
        reject_view_list(X)
        rows = self._read_new_rows(X, batches)
        weights = read_sample_weight(sample_weight, rows.n_rows)
        return score_evidence(rows.tables, [], self._assign_labels(self._embed_rows(rows)), weights)

    def _score_fitted(self, X: Any) -> float:
        return score_evidence(self._read_fitted_tables(X), [], self.labels_, None)

    def _read_rows(self, X: Any, fitted: Schema | None, batches: Any) -> Rows:
        precomputed = self._state.features is None if fitted else self.affinity == "precomputed"
        return read_rows(self, X, fitted, batches, self.views, precomputed)

    def _read_dataset(self, X: Any, adjacency: Any, batches: Any, guidance: Guidance) -> Dataset:
        if self.affinity == "precomputed" and (isinstance(X, Graph) or is_view_list(X)):
            # Here a Graph is a view, and not a graph without features.
            X = (
                Views([X])
                if isinstance(X, Graph)
                else Views(X)
                if len(X) > 1 or isinstance(X, dict)
                else X
            )
        return super()._read_dataset(X, adjacency, batches, guidance)

    def _validate_dataset(self, data: Dataset, y: Any) -> Dataset:
        reject_graph_as_views(data.relations)
        if self.affinity != "precomputed":
            return data
        tables = [
            InputTable(g) for g in read_precomputed_views(data.rows.matrices, self.n_neighbors)
        ]
        return data._replace(rows=data.rows._replace(tables=tables))

    @property
    def _ordering(self) -> str | None:
        if self.ordering != "auto":
            return self.ordering
        return "learned" if self.band is None else None

    def _build_budget(self, data: Dataset) -> FitBudget:
        return build_view_budget(
            data.rows.matrices,
            n_components=self.n_components,
            n_neighbors=self.n_neighbors,
            band=(self.band or 0) if self._ordering else 0,
            dense=bool(self._ordering) and self.band is None and self.max_iter > 0,
        )

    def _get_settings(self, data: Dataset) -> Settings:
        return replace(
            super()._get_settings(data),
            precomputed=self.affinity == "precomputed",
            bandwidth=self.bandwidth,
            joint_weight=self.joint_weight,
            damping=self.damping,
        )

    def _train_encoder(
        self, vote: Vote, random: Random, callbacks: EpochCallbacks | None
    ) -> Trained:
        settings = TrainingSettings(
            ordering=self._ordering,
            band=self.band,
            bias=self.bias,
            consensus_weight=self.consensus_weight,
            contrastive_weight=self.contrastive_weight,
            weight_exponent=self.weight_exponent,
            temperature=self.temperature,
            schedule=Schedule(self.max_iter, self.learning_rate, bool(self.verbose), callbacks),
        )
        return train_encoder(vote, settings, random)

    def _store_results(
        self,
        data: Dataset,
        vote: Vote,
        trained: Trained,
        strength: float,
        shared: FittedState | None,
    ) -> None:
        super()._store_results(data, vote, trained, strength, shared)
        assert vote.sources.views.rows is not None
        if shared is None:
            graph = vote.sources.neighbors.graph if trained.graph is None else trained.graph
            self.consensus_graph_ = graph.renumber_nodes(vote.sources.views.rows).to_scipy()

    def _insert_blank_rows(self, is_blank: np.ndarray) -> None:
        super()._insert_blank_rows(is_blank)
        selection = sp.eye_array(len(is_blank), dtype=np.float32, format="csr")[~is_blank]
        self.consensus_graph_ = (selection.T @ self.consensus_graph_ @ selection).tocsr()

    def _embed_input(self, X: Any, **keywords: Any) -> tuple[np.ndarray, Rows]:
        rows = self._read_new_rows(X, keywords["batches"])
        return self._embed_rows(rows), rows

    def _embed_rows(self, rows: Rows) -> np.ndarray:
        state = self._state
        if state.features is None and rows.n_rows == len(self.labels_):
            graphs = [build_strongest_graph(matrix, state.n_neighbors) for matrix in rows.matrices]
            if compute_fingerprint(graphs) == state.fingerprint:
                return self.embedding_.copy()

        def embed_block(features: FeatureMap | None, block: slice, device: torch.device) -> Tensor:
            if features is None:
                matrices = [matrix[block] for matrix in rows.matrices]
                links = select_strongest_affinities(matrices, state.n_neighbors, block.start)
                return embed_linked_rows(links, self.view_weights_, self.embedding_, device)
            new = features.transform([table[block] for table in rows.tables], device)
            return embed_new_rows(state, self.embedding_, new).masked_fill_(
                ~new.reduced.observed[:, None], torch.nan
            )

        embedding = self._compute_in_blocks(rows, embed_block)
        if any(table.is_bag for table in rows.tables):
            embedding[find_blank_rows(rows.tables, [], rows.n_rows)] = np.nan
        return embedding

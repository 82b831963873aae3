"""Whether a model's clusters are real, by refitting on subsamples and on data without clusters."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._backend.device import use_device
from .._backend.memory import HOST
from .._backend.sparse import Sparse
from .._base import BaseClustering
from .._graphs.assortativity import is_neighbor_graph
from .._preprocessing.features import FeatureMap
from .._validation.blank_rows import BLANK_LABEL, insert_blank_rows
from .._validation.dataset import Dataset, Guidance
from .._validation.partitions import list_dask_tables
from .pipelines import (
    get_display_names,
    list_steps,
    match_fitted_rows,
    transform_to_clusterer_input,
)
from .resampling import generate_null_dataset, subsample_dataset
from .stability_plot import stability as plot_stability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_FOLDS, _N_ROUNDS, _N_NULLS = 5, 2, 3
# Clusters that overlap count as real if their instability is under this share of the null data's.
INSTABILITY_RATIO = 0.4
# Added to both, because a ratio of two nearly perfect agreements is noise.
_MIN_INSTABILITY = 0.05
# Below this, a cluster keeps under about three quarters of its rows in a refit.
_STABLE = 0.6


@dataclass(frozen=True, repr=False, eq=False)
class ClusterAssessment:
    """The result of :func:`assess_clusters`. It prints as a table with a verdict.

    Attributes
    ----------
    has_clusters : bool
        Whether the data has clusters. The model may still have the wrong number of them.
    separated : bool
        Whether there are gaps between the clusters in the features, or communities in the graph.
    stability : float
        The mean adjusted Rand index between the model and its refits: 1 if they agree fully.
    null_stability : float
        The same for data without clusters. Elongated data is stable even then.
    cluster_stability : ndarray of shape (n_clusters,)
        From 0 to 1, each cluster's mean Jaccard overlap with its closest match in a refit.
    row_stability : ndarray of shape (n_samples,)
        From 0 to 1, the share of the refits in which each row of ``X`` is in that match.
    sizes : ndarray of shape (n_clusters,)
        The rows in each cluster.
    names : list of str
        Each cluster's name, or its number.
    """

    has_clusters: bool
    separated: bool
    stability: float
    null_stability: float
    cluster_stability: np.ndarray
    row_stability: np.ndarray
    sizes: np.ndarray
    names: list[str]

    @property
    def verdict(self) -> str:
        """The result in a sentence or two."""
        if not self.has_clusters:
            return "No clusters were found: data without any would be split like this too."
        n_unstable = int((self.cluster_stability[self.sizes > 0] < _STABLE).sum())
        verdict = "The data has clusters" + ("." if self.separated else ", but they overlap.")
        if n_unstable:
            verdict += f" {n_unstable} of these {len(self.sizes)} change from one fit to the next."
        return verdict

    def __repr__(self) -> str:
        rows = [
            f"{cluster:7} {size:9,} {stability:10.2f}{'  unstable' * bool(stability < _STABLE)}"
            for cluster, (size, stability) in enumerate(
                zip(self.sizes, self.cluster_stability, strict=True)
            )
        ]
        if len(rows) > 20:
            unstable = np.sort(self.cluster_stability.argsort(kind="stable")[:20])
            rows = [rows[cluster] for cluster in unstable] + [
                f"({len(rows) - 20} more are more stable)"
            ]
        overall = (
            f"Stability {self.stability:.2f}, against {self.null_stability:.2f} without clusters."
        )
        return "\n".join([self.verdict, overall, "cluster      rows  stability", *rows])

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each cluster's stability, as :func:`skdcr.plot.stability` does."""
        return plot_stability(self, ax=ax)


def assess_clusters(
    estimator: Any,
    X: Any,
    *,
    adjacency: Any = None,
    batches: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = True,
) -> ClusterAssessment:
    """Tell whether a model's clusters are real, and which clusters and rows are stable.

    The model is refitted on 10 subsamples of four fifths of the rows, and twice on each of 3 data
    sets with the same covariance and degrees but no clusters. Read more in the
    :ref:`guide <assessing>`.

    Parameters
    ----------
    estimator : skdcr estimator, or a Pipeline that ends in one
        It is not changed. If it is not fitted, a copy is fitted first. A pipeline's transformers
        are applied once, and refits do not use ``known_labels``.
    X : the data that it was fitted on
        It is aligned by id if it and the fit have ids.
    adjacency : the graph that it was fitted with, default=None
        As in ``fit``.
    batches : array-like of shape (n_samples,), default=None
        As in ``fit``.
    n_jobs : int or None, default=None
        Refits to run at once, through joblib.
    random_state : int, RandomState or None, default=0
        Seeds the subsamples, the refits and the data without clusters.
    verbose : bool, default=True
        Whether to show a progress bar.

    Returns
    -------
    ClusterAssessment

    Examples
    --------
    >>> import numpy as np
    >>> from skdcr import IDCRNClustering, assess_clusters
    >>> noise = np.random.default_rng(0).normal(size=(200, 10))
    >>> model = IDCRNClustering(4, random_state=0).fit(noise)
    >>> assess_clusters(model, noise, verbose=False).has_clusters
    False
    """
    model, data = _read_fitted_data(estimator, X, adjacency, batches)
    labels = model.labels_[match_fitted_rows(model, data.rows.ids, data.rows.n_rows)]
    is_blank = labels == BLANK_LABEL
    data, labels = data.select_rows(~is_blank), labels[~is_blank]
    n, k = data.rows.n_rows, model.n_clusters_
    neighbor_count = _count_derived_neighbors(data, model._state.features)
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    data = data._replace(n_clusters=k)
    parts = [
        np.flatnonzero(folds != fold)
        for folds in (rng.permutation(n) % _N_FOLDS for _ in range(_N_ROUNDS))
        for fold in range(_N_FOLDS)
    ]

    def generate_tasks() -> Iterator[tuple[Dataset, np.ndarray]]:
        yield from ((data, rows) for rows in parts)
        # One draw without clusters can be stable by chance, so each comparison gets its own.
        for rows in parts[:_N_NULLS]:
            null = generate_null_dataset(data, model._state.features, neighbor_count, rng)
            yield from ((null, np.arange(n)), (null, rows))

    quiet = {name: None for name in ("memory", "callback") if hasattr(model, name)}
    # A subsample has fewer rows for each cluster.
    min_size = max(1, model.min_cluster_size * (_N_FOLDS - 1) // _N_FOLDS - 1)
    template = clone(model).set_params(n_clusters=k, min_cluster_size=min_size, verbose=False)
    template.set_params(**quiet).set_callbacks()
    seeds = rng.integers(2**31, size=len(parts) + 2 * _N_NULLS).tolist()
    running = Parallel(n_jobs, return_as="generator")(
        delayed(_refit_subsample)(template, *task, seed)
        for task, seed in zip(generate_tasks(), seeds, strict=True)
    )
    refits = list(tqdm(running, "Refitting", len(seeds), disable=not verbose, leave=False))
    refits, of_nulls = refits[: len(parts)], refits[len(parts) :]

    stability = _compute_mean_ari((labels, refit) for refit in refits)
    null_stability = _compute_mean_ari(zip(of_nulls[::2], of_nulls[1::2], strict=True))
    separated = model._state.cluster_strength == 1
    instability, of_null = 1 + _MIN_INSTABILITY - np.array([stability, null_stability])
    # Matched models may leave numbers unused.
    count = len(model.cluster_centers_)
    by_cluster, by_row = _match_overlaps(labels, count, refits)
    return ClusterAssessment(
        has_clusters=separated or bool(instability < INSTABILITY_RATIO * of_null),
        separated=separated,
        stability=stability,
        null_stability=null_stability,
        cluster_stability=by_cluster,
        row_stability=insert_blank_rows(by_row, is_blank, 0),
        sizes=np.bincount(labels, minlength=count),
        names=get_display_names(model, count),
    )


def _read_fitted_data(estimator: Any, X: Any, adjacency: Any, batches: Any) -> tuple[Any, Dataset]:
    *transformers, model = list_steps(estimator)
    if not isinstance(model, BaseClustering):
        raise TypeError(f"This needs one of skdcr's estimators, not {type(model).__name__}.")
    if list_dask_tables(X):
        raise TypeError(
            "This refits many times, so X must be in memory. Pass a sample of its rows."
        )
    if hasattr(model, "labels_"):
        X = transform_to_clusterer_input(estimator, X)
    else:
        for step in transformers:
            X = clone(step).fit_transform(X)
        model = clone(model)._fit(X, None, adjacency, batches, Guidance())
    data = model._copy_estimator()._read_dataset(X, adjacency, batches, Guidance())
    for name, given, fitted in (
        (
            "adjacency",
            any(g.nnz for g in data.relations.values()),
            getattr(model, "modularity_", None),
        ),
        ("batches", batches is not None, model._state.schema.batches),
    ):
        if given != (fitted is not None):
            raise ValueError(
                f"The model was fitted {'without' if given else 'with'} {name}=. Pass the same "
                "data as to fit."
            )
    return model, data


def _count_derived_neighbors(data: Dataset, features: FeatureMap | None) -> int:
    """The number of neighbours, if the graph is the features' own neighbour graph, and else 0."""
    if features is None or not data.relations:
        return 0
    first, *others = data.relations.values()
    graph = sum(others, first)
    with use_device(HOST):
        points = features.transform(data.rows.tables, HOST).reduced.features.float()
        is_derived = is_neighbor_graph(Sparse.from_scipy(graph, HOST), points)
    # Symmetrising only adds links, so the lower degrees show the number of neighbours.
    return max(1, int(np.quantile(np.diff(graph.indptr), 0.1))) if is_derived else 0


def _refit_subsample(template: Any, data: Dataset, rows: np.ndarray, seed: int) -> np.ndarray:
    """The cluster of every row in a fit on ``rows``, and -1 for the others."""
    part = subsample_dataset(data, rows, getattr(template, "affinity", None) == "precomputed")
    labels = np.full(data.rows.n_rows, -1)
    # Data without clusters is expected to draw the warnings about an unused graph.
    with warnings.catch_warnings(action="ignore"):
        labels[rows] = (
            clone(template).set_params(random_state=seed)._fit_dataset(part, None).labels_
        )
    return labels


def _compute_mean_ari(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """The mean ARI of pairs of labellings, on the rows that both cover."""
    shared = (np.stack(pair)[:, np.minimum(*pair) >= 0] for pair in pairs)
    return float(np.mean([adjusted_rand_score(*both) for both in shared]))


def _match_overlaps(
    labels: np.ndarray, k: int, refits: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's mean overlap with its closest match, and how often each row is in that."""
    overlaps, n_present, n_kept, n_drawn = np.zeros(k), np.zeros(k), *np.zeros((2, len(labels)))
    for refit in refits:
        drawn = refit >= 0
        counts = np.bincount(labels[drawn] * k + refit[drawn], minlength=k * k).reshape(k, k)
        jaccard = counts / (counts.sum(0) + counts.sum(1, keepdims=True) - counts).clip(min=1)
        overlaps += jaccard.max(1)
        n_present += counts.any(1)
        n_kept += jaccard.argmax(1)[labels] == refit
        n_drawn += drawn
    return overlaps / n_present.clip(min=1), n_kept / n_drawn.clip(min=1)

"""Generated data with known clusters."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state, check_scalar

from .._validation.views import Views


def _draw_labels(
    n_samples: int, n_clusters: int, weights: Sequence[float] | None, random_state: Any
) -> tuple[np.ndarray, np.random.Generator]:
    """Shuffled labels in the given proportions, and the generator for everything else."""
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_clusters, "n_clusters", Integral, min_val=1, max_val=n_samples)
    shares = np.ones(n_clusters) if weights is None else np.asarray(weights, dtype=float)
    if shares.shape != (n_clusters,) or not (shares > 0).all():
        raise ValueError(f"weights must be {n_clusters} positive numbers, one for each cluster.")
    seed = None if random_state is None else check_random_state(random_state).randint(2**31 - 1)
    rng = np.random.default_rng(seed)
    labels = np.searchsorted(
        np.cumsum(shares) / shares.sum(), (np.arange(n_samples) + 0.5) / n_samples
    )
    return rng.permutation(labels), rng


def _draw_gaussian_features(
    labels: np.ndarray,
    n_clusters: int,
    n_features: int,
    separation: float,
    rng: np.random.Generator,
) -> np.ndarray:
    centers = rng.standard_normal((n_clusters, n_features))
    if n_features >= n_clusters:
        centers = np.linalg.qr(centers.T)[0].T
    else:
        centers /= np.sqrt(n_features)
    features = rng.standard_normal((len(labels), n_features), dtype=np.float32)
    for start in range(0, len(labels), 2**16):
        rows = slice(start, start + 2**16)
        features[rows] += centers[labels[rows]] * (separation / np.sqrt(2))
    return features


def _draw_word_counts(
    labels: np.ndarray,
    n_clusters: int,
    n_features: int,
    n_words: int,
    separation: float,
    rng: np.random.Generator,
) -> sp.csr_array:
    """Words have falling frequencies; each belongs to a topic, which its cluster favours."""
    rows = np.repeat(np.arange(len(labels)), n_words)
    words = (n_features * rng.random(len(rows)) ** 2).astype(np.int64)
    topical = rng.random(len(rows)) < separation / (separation + 10)
    words[topical] += labels[rows[topical]] - words[topical] % n_clusters
    return _build_count_matrix(rows, words % n_features, (len(labels), n_features))


def _build_count_matrix(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sp.csr_array:
    # scikit-learn's estimators want 32-bit indices.
    coordinates = (rows.astype(np.int32), columns.astype(np.int32))
    return sp.csr_array((np.ones(len(rows), dtype=np.float32), coordinates), shape=shape)


def make_attributed_graph(
    n_samples: int = 1000,
    *,
    n_clusters: int = 4,
    n_features: int = 32,
    mean_degree: float = 10.0,
    homophily: float = 0.7,
    separation: float = 2.5,
    weights: Sequence[float] | None = None,
    n_words: int | None = None,
    random_state: Any = None,
) -> tuple[np.ndarray | sp.csr_array, sp.csr_array, np.ndarray]:
    """Generate a graph with communities and node features, in time linear in its size.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of nodes.
    n_clusters : int, default=4
        The number of communities.
    n_features : int, default=32
        The number of features.
    mean_degree : float, default=10.0
        Edges at a node, on average, before repeats and loops are removed.
    homophily : float, default=0.7
        The share of edges drawn within a community. The others join any two nodes.
    separation : float, default=2.5
        The distance between cluster means, in standard deviations. Zero gives pure noise.
    weights : sequence of float, default=None
        The clusters' relative sizes. By default they are equal.
    n_words : int, default=None
        If given, the features are sparse counts of this many words for each node, of which
        ``separation / (separation + 10)`` come from its cluster's topic.
    random_state : int, RandomState or None, default=None
        An integer makes the data repeatable.

    Returns
    -------
    X : ndarray or csr_array of shape (n_samples, n_features)
        The features.
    adjacency : csr_array of shape (n_samples, n_samples)
        Symmetric and binary, without loops.
    y : ndarray of shape (n_samples,)
        The communities, in random order.
    """
    if not 0 <= homophily <= 1:
        raise ValueError(f"homophily must be between 0 and 1, got {homophily}.")
    labels, rng = _draw_labels(n_samples, n_clusters, weights, random_state)
    sources, targets = rng.integers(
        n_samples, size=(2, round(n_samples * mean_degree / 2)), dtype=np.int32
    )
    inside = rng.random(len(sources)) < homophily
    sizes = np.bincount(labels, minlength=n_clusters)
    community = labels[sources[inside]]
    positions = (np.cumsum(sizes) - sizes)[community] + rng.integers(sizes[community])
    targets[inside] = np.argsort(labels, kind="stable")[positions]
    distinct = sources != targets
    directed = _build_count_matrix(sources[distinct], targets[distinct], (n_samples, n_samples))
    adjacency = (directed + directed.T).sign()
    if n_words is None:
        return (
            _draw_gaussian_features(labels, n_clusters, n_features, separation, rng),
            adjacency,
            labels,
        )
    return (
        _draw_word_counts(labels, n_clusters, n_features, n_words, separation, rng),
        adjacency,
        labels,
    )


def make_multiview(
    n_samples: int = 1000,
    *,
    n_clusters: int = 4,
    n_features: Sequence[int] = (20, 15, 10),
    separation: float = 3.5,
    weights: Sequence[float] | None = None,
    random_state: Any = None,
) -> tuple[Views, np.ndarray]:
    """Generate views that share their clusters, with independent noise in each.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of samples.
    n_clusters : int, default=4
        The number of clusters.
    n_features : sequence of int, default=(20, 15, 10)
        The width of each view.
    separation : float, default=3.5
        The distance between cluster means in each view, in standard deviations.
    weights : sequence of float, default=None
        The clusters' relative sizes. By default they are equal.
    random_state : int, RandomState or None, default=None
        An integer makes the data repeatable.

    Returns
    -------
    views : Views
        The views.
    y : ndarray of shape (n_samples,)
        The clusters, in random order.
    """
    labels, rng = _draw_labels(n_samples, n_clusters, weights, random_state)
    return Views(
        [
            _draw_gaussian_features(labels, n_clusters, width, separation, rng)
            for width in n_features
        ]
    ), labels

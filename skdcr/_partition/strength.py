"""Whether data has clusters at all.

Any data can be partitioned, and training makes any partition look sharp. So these tests read the
features from before training, and measure rows and edges that did not place the boundaries.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .._backend.kmeans import (
    compute_kmeans_labels,
    find_nearest_centers,
    fit_kmeans,
    run_lloyd,
    sample_rows_for_centers,
)
from .._backend.linalg import compute_eigenpairs, compute_squared_norms
from .._backend.memory import HOST
from .._backend.random import Random
from .._backend.sparse import Sparse, group_means
from .._graphs.assortativity import is_assortative, is_neighbor_graph, split_edges
from .._graphs.spectral import compute_graph_spectrum
from .._neighbors.index import build_neighbor_graph
from .._preprocessing.components import compute_principal_components
from .separation import MIN_ROWS, Margins, compute_mean_separation, has_few_dimensions

# A density with one peak reaches a separation of 1.73 only if it is uniform and the cut is square
# to its edges, and mostly stays well below. The reference and its error span those cases.
REFERENCE_SEPARATION, REFERENCE_ERROR = 1.6, 0.04
# The reference is at most this multiple of the separation in Gaussian noise of the same covariance.
NOISE_FACTOR = 1.2
# Standard errors above the reference from which clusters count as doubtful, and as real.
DOUBTFUL, REAL = 1.0, 2.5
# Curved clusters count as real if k-means cuts this many times as many links between neighbours.
CURVED_RATIO = 10
# In many dimensions, so do clusters that cut under this share of the links that they cut in noise.
CUT_OF_NOISE = 0.72
# The ratio of the mean squared length to the median from which a cloud counts as having long arms.
HEAVY_TAILS = 1.25

_N_FOLDS, _N_PAIRS, _MAX_COMPONENTS = 5, 6, 64
_MIN_EDGES, _TESTED_EDGES, _N_PROBE_CLUSTERS = 150, 200_000, 8
_quick_labels = partial(compute_kmeans_labels, n_restarts=3, max_iter=20)


def measure_feature_strength(
    features: Tensor, rounding_noise: np.ndarray, embedding: Tensor, centers: Tensor, random: Random
) -> float:
    """From 0 to 1, how surely the density of the rows has more than one peak."""
    n_clusters = len(centers)
    rows = sample_rows_for_centers(len(features), n_clusters, random)
    points, labels = features[rows].cpu(), find_nearest_centers(embedding[rows], centers).cpu()
    # A row without features is stored as zeros.
    points, labels = points[points.any(1)], labels[points.any(1)]
    if len(points) < 4 * MIN_ROWS:
        # So few rows cannot show that they have no clusters.
        return float(len(points) > 1)
    random = Random(int(random.host.integers(2**31)), HOST)
    width = min(_MAX_COMPONENTS, max(3 * _N_PROBE_CLUSTERS, 2 * n_clusters))
    axes = compute_principal_components(points, width, random, 2).axes[:, :width]
    # Without noise that fills their gaps, the levels of a count would be peaks.
    variances, directions = compute_eigenpairs(
        axes.T @ torch.tensor(rounding_noise, device=HOST).float() @ axes
    )
    noise = random.normal(len(points), len(variances)) * variances.clamp(min=0).sqrt()
    points = (points - points.mean(0)) @ axes + noise @ directions.T

    significance = _compute_significance(
        points[:, : max(6, 2 * n_clusters)], labels, n_clusters, random
    )
    # The data may have clusters although the fit was asked for too many of them.
    for k in (2, 3):
        if significance < REAL:
            leading = points[:, : 2 * k].contiguous()
            coarse = _compute_significance(leading, _quick_labels(leading, k, random), k, random)
            significance = max(significance, coarse)
    if significance < REAL and _has_clean_cut(points[:2048], labels[:2048], n_clusters, random):
        return 1.0
    return float(np.clip((significance - DOUBTFUL) / (REAL - DOUBTFUL), 0, 1))


def _compute_significance(points: Tensor, labels: Tensor, n_clusters: int, random: Random) -> float:
    """By how many standard errors the best separated pairs of clusters exceed the reference."""
    if n_clusters < 2:
        return 0.0
    folds = torch.arange(len(points), device=points.device) % _N_FOLDS
    parts = [
        _compute_held_out_margins(
            points[folds != fold], labels[folds != fold], points[folds == fold], n_clusters
        )
        for fold in range(_N_FOLDS)
    ]
    margins = Margins(*map(torch.cat, zip(*parts, strict=True)))
    separations, sizes = margins.compute_separations(n_clusters)
    # Gaussians three deviations apart are no better separated than a uniform density's halves.
    significance = max(
        _compute_excess_separation(REFERENCE_SEPARATION, separations, sizes),
        _combine_z_scores(margins.measure_valleys(n_clusters)),
    )
    if significance >= REAL or n_clusters == 2:
        return significance
    # Where many clusters touch, each pair has only the rows near its boundary, and less separation.
    noise = random.normal(max(4096, len(points)), points.shape[1]) * points.std(0)
    of_noise = compute_mean_separation(noise, fit_kmeans(noise, n_clusters, random, 1, 12))
    return _compute_excess_separation(
        min(REFERENCE_SEPARATION, NOISE_FACTOR * of_noise), separations, sizes
    )


def _compute_excess_separation(
    reference: float, separations: np.ndarray, sizes: np.ndarray
) -> float:
    excess = 1 - reference / separations
    # The relative error of the separation of a uniform density is about 0.4 / sqrt(rows).
    errors = np.sqrt(0.16 * (1 / sizes).sum(0) + REFERENCE_ERROR**2)
    return _combine_z_scores(excess / errors)


def _combine_z_scores(scores: np.ndarray) -> float:
    best = np.sort(scores)[::-1][:_N_PAIRS]
    # The best of many pairs stand out further by chance.
    by_chance = 0.4 * np.log(max(1, len(scores) / _N_PAIRS))
    return float((best.cumsum() / np.sqrt(np.arange(1, len(best) + 1))).max(initial=0) - by_chance)


def _compute_held_out_margins(
    training: Tensor, labels: Tensor, held_out: Tensor, n_clusters: int
) -> Margins:
    """The held-out rows' margins, between centres that only the training rows placed."""
    centers = run_lloyd(training, group_means(training, labels, n_clusters)[0][None], 3)[0]
    residuals = training - centers[find_nearest_centers(training, centers)]
    variances, axes = compute_eigenpairs(residuals.T @ residuals / len(training))
    whitening = axes * (variances.clamp(min=0) + 0.3 * variances.mean() + 1e-9).rsqrt()
    return Margins.from_points(held_out @ whitening, centers @ whitening)


def _cut_links(points: Tensor, partitions: list[Tensor], random: Random) -> list[float]:
    """The links between neighbours that each partition cuts, scaled up if it is unbalanced."""
    links = build_neighbor_graph(points, 10, random)[0]
    starts = links.rows
    return [
        (int((clusters[starts] != clusters[links.indices]).sum()) + 5)
        / (1 + 1e-9 - float((clusters.bincount().double() / len(clusters)).square().sum()))
        for clusters in partitions
    ]


def _has_clean_cut(points: Tensor, labels: Tensor, n_clusters: int, random: Random) -> bool:
    """Whether the clusters are curved, or the data is far easier to cut than Gaussian noise."""
    k = min(_N_PROBE_CLUSTERS, len(points) // MIN_ROWS)
    partitions = [labels, *(_quick_labels(points, count, random) for count in (n_clusters, k))]
    fitted, straight, probe = _cut_links(points, partitions, random)
    if straight > CURVED_RATIO * fitted:
        return True
    lengths = compute_squared_norms(points)
    narrow = points.shape[1] < 2 * _N_PROBE_CLUSTERS or has_few_dimensions(points)
    if narrow or lengths.mean() > HEAVY_TAILS * lengths.median():
        # A skewed cloud is as easy to cut if it has few columns, or long arms along them.
        return False
    noise = random.normal(*points.shape) * points.std(0)
    return probe < CUT_OF_NOISE * _cut_links(noise, [_quick_labels(noise, k, random)], random)[0]


def has_communities(
    graph: Sparse, features: Tensor | None, n_clusters: int, random: Random
) -> bool:
    """Whether edges join alike rows: by their features, or by their place among the other edges."""
    if features is not None:
        if is_neighbor_graph(graph, features):
            return False
        leading = features[:, : min(2 * n_clusters, _MAX_COMPONENTS)]
        part = graph
        if graph.nnz > _TESTED_EDGES:
            n_nodes = math.ceil(len(leading) * (_TESTED_EDGES / graph.nnz) ** 0.5)
            nodes = random.sample(len(leading), n_nodes)
            part, leading = graph.extract_subgraph(nodes), leading[nodes]
        if is_assortative(part, leading, leading.any(1)):
            return True
    if graph.nnz < 2 * _MIN_EDGES:
        # So few edges cannot show that they have no communities.
        return True
    fitted, held_out = split_edges(graph, random.integers(2**30, graph.n_columns))
    vectors = compute_graph_spectrum(
        fitted, min(max(n_clusters, 4), _MAX_COMPONENTS), 1.0, random, 3
    )[1]
    return is_assortative(held_out, vectors, fitted.indptr.diff() > 0)

"""Plain methods on well-prepared data. Each maps (X, k, seed, edges) to labels.

They share no code with skdcr. Leiden needs ``pip install igraph``.
"""

import random

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize, scale

from skdcr import Views


def _encode_mixed_table(table):
    """Mean-filled, standardised numbers beside one-hot categories."""
    numbers = table.select_dtypes("number")
    parts = [scale(numbers.fillna(numbers.mean()))] if numbers.shape[1] else []
    if len(categories := table.columns.difference(numbers.columns)):
        parts.append(pd.get_dummies(table[categories]).to_numpy(float))
    return np.hstack(parts)


def _prepare_table(table, seed):
    """TF-IDF, or logarithms of counts and standardising; then 50 components and unit rows."""
    if isinstance(table, pd.DataFrame):
        return _encode_mixed_table(table)
    n, width = table.shape
    if table.min() >= 0 and (table != 0).sum() < 0.1 * n * width:
        table = TfidfTransformer().fit_transform(table)
    else:
        table = (table.toarray() if sp.issparse(table) else table).astype(float)
        if table.min() >= 0 and table.max() > 20 and (table == table.round()).all():
            table = np.log1p(normalize(table, "l1") * np.median(table.sum(1)))
        table = scale(table).clip(-10, 10)
    if min(n, width) > 50:
        table = PCA(50, random_state=seed).fit_transform(table)
    elif sp.issparse(table):
        table = table.toarray()
    return normalize(table) if width >= 6 else table / np.sqrt(width)


def _build_features(X, seed):
    return np.hstack(
        [_prepare_table(table, seed) for table in (X if isinstance(X, Views) else [X])]
    )


def _fit_kmeans(features, k, seed):
    return KMeans(k, n_init=10, random_state=seed).fit_predict(features)


def kmeans(X, k, seed, adjacency=None):
    return _fit_kmeans(_build_features(X, seed), k, seed)


def smoothing(X, k, seed, adjacency):
    """Twelve steps of PageRank on the given graph, then k-means."""
    smoothed = features = _build_features(X, seed)
    walk = normalize(adjacency + sp.eye_array(len(features)), "l1")
    for _ in range(12):
        smoothed = 0.85 * (walk @ smoothed) + 0.15 * features
    return _fit_kmeans(normalize(smoothed), k, seed)


def spectral(X, k, seed):
    model = SpectralClustering(k, affinity="nearest_neighbors", random_state=seed)
    return model.fit_predict(_build_features(X, seed))


def _build_igraph(X, seed, adjacency):
    import igraph

    if adjacency is None:
        adjacency = kneighbors_graph(_build_features(X, seed), 15)
    igraph.set_random_number_generator(random.Random(seed))
    return igraph.Graph(
        adjacency.shape[0], np.transpose(sp.triu(adjacency + adjacency.T).nonzero())
    )


def run_leiden_once(X, k, seed):
    """The usual recipe for single cells, which does not aim at k clusters."""
    return np.array(_build_igraph(X, seed, None).community_leiden("modularity").membership)


def leiden(X, k, seed, adjacency=None):
    """Leiden on the given or the 15-neighbour graph, with the resolution bisected towards k."""
    graph = _build_igraph(X, seed, adjacency)
    low, high, tried = 1e-3, 1e2, []
    for _ in range(14):
        resolution = np.sqrt(low * high)
        labels = np.array(graph.community_leiden("modularity", resolution=resolution).membership)
        # Isolated nodes and tiny components are clusters at every resolution.
        found = (np.bincount(labels) >= max(2, 0.02 * len(labels) / k)).sum()
        tried.append((abs(found - k), labels))
        if found == k:
            break
        low, high = (resolution, high) if found < k else (low, resolution)
    return min(tried, key=lambda attempt: attempt[0])[1]


def cluster_as_banksy(X, k, seed, coordinates, neighbor_count):
    """BANKSY's recipe for domains: own features beside neighbour means, at lambda = 0.8."""
    own = _build_features(X, seed)
    around = normalize(kneighbors_graph(coordinates, neighbor_count), "l1") @ own
    parts = [part / np.linalg.norm(part - part.mean(0)) for part in (own, around)]
    joined = np.hstack([0.2**0.5 * parts[0], 0.8**0.5 * parts[1]])
    return _fit_kmeans(
        PCA(min(20, joined.shape[1]), random_state=seed).fit_transform(joined), k, seed
    )

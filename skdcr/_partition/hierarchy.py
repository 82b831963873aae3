"""A tree around the fitted clusters: Ward's merges above them, and bisecting k-means below."""

from __future__ import annotations

import heapq
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from .._backend.device import use_device
from .._backend.kmeans import fit_kmeans
from .._backend.memory import HOST
from .._backend.random import Random, sample_rows
from .._backend.sparse import group_means
from .._neighbors.placement import as_tensor
from .assignment import group_rows_by_cluster
from .edits import Edit, find_labels

# The tree has this many leaves for each cluster, and adds between these many to the clusters.
_LEAVES_PER_CLUSTER, _MIN_SPLITS, _MAX_SPLITS = 8, 64, 1024
_SAMPLED_ROWS = 4096


@dataclass(frozen=True, kw_only=True)
class Hierarchy:
    clusters: np.ndarray  # the numbers in use
    merges: np.ndarray  # in order, each row's second cluster joins its first
    splits: list[Edit]  # in order
    linkage: np.ndarray
    leaf_labels: np.ndarray

    def list_edits(self, n_clusters: int, number_count: int) -> list[Edit]:
        """The edits that lead from the fitted clusters to ``n_clusters``."""
        if n_clusters >= len(self.clusters):
            return self.splits[: n_clusters - len(self.clusters)]
        numbers = np.full(number_count, -1)
        roots = np.arange(len(self.clusters))
        for kept, merged in self.merges[: len(self.clusters) - n_clusters]:
            roots[roots == merged] = kept
        numbers[self.clusters] = np.unique(roots, return_inverse=True)[1]
        return [Edit(numbers=numbers, count=n_clusters)]


def compute_means(
    points: np.ndarray, labels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's mean and size. Rows with the label -1 are left out."""
    means, sizes = group_means(as_tensor(points, HOST), as_tensor(labels + 1, HOST), count + 1)
    return means[1:].numpy(), sizes[1:].numpy()


def find_split(points: np.ndarray, part_count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """k-means centres by falling size and each row's part, or None if too few rows differ."""
    if len(points) < part_count:
        return None
    sample = points[sample_rows(len(points), max(_SAMPLED_ROWS, 50 * part_count))]
    with use_device(HOST):
        # Centring keeps the distances within a tight cluster above the rounding error.
        mean = sample.mean(0)
        scale = max(float(abs(sample - mean).max()), 1e-6)
        scaled = as_tensor((sample - mean) / scale, HOST)
        centers = fit_kmeans(scaled, part_count, Random(0, HOST), 4, 21).numpy() * scale + mean
    sizes = np.bincount(find_labels(points, centers), minlength=part_count)
    centers = centers[np.argsort(-sizes, kind="stable")]
    return (centers, find_labels(points, centers)) if sizes.all() else None


def build_hierarchy(
    embedding: np.ndarray, tables: list[np.ndarray], labels: np.ndarray, is_used: np.ndarray
) -> Hierarchy:
    """``is_used`` marks the cluster numbers in use.

    Training pushes all clusters equally far apart in ``embedding``, so merges follow ``tables``,
    which have a row for each label other than -1, and count equally.
    """
    clusters = np.flatnonzero(is_used)
    extra = int(np.clip((_LEAVES_PER_CLUSTER - 1) * len(clusters), _MIN_SPLITS, _MAX_SPLITS))
    splits, finest = _bisect_clusters(embedding, labels, len(is_used), extra)
    parts = []
    for table in tables:
        means, sizes = compute_means(table, labels[labels >= 0], len(is_used))
        variance = table[sample_rows(len(table), _SAMPLED_ROWS)].var(0).sum()
        parts.append(means[clusters] / np.sqrt(variance + 1e-12))
    merges = _merge_by_ward(np.hstack(parts, dtype=float), sizes[clusters].astype(float))

    leaves = np.r_[clusters, len(is_used) + np.arange(len(splits))]
    leaf_labels = np.where(finest < 0, -1, leaves.searchsorted(finest))
    undone = [leaves.searchsorted([split.cluster, split.count - 1]) for split in reversed(splits)]
    means, sizes = compute_means(embedding, leaf_labels, len(leaves))
    linkage = _build_linkage([*undone, *merges], means.astype(float), sizes.astype(float))
    return Hierarchy(
        clusters=clusters, merges=merges, splits=splits, linkage=linkage, leaf_labels=leaf_labels
    )


def _bisect_clusters(
    embedding: np.ndarray, labels: np.ndarray, number_count: int, max_splits: int
) -> tuple[list[Edit], np.ndarray]:
    """Repeatedly make the split that lowers the inertia most. Also returns the final labels."""
    queue: list[tuple[float, int, np.ndarray, list[np.ndarray]]] = []

    def enqueue_split(cluster: int, rows: np.ndarray) -> None:
        if (found := find_split(embedding[rows], 2)) is not None:
            centers, parts = found
            halves = [rows[parts == 0], rows[parts == 1]]
            gain = np.square(centers[0] - centers[1]).sum() * len(halves[0]) * len(halves[1])
            heapq.heappush(queue, (-gain / len(rows), cluster, centers, halves))

    for cluster, rows in group_rows_by_cluster(labels).items():
        enqueue_split(cluster, rows)
    splits, labels = list[Edit](), labels.copy()
    while queue and len(splits) < max_splits:
        _, cluster, centers, halves = heapq.heappop(queue)
        labels[halves[1]] = number = number_count + len(splits)
        splits.append(Edit.from_split(cluster, centers, number))
        enqueue_split(cluster, halves[0])
        enqueue_split(number, halves[1])
    return splits, labels


def _merge_by_ward(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Ward's method from clusters of unequal sizes, which SciPy's ``linkage`` does not take."""
    sizes, is_active = sizes + 1e-9, np.ones(len(means), bool)
    partners, costs = np.zeros(len(means), int), np.zeros(len(means))
    merges, stale = [], np.arange(len(means))
    for _ in range(len(means) - 1):
        for cluster in stale:
            row = cdist(means[[cluster]], means, "sqeuclidean")[0] / (
                1 / sizes + 1 / sizes[cluster]
            )
            row[~is_active] = row[cluster] = np.inf
            partners[cluster], costs[cluster] = row.argmin(), row.min()
        kept, merged = pair = sorted([costs.argmin(), partners[costs.argmin()]])
        means[kept] = np.average(means[pair], 0, sizes[pair])
        sizes[kept] += sizes[merged]
        is_active[merged], costs[merged] = False, np.inf
        merges.append(pair)
        # A merge cannot bring a cluster nearer than its present partner, so the others stay valid.
        partners[kept] = kept
        stale = np.flatnonzero(is_active & np.isin(partners, pair))
    return np.array(merges, int).reshape(-1, 2)


def _build_linkage(merges: list[np.ndarray], means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A height is the root of the fraction of the leaves' variance that lies within clusters."""
    nodes, leaf_counts = np.arange(len(means)), np.ones(len(means))
    linkage, sizes = np.zeros((len(merges), 4)), sizes + 1e-9
    for step, pair in enumerate(merges):
        kept, merged = pair
        cost = np.square(means[kept] - means[merged]).sum() / (1 / sizes[pair]).sum()
        means[kept] = np.average(means[pair], 0, sizes[pair])
        sizes[kept] += sizes[merged]
        leaf_counts[kept] += leaf_counts[merged]
        linkage[step] = *sorted(nodes[pair]), cost, leaf_counts[kept]
        nodes[kept] = len(means) + step
    # The offset keeps the heights distinct, so that a cut by height follows the same order.
    totals = np.cumsum(linkage[:, 2] + 1e-9 * (linkage[:, 2].sum() + 1))
    linkage[:, 2] = np.sqrt(totals / totals[-1:])
    return linkage

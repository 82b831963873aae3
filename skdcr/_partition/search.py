"""Finding a partition of an embedding.

k-means alone favours clusters of one size: it splits a large group and merges two small ones.
So candidates also come from over-clustering and merging, and the evidence chooses among them.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from .._backend.kmeans import (
    MAX_DENSE_CENTERS,
    compute_closeness,
    count_cluster_sizes,
    find_nearest_centers,
    initialize_centers,
    run_lloyd,
)
from .._backend.linalg import compute_squared_norms, normalize_rows
from .._backend.memory import iterate_blocks
from .._backend.random import Random
from .._backend.sparse import Sparse
from .agreement import compute_nmi
from .evidence import Evidence, Measures

# How many centres an over-clustering has for each cluster.
OVERCLUSTERING = 2
# How much the silhouette counts beside modularity, where separation chooses among candidates.
SILHOUETTE_WEIGHT = 2.0
# It may pass over at most this many nats of evidence. A coarse graph would otherwise hide the finer
# clusters of the features.
SEPARATION_TOLERANCE = 0.7
# The rows times clusters that all the restarts of a search may cover. Among many clusters one
# mistake matters less, and on few rows the seed matters most.
_SEARCH_SIZE, _MAX_RESTARTS = 180_000, 6
_MAX_RUNNERS_UP = 3


class Partition(NamedTuple):
    centers: Tensor
    labels: Tensor  # of the evidence's rows
    measures: Measures
    score: float
    stability: float  # the mean NMI between restarts
    runners_up: list[tuple[Tensor, float]]  # other restarts' labels, and their score deficits

    @property
    def rank(self) -> tuple[int, float]:
        """An empty cluster costs no entropy and cuts no edge, but was not asked for."""
        return int(self.measures.n_used), self.score


def search_partition(
    points: Tensor, n_clusters: int, evidence: Evidence, random: Random, quick: bool = False
) -> Partition:
    """Partition ``points``, which are the evidence's rows of an embedding."""
    sample = points[evidence.table_rows]
    n_restarts = min(_MAX_RESTARTS, math.ceil(_SEARCH_SIZE / n_clusters / len(sample)))
    n_restarts = min(n_restarts, 2) if quick else n_restarts
    seeds = initialize_centers(
        sample, min(len(sample), OVERCLUSTERING * n_clusters), n_restarts, random
    )
    starts = [seeds[:, :n_clusters]]
    if seeds.shape[1] > n_clusters:
        starts.append(merge_centers(sample, run_lloyd(sample, seeds, 6), n_clusters))
    centers = run_lloyd(sample, torch.cat(starts), 18)
    return select_best_restart(points, centers, evidence, evidence.given and not quick)


def select_best_restart(
    points: Tensor, candidates: Tensor, evidence: Evidence, by_separation: bool = False
) -> Partition:
    """The best of (n_candidates, n_clusters, d) centres, given the evidence's rows as ``points``.

    The evidence decides, or with ``by_separation`` the normalised modularity and the silhouette.
    Those are the steadier guide within features that were diffused over a given graph.
    """
    labels, silhouettes = assign_restarts(points, candidates, by_separation)
    measures = evidence.measure_partitions(labels, candidates.shape[1])
    merits = scores = evidence.score(measures)
    if by_separation:
        merits = measures.normalized_modularity + SILHOUETTE_WEIGHT * silhouettes
        merits = torch.where(scores < scores.max() - SEPARATION_TOLERANCE, merits - 10, merits)
    best = int(merits.masked_fill(measures.n_used < measures.n_used.max(), -math.inf).argmax())
    chosen = Measures(*(values[best] for values in measures))
    sampled = labels[:, evidence.table_rows[:1024]]
    stability = float(compute_nmi(sampled, sampled[best], candidates.shape[1]).mean())
    score = float(scores[best])
    # Restarts with equal scores found the same partition.
    deficits = {round(score - other, 6): index for index, other in enumerate(scores.tolist())}
    nearest = sorted(deficits.keys() - {0})[:_MAX_RUNNERS_UP]
    runners_up = [(labels[deficits[deficit]].short(), deficit) for deficit in nearest]
    return Partition(candidates[best], labels[best].clone(), chosen, score, stability, runners_up)


def assign_restarts(points: Tensor, candidates: Tensor, silhouette: bool) -> tuple[Tensor, Tensor]:
    """Each candidate's labels and, if asked for, its silhouette by the distances to the centres."""
    n_candidates, n_clusters = candidates.shape[:2]
    labels = torch.empty(n_candidates, len(points), dtype=torch.int64, device=points.device)
    names = torch.arange(n_clusters, dtype=points.dtype, device=points.device)[:, None]
    norms, silhouettes = compute_squared_norms(points), points.new_zeros(n_candidates)
    if n_clusters > MAX_DENSE_CENTERS and not silhouette:
        return torch.stack([find_nearest_centers(points, part) for part in candidates]), silhouettes
    for rows in iterate_blocks(len(points), n_candidates * n_clusters, points.device):
        scores = compute_closeness(points[rows], candidates)
        nearest = scores.amax(1)
        members = torch.eq(scores, nearest[:, None], out=torch.empty_like(scores))
        if silhouette:
            second = scores.sub_(members, alpha=1e6).amax(1)
            own, other = norms[rows] - 2 * nearest, norms[rows] - 2 * second
            silhouettes += (1 - (own.clamp(min=0) / other.clamp(min=1e-12)).sqrt()).sum(1)
        # Several times quicker than argmax, which torch does not vectorise on a CPU.
        labels[:, rows] = members.mul_(names).amax(1)
    return labels, silhouettes / len(points)


def merge_centers(points: Tensor, centers: Tensor, n_clusters: int) -> Tensor:
    """Join each restart's centres by average linkage of their directions, to ``n_clusters``."""
    n_restarts, size, _ = centers.shape
    groups = []
    for restart, directions in enumerate(normalize_rows(centers).double()):
        distances = (1 - directions @ directions.T).clamp_(min=0).cpu().numpy()
        tree = linkage(squareform(distances, checks=False), "average")
        groups.append(cut_linkage(tree, n_clusters) + restart * n_clusters)
    members = Sparse.from_entries(
        torch.from_numpy(np.concatenate(groups)).to(points.device),
        torch.arange(n_restarts * size, device=points.device),
        count_cluster_sizes(points, centers).flatten() + 1e-6,
        (n_restarts * n_clusters, n_restarts * size),
    )
    return (members.normalize_row_sums() @ centers.flatten(end_dim=1)).view(
        n_restarts, n_clusters, -1
    )


def cut_linkage(tree: np.ndarray, n_clusters: int) -> np.ndarray:
    """Each leaf's cluster. Merge heights may tie, so the cut goes by the order of the merges."""
    size = len(tree) + 1
    roots = list(range(2 * size - n_clusters))
    merges = tree[: size - n_clusters, :2].astype(int).tolist()
    for node, (left, right) in reversed(list(enumerate(merges, size))):
        roots[left] = roots[right] = roots[node]
    return np.unique(roots[:size], return_inverse=True)[1]

"""Choosing the number of clusters."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._backend.kmeans import initialize_centers, run_lloyd
from .._backend.linalg import normalize_rows
from .._backend.random import Random
from .._backend.sparse import Sparse, group_means
from .agreement import compute_mean_ari
from .embeddings import Projection, compute_spectral_coordinates, standardize_rows
from .evidence import Evidence
from .search import assign_restarts, merge_centers
from .separation import compute_mean_separation, has_few_dimensions

# Scalings and weights are chosen for this many clusters, before their number is known.
PROVISIONAL_CLUSTERS = 8
# Clusters that are better separated than this, and cut fewer edges, are not pieces of one cluster.
PIECES_SEPARATION, PIECES_CUT = 2.5, 0.05
# A partition is clean if every finer one cuts this many times as many edges.
CLEAN_RATIO = 2.7
# A coarser partition is split further while its clusters stay this well separated.
SPLIT_SEPARATION = 2.05


class Trial(NamedTuple):
    """The best partition that was found for one number of clusters."""

    score: float
    quality: float  # the score without the agreement
    cut: float  # one less the normalised modularity
    separation: float
    likelihood: float  # of the tables


def get_provisional_count(counts: Sequence[int], n_rows: int) -> int:
    """The number to work with until one of the ascending ``counts`` is chosen."""
    return min(max(counts[0], min(PROVISIONAL_CLUSTERS, counts[-1])), n_rows)


def choose_count(
    values: Tensor, graph: Sparse, evidence: Evidence, counts: range, max_count: int, random: Random
) -> tuple[int, dict[int, float]]:
    """Partition ``values`` and the graph for rising k. Returns the best k, and each one's score.

    The evidence picks the partition for each k. It cannot compare one k with another, because on
    real data it goes on rising with k.
    """
    allowed = [k for k in counts if 2 <= k <= min(max_count, len(values))]
    if not allowed:
        return counts[0], {counts[0]: 0.0}
    values = standardize_rows(values[evidence.rows], spherical=False)
    projection = Projection.from_values(values, False, random)

    @cache
    def compute_coordinates(n_vectors: int) -> Tensor:
        return compute_spectral_coordinates(graph, n_vectors, random)[evidence.rows]

    trials: dict[int, Trial] = {}

    def score_count(k: int) -> float:
        if k not in trials:
            vectors = compute_coordinates(max(24, 2 ** (k - 1).bit_length()))
            trials[k] = _evaluate_count(
                projection.embed(values, k), normalize_rows(vectors[:, :k]), k, evidence, random
            )
        return trials[k].score

    grid = allowed[:1]
    while grid[-1] < allowed[-1]:
        k, best = grid[-1], max(grid, key=score_count)
        # Far below the true k, restarts join other clusters, so only the quality rises on the way.
        peak = max(trial.quality for trial in trials.values())
        if k > max(16, 2 * best + 4) and trials[k].quality < 0.9 * peak:
            break
        grid.append(allowed[min(bisect_left(allowed, k + max(1, k // 4)), len(allowed) - 1)])
    # Single scores are noisy, so their moving average selects the interval in which to search.
    padded = np.pad([score_count(k) for k in grid], 1, "edge")
    best = grid[int(np.convolve(padded, [1, 2, 1], "valid").argmax())]
    for step in (16, 8, 4, 2, 1, 1):
        if step == 1 or step <= best // 6:
            index = allowed.index(best)
            near = allowed[max(0, index - step)], allowed[min(index + step, len(allowed) - 1)]
            best = max(best, *near, key=score_count)
    if not evidence.given and has_few_dimensions(values):
        best = _coarsen_count(trials, best)
    return best, {k: trial.score for k, trial in trials.items()}


def _evaluate_count(
    components: Tensor, eigenvectors: Tensor, k: int, evidence: Evidence, random: Random
) -> Trial:
    """The score is the modularity, times the geometric mean of the silhouette and the agreement.

    Modularity alone would choose too many clusters, and either of the others too few.
    """
    labels, silhouettes = [], []
    for embedding in (components, eigenvectors):
        points = embedding[random.sample(len(embedding), max(2000, 30 * k))]
        seeds = initialize_centers(points, min(len(points), 2 * k + 2), 3, random)
        merged = merge_centers(points, run_lloyd(points, seeds, 6), k)
        centers = run_lloyd(points, torch.cat([seeds[:, :k], merged]), 9)
        # Eigenvectors make any partition look compact, so only the components' silhouette counts.
        found, silhouette = assign_restarts(embedding, centers, embedding is components)
        labels.append(found)
        silhouettes.append(float(silhouette.max()))
    restarts = torch.cat(labels)
    measures = evidence.measure_partitions(restarts, k)
    best = int((evidence.score(measures) + 1e3 * measures.n_used).argmax())
    agreement = compute_mean_ari(restarts[:, evidence.table_rows[: max(2000, 30 * k)]], k)
    modularity = float((measures.inside - measures.expected)[best])
    # The last factor offsets the silhouette, which clusters of a few rows reach by chance.
    quality = modularity * max(silhouettes[0], 0) ** 0.5 * (1 - k / len(components))
    return Trial(
        score=quality * max(agreement, 0) ** 0.5,
        quality=quality,
        cut=max(1 - float(measures.normalized_modularity[best]), 0) + 1 / len(components),
        separation=compute_mean_separation(
            components, group_means(components, restarts[best], k)[0]
        ),
        likelihood=float((evidence.compute_gain(measures) - measures.entropy)[best]),
    )


def _coarsen_count(trials: dict[int, Trial], best: int) -> int:
    """``best``, unless its clusters are only pieces of fewer ones.

    In few dimensions any cut is cheap, so modularity favours pieces. The fewer clusters then cut
    far fewer edges, or are more likely as Gaussians.
    """
    if trials[best].separation > PIECES_SEPARATION and trials[best].cut < PIECES_CUT:
        return best
    coarser = [k for k in trials if k <= best]
    clean = [
        k
        for k in coarser
        if all(finer.cut > CLEAN_RATIO * trials[k].cut for j, finer in trials.items() if j > k)
    ]
    k = max(clean) if clean else max(coarser, key=lambda k: trials[k].likelihood)
    while k < best and k + 1 in trials and trials[k + 1].separation > SPLIT_SEPARATION:
        k += 1
    return k

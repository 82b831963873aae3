"""k-means with all restarts in one batch."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .linalg import compute_inner_products, compute_prefix_sums, compute_squared_norms
from .memory import choose_block_length, iterate_blocks
from .nearest import find_nearest_rows
from .random import Random
from .sparse import group_means

# Up to this many centres, products with one-hot rows are quicker than looking up each row's centre.
MAX_DENSE_CENTERS = 48
# A round of seeding adds one centre for each this many that there are.
_SEEDS_PER_NEW_SEED = 16
# Lloyd steps with many centres end when no more than this share of the points moves.
_CONVERGENCE_TOLERANCE = 0.01
_N_POOLS = 16


def find_nearest_centers(points: Tensor, centers: Tensor) -> Tensor:
    """The index of each point's nearest centre."""
    n_pools = _N_POOLS * (len(centers) > MAX_DENSE_CENTERS)
    return find_nearest_rows(points, centers, 1, n_pools)[0][:, 0].long()


def sample_rows_for_centers(n_rows: int, n_clusters: int, random: Random) -> Tensor:
    """Enough random rows to place ``n_clusters`` centres."""
    return random.sample(n_rows, max(4096, 50 * n_clusters))


def initialize_centers(points: Tensor, n_centers: int, n_restarts: int, random: Random) -> Tensor:
    """Greedy k-means++ seeds, (n_restarts, n_centers, d). Any prefix is itself a seeding."""
    norms = compute_squared_norms(points)
    columns = points.T.contiguous()

    restarts = torch.arange(n_restarts, device=points.device)[:, None]
    max_new = choose_block_length(3 * n_restarts * len(points), points.device)

    def compute_distances(chosen: Tensor) -> Tensor:
        flat = chosen.flatten()
        distances = torch.addmm(norms, points[flat], columns, alpha=-2).add_(norms[flat, None])
        return distances.clamp_(min=0).view(*chosen.shape, -1)

    seeds = [random.integers(len(points), n_restarts, 1)]
    closest, n_seeds = compute_distances(seeds[0])[:, 0], 1
    while n_seeds < n_centers:
        # Among many centres, a few that are drawn together seldom fall in the same cluster.
        n_new = min(max(1, n_seeds // _SEEDS_PER_NEW_SEED), n_centers - n_seeds, max_new)
        n_trials = 2 + int(math.log(n_centers)) if n_new == 1 else 3
        cumulative = compute_prefix_sums(closest)
        draws = random.uniform(n_restarts, n_new * n_trials) * cumulative[:, -1:]
        trials = torch.searchsorted(cumulative, draws).clamp_(max=len(points) - 1)
        outcomes = compute_distances(trials).clamp_(max=closest[:, None])
        best = outcomes.sum(2).view(n_restarts, n_trials, n_new).argmin(1)
        best = best * n_new + torch.arange(n_new, device=points.device)
        closest = outcomes[restarts, best].amin(1)
        seeds.append(trials.gather(1, best))
        n_seeds += n_new
    return points[torch.cat(seeds, 1)]


def compute_closeness(points: Tensor, centers: Tensor) -> Tensor:
    """``x . c - |c|^2 / 2`` as (..., n_centers, n_points): largest at the nearest centre.

    Points come last because reducing over an outer axis vectorises, and ``argmax`` does not.
    """
    flat = centers.flatten(end_dim=-2)
    scores = compute_inner_products(flat, points).sub_(0.5 * compute_squared_norms(flat)[:, None])
    return scores.view(*centers.shape[:-1], -1)


def compute_one_hot_labels(points: Tensor, centers: Tensor) -> Tensor:
    """One where a centre is nearest to a point, laid out as :func:`compute_closeness`."""
    scores = compute_closeness(points, centers)
    return scores.eq_(scores.amax(-2, keepdim=True))


def run_lloyd(points: Tensor, centers: Tensor, max_iter: int = 30) -> Tensor:
    """Refine (n_restarts, n_centers, d) centres. A centre that wins no point stays put."""
    if centers.shape[1] > MAX_DENSE_CENTERS:
        return torch.stack([_run_lloyd_by_lookup(points, start, max_iter) for start in centers])
    columns = points.T.contiguous()
    refined = centers.clone()
    for block in iterate_blocks(len(centers), centers.shape[1] * len(points) // 4, points.device):
        current = centers[block]
        moving = torch.arange(block.start, block.stop, device=points.device)
        for step in range(1, max_iter + 1):
            members = compute_one_hot_labels(points, current)
            sizes = members.sum(2, keepdim=True)
            sums = compute_inner_products(members.flatten(end_dim=1), columns).view_as(current)
            previous, current = current, torch.where(sizes > 0, sums / sizes, current)
            if step % 3 == 0 or step == max_iter:
                refined[moving] = current
                still = ((current - previous).abs().amax((1, 2)) >= 1e-3).nonzero()[:, 0]
                if not len(still):
                    break
                moving, current = moving[still], current[still]
    return refined


def _run_lloyd_by_lookup(points: Tensor, centers: Tensor, max_iter: int) -> Tensor:
    labels = torch.full((len(points),), -1, device=points.device)
    for _ in range(max_iter):
        previous, labels = labels, find_nearest_centers(points, centers)
        means, sizes = group_means(points, labels, len(centers))
        centers = torch.where(sizes[:, None] > 0, means, centers)
        if (labels != previous).sum() <= _CONVERGENCE_TOLERANCE * len(points):
            break
    return centers


def count_cluster_sizes(points: Tensor, centers: Tensor) -> Tensor:
    """How many points each of (n_restarts, n_centers, d) centres wins."""
    if centers.shape[1] <= MAX_DENSE_CENTERS:
        return compute_one_hot_labels(points, centers).sum(2)
    counts = [find_nearest_centers(points, part).bincount(minlength=len(part)) for part in centers]
    return torch.stack(counts).to(points.dtype)


def fit_kmeans(
    points: Tensor, n_clusters: int, random: Random, n_restarts: int = 10, max_iter: int = 100
) -> Tensor:
    """The centres with the lowest inertia over the restarts."""
    candidates = run_lloyd(
        points, initialize_centers(points, n_clusters, n_restarts, random), max_iter
    )
    fits = torch.stack([compute_closeness(points, centers).amax(0).sum() for centers in candidates])
    return candidates[fits.argmax()]


def compute_kmeans_labels(
    points: Tensor, n_clusters: int, random: Random, n_restarts: int, max_iter: int
) -> Tensor:
    return find_nearest_centers(
        points, fit_kmeans(points, n_clusters, random, n_restarts, max_iter)
    )

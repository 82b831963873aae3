"""Moving the centres until every cluster has a minimum size."""

from __future__ import annotations

import torch
from torch import Tensor

from .._backend.kmeans import fit_kmeans, sample_rows_for_centers
from .._backend.linalg import normalize_rows
from .._backend.random import Random
from .assignment import assign_rows


def enforce_min_size(
    embedding: Tensor, centers: Tensor, min_size: int, counts: list[int], fixed_count: int
) -> Tensor:
    """Drop the centres of small clusters, then split others until their number is in ``counts``.

    The first ``fixed_count`` centres belong to known classes, and are neither dropped nor split.
    """
    labels = assign_rows(embedding, centers)
    while len(centers) > max(fixed_count, 1):
        sizes = labels.bincount(minlength=len(centers))[fixed_count:]
        if sizes.min() >= min_size:
            break
        dropped = fixed_count + int(sizes.argmin())
        centers = torch.cat([centers[:dropped], centers[dropped + 1 :]])
        is_moved = labels == dropped
        labels -= (labels > dropped).long()
        if is_moved.any():
            labels[is_moved] = assign_rows(embedding[is_moved], centers)
    while len(centers) not in counts:
        if (split := _split_center(embedding, centers, labels, min_size, fixed_count)) is None:
            break
        centers, labels = split
    return centers


def _split_center(
    embedding: Tensor, centers: Tensor, labels: Tensor, min_size: int, fixed_count: int
) -> tuple[Tensor, Tensor] | None:
    """The best split in two that leaves no cluster too small, as new centres and labels."""
    options, random = [], Random(0, embedding.device)
    for cluster in range(fixed_count, len(centers)):
        points = embedding[labels == cluster]
        if len(points) < 2 * min_size:
            continue
        halves = fit_kmeans(points[sample_rows_for_centers(len(points), 2, random)], 2, random, 4)
        direction = normalize_rows(halves.diff(dim=0))[0]
        offsets = ((points - centers[cluster]) @ direction).sort().values.double()
        # The threshold with most variance between its sides, among those that leave enough rows.
        counts = torch.arange(min_size, len(points) - min_size + 1, device=points.device)
        sums = (offsets - offsets.mean()).cpu().cumsum(0).to(points.device)[counts - 1]
        gaps = offsets[counts] - offsets[counts - 1]
        gains = sums.square() * len(points) / (counts * (len(points) - counts)) * (gaps > 0)
        best = int(gains.argmax())
        threshold = float(offsets[counts[best]] - gaps[best] / 2)
        spread = float(offsets.std())
        pair = centers[cluster] + direction * points.new_tensor(
            [[threshold - spread], [threshold + spread]]
        )
        options.append((-float(gains[best]), cluster, pair))
    for _, cluster, pair in sorted(options, key=lambda option: option[0]):
        moved = torch.cat([centers[:cluster], pair[:1], centers[cluster + 1 :], pair[1:]])
        labels = assign_rows(embedding, moved)
        if labels.bincount(minlength=len(moved))[fixed_count:].min() >= min_size:
            return moved, labels
    return None

"""From an embedding and its centres to labels and memberships."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._backend.kmeans import find_nearest_centers
from .._backend.memory import choose_block_length
from .._validation.ids import to_id_array

# Even without clusters, the largest membership should name the label.
_MIN_TRUST = 0.05


def assign_rows(embedding: Tensor, centers: Tensor) -> Tensor:
    """Each row's nearest centre, in float64 so that batching changes nothing."""
    parts = embedding.split(choose_block_length(embedding.shape[1], embedding.device))
    return torch.cat([find_nearest_centers(part.double(), centers.double()) for part in parts])


def order_clusters(embedding: Tensor, centers: Tensor, classes: list[Any]) -> list[int]:
    """The centre that each cluster number gets. The first centres belong to the known ``classes``.

    A class that is itself a cluster number keeps that number. The other classes follow in order,
    and then the other clusters by falling size.
    """
    sizes = assign_rows(embedding, centers).bincount(minlength=len(centers))[len(classes) :]
    free = (len(classes) + sizes.argsort(descending=True, stable=True)).tolist()
    kept = {name: center for center, name in enumerate(classes) if name in range(len(centers))}
    others = iter([center for center, name in enumerate(classes) if name not in kept] + free)
    return [kept[number] if number in kept else next(others) for number in range(len(centers))]


def name_clusters(order: list[int], classes: list[Any]) -> np.ndarray:
    """Each cluster's class. If the classes are the cluster numbers, the others get theirs too."""
    if all(name in range(len(order)) for name in classes):
        return np.arange(len(order))
    return to_id_array(
        [classes[c] if c < len(classes) else f"cluster {n}" for n, c in enumerate(order)]
    )


def group_rows_by_cluster(labels: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each cluster that has any. Blank rows, whose label is -1, are in none."""
    parts = np.split(labels.argsort(kind="stable"), np.bincount(labels + 1).cumsum()[:-1])[1:]
    return {cluster: rows for cluster, rows in enumerate(parts) if len(rows)}


def compute_memberships(
    squared_distances: np.ndarray, strength: float, outlier_scores: np.ndarray
) -> np.ndarray:
    """Shares that fall with the fourth power of the distance to each centre.

    They are mixed with even shares where the clusters are doubtful, and for rows far from the data.
    """
    weights = squared_distances**-2.0
    is_used = np.isfinite(squared_distances).any(0)
    trust = max(strength, _MIN_TRUST) / outlier_scores.astype(float).clip(1, 1e3)[:, None] ** 2
    return trust * weights / weights.sum(1, keepdims=True) + (1 - trust) * is_used / is_used.sum()

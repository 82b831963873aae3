"""A position in the plane for every fitted row."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._backend.memory import HOST
from .._backend.nearest import find_nearest_rows
from .._neighbors.placement import as_tensor
from .._partition.assignment import group_rows_by_cluster
from .drawing import project_to_plane, sample_clusters
from .pipelines import get_fitted_step

_NEIGHBOR_COUNT = 3


def compute_map(estimator: Any, *, max_points: int = 2000, random_state: Any = 0) -> np.ndarray:
    """Return two coordinates for each fitted row, for drawing ``embedding_``.

    A sample is laid out by t-SNE. Each other row goes between its three nearest sampled rows in the
    same cluster. Distances between clusters carry no meaning.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
        The model to lay out.
    max_points : int, default=2000
        The size of the sample.
    random_state : int, RandomState or None, default=0
        Seeds the sample and t-SNE.

    Returns
    -------
    ndarray of shape (n_samples, 2)
        NaN for a row with the label -1.
    """
    model, random = get_fitted_step(estimator, "embedding_"), check_random_state(random_state)
    embedding, samples = model.embedding_, sample_clusters(model.labels_, max_points, random)
    sampled = np.concatenate(list(samples.values()))
    coordinates = np.full((len(embedding), 2), np.nan)
    coordinates[sampled] = project_to_plane(embedding[sampled], "tsne", random)[0]
    for cluster, rows in group_rows_by_cluster(model.labels_).items():
        anchors = samples[cluster]
        if len(rows := rows[np.isnan(coordinates[rows, 0])]):
            center = embedding[anchors].mean(0)
            queries, reference = (as_tensor(embedding[r] - center, HOST) for r in (rows, anchors))
            found = find_nearest_rows(queries, reference, min(_NEIGHBOR_COUNT, len(anchors)))
            nearest, scores = (part.numpy() for part in found)
            distances = np.square(queries.numpy()).sum(1, keepdims=True) - 2 * scores
            weights = 1 / (distances.clip(min=0) + 1e-9)
            weights /= weights.sum(1, keepdims=True)
            coordinates[rows] = np.einsum("ij,ijk->ik", weights, coordinates[anchors[nearest]])
    return coordinates

"""Using a few known labels.

Each embedding of the data classifies the rows by ridge regression. The embeddings then vote, each
weighted by how well it classifies a known row that is left out of the regression.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import one_hot, pad

from .._backend.kmeans import (
    compute_closeness,
    find_nearest_centers,
    initialize_centers,
    sample_rows_for_centers,
)
from .._backend.linalg import compute_squared_norms
from .._backend.random import Random, sample_tensor_rows
from .._backend.sparse import group_means
from .._validation.annotations import KnownLabels
from .embeddings import compute_principal_embedding

# The penalty of the regression, for rows of length one.
RIDGE = 0.3
# The weight of all of a cluster's rows in the regression, as a multiple of an average class's known
# rows. More would let a class drift to the nearest natural cluster.
PSEUDO_LABEL_WEIGHT = 0.15
# Scores are in units of the mean margin between a row's two best classes. At this temperature,
# a row with that margin is 98% sure.
TEMPERATURE = 0.25
# An embedding's vote is its accuracy to this power, so that a clearly worse one has almost none.
VOTE_POWER = 6
# New clusters come from the partition found without labels, if it agrees with this share of them.
MIN_AGREEMENT = 0.7

_N_RESTARTS = 8


class Known(NamedTuple):
    rows: Tensor
    classes: Tensor
    n_classes: int

    @classmethod
    def from_labels(cls, labels: KnownLabels, device: torch.device) -> Known:
        rows, classes = (torch.tensor(part, device=device) for part in labels[:2])
        return cls(rows, classes, len(labels.names))


def embed_for_classification(values: Tensor, n_clusters: int, random: Random) -> Tensor:
    """Leading components as unit rows. Labels can make use of more of them than k-means can."""
    return compute_principal_embedding(values.clone(), max(16, 3 * n_clusters // 2), random)


def _build_design_matrix(embedding: Tensor, rows: Tensor | slice) -> Tensor:
    return pad(embedding[rows] - embedding.mean(0), (0, 1), value=0.5)


def _invert_gram(design: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    gram = (design.T @ (weights * design)).double()
    gram.diagonal().add_(RIDGE)
    return torch.linalg.inv(gram).float()


def _compute_mean_margin(scores: Tensor) -> Tensor:
    best = scores.topk(min(2, scores.shape[1])).values
    return (best[:, 0] - best[:, -1]).mean() + 1e-9


def estimate_accuracy(embedding: Tensor, known: Known) -> float:
    """The mean probability of a known row's class, with that row left out of the regression."""
    design, targets = (
        _build_design_matrix(embedding, known.rows),
        one_hot(known.classes, known.n_classes).float(),
    )
    inverse = _invert_gram(design)
    coefficients = inverse @ (design.T @ targets)
    leverages = (design @ inverse * design).sum(1, keepdim=True)
    left_out = (design @ coefficients - leverages * targets) / (1 - leverages)
    sample = _build_design_matrix(embedding, sample_tensor_rows(embedding, 4096))
    probabilities = (
        left_out / (TEMPERATURE * _compute_mean_margin(sample @ coefficients))
    ).softmax(1)
    return float((probabilities * targets).sum(1).mean())


def _compute_class_scores(
    embedding: Tensor, known: Known, clusters: Tensor | None, n_clusters: int
) -> Tensor:
    """Each row's score for each cluster, from the known rows and a sample of the ``clusters``."""
    rows, labels, weights = known.rows, known.classes, embedding.new_ones(len(known.rows))
    if clusters is not None:
        sampled = sample_tensor_rows(clusters, max(8192, 200 * n_clusters))
        own = clusters[sampled]
        # A cluster without known rows must weigh as much as one that has them.
        shares = (PSEUDO_LABEL_WEIGHT + (own >= known.n_classes)).float() / own.bincount()[own]
        weights = torch.cat([weights, shares * len(rows) / known.n_classes])
        rows, labels = torch.cat([rows, sampled]), torch.cat([labels, own])
    design, targets = (
        _build_design_matrix(embedding, rows),
        weights[:, None] * one_hot(labels, n_clusters),
    )
    coefficients = _invert_gram(design, weights[:, None]) @ (design.T @ targets)
    scores = _build_design_matrix(embedding, slice(None)) @ coefficients
    return scores / _compute_mean_margin(scores)


def compute_label_weights(
    tables: list[Tensor], known: Known, n_clusters: int, random: Random
) -> Tensor:
    """Each table's share of the squared accuracy beyond chance, or all zero if none has any."""
    accuracies = [
        estimate_accuracy(embed_for_classification(table, n_clusters, random), known)
        for table in tables
    ]
    merits = (tables[0].new_tensor(accuracies) - 1 / known.n_classes).clamp(min=0).square()
    return merits / merits.sum().clamp(min=1e-12)


def _renumber_by_class(clusters: Tensor, known: Known, n_clusters: int) -> Tensor | None:
    """A partition with the known classes' clusters first, or None if it contradicts them."""
    pairs = known.classes * n_clusters + clusters[known.rows]
    counts = pairs.bincount(minlength=n_clusters**2).view(n_clusters, -1).cpu().numpy()
    classes, matched = linear_sum_assignment(counts, maximize=True)
    if counts[classes, matched].sum() < MIN_AGREEMENT * len(pairs):
        return None
    return clusters.new_tensor(matched.argsort())[clusters]


def _add_free_clusters(embedding: Tensor, known: Known, n_clusters: int, random: Random) -> Tensor:
    """k-means in which the first centres are held at the known classes and the others are free."""
    means = group_means(embedding[known.rows], known.classes, known.n_classes)[0]
    points, n_free = (
        embedding[sample_rows_for_centers(len(embedding), n_clusters, random)],
        n_clusters - len(means),
    )
    # A new cluster is sought among the rows that are farthest from every class.
    distances = compute_squared_norms(points) - 2 * compute_closeness(points, means).amax(0)
    far = points[distances.topk(max(n_free, len(points) * n_free // n_clusters)).indices]
    options = []
    for seeds in initialize_centers(far, n_free, _N_RESTARTS, random):
        centers = torch.cat([means, seeds])
        for _ in range(6):
            free = group_means(points, find_nearest_centers(points, centers), n_clusters)[0][
                len(means) :
            ]
            centers = torch.cat([means, free])
        options.append(centers)
    return find_nearest_centers(
        embedding, max(options, key=lambda c: float(compute_closeness(points, c).amax(0).sum()))
    )


def vote_on_classes(
    embeddings: list[Tensor], unguided: Tensor, known: Known, n_clusters: int, random: Random
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's cluster and its probability, and each embedding's weight.

    The known classes come first. ``unguided`` is a partition that was found without the labels.
    """
    accuracies = [estimate_accuracy(embedding, known) for embedding in embeddings]
    clusters = None
    if n_clusters > known.n_classes:
        clusters = _renumber_by_class(unguided, known, n_clusters)
        if clusters is None:
            best = embeddings[accuracies.index(max(accuracies))]
            clusters = _add_free_clusters(best, known, n_clusters, random)
    weights = embeddings[0].new_tensor(accuracies) ** VOTE_POWER + 1e-20
    weights /= weights.sum()
    # The second round also learns from the clusters that the first one gave.
    for _ in range(2):
        totals = embeddings[0].new_zeros(len(unguided), n_clusters)
        for embedding, weight in zip(embeddings, weights, strict=True):
            totals += weight * _compute_class_scores(embedding, known, clusters, n_clusters)
        clusters = totals.argmax(1).index_copy_(0, known.rows, known.classes)
    support = (totals / TEMPERATURE).softmax(1).amax(1).index_fill_(0, known.rows, 1)
    assert clusters is not None
    return clusters, support, weights

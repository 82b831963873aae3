"""The rule from an embedding to labels: the nearest centre, followed by the user's edits."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.distance import cdist

from .._backend.memory import HOST
from .._neighbors.placement import as_tensor
from .assignment import assign_rows


@dataclass(frozen=True, kw_only=True)
class Edit:
    """An optional split of one cluster, and then a renumbering, which may merge clusters."""

    numbers: np.ndarray  # the new number of each cluster, followed by those of the later parts
    count: int  # exceeds every new number
    cluster: int = 0
    centers: np.ndarray | None = None  # of the parts, the first of which stands for ``cluster``

    @classmethod
    def from_split(cls, cluster: int, centers: np.ndarray, count: int) -> Edit:
        """The later parts are numbered from ``count``."""
        total = count + len(centers) - 1
        return cls(numbers=np.arange(total), count=total, cluster=cluster, centers=centers)

    def _list_parts(self, part_count: int) -> np.ndarray:
        return np.r_[self.cluster, len(self.numbers) - part_count + 1 : len(self.numbers)]

    def update_labels(self, embedding: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """A label of -1 is kept."""
        if self.centers is not None and len(rows := np.flatnonzero(labels == self.cluster)):
            labels = labels.copy()
            parts = self._list_parts(len(self.centers))
            labels[rows] = parts[find_labels(embedding[rows], self.centers)]
        return np.append(self.numbers, -1)[labels]

    def update_distances(self, embedding: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """The nearest part inherits its cluster's distance, so the minimum gives the label."""
        if self.centers is not None:
            own = _compute_distances(embedding, self.centers)
            own *= distances[:, [self.cluster]] / own.min(1, keepdims=True)
            distances = np.pad(distances, ((0, 0), (0, len(self.centers) - 1)))
            distances[:, self._list_parts(len(self.centers))] = own
        result = np.full((self.count, len(distances)), np.inf)
        for number, column in zip(self.numbers, distances.T, strict=True):
            if number >= 0:
                np.fmin(result[number], column, out=result[number])
        return result.T


@dataclass(frozen=True, kw_only=True)
class Assignment:
    centers: np.ndarray
    edits: list[Edit] = field(default_factory=list)

    def add_edits(self, edits: list[Edit]) -> Assignment:
        return replace(self, edits=self.edits + edits)

    def compute_labels(self, embedding: np.ndarray) -> np.ndarray:
        labels = find_labels(embedding, self.centers)
        for edit in self.edits:
            labels = edit.update_labels(embedding, labels)
        return labels

    def compute_distances(self, embedding: np.ndarray) -> np.ndarray:
        """Squared distances to the clusters, which are infinite for a number that is not in use."""
        distances = _compute_distances(embedding, self.centers)
        for edit in self.edits:
            distances = edit.update_distances(embedding, distances)
        return distances


def find_labels(embedding: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return assign_rows(as_tensor(embedding, HOST), as_tensor(centers, HOST)).numpy()


def _compute_distances(embedding: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return cdist(embedding, centers, "sqeuclidean") + 1e-30

"""From one or several raw tables to one table of reduced features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from .._backend.tables import InputTable
from .duplicates import combine_keys
from .reduction import Reduced, Reducer


class Features(NamedTuple):
    reduced: Reduced
    present: Tensor  # (n_rows, n_used_views), whether a row has that view
    widths: list[int]  # of those views' columns


@dataclass(frozen=True, kw_only=True)
class FeatureMap:
    """Each table's reducer, and how their outputs are joined."""

    reducers: list[Reducer]
    used_views: np.ndarray  # those with a weight
    # From each used view's reduced rows to its weighted columns. Formats 1 to 3 may have None.
    view_maps: list[np.ndarray] | None = None
    rotation: np.ndarray | None = None  # of the joined columns

    @property
    def spherical(self) -> bool:
        """Whether only a row's direction counts, as for text."""
        return all(self.reducers[view].kind == "tfidf" for view in self.used_views)

    def add_batches(self, tables: Sequence[InputTable], device: torch.device) -> FeatureMap:
        """The map that also removes the shifts of the new batches in ``tables``."""
        pairs = zip(self.reducers, tables, strict=True)
        return replace(self, reducers=[r.add_batches(table, device) for r, table in pairs])

    def transform(self, tables: Sequence[InputTable], device: torch.device) -> Features:
        """New rows in float64. A view that a row lacks gets the mean of the fitted rows."""
        views = [
            reducer.transform(table, device, torch.float64)
            for reducer, table in zip(self.reducers, tables, strict=True)
        ]
        if self.view_maps is None:
            return Features(views[0], views[0].observed[:, None], [views[0].features.shape[1]])
        parts = [
            views[view].features @ torch.tensor(metric, device=device).double()
            for view, metric in zip(self.used_views, self.view_maps, strict=True)
        ]
        joined = torch.cat(parts, 1)
        usable = torch.stack(find_usable_rows(self.reducers, views), 1)
        reduced = Reduced(joined, combine_keys([view.keys for view in views]), usable.any(1))
        present = usable[:, self.used_views.tolist()]
        if self.rotation is None:
            return Features(reduced, present, [part.shape[1] for part in parts])
        # After the rotation, every column mixes all the views.
        rotated = joined @ torch.tensor(self.rotation, device=device).double()
        return Features(
            reduced._replace(features=rotated), present.any(1, True), [rotated.shape[1]]
        )

    def measure_range_excess(self, tables: Sequence[InputTable], device: torch.device) -> Tensor:
        """Each row's squared distance from the ranges of the fitted columns, as a mean."""
        parts = [self.reducers[v].measure_range_excess(tables[v], device) for v in self.used_views]
        return torch.stack(parts).mean(0)

    def compute_rounding_noise(self) -> np.ndarray:
        """The covariance that would fill the gaps between discrete values, after joining."""
        noises = [self.reducers[view].rounding_noise for view in self.used_views]
        if self.view_maps is None:
            return noises[0]
        noise = block_diag(
            *(m.T @ part @ m for m, part in zip(self.view_maps, noises, strict=True))
        )
        return noise if self.rotation is None else self.rotation.T @ noise @ self.rotation


def find_usable_rows(reducers: Sequence[Reducer], views: Sequence[Reduced]) -> list[Tensor]:
    """Which rows each view describes.

    A document without words counts as a missing view, unless the row has no other view.
    """
    informative = [
        view.observed & (view.keys != 0) if reducer.kind == "tfidf" else view.observed
        for reducer, view in zip(reducers, views, strict=True)
    ]
    only_empty = ~torch.stack(informative).any(0)
    return [
        rows | (only_empty & view.observed) for rows, view in zip(informative, views, strict=True)
    ]

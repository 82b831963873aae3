"""Finding the columns that set a cluster apart."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import scipy.sparse as sp

from .descriptions import Feature
from .tables import NamedTable

_BLOCK_VALUES = 2**20
# Standard errors by which a cluster's fraction of missing cells must differ to be reported.
_MIN_MISSING_SCORE = 3.0


class ColumnContrasts:
    """Compares one table's columns between some rows and the rest, a block of rows at a time."""

    def __init__(self, table: NamedTable, min_score: float = 0.0) -> None:
        """A column is reported only if its z statistic is at least ``min_score``."""
        self.dates, self.categories, self.min_score = table.dates, table.categories, min_score
        self.names, self.view = table.names, table.view
        matrix: Any = table.values
        self.matrix = matrix
        n, width = matrix.shape
        # Sums are taken about one of each column's own values. A constant column then has no
        # variance at all, and a column of timestamps does not lose its variance to rounding.
        if sp.issparse(matrix):
            self.origin = np.zeros(width)
            full = np.flatnonzero(np.bincount(matrix.indices, minlength=width) == n)
            self.origin[full] = np.fmin.reduce(matrix[:, full].data.reshape(n, len(full)))
        else:
            self.origin = np.fmin.reduce(matrix).astype(np.float64)
        self.counts, self.sums, squares = self._compute_moments(np.arange(n))
        counts = np.maximum(self.counts, 1)
        self.spread = np.sqrt(np.maximum(squares / counts - (self.sums / counts) ** 2, 0))

    def _get_name(self, column: int) -> str:
        return f"x{column}" if self.names is None else str(self.names[column])

    def compare_missing_cells(self) -> ColumnContrasts | None:
        """The contrasts of "is missing" for each column with blanks. A category counts once."""
        columns = {
            self.categories.get(column) or self._get_name(column): column
            for column in np.flatnonzero(self.counts < self.matrix.shape[0]).tolist()
        }
        if not columns:
            return None
        part = self.matrix[:, list(columns.values())]
        names = [f"{name} is missing" for name in columns]
        return ColumnContrasts(NamedTable(part != part, names, self.view), _MIN_MISSING_SCORE)

    def _compute_moments(self, rows: np.ndarray) -> np.ndarray:
        """Each column's count, sum and sum of squares over ``rows``, without NaN cells."""
        n, width = self.matrix.shape
        moments = np.zeros((3, width))
        moments[0] = len(rows)
        length = max(1, _BLOCK_VALUES * n // max(1, self.matrix.size))
        for start in range(0, len(rows), length):
            block = self.matrix[rows[start : start + length]]
            sparse = sp.issparse(block)
            values = block.data - self.origin[block.indices] if sparse else block - self.origin
            missing = np.isnan(values)
            values[missing] = 0
            for moment, part in zip(moments, (-1.0 * missing, values, values**2), strict=True):
                moment += np.bincount(block.indices, part, width) if sparse else part.sum(0)
        return moments

    def measure_offsets(self, rows: np.ndarray, column: int) -> np.ndarray:
        """Each row's distance from the mean of ``rows``, in deviations. A blank is one away."""
        values = self.matrix[:, [column]][rows]
        values = (values.toarray() if sp.issparse(values) else values)[:, 0].astype(float)
        return np.nan_to_num((values - np.nanmean(values)) / self.spread[column], nan=1)

    def _adjust_scores(
        self, scores: np.ndarray, columns: np.ndarray, inside: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        """A negative score hides a column. Of two levels, the lower only mirrors the higher."""
        level_counts = Counter(self.categories.values())
        mirrored = [column for column, name in self.categories.items() if level_counts[name] == 2]
        return np.where(np.isin(columns, mirrored) & (inside < outside), -1, scores)

    def find_features(self, rows: np.ndarray, n_features: int) -> list[tuple[float, Feature, int]]:
        """The features that best set ``rows`` apart, each between its score and its column."""
        counts, sums, _ = self._compute_moments(rows)
        columns = np.flatnonzero((counts > 0) & (counts < self.counts) & (self.spread > 0))
        n_inside, n_all = counts[columns], self.counts[columns]
        inside = sums[columns] / n_inside
        outside = (self.sums - sums)[columns] / (n_all - n_inside)
        effects = (inside - outside) / self.spread[columns]
        # The z statistic. Without missing cells it ranks a cluster's features as the effect does.
        scores = abs(effects) * np.sqrt(n_inside * (n_all - n_inside) / n_all)
        scores = self._adjust_scores(scores, columns, inside, outside)
        # Sorting all the columns of hashed text would take longer than everything else.
        cutoff = np.partition(scores, -n_features)[-n_features] if n_features < len(scores) else 0
        leading = np.flatnonzero(scores >= max(cutoff, self.min_score))
        best = leading[np.argsort(-scores[leading], kind="stable")[:n_features]]
        return [
            (
                scores[position],
                Feature(
                    self._get_name(column),
                    self.view,
                    float(effects[position]),
                    float(inside[position] + self.origin[column] + self.dates.get(column, 0)),
                    float(outside[position] + self.origin[column] + self.dates.get(column, 0)),
                    column in self.dates,
                    self.categories.get(column),
                ),
                column,
            )
            for position, column in zip(best, columns[best], strict=True)
            if abs(effects[position]) > 1e-9
        ]

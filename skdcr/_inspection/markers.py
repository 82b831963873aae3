"""Finding the terms or genes that are raised in a cluster."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from .._backend.random import sample_rows
from .columns import ColumnContrasts
from .descriptions import Feature
from .tables import NamedTable

_MIN_COLUMNS, _SAMPLED_ROWS = 20, 128


class MarkerContrasts(ColumnContrasts):
    """Contrasts of the square root of each count's part of its row.

    In raw counts, a cluster of shallow cells or short texts is low in every column.
    """

    def __init__(self, counts: sp.csr_array, is_observed: np.ndarray, table: NamedTable) -> None:
        totals = np.repeat(counts.sum(1), np.diff(counts.indptr))
        parts = sp.csr_array((counts.data / totals, counts.indices, counts.indptr), counts.shape)
        self.raw, self.parts = counts[is_observed], parts[is_observed]
        self.indices = np.where(is_observed, is_observed.cumsum() - 1, -1)
        self.totals = self._sum_columns(slice(None))
        super().__init__(NamedTable(self.parts.sqrt(), table.names, table.view))
        column = table.encoding and table.encoding.column
        words = column.terms if column and column.kind == "text" else None
        self.stop_words = [i for i, word in enumerate(words or []) if word in ENGLISH_STOP_WORDS]

    @classmethod
    def from_table(cls, table: NamedTable) -> MarkerContrasts | None:
        """None unless the table holds counts. A row may be missing only as a whole."""
        values, (row_count, width) = table.values, table.values.shape
        if not (table.encoding and table.encoding.is_bag):
            sample = values[sample_rows(row_count, _SAMPLED_ROWS)]
            is_dense = 2 * (sample > 0).sum() > sample.shape[0] * width or (sample < 0).sum()
            if table.encoding or width < _MIN_COLUMNS or is_dense:
                return None
        length = row_count if sp.issparse(values) else max(1, 2**16 // width)
        blocks = [values[start : start + length] for start in range(0, row_count, length)]
        counts = sp.vstack([sp.csr_array(block, dtype=float) for block in blocks], format="csr")
        rows = np.repeat(np.arange(row_count), np.diff(counts.indptr))
        blank_counts = np.bincount(rows[np.isnan(counts.data)], minlength=row_count)
        if (counts.data < 0).any() or (blank_counts % width).any():
            return None
        counts.eliminate_zeros()
        return cls(counts, blank_counts == 0, table)

    def _sum_columns(self, rows: np.ndarray | slice) -> np.ndarray:
        """Each column's sum of counts, sum of parts, and number of rows that have it."""
        raw, parts = self.raw[rows], self.parts[rows]
        return np.stack(
            [raw.sum(0), parts.sum(0), np.bincount(raw.indices, minlength=raw.shape[1])]
        )

    def _adjust_scores(
        self, scores: np.ndarray, columns: np.ndarray, inside: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        # A frequent word differs significantly between any two topics, but by a small factor.
        scores = scores * (inside - outside) / np.maximum(inside, outside).clip(min=1e-30)
        return np.where(np.isin(columns, self.stop_words), -1, scores)

    def measure_offsets(self, rows: np.ndarray, column: int) -> np.ndarray:
        offsets, is_observed = np.ones(len(rows)), self.indices[rows] >= 0
        offsets[is_observed] = super().measure_offsets(self.indices[rows][is_observed], column)
        return offsets

    def find_features(self, rows: np.ndarray, n_features: int) -> list[tuple[float, Feature, int]]:
        rows = self.indices[rows]
        rows = rows[rows >= 0]
        if not (found := super().find_features(rows, n_features)):
            return []
        sums, other_count = self._sum_columns(rows), self.raw.shape[0] - len(rows)
        inside, outside = sums / len(rows), (self.totals - sums) / other_count
        # One more row with the term keeps the fold change of an exclusive term finite.
        offsets = self.totals[1] / self.totals[2].clip(min=1) / other_count
        return [
            (
                score,
                replace(
                    feature,
                    mean=float(inside[0, column]),
                    mean_elsewhere=float(outside[0, column]),
                    fold_change=float(
                        (inside[1, column] + offsets[column])
                        / (outside[1, column] + offsets[column])
                    ),
                    fraction=float(inside[2, column]),
                    fraction_elsewhere=float(outside[2, column]),
                ),
                column,
            )
            for score, feature, column in found
        ]

"""The ways to scale a table's columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._backend.random import sample_tensor_rows
from .._backend.sparse import Sparse, invert_nonzero
from .._backend.tables import Sample, Table
from .far_values import find_occupied_intervals, shrink_gaps
from .imputation import Imputer
from .ties import compute_tie_probabilities

# The skewness of the exponential distribution. Columns with longer tails get a square root.
ROOT_SKEWNESS = 2
# The proportions of fewer columns lie on a curved surface, whose parts look like clusters.
MIN_PROPORTIONS = 4
# k-means is drawn to the exact values of a 0/1 column. Standardising divides a column's variance
# by one plus this many times its share of ties, which leaves such a column a quarter.
TIE_SHRINKAGE = 12.0
# Standardising gives this value to the 0/1 column of each category, however rare it is.
INDICATOR_SCALE = 0.7

_SORTED_ROWS = 4096


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """A fitted scaling, held as NumPy arrays.

    A value ``x`` becomes ``(root(narrow_gaps(x)) - shift) * scale``. A missing one is imputed, or
    else set to ``fill``. TF-IDF and proportions then give each row a length of one.
    """

    kind: str | None  # "tfidf", "proportions", "standardize" or None
    intervals: np.ndarray | None  # see narrow_gaps
    rooted: np.ndarray
    shift: np.ndarray
    scale: np.ndarray
    fill: np.ndarray
    columns: np.ndarray | None = None  # see Table
    imputer: Imputer | None = None

    def fit_imputer(self, sample: Table) -> Scaling:
        scaled = sample.replace_values(self._scale_cells(sample, torch.float32))
        return replace(self, imputer=Imputer.from_sample(scaled))

    def _scale_cells(self, table: Table, dtype: torch.dtype) -> Tensor:
        values = table.values

        def broadcast_columns(array: np.ndarray) -> Tensor:
            return table.broadcast_columns(torch.tensor(array, device=values.device))

        if self.intervals is not None:
            values = shrink_gaps(values, self.intervals)
        if self.rooted.all():
            values = _compute_signed_root(values)
        elif self.rooted.any():
            values = torch.where(
                broadcast_columns(self.rooted), _compute_signed_root(values), values
            )
        if self.shift.any():
            values = values - broadcast_columns(self.shift)
        return (values * broadcast_columns(self.scale)).to(dtype)

    def scale_columns(
        self, table: Table, dtype: torch.dtype = torch.float32
    ) -> tuple[Tensor | Sparse, Tensor]:
        """Scale the columns, and say which rows hold at least one value."""
        values = self._scale_cells(table, dtype)
        observed = torch.ones(table.shape[0], dtype=torch.bool, device=values.device)
        if values.sum().isnan():
            observed = table.sum_rows(values.isnan().to(dtype)) < table.shape[1]
            if self.imputer is not None:
                values = self.imputer.impute_cells(table.replace_values(values))
            values = torch.where(
                values.isnan(), table.broadcast_columns(values.new_tensor(self.fill)), values
            )
        if self.kind in ("tfidf", "proportions"):
            values *= table.broadcast_rows(invert_nonzero(table.sum_rows(values.square()).sqrt()))
        return table.replace_values(values), observed


def fit_scalings(sample: Sample, kind: str | None) -> list[Scaling]:
    """The scaling of that ``kind``, or for "auto" each one that the values admit."""
    columns = _Columns(sample.table)
    kinds = [kind]
    if kind == "auto":
        # Categories have no unit in common with numbers.
        kinds = ["standardize"] if sample.n_indicators else columns.list_applicable_kinds()
    by_rows = [columns.fit_row_scaling(kind) for kind in kinds if kind in ("tfidf", "proportions")]
    others = [kind for kind in kinds if kind in (None, "standardize")]
    # The gap between two batches must stay a shift, also for a batch that comes later.
    narrow = sample.batches is None
    by_columns = columns.fit_column_scalings(others, sample.n_indicators, narrow) if others else []
    return [replace(scaling, columns=sample.table.columns) for scaling in by_columns + by_rows]


def compute_column_ranges(sample: Table, kind: str | None) -> np.ndarray:
    """Each column's lowest and highest value, and the weight that gives a total variance of one."""
    columns = _Columns(sample)
    mean, deviation = columns.compute_mean_and_deviation(columns.values)
    values = torch.where(sample.values.isnan(), sample.broadcast_columns(mean), sample.values)
    if sample.pattern is None:
        low, high = values.amin(0), values.amax(0)
    else:
        positions = sample.pattern.indices.long()
        low, high = (
            torch.zeros_like(mean).scatter_reduce_(0, positions, values, bound)
            for bound in ("amin", "amax")
        )
    if kind == "standardize":
        weight = invert_nonzero(deviation * len(deviation) ** 0.5)
    else:
        weight = invert_nonzero(torch.linalg.vector_norm(deviation)).expand_as(deviation)
    return torch.stack([low, high, weight]).cpu().numpy()


def _compute_signed_root(values: Tensor) -> Tensor:
    return values.abs().sqrt_().copysign_(values)


def _build_scaling(kind: str | None, intervals: np.ndarray | None, **arrays: Tensor) -> Scaling:
    on_host: dict[str, Any] = {name: array.cpu().numpy() for name, array in arrays.items()}
    return Scaling(kind=kind, intervals=intervals, **on_host)


class _Columns:
    """Statistics of a sample's columns that leave out the missing values."""

    def __init__(self, sample: Table) -> None:
        self.sample, self.values, self.missing = sample, sample.values, None
        self.counts = self.values.new_full(sample.shape[1:], sample.shape[0])
        if self.values.sum().isnan():
            self.missing = self.values.isnan()
            self.counts = (self.counts - sample.sum_columns(self.missing)).clamp(min=1)
            self.values = self.values.nan_to_num(0)
        self.n_nonzero = sample.sum_columns(self.values != 0)

    def list_applicable_kinds(self) -> list[str | None]:
        if (self.values < 0).any():
            return ["standardize", None]
        # Word counts are mostly zero. So are flags beside amounts, but there the columns that most
        # rows have hold most of the total.
        mass, is_common = self.sample.sum_columns(self.values), 2 * self.n_nonzero > self.counts
        is_sparse = self.sample.columns is not None or 2 * self.n_nonzero.sum() < self.counts.sum()
        if is_sparse and 2 * mass[is_common].sum() < mass.sum():
            return ["tfidf"]
        return ["standardize", None] + ["proportions"] * (int(is_common.sum()) >= MIN_PROPORTIONS)

    def fit_row_scaling(self, kind: str) -> Scaling:
        roots = self.sample.sum_columns(self.values.abs().sqrt_())
        scale = invert_nonzero(roots.sum() / self.n_nonzero.sum()).expand_as(roots).clone()
        if kind == "tfidf":
            scale *= ((1 + self.counts) / (1 + self.n_nonzero)).log() + 1
        return _build_scaling(
            kind,
            None,
            rooted=torch.ones_like(roots, dtype=torch.bool),
            shift=torch.zeros_like(scale),
            scale=scale,
            fill=roots / self.counts * scale,
        )

    def fit_column_scalings(
        self, kinds: list[str | None], n_indicators: int, narrow: bool
    ) -> list[Scaling]:
        sample, values, intervals = self.sample, self.values, None
        is_indicator = torch.arange(len(self.counts), 0, -1, device=values.device) <= n_indicators
        if sample.pattern is None and narrow:
            rows = sample_tensor_rows(sample.values, _SORTED_ROWS)
            intervals = find_occupied_intervals(sample.values[rows].cpu().numpy())
            values = shrink_gaps(sample.values, intervals).nan_to_num_(0)
        plain, scalings = self.compute_mean_and_deviation(values), []
        for kind in kinds:
            (mean, deviation), rooted = plain, self.counts < 0
            if kind == "standardize":
                rooted = (
                    self._compute_central_moment(values, mean, 3) > ROOT_SKEWNESS * deviation**3
                )
                rooted &= sample.sum_columns(values < 0) == 0
                if rooted.any():
                    roots = torch.where(
                        sample.broadcast_columns(rooted), _compute_signed_root(values), values
                    )
                    mean, deviation = self.compute_mean_and_deviation(roots)
                if sample.pattern is None:
                    deviation = (
                        deviation
                        * (1 + TIE_SHRINKAGE * compute_tie_probabilities(sample.values)).sqrt()
                    )
                deviation = deviation.masked_fill(is_indicator, 1 / INDICATOR_SCALE)
            scale = invert_nonzero(deviation if kind else deviation.max() * (deviation > 0))
            # Sparse storage cannot be shifted; the projection's offset centres it instead.
            shift = mean if sample.pattern is None else torch.zeros_like(mean)
            fill = (mean - shift) * scale
            scalings.append(
                _build_scaling(kind, intervals, rooted=rooted, shift=shift, scale=scale, fill=fill)
            )
        return scalings

    def compute_mean_and_deviation(self, values: Tensor) -> tuple[Tensor, Tensor]:
        mean = self.sample.sum_columns(values) / self.counts
        deviation = self._compute_central_moment(values, mean, 2).sqrt()
        # Rounding leaves a constant column with a tiny deviation.
        return mean, deviation * (deviation > 1e-13 * mean.abs())

    def _compute_central_moment(self, values: Tensor, mean: Tensor, power: int) -> Tensor:
        sample = self.sample
        offsets = values - sample.broadcast_columns(mean)
        if self.missing is not None:
            offsets.masked_fill_(self.missing, 0)
        total = sample.sum_columns(offsets.pow_(power))
        if sample.pattern is not None:
            n_unstored = sample.shape[0] - sample.sum_columns(torch.ones_like(values))
            total += n_unstored * (-mean) ** power
        return total / self.counts

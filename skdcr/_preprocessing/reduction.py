"""Projecting scaled rows on their principal axes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._backend.budgets import choose_block_device
from .._backend.kmeans import find_nearest_centers
from .._backend.linalg import normalize_rows
from .._backend.memory import allocate_tensor
from .._backend.random import Random
from .._backend.sparse import Sparse, group_means, invert_nonzero
from .._backend.tables import InputTable, Sample, Table, plan_sample, read_blocks, read_sample
from .components import (
    Components,
    center_within_groups,
    compute_blockwise_components,
    compute_principal_components,
)
from .duplicates import hash_rows
from .imputation import Imputer
from .scaling import Scaling, compute_column_ranges, fit_scalings
from .ties import ROUNDING_FACTOR, compute_tie_probabilities

# Up to this width, the covariance of more rows than a sample can hold is summed block by block.
_COVARIANCE_WIDTH = 2048


class Reduced(NamedTuple):
    """Rows after preprocessing."""

    features: Tensor
    keys: Tensor  # equal for rows with equal raw values
    observed: Tensor  # false where a row is all NaN


@dataclass(frozen=True, kw_only=True)
class Reducer(Scaling):
    """A scaling, and the projection that follows it."""

    sparse: bool  # chosen from the values, so that the container cannot change the result
    axes: np.ndarray
    offset: np.ndarray
    # The covariance that would fill the gaps between the values of discrete columns.
    rounding_noise: np.ndarray
    batch_offsets: np.ndarray | None = None  # (n_batches, n_components), beyond ``offset``
    deviations: np.ndarray | None = None  # of the components, within the batches
    ranges: np.ndarray | None = None  # see column_ranges

    def _project_blocks(
        self, X: InputTable, device: torch.device, dtype: torch.dtype
    ) -> Iterator[tuple[slice, Table, Tensor, Tensor]]:
        """Each block's rows, raw values, centred projection, and which of its rows hold values."""
        computing = choose_block_device(device, self.axes.size, dtype.itemsize)
        axes = torch.tensor(self.axes, dtype=dtype, device=computing)
        offset = torch.tensor(self.offset, dtype=dtype, device=computing)
        for rows, table in read_blocks(X.values, self.sparse, computing, self.columns):
            scaled, observed = self.scale_columns(table, dtype)
            yield rows, table, (scaled @ axes).sub_(offset), observed

    def transform(
        self, X: InputTable, device: torch.device, dtype: torch.dtype = torch.float32
    ) -> Reduced:
        return Reduced(*X.map_rows(partial(self._reduce_table, device=device, dtype=dtype), device))

    def _reduce_table(self, X: InputTable, device: torch.device, dtype: torch.dtype) -> Reduced:
        n = X.values.shape[0]
        result = Reduced(
            allocate_tensor((n, self.axes.shape[1]), dtype, device),
            torch.empty(n, dtype=torch.int64, device=device),
            torch.empty(n, dtype=torch.bool, device=device),
        )
        for rows, table, projected, observed in self._project_blocks(X, device, dtype):
            keys = hash_rows(table.replace_values(table.values))
            if self.batch_offsets is not None:
                offsets = torch.tensor(self.batch_offsets, dtype=dtype, device=projected.device)
                if X.batches is None:
                    scale = 1 if self.deviations is None else offsets.new_tensor(self.deviations)
                    batches = find_nearest_centers(projected / scale, offsets / scale)
                else:
                    batches = torch.tensor(X.batches[rows], device=projected.device)
                projected -= offsets[batches]
                # Equal values in two batches are different rows.
                keys *= 2 * batches + 1
            result.features[rows] = self.finalize_projection(projected)
            result.keys[rows], result.observed[rows] = keys, observed
        result.features.mul_(result.observed[:, None])
        return result

    def finalize_projection(self, projected: Tensor) -> Tensor:
        return normalize_rows(projected) if self.kind == "tfidf" else projected

    def add_batches(self, X: InputTable, device: torch.device) -> Reducer:
        """The reducer that also centres each batch of ``X`` for which it has no offset yet."""
        offsets = self.axes[:0] if self.batch_offsets is None else self.batch_offsets
        if X.batches is None or (n_batches := int(X.batches.max()) + 1) <= len(offsets):
            return self
        parts = X.map_partitions(partial(self._sum_batches, n_batches=n_batches, device=device))
        sums, counts = np.hsplit(np.sum([part for _, part in parts], 0), [-1])
        new = (sums / counts.clip(min=1))[len(offsets) :].astype(np.float32)
        return replace(self, batch_offsets=np.vstack([offsets, new]))

    def _sum_batches(self, X: InputTable, n_batches: int, device: torch.device) -> np.ndarray:
        """Each batch's summed projection, and in a last column its number of rows."""
        assert X.batches is not None
        sums = np.zeros((n_batches, self.axes.shape[1] + 1))
        for rows, _, projected, observed in self._project_blocks(X, device, torch.float64):
            batches = torch.tensor(X.batches[rows], device=projected.device)[observed]
            if len(batches):
                means, sizes = group_means(projected[observed], batches, n_batches)
                sums += (pad(means, (0, 1), value=1.0) * sizes[:, None]).cpu().numpy()
        return sums

    def measure_range_excess(self, X: InputTable, device: torch.device) -> Tensor:
        """Each row's squared distance from the ranges of the fitted columns.

        Scaling clips far values and may discard a row's size, so the reduced rows do not show it.
        """
        return X.map_rows(partial(self._measure_range_excess, device=device), device)[0]

    def _measure_range_excess(self, X: InputTable, device: torch.device) -> tuple[Tensor]:
        result = torch.zeros(X.values.shape[0], dtype=torch.float64, device=device)
        if self.ranges is not None:
            ranges = torch.tensor(self.ranges, device=device)
            for rows, table in read_blocks(X.values, self.sparse, device, self.columns):
                low, high, weight = map(table.broadcast_columns, ranges)
                excess = (table.values - table.values.clamp(low, high)).nan_to_num_(0) * weight
                result[rows] = table.sum_rows(excess.square_())
        return (result,)


def fit_reducer(whole: InputTable, kind: str | None, n_components: int, random: Random) -> Reducer:
    """Learn one ``kind`` of scaling and the principal axes from a bounded number of rows."""
    X = whole.sample_for_axes(random)
    sample = read_sample(X, random)
    scaling, scaled, _ = scale_sample(sample, *fit_scalings(sample, kind))
    n, width = X.values.shape
    exceeds_sample = sample.table.pattern is None and plan_sample(X.values)[0] < n
    if exceeds_sample and width <= _COVARIANCE_WIDTH and X.batches is None:
        # In wide data, a faint signal rises above the noise only with many rows.
        components = compute_blockwise_components(X.values, scaling, random)
    else:
        components = compute_principal_components(
            scaled, n_components, random, groups=sample.batches
        )
    reducer = build_reducer(scaling, scaled, components, n_components)
    if X.batches is None:
        return replace(reducer, ranges=compute_column_ranges(sample.table, kind))
    variances = components.variances[: len(reducer.offset)].clamp(min=0)
    deviations = (variances + 0.01 * variances.mean() + 1e-12).sqrt().cpu().numpy()
    return replace(reducer, deviations=deviations).add_batches(whole, random.device)


def scale_sample(sample: Sample, scaling: Scaling) -> tuple[Scaling, Tensor | Sparse, Tensor]:
    """The scaled sample and which of its rows hold values, after the scaling that made it.

    With batches, that scaling standardises each column by its deviation within them.
    """
    scaling = scaling.fit_imputer(sample.table)
    scaled, observed = scaling.scale_columns(sample.table)
    if sample.batches is None or scaling.kind != "standardize" or isinstance(scaled, Sparse):
        return scaling, scaled, observed
    total = scaled.std(0, correction=0)
    within = center_within_groups(scaled, sample.batches).std(0, correction=0)
    # Rounding leaves a tiny deviation in a column that only marks the batch.
    factors = total * invert_nonzero(within * (within > 1e-5 * total))
    on_host = factors.cpu().numpy()
    assert scaling.imputer is not None
    scaling = replace(
        scaling,
        scale=scaling.scale * on_host,
        fill=scaling.fill * on_host,
        imputer=Imputer(scaling.imputer.reference * on_host, None),
    )
    return scaling, scaled * factors, observed


def build_reducer(
    scaling: Scaling, scaled: Tensor | Sparse, components: Components, n_components: int
) -> Reducer:
    """The reducer whose output has a total variance of one."""
    n_kept = min(n_components, scaled.shape[0])
    spread = float(components.variances[:n_kept].clamp(min=0).sum().sqrt())
    axes = components.axes[:, :n_kept] * (1 / spread if spread > 1e-6 else 0)
    noise = (axes.T * ROUNDING_FACTOR * _compute_rounding_variances(scaled, components.mean)) @ axes
    return Reducer(
        **vars(scaling),
        sparse=isinstance(scaled, Sparse),
        axes=axes.cpu().numpy(),
        offset=(components.mean @ axes).cpu().numpy(),
        rounding_noise=noise.cpu().numpy(),
    )


def _compute_rounding_variances(scaled: Tensor | Sparse, mean: Tensor) -> Tensor:
    """Each column's variance, times the chance that three rows hold the same value in it.

    For L equally likely levels that is about step^2 / 12, the variance of a rounding error.
    """
    n = scaled.shape[0]
    if isinstance(scaled, Sparse):
        columns = scaled.T
        variances = columns.replace_values(columns.values.square()).sum_rows() / n - mean.square()
        return variances.clamp(min=0) * (1 - columns.indptr.diff() / n).to(mean.dtype) ** 3
    return (scaled - mean).square_().mean(0) * compute_tie_probabilities(scaled)

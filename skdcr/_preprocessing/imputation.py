"""Estimating a missing cell from the row's other cells, under a Gaussian mixture."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._backend.kmeans import initialize_centers, run_lloyd
from .._backend.memory import HOST, iterate_blocks
from .._backend.random import Random, sample_rows
from .._backend.sparse import Sparse, invert_nonzero
from .._backend.tables import NARROW
from .ties import ROUNDING_FACTOR, compute_tie_probabilities

# The reference rows hold about this many values, within these bounds on their number.
_REFERENCE_VALUES, _MIN_REFERENCE_ROWS, _MAX_REFERENCE_ROWS = 2**19, 256, 4096
_MAX_COMPONENTS, _EM_STEPS = 128, 6
# The fraction of a column's variance that is added to its variance within the components.
_VARIANCE_FLOOR = 0.02


class Mixture(NamedTuple):
    """Gaussians over centred columns, with one diagonal covariance for all components."""

    means: Tensor
    precisions: Tensor
    log_weights: Tensor

    def compute_logits(self, values: Tensor, is_observed: Tensor) -> Tensor:
        """The joint log-density of each row's observed cells and each component, plus a constant.

        ``values`` is zero in the missing cells, and ``is_observed`` is a 0/1 mask.
        """
        weighted = self.means * self.precisions
        return (
            values @ weighted.T - 0.5 * is_observed @ (weighted * self.means).T + self.log_weights
        )

    def compute_log_likelihood(self, values: Tensor, is_observed: Tensor) -> float:
        log_precisions = torch.where(self.precisions > 0, self.precisions.log(), 0)
        shared = is_observed @ log_precisions - values.square() @ self.precisions
        return float((self.compute_logits(values, is_observed).logsumexp(1) + shared / 2).sum())

    def estimate_rows(self, values: Tensor, is_observed: Tensor) -> Tensor:
        """The conditional mean of each row, given its observed cells."""
        return self.compute_logits(values, is_observed).softmax(1) @ self.means


def fit_mixture(values: Tensor, is_observed: Tensor, variance_floors: Tensor) -> Mixture:
    """Fit 1, 2, 4, ... components by EM, and keep the mixture that held-out rows prefer.

    Components that fit noise would give unrelated rows the same estimates, and so create clusters.
    """
    random = Random(0, HOST)
    rows = random.permutation(len(values))
    training, held_out = rows[len(rows) // 4 :], rows[: len(rows) // 4]
    validation = values[held_out], is_observed[held_out]
    values, is_observed = values[training], is_observed[training]
    squares, counts = values.square().sum(0), is_observed.sum(0).clamp(min=1)
    variances = squares / counts + variance_floors
    scale = invert_nonzero(variances.sqrt())
    points = values * scale
    seeds = initialize_centers(points, max(1, min(_MAX_COMPONENTS, len(points) // 8)), 1, random)

    mixtures = []
    for count in 2 ** np.arange(seeds.shape[1].bit_length()):
        means = run_lloyd(points, seeds[:, :count], 3)[0] * invert_nonzero(scale)
        # A low starting variance makes the first assignment nearly hard.
        mixture = Mixture(means, 8 * invert_nonzero(variances), means.new_zeros(len(means)))
        for _ in range(_EM_STEPS):
            posteriors = mixture.compute_logits(values, is_observed).softmax(1).T
            sums, sizes = posteriors @ values, posteriors @ is_observed
            # One pseudo-row at the overall mean stands in where a component lacks a column.
            means = sums / (sizes + 1)
            residuals = squares - (means * (2 * sums - sizes * means)).sum(0)
            precisions = invert_nonzero(residuals.clamp(min=0) / counts + variance_floors)
            mixture = Mixture(means, precisions, (posteriors.mean(1) + 1e-9).log())
        mixtures.append(mixture)
    return max(mixtures, key=lambda mixture: mixture.compute_log_likelihood(*validation))


@dataclass(frozen=True)
class Imputer:
    """Scaled reference rows. Their mixture is fitted when a cell is first missing."""

    reference: np.ndarray  # with NaN in the missing cells
    columns: np.ndarray | None  # of a sparse table, the ascending columns that are modelled

    @classmethod
    def from_sample(cls, scaled: Tensor | Sparse) -> Imputer:
        row_count, width = scaled.shape
        width = width if isinstance(scaled, Tensor) else NARROW
        size = np.clip(_REFERENCE_VALUES // width, _MIN_REFERENCE_ROWS, _MAX_REFERENCE_ROWS)
        rows = torch.from_numpy(sample_rows(row_count, size)).to(scaled.device)
        if isinstance(scaled, Tensor):
            return cls(scaled[rows].cpu().numpy(), None)
        sample = scaled.take_rows(rows).to_scipy()
        counts = np.bincount(sample.indices, sample.data == sample.data, sample.shape[1])
        columns = np.sort(np.argsort(-counts, kind="stable")[:width])
        return cls(sample[:, columns].toarray(), columns)

    @cached_property
    def _model(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The columns' means, and the fields of the mixture."""
        reference = torch.tensor(self.reference, dtype=torch.float32, device=HOST)
        mean = reference.nanmean(0).nan_to_num(0)
        values, is_observed = (reference - mean).nan_to_num(0), (reference == reference).float()
        squares = values.square().sum(0)
        floors = _VARIANCE_FLOOR * squares / is_observed.sum(0).clamp(min=1)
        # Without its rounding error, a discrete column would take all the components. The ratio of
        # the moments is about its squared step, however rare its second value is.
        steps = values.pow(4).sum(0) * invert_nonzero(squares)
        floors += ROUNDING_FACTOR * compute_tie_probabilities(reference) * steps
        mixture = fit_mixture(values, is_observed, floors)
        return mean.numpy(), [part.numpy() for part in mixture]

    def impute_cells(self, scaled: Tensor | Sparse) -> Tensor:
        """The stored values with estimates for NaN. It remains in columns that are not modelled."""
        if isinstance(scaled, Tensor):
            return self._impute_dense(scaled.clone())
        assert self.columns is not None
        slots = scaled.indices.new_full((scaled.n_columns,), -1)
        slots[self.columns.tolist()] = torch.arange(
            len(self.columns), dtype=slots.dtype, device=slots.device
        )
        result = scaled.replace_values(scaled.values.clone())
        for rows in result.iterate_row_blocks(1, len(self.columns), scaled.device):
            part = result[rows]
            is_modelled = slots[part.indices] >= 0
            cells = part.rows[is_modelled], slots[part.indices[is_modelled]]
            dense = part.values.new_zeros(part.shape[0], len(self.columns))
            dense[cells] = part.values[is_modelled]
            part.values[is_modelled] = self._impute_dense(dense)[cells]
        return result.values

    def _impute_dense(self, table: Tensor) -> Tensor:
        """Fill ``table`` in place. Rows without any value are left as they are."""
        is_missing = table.isnan()
        rows = (is_missing.any(1) & ~is_missing.all(1)).nonzero()[:, 0]
        if not len(rows):
            return table
        mean, mixture = (
            table.new_tensor(self._model[0]),
            Mixture(*map(table.new_tensor, self._model[1])),
        )
        for block in iterate_blocks(len(rows), table.shape[1] + len(mixture.means), table.device):
            part, is_observed = table[rows[block]], ~is_missing[rows[block]]
            estimates = mixture.estimate_rows(
                (part - mean).nan_to_num_(0), is_observed.to(part.dtype)
            )
            table[rows[block]] = torch.where(is_observed, part, estimates + mean)
        return table

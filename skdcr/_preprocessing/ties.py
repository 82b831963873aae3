"""How discrete each column is."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from .._backend.random import sample_tensor_rows

# With this multiple of the rounding error, a 0/1 or one-hot column alone gains no more evidence
# than its clusters cost.
ROUNDING_FACTOR = 2.0

_COMPARED_ROWS = 512


def compute_tie_probabilities(values: Tensor) -> Tensor:
    """For each column, the probability that three distinct rows with values have the same one."""
    sample = values[sample_tensor_rows(values, _COMPARED_ROWS)]
    ordered = np.sort(sample.T.contiguous().cpu().numpy(), axis=1)
    indices = np.arange(ordered.shape[1], dtype=np.int32)
    starts_run = np.ones(ordered.shape, bool)
    starts_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    # A value with r equal values before it completes r (r - 1) / 2 equal triples.
    ranks = indices - np.maximum.accumulate(indices * starts_run, axis=1)
    counts = (ordered == ordered).sum(1)
    triple_counts = (counts * (counts - 1) * (counts - 2) / 6).clip(min=1)
    return values.new_tensor((ranks * (ranks - 1)).sum(1) / 2 / triple_counts)

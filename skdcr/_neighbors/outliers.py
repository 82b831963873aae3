"""How far new rows lie from all the fitted rows."""

from __future__ import annotations

import torch
from torch import Tensor

from .._preprocessing.features import Features
from .placement import FittedRows, group_by_view_pattern

_N_NEIGHBORS, _N_REFERENCE_ROWS, _REFERENCE_QUANTILE = 5, 512, 0.99
# The rows have a total variance of one. Among repeated rows, a smaller distance than this is noise.
_MIN_REFERENCE = 1e-3


def compute_outlier_scores(fitted: FittedRows, new: Features, beyond_range: Tensor) -> Tensor:
    """Each row's distance from its nearest fitted rows, as a multiple of a fitted row's.

    That fitted row is farther from its neighbours than 99% of them are. Rows are compared in the
    views that they have, and score zero if they have none.
    """
    scores, members = torch.zeros_like(beyond_range), fitted.cells.members
    if len(members) < 2:
        return scores
    sample = fitted.features[members[:: -(-len(members) // _N_REFERENCE_ROWS)]].double()
    for rows, columns in group_by_view_pattern(new.present, new.widths):
        queries = torch.cat([sample, new.reduced.features[rows]])
        # A fitted row finds itself first, so the nearest is left out for every row.
        distances = fitted.search(queries, _N_NEIGHBORS + 1, columns)[1][:, 1:]
        own, found = distances.nan_to_num(posinf=0).mean(1).split([len(sample), len(rows)])
        reference = own.quantile(_REFERENCE_QUANTILE).clamp(min=_MIN_REFERENCE)
        scores[rows] = ((found + beyond_range[rows]) / reference).sqrt()
    return scores * new.present.any(1)

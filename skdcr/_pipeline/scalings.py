"""Trying every scaling of each table on a sample of the rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._backend.kmeans import compute_kmeans_labels
from .._backend.random import Random
from .._backend.sparse import Sparse, group_means, invert_nonzero
from .._backend.tables import InputTable, Sample, plan_sample
from .._partition.evidence import MIN_COMPONENTS, Evidence, ScoredTable
from .._preprocessing.components import center_within_groups, compute_principal_components
from .._preprocessing.reduction import build_reducer, scale_sample
from .._preprocessing.scaling import Scaling, fit_scalings
from .settings import TUNING

PROBED_ROWS = 1024
# A scaling that suits many clusters also suits groups of them, which are quicker to find.
_PROBED_CLUSTERS = 16


class Scalings(NamedTuple):
    kinds: list[str | None]  # of each table, the one that all rows are reduced under
    rows: Tensor  # the sample
    probes: list[dict[str | None, Tensor]]  # of each table, the sample under each scaling


def probe_scalings(
    inputs: Sequence[InputTable], kind: str | None, n_clusters: int, random: Random
) -> Scalings:
    """For each table, find the scaling under which k-means gives the partition with most gain.

    The gain is summed over all tables, and averaged over each one's scalings, so that no scaling
    is judged on its own terms alone. A scaling under which one axis holds the variance cannot see
    the other columns, so it counts less in that average.
    """
    local, n_clusters = [table.at_hand for table in inputs], min(n_clusters, _PROBED_CLUSTERS)
    row_count = local[0].values.shape[0]
    rows = np.sort(random.host.choice(row_count, min(row_count, PROBED_ROWS), replace=False))
    indices = torch.tensor(inputs[0].local_rows[rows], device=random.device)
    if kind != "auto":
        return Scalings([kind] * len(inputs), indices, [{} for _ in inputs])
    samples = [Sample.from_table(X[rows], plan_sample(X.values)[2], random.device) for X in local]
    options = [
        fit_scalings(sample, "tfidf" if table.is_bag else "auto")
        for sample, table in zip(samples, inputs, strict=True)
    ]
    if all(len(scalings) == 1 for scalings in options):
        return Scalings([scalings[0].kind for scalings in options], indices, [{} for _ in inputs])

    probes = [
        {scaling.kind: _reduce_sample(sample, scaling, n_clusters, random) for scaling in scalings}
        for sample, scalings in zip(samples, options, strict=True)
    ]
    tables = [table for by_kind in probes for table, _ in by_kind.values()]
    counts = list(map(len, probes))
    variances = [table.features.square().sum(0) for table in tables]
    spreads = torch.stack([1.01 - part[0] * invert_nonzero(part.sum()) for part in variances])
    weights = torch.cat([part / part.sum() for part in spreads.split(counts)])
    evidence = Evidence(tables, None, n_clusters, random, table_weights=weights)
    labels = torch.stack(
        [compute_kmeans_labels(t.features, n_clusters, random, 2, 12) for t in tables]
    )
    measures = evidence.measure_partitions(labels, n_clusters)
    scores, owners = evidence.compute_gain(measures), np.repeat(np.arange(len(counts)), counts)
    for index, scaled in enumerate(scaled for by_kind in probes for _, scaled in by_kind.values()):
        if isinstance(scaled, Tensor):
            own = (measures.gains[index] * weights).split(counts)[owners[index]].sum()
            bound = TUNING.column_bound * measures.entropy[index]
            bound = bound + _measure_other_columns(scaled, labels[index], own)
            scores[index] -= (own - bound).clamp(min=0)
    return Scalings(
        [
            list(by_kind)[int(part.argmax())]
            for by_kind, part in zip(probes, scores.split(counts), strict=True)
        ],
        indices,
        [{kind: table.features for kind, (table, _) in by_kind.items()} for by_kind in probes],
    )


def _measure_other_columns(scaled: Tensor, labels: Tensor, gain: Tensor) -> Tensor:
    """About how much of a partition's ``gain`` remains without the column that gains most.

    That column may earn little more than the partition's entropy, so that a date or an id with
    wide gaps beats a cut through noise, and loses to clusters that several columns support.
    """
    centered = scaled - scaled.mean(0)
    means, sizes = group_means(centered, labels, int(labels.max()) + 1)
    explained = sizes.float() @ means.square() * invert_nonzero(centered.square().sum(0))
    gains = -0.5 * (1.01 - explained).log()
    best = gains.topk(min(2, len(gains))).values
    return torch.maximum(gain - best[0], best[1:].sum())


def _reduce_sample(
    sample: Sample, scaling: Scaling, n_clusters: int, random: Random
) -> tuple[ScoredTable, Tensor | Sparse]:
    """The sample's leading components under one scaling, and its scaled columns."""
    scaling, scaled, observed = scale_sample(sample, scaling)
    width = max(MIN_COMPONENTS, 2 * n_clusters)
    components = compute_principal_components(scaled, width, random, 2, sample.batches)
    reducer = build_reducer(scaling, scaled, components, width)
    axes, offset, noise = (
        torch.tensor(array, device=random.device)
        for array in (reducer.axes, reducer.offset, reducer.rounding_noise)
    )
    projected = scaled @ axes - offset
    if sample.batches is not None:
        projected = center_within_groups(projected, sample.batches)
    return ScoredTable(
        reducer.finalize_projection(projected) * observed[:, None], observed, noise
    ), scaled

"""Subsamples of a data set, and data like it that has no clusters."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch
from scipy.stats import norm, rankdata

from .._backend.device import use_device
from .._backend.memory import HOST
from .._backend.random import Random
from .._backend.tables import NARROW, InputTable
from .._neighbors.index import build_neighbor_graph
from .._preprocessing.features import FeatureMap
from .._preprocessing.reduction import Reducer
from .._validation.dataset import Dataset
from .._validation.weights import symmetrize_weights

_SAMPLED_ROWS = 20_000


def subsample_dataset(data: Dataset, rows: np.ndarray, precomputed: bool) -> Dataset:
    """The data on the ascending ``rows``."""
    is_kept = np.isin(np.arange(data.rows.n_rows), rows)
    k = min(data.n_clusters or 1, len(rows))
    part = data.select_rows(is_kept)._replace(n_clusters=k, cluster_counts=range(k, k + 1))
    if not precomputed:
        return part
    tables = [InputTable(matrix[:, is_kept]) for matrix in part.rows.matrices]
    return part._replace(rows=part.rows._replace(tables=tables))


def generate_null_dataset(
    data: Dataset, features: FeatureMap | None, neighbor_count: int, rng: np.random.Generator
) -> Dataset:
    """Features with the same covariance and distribution in each column, and rewired graphs.

    ``features`` is None if the tables are precomputed graphs. With a ``neighbor_count``, the graphs
    link each new row to that many nearest rows instead.
    """
    if features is None:
        tables = [InputTable(_rewire_edges(matrix, rng)) for matrix in data.rows.matrices]
    else:
        n = data.rows.n_rows
        rows = np.sort(rng.permutation(n)[:_SAMPLED_ROWS])
        pairs = zip(data.rows.tables, features.reducers, strict=True)
        samples = [_densify_table(table[rows], reducer) for table, reducer in pairs]
        drawn = _sample_gaussian_copula(
            np.hstack(data.rows._replace(tables=samples).matrices), n, rng
        )
        parts = np.split(drawn, np.cumsum([sample.values.shape[1] for sample in samples])[:-1], 1)
        tables = [replace(s, values=part) for s, part in zip(samples, parts, strict=True)]
    if neighbor_count:
        links = symmetrize_weights(_link_neighbors(np.hstack(parts), neighbor_count))
        relations = dict.fromkeys(data.relations, links)
    else:
        relations = {kind: _rewire_edges(graph, rng) for kind, graph in data.relations.items()}
    return data._replace(rows=data.rows._replace(tables=tables), relations=relations)


def _link_neighbors(values: np.ndarray, neighbor_count: int) -> sp.csr_array:
    points = torch.from_numpy(values - values.mean(0)).float()
    with use_device(HOST):
        links = build_neighbor_graph(points, neighbor_count, Random(0, HOST))[0]
        return links.replace_values(torch.ones_like(links.values)).to_scipy()


def _densify_table(table: InputTable, reducer: Reducer) -> InputTable:
    """The table as a dense array: its own columns, or its components if those are too many."""
    values = table.values
    if values.shape[1] > NARROW or table.batches is not None:
        return InputTable(reducer.transform(replace(table, batches=None), HOST).features.numpy())
    dense = values.toarray() if sp.issparse(values) else values  # type: ignore[union-attr]
    return replace(table, values=np.asarray(dense, dtype=np.float64))


def _sample_gaussian_copula(
    sample: np.ndarray, n_rows: int, rng: np.random.Generator
) -> np.ndarray:
    """Rows whose columns take the sample's values, and depend on each other as Gaussians do."""
    counts = (sample == sample).sum(0)
    scores = np.nan_to_num(norm.ppf(rankdata(sample, axis=0, nan_policy="omit") / (counts + 1)))
    scores -= scores.mean(0)
    scores /= scores.std(0) + 1e-12
    variances, axes = np.linalg.eigh(scores.T @ scores / len(scores))
    mixing = (axes * variances.clip(min=0) ** 0.5).T.astype(np.float32)
    drawn = rng.standard_normal((n_rows, sample.shape[1]), np.float32) @ mixing
    result = np.zeros(drawn.shape)
    for column in np.flatnonzero(counts):
        values = np.sort(sample[:, column])[: counts[column]]
        result[drawn[:, column].argsort(), column] = values[
            np.arange(n_rows) * len(values) // n_rows
        ]
    return result


def _rewire_edges(graph: sp.csr_array, rng: np.random.Generator) -> sp.csr_array:
    """The same edges with their ends dealt out at random. Loops and repeats are lost."""
    upper = sp.triu(symmetrize_weights(graph), format="coo")
    first, second = rng.permutation(np.concatenate(upper.coords)).reshape(2, -1)
    _, kept = np.unique(first.astype(np.int64) * graph.shape[0] + second, return_index=True)
    entries = upper.data[kept], (first[kept], second[kept])
    return symmetrize_weights(sp.csr_array(entries, shape=graph.shape))

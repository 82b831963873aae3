"""Scores of any labelling of raw tables and a graph, whatever produced it.

The tables are prepared with the default settings and a fixed seed, so scores are comparable.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
import torch

from .._backend.device import use_device
from .._backend.memory import HOST
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._backend.tables import InputTable
from .._graphs.modularity import compute_mean_modularity
from .._neighbors.index import build_neighbor_graph
from .._partition.cluster_count import PROVISIONAL_CLUSTERS
from .._partition.evidence import Evidence, ScoredTable
from .._preprocessing.reduction import fit_reducer
from .scalings import probe_scalings
from .view_weights import link_joined_tables, weigh_tables

SCORED_ROWS = 10_000
_N_COMPONENTS, _N_NEIGHBORS = 64, 10


def score_edge_evidence(
    graph: sp.csr_array, clusters: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The score of ``clusters``, which are numbered from 0, on a given graph alone."""
    with use_device(HOST):
        k, edges = int(clusters.max()) + 1, Sparse.from_scipy(graph, HOST, share=True)
        row_weights = None if weights is None else torch.from_numpy(weights)
        evidence = Evidence([], edges, k, Random(0, HOST), given=True, row_weights=row_weights)
        return float(evidence(torch.tensor(clusters, device=HOST)[None, evidence.rows], k))


def score_table_evidence(
    inputs: Sequence[InputTable], clusters: np.ndarray, weights: np.ndarray | None, has_graph: bool
) -> float:
    """The tables' part of the score. Without a given graph, their neighbour graph stands in."""
    random, k = Random(0, HOST), int(clusters.max()) + 1
    eligible = np.flatnonzero((clusters >= 0) if weights is None else (clusters >= 0) * weights)
    rows = np.sort(random.host.permutation(eligible)[:SCORED_ROWS])
    with use_device(HOST):
        samples = [table[rows] for table in inputs]
        tables = [
            reduce_with_defaults(sample, kind, random)
            for sample, kind in zip(
                samples, probe_scalings(samples, "auto", k, random).kinds, strict=True
            )
        ]
        table_weights = weigh_tables(tables, k, random)
        graph = (
            None
            if has_graph
            else link_joined_tables(tables, table_weights, _N_NEIGHBORS, k, random)[1]
        )
        row_weights = None if weights is None else torch.from_numpy(weights[rows])
        evidence = Evidence(
            tables, graph, k, random, table_weights=table_weights, row_weights=row_weights
        )
        measures = evidence.measure_partitions(
            torch.tensor(clusters[rows], device=HOST)[None, evidence.rows], k
        )
        return float(evidence.compute_gain(measures) if has_graph else evidence.score(measures))


def score_evidence(
    inputs: Sequence[InputTable],
    graphs: Sequence[sp.csr_array],
    clusters: np.ndarray,
    weights: np.ndarray | None,
) -> float:
    """The tables' part of the score, plus the mean of the graphs' parts."""
    score = score_table_evidence(inputs, clusters, weights, bool(graphs)) if inputs else 0.0
    return score + sum(
        score_edge_evidence(graph, clusters, weights) / len(graphs) for graph in graphs
    )


def score_neighborhoods(
    inputs: Sequence[InputTable],
    clusters: np.ndarray,
    given_modularity: float | None,
    weights: np.ndarray | None,
) -> float:
    """The mean of the modularity on each table's neighbour graph, and on the given graph."""
    rows = np.random.default_rng(0).permutation(len(clusters))[:SCORED_ROWS]
    sampled_weights = None if weights is None else weights[rows]
    scores = [
        compute_mean_modularity(
            [_build_feature_graph(table[rows])], clusters[rows], sampled_weights
        )
        for table in inputs
    ]
    known = [score for score in (*scores, given_modularity) if score is not None]
    return float(np.mean(known)) if known else 0.0


def _build_feature_graph(table: InputTable) -> sp.csr_array:
    """The neighbour graph under default preprocessing, with no edges if the rows are all alike."""
    random, n = Random(0, HOST), table.values.shape[0]
    with use_device(HOST):
        (kind,) = probe_scalings([table], "auto", min(PROVISIONAL_CLUSTERS, n), random).kinds
        features, observed, _ = reduce_with_defaults(table, kind, random)
        if not features.any():
            return sp.csr_array((n, n))
        k = min(_N_NEIGHBORS, max(1, n // 10))
        links = build_neighbor_graph(features, k, random, observed)[0]
        graph = links.replace_values(torch.ones_like(links.values)).to_scipy()
    return graph + graph.T


def reduce_with_defaults(table: InputTable, kind: str | None, random: Random) -> ScoredTable:
    reducer = fit_reducer(table, kind, _N_COMPONENTS, random)
    return ScoredTable.from_reduced(reducer, reducer.transform(table, random.device))

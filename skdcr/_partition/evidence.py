"""One score for a partition: how much better it explains the data than no clusters would.

The score is in nats for each row, and follows a block model with Gaussian features:

- A table gains ``log(det T / det W) / 2``, where T and W are its total and within-cluster
  covariances. This ignores scale and rotation, so correlation alone gains nothing.
- A graph gains with the mutual information between the clusters at the two ends of an edge.
- Naming each row's cluster costs the entropy of the cluster sizes.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import torch
from torch import Tensor

from .._backend.kmeans import sample_rows_for_centers
from .._backend.linalg import compute_prefix_sums, compute_squared_norms
from .._backend.memory import iterate_blocks
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._preprocessing.reduction import Reduced, Reducer
from .whitening import Whitened, sample_rounding_moves, whiten_features

# Later components are mostly noise, and a partition can be fitted to that noise.
MIN_COMPONENTS = 32
# Real edges are not independent, so a given graph's log-likelihood counts by its logarithm, with
# this weight, and for at most this many edges for each row.
EDGE_WEIGHT, MAX_EDGES_PER_ROW = 2.2, 5.0
# The weight of a neighbour graph's part of the score.
NEIGHBOR_WEIGHT = 4.0
# A partition that cuts a smaller share of a neighbour graph than this gets a bonus. It lets rare
# and curved clusters win against an even split of a large one.
CLEAN_CUT = 0.02

_SCORED_EDGES = 20_000


class ScoredTable(NamedTuple):
    """A reduced table as the score reads it."""

    features: Tensor
    observed: Tensor
    rounding_noise: Tensor

    @classmethod
    def from_reduced(cls, reducer: Reducer, reduced: Reduced) -> ScoredTable:
        noise = torch.tensor(reducer.rounding_noise, device=reduced.features.device)
        return cls(reduced.features, reduced.observed, noise)

    def take(self, rows: Tensor | slice) -> ScoredTable:
        return self._replace(features=self.features[rows], observed=self.observed[rows])

    def whiten_rows(self, rows: Tensor, n_clusters: int) -> Whitened:
        """The leading components of ``rows``."""
        width = max(MIN_COMPONENTS, 2 * n_clusters)
        noise = self.rounding_noise[:width, :width]
        return whiten_features(self.features[:, :width][rows], self.observed[rows], noise)


class Measures(NamedTuple):
    """What the score is made of, with one row for each partition."""

    gains: Tensor  # (n_partitions, n_tables)
    entropy: Tensor
    n_used: Tensor  # clusters that have members
    information: Tensor  # between the clusters at the two ends of an edge
    inside: Tensor  # the share of edges inside clusters
    expected: Tensor  # the same in a random graph with these degrees
    crossing: Tensor  # the share of rows that rounding noise takes to another cluster

    @property
    def normalized_modularity(self) -> Tensor:
        """One if no edge is cut, and zero if as many are cut as by chance."""
        return (self.inside - self.expected) / (1 - self.expected).clamp(min=1e-9)


class Evidence:
    """Scores partitions on a bounded sample of the rows and the edges.

    A partition is passed as the clusters of ``rows``. ``graph`` is the user's graph if ``given``,
    and else a neighbour graph of the tables. Beside a given graph, ``neighbor_graph`` is that.
    """

    def __init__(
        self,
        tables: Sequence[ScoredTable],
        graph: Sparse | None,
        n_clusters: int,
        random: Random,
        *,
        given: bool = False,
        table_weights: Tensor | None = None,
        row_weights: Tensor | None = None,
        neighbor_graph: Sparse | None = None,
        extra_rows: Sequence[Tensor] = (),
    ) -> None:
        self.given = given
        n = len(tables[0].features) if graph is None else graph.n_columns
        table_rows, n_counted = sample_rows_for_centers(n, n_clusters, random), n
        if row_weights is not None:
            n_counted = int(row_weights.count_nonzero())
            table_rows = draw_in_proportion(row_weights, len(table_rows), random)
            # Callers take a prefix as a smaller sample.
            table_rows = table_rows[random.permutation(len(table_rows))]
        whitened = [table.whiten_rows(table_rows, n_clusters) for table in tables]
        self.tables = [table.shortened for table in whitened]
        equal = torch.ones(len(tables), dtype=torch.float32, device=random.device)
        self.table_weights = equal if table_weights is None else table_weights

        edge_count = max(_SCORED_EDGES, 200 * n_clusters)
        ends, link_count = _draw_edges(graph, edge_count, row_weights, random)
        neighbor_ends = _draw_edges(neighbor_graph, edge_count, row_weights, random)[0]
        used = torch.zeros(n, dtype=torch.bool, device=random.device)
        used[table_rows] = used[ends] = used[neighbor_ends] = True
        for rows in extra_rows:
            used[rows] = True
        self.rows, indices = used.nonzero()[:, 0], used.cumsum(0) - 1
        self.table_rows, self.ends = indices[table_rows], indices[ends]
        self.neighbor_ends = indices[neighbor_ends]
        self.edges_per_row = link_count / 2 / n_counted
        # Each undirected edge is stored twice, and may be drawn twice.
        self.n_edges = min(ends.shape[1], link_count / 2)
        self.moves = ends.new_zeros(2, 0)
        if tables and (neighbor_ends.numel() or (self.n_edges and not given)):
            self.moves = self.table_rows[sample_rounding_moves(whitened, self.table_weights)]

    def select_neighbor_graph(self) -> Evidence:
        """The score of the same rows on the tables' neighbour graph, without the given graph."""
        if not self.given:
            return self
        other = copy(self)
        other.given, other.ends, other.n_edges = (
            False,
            self.neighbor_ends,
            self.neighbor_ends.shape[1],
        )
        return other

    def exclude_tables(self) -> Evidence:
        """The score on the graph alone. The tables' gains are still measured."""
        other = copy(self)
        other.table_weights = torch.zeros_like(self.table_weights)
        return other

    def __call__(self, labels: Tensor, n_clusters: int) -> Tensor:
        """The score of each row of ``labels``, which is (n_partitions, len(rows))."""
        return self.score(self.measure_partitions(labels, n_clusters))

    def compute_gain(self, measures: Measures) -> Tensor:
        return measures.gains @ self.table_weights.double()

    def compute_edge_likelihood(self, measures: Measures) -> Tensor:
        return min(self.edges_per_row, MAX_EDGES_PER_ROW) * measures.information

    def score(self, measures: Measures) -> Tensor:
        gain, information = self.compute_gain(measures), measures.information
        if self.given:
            return (
                gain
                + EDGE_WEIGHT * self.compute_edge_likelihood(measures).log1p()
                - measures.entropy
            )
        if not self.n_edges:
            return gain - measures.entropy
        # No entropy is charged here: groups of near-duplicates would be the cheapest clusters.
        # Few neighbours differ in a discrete column, so a cut along one would always look clean.
        cut = torch.maximum(1 - measures.normalized_modularity, measures.crossing)
        bonus = (CLEAN_CUT / (cut + CLEAN_CUT / 20)).log1p()
        return gain + NEIGHBOR_WEIGHT * (information + bonus)

    def measure_partitions(self, labels: Tensor, n_clusters: int) -> Measures:
        size = max([n_clusters**2, 2 * len(self.rows)] + [t.shape[1] ** 2 for t in self.tables])
        parts = [
            (
                *self._measure_tables(labels[block], n_clusters),
                *self._measure_edges(labels[block], n_clusters),
                self._measure_crossing(labels[block]),
            )
            for block in iterate_blocks(len(labels), 2 * size, labels.device)
        ]
        return Measures(*map(torch.cat, zip(*parts, strict=True)))

    def compute_chance_gains(self, n_clusters: int) -> Tensor:
        """Each table's expected gain from a partition that is unrelated to it."""
        variances = torch.stack([compute_squared_norms(table).mean() for table in self.tables])
        return variances * (n_clusters - 1) / (2 * len(self.table_rows))

    def _measure_tables(self, labels: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
        clusters = labels.index_select(1, self.table_rows)
        n_partitions, n = clusters.shape
        groups = clusters + k * torch.arange(n_partitions, device=labels.device)[:, None]
        groups, order = groups.flatten().int().sort(stable=True)
        ones = torch.ones(len(order), dtype=torch.float32, device=labels.device)
        members = Sparse.from_sorted(groups, order % n, ones, (n_partitions * k, n))
        sizes = members.indptr.diff().view(n_partitions, k).double()
        gains = sizes.new_zeros(n_partitions, len(self.tables))
        for gain, table in zip(gains.T, self.tables, strict=True):
            sums = (members @ table).view(n_partitions, k, -1)
            means = sums * (n * sizes.clamp(min=1)).rsqrt()[..., None]
            # With T = I, W is I less the covariance of the means. Both products have its spectrum.
            within = -(means @ means.mT if k < table.shape[1] else means.mT @ means)
            within.diagonal(dim1=1, dim2=2).add_(1)
            gain.sub_(torch.linalg.cholesky_ex(within).L.diagonal(dim1=1, dim2=2).log().sum(1))
        n_used = torch.zeros_like(sizes).scatter_(1, labels, 1.0).sum(1)
        return gains, compute_entropy(sizes / n), n_used

    def _measure_edges(self, labels: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
        first, second = (labels.index_select(1, end) for end in self.ends)
        offsets = k * k * torch.arange(len(labels), device=labels.device)[:, None]
        pairs = second.add_(first, alpha=k).add_(offsets)
        counts = pairs.flatten().bincount(minlength=len(labels) * k * k).view(-1, k, k).double()
        joint = (counts + counts.mT) / max(2 * self.ends.shape[1], 1)
        volumes = joint.sum(2)
        information = (2 * compute_entropy(volumes) - compute_entropy(joint.flatten(1))).clamp(
            min=0
        )
        return information, joint.diagonal(dim1=1, dim2=2).sum(1), volumes.square().sum(1)

    def _measure_crossing(self, labels: Tensor) -> Tensor:
        before, after = (labels.index_select(1, rows) for rows in self.moves)
        return (before != after).sum(1).double() / max(self.moves.shape[1], 1)


def _draw_edges(
    graph: Sparse | None, max_count: int, row_weights: Tensor | None, random: Random
) -> tuple[Tensor, int]:
    """The (2, n) endpoints of entries drawn by weight, and how many entries have a weight."""
    if graph is None or not graph.nnz:
        return torch.zeros(2, 0, dtype=torch.int64, device=random.device), 0
    weights = graph.values
    if row_weights is not None:
        weights = weights * row_weights[graph.rows] * row_weights[graph.indices]
    drawn = draw_in_proportion(weights, max_count, random)
    starts = torch.searchsorted(graph.indptr, drawn, right=True) - 1
    return torch.stack([starts, graph.indices[drawn]]), int(weights.count_nonzero())


def compute_entropy(shares: Tensor) -> Tensor:
    """In nats, over the last axis."""
    return torch.special.entr(shares).sum(-1)


def draw_in_proportion(weights: Tensor, max_count: int, random: Random) -> Tensor:
    """Positions drawn in proportion to their weights. Few equal weights are each drawn once."""
    n_positive = int(weights.count_nonzero())
    cumulative = compute_prefix_sums(weights.double())
    size = min(max_count, n_positive)
    # One draw from each of equal strata has less variance than independent draws.
    offsets = 0.01 + 0.98 * random.uniform(size).double()
    targets = (torch.arange(size, device=weights.device) + offsets) * (
        cumulative[-1] / max(size, 1)
    )
    return torch.searchsorted(cumulative, targets)

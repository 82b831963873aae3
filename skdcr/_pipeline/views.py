"""Each table as a reduced view, with its rows in the working order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
import torch
from joblib import Parallel, delayed
from torch import Tensor

from .._backend.budgets import is_streamed
from .._backend.device import use_device
from .._backend.random import Random
from .._backend.sparse import Sparse
from .._backend.tables import InputTable
from .._graphs.diffusion import fill_from_neighbors
from .._partition.embeddings import compute_spectral_embeddings
from .._partition.evidence import ScoredTable
from .._preprocessing.duplicates import combine_keys
from .._preprocessing.features import find_usable_rows
from .._preprocessing.reduction import Reduced, Reducer, fit_reducer
from .scalings import Scalings, probe_scalings
from .settings import Settings


@dataclass(frozen=True, kw_only=True)
class ReducedViews:
    tables: list[ScoredTable]  # of the used views
    used: np.ndarray  # the index of each among all views
    graphs: list[Sparse] | None  # of precomputed views, whose tables are their eigenvectors
    reducers: list[Reducer]  # of all views
    scalings: Scalings | None
    rows: Tensor | None  # the caller's row at each working position, if those differ
    row_hashes: Tensor
    observed: Tensor  # whether a row has any view
    row_weights: Tensor | None = None  # the user's

    def select(self, weights: Tensor) -> ReducedViews:
        """The views whose weight is positive."""
        kept = np.flatnonzero(weights.cpu().numpy())
        return replace(
            self,
            tables=[self.tables[view] for view in kept],
            used=self.used[kept],
            graphs=self.graphs and [self.graphs[view] for view in kept],
        )

    def sort_rows(self) -> ReducedViews:
        """Sorted by their hashes, rows meet the same random draws in whatever order they came."""
        assert self.scalings is not None
        row_hashes, rows = self.row_hashes.sort()
        return replace(
            self,
            tables=[table.take(rows) for table in self.tables],
            scalings=self.scalings._replace(rows=rows.argsort()[self.scalings.rows]),
            rows=rows,
            row_hashes=row_hashes,
            observed=self.observed[rows],
        )

    def restore_order(self, values: Tensor) -> Tensor:
        """``values``, which follow the working order, in the caller's order."""
        return values if self.rows is None else values[self.rows.argsort()]

    def fill_missing(self, graph: Sparse) -> ReducedViews:
        """Give a row that lacks a view the mean of its neighbours in ``graph``."""
        tables = [
            table._replace(features=fill_from_neighbors(graph, table.features, table.observed))
            for table in self.tables
        ]
        return replace(self, tables=tables)


def map_views[Result](
    work: Callable[[int], Result], view_count: int, device: torch.device, n_jobs: int | None
) -> list[Result]:
    if is_streamed(device):
        # Each streamed stage budgets for all of the GPU's free memory.
        return [work(view) for view in range(view_count)]
    # A new thread starts with torch's default modes.
    guarded = use_device(device)(work)
    return Parallel(n_jobs, require="sharedmem")(delayed(guarded)(v) for v in range(view_count))


def reduce_views(
    inputs: Sequence[InputTable],
    settings: Settings,
    n_clusters: int,
    n_components: int,
    random: Random,
    n_jobs: int | None,
) -> ReducedViews:
    """Scale each table and project it on its principal axes."""
    scalings = probe_scalings(inputs, settings.preprocessing, n_clusters, random.spawn("scalings"))

    def reduce_view(view: int) -> tuple[Reducer, Reduced]:
        own = random.spawn(f"view {view}")
        reducer = fit_reducer(inputs[view], scalings.kinds[view], n_components, own)
        return reducer, reducer.transform(inputs[view], random.device)

    results = map_views(reduce_view, len(inputs), random.device, n_jobs)
    reducers, reduced = map(list, zip(*results, strict=True))
    tables = [
        ScoredTable.from_reduced(reducer, view._replace(observed=usable))
        for reducer, view, usable in zip(
            reducers, reduced, find_usable_rows(reducers, reduced), strict=True
        )
    ]
    return ReducedViews(
        tables=tables,
        used=np.arange(len(tables)),
        graphs=None,
        reducers=reducers,
        scalings=scalings,
        rows=None,
        row_hashes=combine_keys([view.keys for view in reduced]),
        observed=torch.stack([table.observed for table in tables]).any(0),
    )


def embed_precomputed_views(
    affinities: Sequence[sp.csr_array], n_clusters: int, random: Random
) -> ReducedViews:
    """Similarity graphs as views, with their eigenvectors for features."""
    rows = random.spawn("order").permutation(affinities[0].shape[0])
    order = rows.cpu().numpy()
    graphs = [Sparse.from_scipy(matrix[order][:, order], random.device) for matrix in affinities]
    tables = []
    for view, graph in enumerate(graphs):
        features = compute_spectral_embeddings(graph, n_clusters, random.spawn(f"view {view}"))[1]
        observed = graph.indptr.diff() > 0
        noise = features.new_zeros(features.shape[1], features.shape[1])
        tables.append(ScoredTable(features * observed[:, None], observed, noise))
    return ReducedViews(
        tables=tables,
        used=np.arange(len(tables)),
        graphs=graphs,
        reducers=[],
        scalings=None,
        rows=rows,
        row_hashes=rows,
        observed=torch.ones_like(tables[0].observed),
    )

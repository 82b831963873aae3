"""How many bytes each stage needs, and hence on which device it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .memory import HOST, LARGE_BYTES, choose_block_length, compute_device, require_memory
from .sparse import Sparse, SparseSum
from .tables import Matrix, plan_sample
from .tasks import count_workers

# The linear encoder trains on at most this many rows.
TRAINING_ROWS = 100_000
# Sets how many new rows are placed at once. Each block reads the fitted cells again.
INFERENCE_ROW_SIZE = 64
_DFCN_BYTES_PER_NODE = 40_000
# Beyond this many rows, a table is narrowed to this many columns, or two for each cluster.
NARROWED_ROWS, NARROW_WIDTH = 50_000, 48


def choose_reduced_width(n_rows: int, width: int, n_clusters: int) -> int:
    """How many reduced columns to keep. Searches and diffusion take time in proportion to them."""
    return width if n_rows <= NARROWED_ROWS else min(width, max(NARROW_WIDTH, 2 * n_clusters))


class FitBudget(NamedTuple):
    """A fit's peak memory."""

    peak: Callable[[int], int]  # for a number of clusters, without a graph's eigenvectors
    n_rows: int
    n_edges: int
    whole_bytes: int  # of a network that trains on all rows at once, and so cannot stream
    work: str
    advice: str

    def choose_storage_device(
        self, fewest: int, max_count: int, device: torch.device
    ) -> torch.device:
        """Where to keep the rows, for a number of clusters in that range.

        Raises ``MemoryError`` if they fit nowhere.
        """
        max_bytes = self.peak(max_count) + estimate_spectrum_bytes(
            self.n_rows, self.n_edges, 2 * max_count
        )
        storage = device if self.whole_bytes else compute_device(HOST, max_bytes)
        # On CUDA, the recorded step holds its own memory beside that of the first step.
        whole_bytes = self.whole_bytes * (1 + (storage.type == "cuda"))
        require_memory(self.peak(fewest) + whole_bytes, storage, self.work, self.advice)
        return storage


def estimate_spectrum_bytes(n_nodes: int, n_edges: int, n_vectors: int) -> int:
    """For a graph's eigenvectors or its sketch, and the candidates that are made of them."""
    return 24 * n_nodes * (min(n_vectors, 96) + 8) + 8 * n_edges


def require_spectrum_memory(
    graph: Sparse | SparseSum, n_vectors: int, device: torch.device
) -> None:
    """Not every fit needs eigenvectors, so their memory is checked only once it does."""
    n_bytes = estimate_spectrum_bytes(graph.n_columns, graph.nbytes // 8, n_vectors)
    if n_bytes > LARGE_BYTES and device == HOST:
        work = f"Embedding a graph of {graph.n_columns} nodes"
        require_memory(n_bytes, device, work, "Fit on a part and predict the rest.")


def _estimate_reduction_bytes(matrices: Sequence[Matrix], n_components: int) -> int:
    def estimate_bytes(matrix: Matrix) -> int:
        n_rows, row_size, sparse = plan_sample(matrix)
        width = min(matrix.shape[1], n_rows * row_size)
        n_axes = min(n_rows, width, n_components + 10)
        return n_rows * row_size * (56 if sparse else 32) + 12 * n_axes * (n_rows + width)

    return max(map(estimate_bytes, matrices))


def choose_context_width(n_clusters: int) -> int:
    return min(max(32, 3 * n_clusters), 160)


def _estimate_vote_bytes(row_count: int, width: int, n_clusters: int) -> int:
    """The contexts and embeddings of the result and of an alternative."""
    return 4 * row_count * (4 * min(2 * n_clusters, width) + 2 * choose_context_width(n_clusters))


def build_graph_budget(
    matrices: Sequence[Matrix],
    edge_counts: Sequence[int],
    *,
    n_components: int,
    n_neighbors: int,
    latent_size: int | None,
    whole_graph: bool,
) -> FitBudget:
    """``edge_counts`` has one number for each relation."""
    n, width = matrices[0].shape[0], sum(min(m.shape[1], n_components) for m in matrices)
    linked = n * 14 * min(n_neighbors, n) + 9 * sum(edge_counts)
    if len(edge_counts) > 1:
        linked += 32 * (sum(edge_counts) + n * len(edge_counts))
    if not any(edge_counts):
        linked *= 4
    reduction = _estimate_reduction_bytes(matrices, n_components)

    def estimate_peak_bytes(n_clusters: int) -> int:
        narrow = choose_reduced_width(n, width, n_clusters)
        size = min(narrow, max(latent_size or 20, 2 * n_clusters))
        training = 16 * min(n, TRAINING_ROWS) * (narrow + size)
        reducing = max(reduction, 4 * n * (min(len(matrices), 3) * width + narrow))
        voting = _estimate_vote_bytes(n, narrow, n_clusters)
        return max(reducing, linked + training + voting + 14 * n * max(narrow, 16))

    if whole_graph:
        advice = "Use the default encoder, which needs far less."
    else:
        advice = "Lower n_components, or fit on a subgraph and predict the rest."
    whole_bytes = whole_graph * n * _DFCN_BYTES_PER_NODE
    return FitBudget(
        estimate_peak_bytes, n, sum(edge_counts), whole_bytes, f"Clustering {n} nodes", advice
    )


def build_view_budget(
    matrices: Sequence[Matrix], *, n_components: int, n_neighbors: int, band: int, dense: bool
) -> FitBudget:
    n, n_views = matrices[0].shape[0], len(matrices)
    n_pairs = min(n, n_neighbors * (n_views + 1)) + min(n, band)
    fixed = n * n_pairs * (50 + 8 * n_views) + _estimate_reduction_bytes(matrices, n_components)

    def estimate_peak_bytes(n_clusters: int) -> int:
        max_count = choose_reduced_width(n, n_components, n_clusters)
        width = sum(min(matrix.shape[1], max_count) for matrix in matrices)
        return fixed + 24 * n * width + _estimate_vote_bytes(n, width, n_clusters)

    if dense:
        work = f"The dense network on {n} samples"
        advice = "Use the default CCGLMultiViewClustering(n_clusters), whose memory is linear."
    else:
        work, advice = f"Clustering {n} samples", "Fit on a sample and predict the rest."
    whole_bytes = dense * 4 * n**2 * (40 + 12 * n_views)
    return FitBudget(estimate_peak_bytes, n, n * n_pairs, whole_bytes, work, advice)


def plan_inference(
    fitted_bytes: int,
    n_fitted: int,
    n_rows: int,
    n_edges: int,
    together: bool,
    device: torch.device,
) -> tuple[int, torch.device]:
    """How many new rows to place at once, and where to keep them and the fitted rows."""
    length = n_rows if together else choose_block_length(INFERENCE_ROW_SIZE, device)
    # Twice the fitted rows, for a search by some columns only; new rows are float64.
    needed = fitted_bytes * (2 + 10 * min(length, n_rows) / n_fitted) + 64 * n_edges
    return length, compute_device(HOST, needed)


def choose_block_device(
    storage: torch.device, resident: int = 0, itemsize: int = 4
) -> torch.device:
    """Where to work on blocks of the rows on ``storage``, beside ``resident`` other values."""
    return compute_device(storage, resident * itemsize)


def is_streamed(storage: torch.device) -> bool:
    return compute_device(storage) != storage


def choose_covariance_device(storage: torch.device, width: int) -> torch.device:
    """Where to sum and decompose a float64 covariance, which takes eight times its own size."""
    return compute_device(storage, 64 * width**2)


def choose_cell_device(queries: Tensor, n_members: int) -> torch.device:
    """Where to search a cell, whose rows are held as gathered, converted and padded."""
    return compute_device(queries.device, 3 * n_members * queries[0].nbytes)


def choose_diffusion_width(values: Tensor) -> int:
    """How many columns of ``values`` to diffuse at once, in three buffers."""
    column_bytes = len(values) * values.itemsize
    # Narrow rows stay in cache. Once they cannot, wide ones make more of each random read.
    best = 32 if 32 * column_bytes < LARGE_BYTES else 64
    if count_workers() > 1 and values.nbytes >= LARGE_BYTES:
        best = 16
    on_gpu = [
        width
        for width in (64, 32, 16, 8)
        if width <= best and compute_device(values.device, 3 * width * column_bytes).type == "cuda"
    ]
    return max(on_gpu, default=best)

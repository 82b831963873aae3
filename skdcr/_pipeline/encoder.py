"""The fourth stage's model: one graph layer, whose trained weights also embed new rows.

A row's embedding is an affine map of its own features, of the mean context of its nearest rows, and
of the mean context along its edges. The context of a fitted row is a summary of the candidates'
embeddings, so a new row needs only its neighbours, and none of their diffusions or eigenvectors.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .._backend.budgets import choose_context_width
from .._backend.linalg import normalize_rows, project_and_normalize, solve_ridge
from .._backend.memory import allocate_tensor, iterate_blocks
from .._backend.random import Random
from .._backend.sparse import Sparse, group_means
from .._preprocessing.components import compute_principal_components
from .candidates import Candidate
from .consensus import Consensus
from .settings import TUNING
from .sources import Sources

# This bounds the default embedding, whatever the number of clusters.
MAX_LATENT_SIZE = 64
# A candidate with under this fraction of the largest weight is left out of the context.
MIN_CONTEXT_WEIGHT = 0.01
# Repeating the step along edges between new rows converges if it shrinks every direction.
_MAX_FEEDBACK_GAIN = 0.9


@dataclass(frozen=True, kw_only=True)
class EncoderState:
    """The trained :class:`RowEncoder`, on the host."""

    context: np.ndarray  # of each fitted row, in the order of ``FittedState.rows``
    node_context: np.ndarray | None = None  # for each row of ``labels_``, if that differs
    feature_weight: np.ndarray
    neighbor_weight: np.ndarray
    edge_weight: np.ndarray | None  # None if the fit did not follow the graph
    bias: np.ndarray
    feedback: np.ndarray  # estimates a new row's context from its unscaled embedding
    unit_rows: bool


def build_context(
    candidates: Collection[Candidate], consensus: Consensus, sources: Sources, random: Random
) -> Tensor:
    """The principal components of the candidates' embeddings, each scaled by its weight."""
    pairs = [
        (candidate.embedding, weight**0.5)
        for candidate, weight in zip(candidates, consensus.weights.tolist(), strict=True)
        if candidate.embedding is not None
    ]
    largest = max(scale for _, scale in pairs)
    pairs = [
        (embedding, scale)
        for embedding, scale in pairs
        if scale**2 > MIN_CONTEXT_WEIGHT * largest**2
    ]
    rows = sources.evidence.rows[sources.evidence.table_rows]
    parts = [scale * embedding[rows] for embedding, scale in pairs]
    width = choose_context_width(sources.n_clusters)
    variances, axes, mean = compute_principal_components(torch.cat(parts, 1), width, random, 2)
    axes = axes[:, :width] * (variances[:width].clamp(min=0).sum() + 1e-12).rsqrt()
    context = allocate_tensor(
        (len(sources.features.values), axes.shape[1]), axes.dtype, axes.device
    )
    context[:] = -mean @ axes
    for (embedding, scale), own in zip(pairs, axes.split([p.shape[1] for p in parts]), strict=True):
        for block in iterate_blocks(len(context), len(axes), axes.device):
            context[block].addmm_(embedding[block], own, alpha=scale)
    return context


def build_targets(context: Tensor, labels: Tensor, n_clusters: int, width: int) -> Tensor:
    """Each row's ``context`` beside a code for its cluster, as unit rows of that ``width``.

    The codes are the orthonormal rows nearest to the clusters' means, so they keep their layout.
    """
    context = pad(context, (0, max(0, width - context.shape[1])))[:, :width]
    left, _, right = torch.linalg.svd(
        group_means(context, labels, n_clusters)[0].double(), full_matrices=False
    )
    codes = normalize_rows(left @ right).to(context.dtype)
    return normalize_rows(codes[labels] + TUNING.context_length * context)


def weigh_by_rank(links: Sparse, neighbor_count: int) -> Sparse:
    """The step to each row's first ``neighbor_count`` links, which come nearest first."""
    starts = links.indptr[:-1].index_select(0, links.rows)
    ranks = torch.arange(1, links.nnz + 1, device=links.device).sub_(starts).float()
    return links.replace_values(ranks.rsqrt() * (ranks <= neighbor_count)).normalize_row_sums()


class RowEncoder(nn.Module):
    """The layer on the fitted rows. Their neighbours are averaged first, so a batch is exact."""

    def __init__(self, sources: Sources, context: Tensor, uses_edges: bool) -> None:
        super().__init__()
        self.sources, self.context = sources, context
        self.feature_count = sources.features.values.shape[1]
        self.uses_edges = uses_edges and sources.graph is not None
        self.inputs = self._compute_inputs(sources.evidence.rows)  # of the rows that voted
        self.is_complete = len(self.inputs) == len(context)
        self.weight, self.bias = (nn.Parameter(self.inputs[:0].clone()) for _ in range(2))

    def _compute_inputs(self, rows: Tensor | slice) -> Tensor:
        def select_links(links: Sparse) -> Sparse:
            return links[rows] if isinstance(rows, slice) else links.take_rows(rows)

        sources, context = self.sources, self.context
        links, own_context = select_links(sources.neighbors.links.distances), context[rows]
        if sources.views.graphs:
            # Precomputed views name each row's neighbours themselves.
            by_rank = select_links(sources.neighbors.graph).normalize_row_sums() @ context
        else:
            by_rank = weigh_by_rank(links, sources.neighbor_count) @ context
        parts = [sources.features.values[rows] * sources.views.observed[rows, None], by_rank]
        if sources.graph is not None and self.uses_edges:
            edges = select_links(sources.graph.edges)
            parts.append((edges @ context).add_(own_context) / (edges.sum_rows()[:, None] + 1))
        # A row without features has no nearest rows, so its edges stand in.
        is_unlinked = (links.indptr.diff() == 0) | (not sources.has_features)
        by_rank[is_unlinked] = (parts[2] if self.uses_edges else own_context)[is_unlinked]
        return torch.cat(parts, 1)

    def read_inputs(self, rows: Tensor) -> Tensor:
        """The features and the means of the context, for any fitted rows."""
        return self.inputs[rows] if self.is_complete else self._compute_inputs(rows)

    def _split_inputs(self, values: Tensor, axis: int) -> tuple[Tensor, ...]:
        """The parts for the own features, the nearest rows and the edges."""
        ends = [self.feature_count, self.feature_count + self.context.shape[1]]
        return values.tensor_split(ends, axis)

    def fit_ridge(self, targets: Tensor, labels: Tensor) -> None:
        """Regress on the rows that voted, of which those in a small cluster count more."""
        weights = labels.bincount()[labels, None].to(targets.dtype).rsqrt()
        weights /= weights.mean()
        input_mean, target_mean = ((weights * part).mean(0) for part in (self.inputs, targets))
        inputs = (self.inputs - input_mean).mul_(weights.sqrt())
        weight = solve_ridge(inputs, (targets - target_mean) * weights.sqrt(), TUNING.ridge)
        self.weight = nn.Parameter(weight.contiguous())
        self.bias = nn.Parameter(target_mean - input_mean @ weight)

    def forward(self, inputs: Tensor) -> Tensor:
        """The unscaled embedding of rows of ``inputs``, or of only their leading columns."""
        return torch.addmm(self.bias, inputs, self.weight[: inputs.shape[1]])

    @torch.no_grad()
    def embed(self, only_voters: bool = False) -> Tensor:
        """The unit embedding of all rows, or of only those that voted."""
        if only_voters or self.is_complete:
            return project_and_normalize(self.inputs, self.weight, self.bias)
        result = allocate_tensor(
            (len(self.context), len(self.bias)), self.bias.dtype, self.bias.device
        )
        for block in iterate_blocks(len(result), len(self.weight) // 4, result.device):
            result[block] = normalize_rows(self(self._compute_inputs(block)))
        return result

    @torch.no_grad()
    def export_state(self, context: Tensor, rows: Tensor, has_unit_rows: bool) -> EncoderState:
        """``context`` is in the caller's order. The feedback is regressed on ``rows``."""
        own, by_rank, by_edges = self._split_inputs(self.weight, 0)
        feedback = solve_ridge(self(self.read_inputs(rows)), self.context[rows], TUNING.ridge)
        step = feedback @ (by_edges if self.uses_edges else by_rank)
        feedback /= (torch.linalg.matrix_norm(step, 2) / _MAX_FEEDBACK_GAIN).clamp(min=1)
        return EncoderState(
            context=context.cpu().numpy(),
            feature_weight=own.cpu().numpy().copy(),
            neighbor_weight=by_rank.cpu().numpy().copy(),
            edge_weight=by_edges.cpu().numpy().copy() if self.uses_edges else None,
            bias=self.bias.cpu().numpy().copy(),
            feedback=feedback.cpu().numpy(),
            unit_rows=has_unit_rows,
        )

"""The trained encoder on new rows. Searches run in float64, so batching changes nothing."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from .._backend.budgets import INFERENCE_ROW_SIZE, choose_block_device
from .._backend.linalg import normalize_rows
from .._backend.memory import allocate_like, iterate_blocks
from .._backend.sparse import Sparse
from .._neighbors.placement import FittedRows, as_tensor, group_by_view_pattern, sum_weighted_rows
from .._preprocessing.features import Features
from .state import FittedState

_FEEDBACK_STEPS = 20


def embed_new_rows(
    state: FittedState,
    fitted_embedding: np.ndarray,
    new: Features,
    among: sp.csr_array | None = None,
    to_fitted: sp.csr_array | None = None,
    matches: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """``matches`` holds each row's most similar fitted node, and how surely it is that node."""
    assert state.rows is not None and state.encoder is not None
    (features, row_hashes, observed), encoder = new.reduced, state.encoder
    device = features.device
    fitted, context = FittedRows(state.rows, device), as_tensor(encoder.context, device)
    own_weight, by_rank, bias, feedback = (
        as_tensor(array, device).double()
        for array in (
            encoder.feature_weight,
            encoder.neighbor_weight,
            encoder.bias,
            encoder.feedback,
        )
    )
    uses_edges = encoder.edge_weight is not None
    by_edges = (
        0 * by_rank
        if encoder.edge_weight is None
        else as_tensor(encoder.edge_weight, device).double()
    )
    observed = observed & state.has_features

    # Every node has a loop. No ties are at stake among these edges, and float32 is far quicker.
    degrees = features.new_ones(len(features), 1)
    inner = Sparse.from_diagonal(degrees[:, 0].float())
    if among is not None:
        links = Sparse.from_scipy(among, device)
        degrees, inner = degrees + links.sum_rows()[:, None], inner + links
    if to_fitted is not None:
        links = Sparse.from_scipy(to_fitted, device, torch.float64)
        degrees += links.sum_rows()[:, None]
    # Edges that were not given are unknown, not absent. Each kind of neighbour stands in for the
    # other where a row lacks one.
    is_linked = (degrees[:, 0] > 1) & (~observed | uses_edges)
    is_duplicate, duplicate_embedding = fitted.find_duplicates(row_hashes)
    is_duplicate &= new.reduced.observed & ~is_linked

    def apply_edge_weights(means: Tensor) -> Tensor:
        stand_in = (means @ by_rank.to(means.dtype)).mul_(~observed[:, None])
        return stand_in.addmm_(means, by_edges.to(means.dtype))

    embedding = torch.addmm(bias, features, own_weight)
    if to_fitted is not None:
        table = context if encoder.node_context is None else as_tensor(encoder.node_context, device)
        means = sum_weighted_rows(links, table)
        embedding += apply_edge_weights(means.mul_(is_linked[:, None] / degrees))
    searched = (observed & ~is_duplicate).nonzero()[:, 0]
    for pattern, columns in group_by_view_pattern(new.present[searched], new.widths):
        for block in iterate_blocks(len(pattern), INFERENCE_ROW_SIZE, choose_block_device(device)):
            rows = searched[pattern[block]]
            near = fitted.find_neighbors(features[rows], state.n_neighbors, columns)
            means, is_alone = sum_weighted_rows(near.links, context), ~is_linked[rows, None]
            result = embedding[rows] + means @ by_rank + is_alone * means @ by_edges
            embedding[rows] = result.lerp_(near.nearest, near.match * is_alone)
    if is_linked.any():
        scale = is_linked[:, None] / degrees
        if matches is not None:
            strength = matches[1][:, None] * is_linked[:, None]
            embedding.lerp_(as_tensor(fitted_embedding, device)[matches[0]].double(), strength)
            scale *= 1 - strength
        inner, feedback = inner.scale_entries(scale[:, 0].float()), feedback.float()
        linked = fixed = embedding.float()
        step, stand_in = feedback @ by_edges.float(), feedback @ by_rank.float()
        unobserved, buffer = (~observed).nonzero()[:, 0], allocate_like(fixed)
        for _ in range(_FEEDBACK_STEPS):
            means = inner.multiply_dense(linked, buffer)
            linked = torch.addmm(fixed, means, step)
            linked[unobserved] += means[unobserved] @ stand_in
        torch.where(is_linked[:, None], linked, embedding, out=embedding)
    torch.where(is_duplicate[:, None], duplicate_embedding, embedding, out=embedding)
    return normalize_rows(embedding) if encoder.unit_rows else embedding


def embed_linked_rows(
    affinities: list[sp.csr_array],
    weights: np.ndarray,
    fitted_embedding: np.ndarray,
    device: torch.device,
) -> Tensor:
    """For precomputed views: the weighted mean of the fitted rows that each row is linked to."""
    fitted = as_tensor(fitted_embedding, device)
    steps = (
        Sparse.from_scipy(links, device, torch.float64).normalize_row_sums() for links in affinities
    )
    means = [
        w * sum_weighted_rows(step, fitted) for w, step in zip(weights.tolist(), steps, strict=True)
    ]
    return normalize_rows(torch.stack(means).sum(0))

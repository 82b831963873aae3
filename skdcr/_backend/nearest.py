"""Each query's nearest reference rows, by dense products."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from .budgets import choose_block_device
from .linalg import compute_squared_norms, iterate_product_blocks


def find_nearest_rows(
    queries: Tensor, reference: Tensor, k: int, n_pools: int = 0
) -> tuple[Tensor, Tensor]:
    """Each query's ``k`` nearest reference rows, nearest first, and their ``q . r - |r|^2 / 2``.

    With ``n_pools``, only the nearest of each pool competes.
    """
    reference = reference.to(
        choose_block_device(queries.device, 2 * reference.numel(), reference.itemsize)
    )
    bias, pooled = compute_distance_bias(reference), 0 < 2 * n_pools < len(reference)
    if pooled:
        reference, bias = pad_reference(reference, bias, n_pools)
    # Results kept in a list would sit between the freed blocks and stop malloc from reusing them.
    scores = queries.new_empty(len(queries), k)
    positions = torch.empty_like(scores, dtype=torch.int32)
    for block, products in iterate_product_blocks(queries, reference, bias):
        if pooled:
            products, lanes = compute_pooled_maxima(products, n_pools)
        scores[block], found = products.topk(k) if k > 1 else products.max(1, keepdim=True)
        positions[block] = found.add(lanes.gather(1, found), alpha=n_pools) if pooled else found
    return positions, scores


def compute_distance_bias(reference: Tensor) -> Tensor:
    """``-|r|^2 / 2``: added to the products ``q . r``, it ranks the rows by distance from q."""
    bias = -0.5 * compute_squared_norms(reference)
    if bias.dtype == torch.float64:
        # Above rounding and below any real gap: ties fall alike however queries are batched.
        bias -= torch.linspace(0, 1e-8, len(bias), dtype=bias.dtype, device=bias.device)
    return bias


def pad_reference(reference: Tensor, bias: Tensor, multiple: int) -> tuple[Tensor, Tensor]:
    """Add rows that are never the nearest, until their number is a ``multiple``."""
    blank = -len(reference) % multiple
    return pad(reference, (0, 0, 0, blank)), pad(bias, (0, blank), value=-torch.inf)


def compute_pooled_maxima(scores: Tensor, n_pools: int) -> tuple[Tensor, Tensor]:
    """For each row and ``p``, the highest of columns ``p, p + n_pools, ...`` and which it is.

    Pooling is the one arg-max that torch vectorises on a CPU.
    """
    image = scores.view(len(scores), 1, -1, n_pools).permute(0, 3, 1, 2)
    values, lanes = max_pool2d(image, (1, image.shape[3]), return_indices=True)
    return values[:, :, 0, 0], lanes[:, :, 0, 0]

"""The interface between an encoder and the trainer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from .._backend.sparse import Sparse


@dataclass(frozen=True, kw_only=True)
class EncoderSettings:
    method: str  # "idcrn", "dcrn" or "dfcn"
    noise: float
    # These are for the paper's network.
    init: str
    normalize: bool
    diffusion_share: float


class Encoding(NamedTuple):
    """One step's embeddings, for all nodes or a batch."""

    first: Tensor  # the neighbourhood view
    second: Tensor  # the diffusion view
    fused: Tensor  # where clusters are found
    propagated: Tensor  # the mean of ``fused`` over each node's neighbours
    heads: Tensor  # (n_heads, n, d), all aligned to the clusters
    reconstruction: Tensor
    pattern: Sparse | None  # A + I, unless this is a batch
    batch: Tensor | None = None  # its rows, as indices into the training rows


class Encoder(nn.Module):
    head_scale: float = 1.0  # the heads' units, relative to the fused embedding's

    def encode(self) -> Encoding:
        """Embed perturbed features, with gradients."""
        raise NotImplementedError

    def embed(self, rows: Tensor | slice = slice(None)) -> Tensor:
        """Embed all nodes without noise, or those that voted if ``rows`` lists them."""
        raise NotImplementedError

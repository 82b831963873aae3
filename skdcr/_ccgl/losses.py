"""The terms of CCGL's objective, summed over each row and averaged over rows."""

from __future__ import annotations

import torch
from torch import Tensor

from .._backend.linalg import normalize_rows
from .sites import Sites


def compute_view_weights(squared_errors: Tensor, priors: Tensor, exponent: float) -> Tensor:
    """View weights in proportion to ``|C - G_v|^exponent``, not differentiated."""
    logits = priors.log() + exponent / 2 * (squared_errors.detach() + 1e-12).log()
    return logits.softmax(0)


class Contrast:
    """InfoNCE on cosines: row i of a reconstruction should match row i of its graph.

    The rows ``negatives`` stand in for all the other rows. With ``clusters``, rows of one
    cluster are not each other's negatives.
    """

    def __init__(
        self,
        sites: Sites,
        graphs: Tensor,
        negatives: Tensor,
        temperature: float,
        clusters: Tensor | None,
    ) -> None:
        self.sites, self.graphs, self.temperature = sites, graphs, temperature
        self.graph_scales = _compute_inverse_norms(sites, graphs)
        self.negatives = normalize_rows(sites.extract_columns(graphs, negatives).mT).mT.contiguous()
        rows = torch.arange(sites.n_rows, device=graphs.device)
        groups = rows if clusters is None else clusters
        self.counts = (groups[:, None] != groups[negatives]).to(graphs.dtype) * (
            sites.n_rows / len(negatives)
        )

    def __call__(self, reconstruction: Tensor) -> Tensor:
        scales = _compute_inverse_norms(self.sites, reconstruction) / self.temperature
        positive = self.sites.sum_rows(reconstruction * self.graphs).T * self.graph_scales * scales
        negative = self.sites.multiply(reconstruction, self.negatives) * scales[..., None]
        logits = torch.cat([positive[..., None], negative + self.counts.log()], 2)
        return (logits.logsumexp(2) - positive).sum() / self.sites.n_rows


def _compute_inverse_norms(sites: Sites, image: Tensor) -> Tensor:
    return (sites.sum_rows(image.square()).T + 1e-12).rsqrt()

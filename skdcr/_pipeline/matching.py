"""Recognising fitted nodes in a graph that was reordered, rounded or slightly changed.

Where the graph decided the clusters, a node's features do not say which cluster it is in. Nodes
that are recognised keep their embedding, and the others are placed by their edges to those.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from .._backend.random import Random
from .._backend.sparse import Sparse
from .._neighbors.index import build_cells, search_neighbors
from .._neighbors.placement import as_tensor, match_strength

# Saved models hold signatures: changing these constants changes the format.
_N_COMPONENTS = 8
_DEGREE_FREQUENCIES = (0.7, 1.3, 2.1, 3.1, 4.3, 5.9, 7.3, 9.1)
# The features decide, and the neighbourhood only separates nodes whose features are equal.
_FEATURE_WEIGHT = 3000.0
# Unrelated features would differ by twice their variance.
_MAX_PERTURBATION = 0.2


def compute_node_signatures(features: Tensor, graph: Sparse) -> Tensor:
    """Each node's leading components, its degree, and the mean of both over its neighbours."""
    leading, degrees = features[:, :_N_COMPONENTS].float(), graph.indptr.diff()[:, None].float()
    # The codes change little when a node gains or loses one of many edges.
    degree_codes = (degrees.log1p() * leading.new_tensor(_DEGREE_FREQUENCIES)).cos()
    links = graph.replace_values(torch.ones_like(graph.values))
    around = links @ torch.cat([leading[:, :2], degree_codes], 1) / degrees.clamp(min=1)
    return torch.cat([_FEATURE_WEIGHT * leading, degrees.log1p(), around], 1)


def recognize_nodes(
    features: Tensor, graph: sp.csr_array | None, fitted_signatures: np.ndarray | None
) -> tuple[Tensor, Tensor] | None:
    """Each node's most similar fitted node, and from 0 to 1 whether it is that node."""
    if graph is None or fitted_signatures is None:
        return None
    fitted = as_tensor(fitted_signatures, features.device)
    signatures = compute_node_signatures(
        features, Sparse.from_scipy(graph, fitted.device, share=True)
    )
    if len(signatures) == len(fitted) and _is_perturbed_graph(signatures, fitted):
        rows = torch.arange(len(fitted), device=fitted.device)
        return rows, torch.ones_like(rows, dtype=torch.float64)
    cells = build_cells(fitted, Random(0, fitted.device))
    nearest, distances = search_neighbors(signatures.double(), fitted, cells, min(2, len(fitted)))
    # A node that matches two fitted nodes could be either.
    unique = distances[:, -1] > 1e-6
    strict, loose = (match_strength(distances, limit) * unique for limit in (1e-3, 0.5))
    # A loose match may be chance, unless most nodes have one: then this is the fitted graph.
    return nearest[:, 0], loose if loose.median() > 0.5 else strict


def _is_perturbed_graph(signatures: Tensor, fitted: Tensor) -> bool:
    """Whether each row has its fitted degree, and nearly its fitted features."""
    # The features come first, and up to two of them again as means over the neighbours.
    width = fitted.shape[1] - len(_DEGREE_FREQUENCIES) - 1
    width -= 2 if width > 3 else width // 2
    own, known = signatures[:, :width], fitted[:, :width]
    is_near = (own - known).square().mean() < _MAX_PERTURBATION * known.var(0, correction=0).mean()
    return bool(is_near) and torch.allclose(signatures[:, width], fitted[:, width], atol=1e-4)

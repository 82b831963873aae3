"""Undirected relations that keep what the directions of a graph's edges say."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

# All pairs of a hub's neighbours would be quadratic, so each is linked to this many later ones.
_PARTNER_COUNT = 3


def link_common_neighbors(weights: sp.csr_array) -> sp.csr_array:
    """Link the columns that have entries in the same row: a sparse estimate of ``W.T @ W``.

    Each row's entries form a ring in random order, so the result has at most three entries for each
    of those in ``weights``.
    """
    entries = weights.tocoo()
    is_kept = (entries.row != entries.col) & (entries.data > 0)
    rows, columns, values = (part[is_kept] for part in (*entries.coords, entries.data))
    order = np.argsort(rows + np.random.default_rng(0).random(len(rows)))
    rows, columns, values = rows[order], columns[order], np.sqrt(values[order].astype(float))
    degrees = np.bincount(rows, minlength=weights.shape[0])
    starts, degrees = (degrees.cumsum() - degrees)[rows], degrees[rows]
    ranks, parts = np.arange(len(rows)) - starts, []
    for step in range(1, _PARTNER_COUNT + 1):
        # In a small ring, a longer step would repeat a pair.
        own = np.flatnonzero((2 * step < degrees) | ((2 * step == degrees) & (ranks < step)))
        other = starts[own] + (ranks[own] + step) % degrees[own]
        links = values[own] * values[other], (columns[own], columns[other])
        parts.append(sp.csr_array(links, shape=weights.shape))
    total = sum(parts[1:], parts[0])
    return total + total.T

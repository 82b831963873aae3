"""Linking points by their positions."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

# Bounds each point's links to one position, which keeps the edges linear in the points.
MAX_LINKS_PER_POSITION = 16


def link_nearest_positions(
    points: np.ndarray, groups: np.ndarray, n_neighbors: int
) -> sp.csr_array:
    """The symmetric 0/1 graph of :meth:`Graph.from_coordinates`."""
    rng, row_count = np.random.default_rng(0), len(points)
    # The row order must not decide among tied distances, or among the points at one position.
    order = np.lexsort((rng.permutation(row_count), *points.T, groups))
    points, groups = points[order], groups[order]
    is_new = np.r_[True, (points[1:] != points[:-1]).any(1) | (groups[1:] != groups[:-1])]
    starts = np.flatnonzero(is_new)
    sizes = np.diff(starts, append=row_count)

    nearest = _find_nearest_positions(points[starts], groups[starts], n_neighbors)
    sources, positions = nearest[is_new.cumsum() - 1].nonzero()
    if len(starts) < row_count:
        counts = sizes[positions].clip(max=MAX_LINKS_PER_POSITION)
        offsets = np.repeat(rng.integers(sizes[positions]) - counts.cumsum(), counts)
        sources, positions = sources.repeat(counts), positions.repeat(counts)
        positions = starts[positions] + (offsets + np.arange(len(offsets))) % sizes[positions]
    is_loop = sources == positions
    endpoints = order[sources[~is_loop]], order[positions[~is_loop]]
    weights = np.ones(len(endpoints[0]), np.float32)
    links = sp.csr_array((weights, endpoints), shape=(row_count, row_count))
    return links.maximum(links.T).tocsr()


def _find_nearest_positions(
    positions: np.ndarray, ascending_groups: np.ndarray, n_neighbors: int
) -> sp.csr_array:
    """Links from each position to itself and to the nearest others of its group."""
    # Only this function needs sklearn.neighbors, which is slow to import.
    from sklearn.neighbors import KDTree

    indices, lengths = [], []
    for rows in np.split(np.arange(len(positions)), np.bincount(ascending_groups).cumsum()[:-1]):
        k = min(n_neighbors + 1, len(rows))
        found = KDTree(positions[rows]).query(positions[rows], k, return_distance=False)
        indices.append(rows[found].ravel())
        lengths.append(np.full(len(rows), k))
    indptr = np.r_[0, np.concatenate(lengths).cumsum()]
    parts = np.ones(indptr[-1], bool), np.concatenate(indices), indptr
    return sp.csr_array(parts, shape=(len(positions), len(positions)))

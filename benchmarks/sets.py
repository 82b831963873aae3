"""The benchmark's 86 data sets, by family, and how they are read."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from skdcr import Views

NINE = ["dblp", "acm", "cite", "amap", "cora", "coraml", "wiki", "blogcatalog", "cocs"]
GRAPH_FAMILIES = {
    "documents": [*NINE, "flickr", "dblpfull", "debapps", "yeast_ppi_minilm", "aminer"],
    "tissue": [
        *("dlpfc151673", "merfish_pca", "starmap_v1", "visium_breast_pca", "dlpfc151507_pca"),
        *("merfish_004_pca", "visium_brain_pca", "her2st_g2", "codex_spleen"),
    ],
    "tables": ["flights", "deblang_sizes", "fb_amherst", "fb_reed", "fb_cornell", "physicians"],
    "unlike ends": ["texas", "wisconsin", "uat", "eat", "bat"],
    "no features": [
        *("email_eu", "polblogs", "dolphins", "internet_as", "lastfm_asia", "uk_faculty"),
        "french_blogs",
    ],
}
VIEW_FAMILIES = {
    "images": [
        *("hw", "aloi", "mnist4", "msrc", "100leaves", "scene15", "cub", "coil20_pixels"),
        *("yale_pixels", "pie", "cifar10_dinov2"),
    ],
    "text": [
        *("bbcsport", "3sources", "webkb", "reuters", "movies", "debapps_meta", "webkb_course"),
        *("tweets", "banking77_minilm"),
    ],
    "omics": [
        *("prokaryotic", "cite_pbmc", "worm_neuron", "breast_tcga", "scgem", "human_kidney"),
        *("pollen", "patch_seq", "flow_cytometry", "tissue_expression"),
    ],
    "mixed": [
        *("penguins", "mushroom", "votes", "dermatology", "splice", "prostate", "athletes"),
        "mice_protein",
    ],
    "numeric": ["new_thyroid", "glass", "segment", "vehicle", "pendigits", "letter", "dry_bean"],
}
GRAPHS = [name for names in GRAPH_FAMILIES.values() for name in names]
VIEWS = [name for names in VIEW_FAMILIES.values() for name in names]


def load_set(options, name, seed):
    """Features, fit keywords and labels, with the rows shuffled by ``seed`` unless it is None.

    The features are None for a graph that has none. "SET/ALTERATION" names an altered set.
    """
    if "/" in name:
        name, alteration = name.split("/")
        rng = np.random.default_rng([seed, *name.encode()])
        return ALTERATIONS[alteration](*load_set(options, name, seed), rng)
    X, adjacency, classes = _read_set(options.data, name)
    y = np.unique(classes, return_inverse=True)[1]
    rows = np.arange(len(y)) if seed is None else np.random.default_rng(seed).permutation(len(y))
    edges = {} if adjacency is None else {"adjacency": adjacency[rows][:, rows].sorted_indices()}
    return None if X is None else X[rows], edges, y[rows]


def _read_set(directory, name):
    """The features, the graph and the classes, in the file's row order."""
    if name in VIEW_FAMILIES["mixed"]:
        table = pd.read_csv(directory / "mixed" / f"{name}.csv.gz")
        return Views([table.drop(columns="label")]), None, table["label"].to_numpy()
    file = np.load(directory / ("graph" if name in GRAPHS else "views") / f"{name}.npz")
    if name in VIEWS:
        return Views([file[f"view_{v}"] for v in range(len(file) - 1)]), None, file["y"]
    X = read_stored_matrix(file, "X") if "X_data" in file else None
    return X, read_stored_matrix(file, "A"), file["y"]


def _select_rows(X, edges, y, kept):
    rows = np.flatnonzero(kept)
    edges = {key: graph[rows][:, rows] for key, graph in edges.items()}
    return None if X is None else X[rows], edges, np.unique(y[rows], return_inverse=True)[1]


def _drop_classes(X, edges, y, rng):
    """Three in five of the classes, drawn in proportion to their sizes."""
    shares = np.bincount(y) / len(y)
    classes = rng.choice(len(shares), max(2, round(0.6 * len(shares))), replace=False, p=shares)
    return _select_rows(X, edges, y, np.isin(y, classes))


def _unbalance_classes(X, edges, y, rng):
    """From all the rows of one class down to a sixth of another's."""
    chances = rng.permutation(np.geomspace(1, 1 / 6, y.max() + 1))
    return _select_rows(X, edges, y, rng.random(len(y)) < chances[y])


def _halve_sources(X, edges, y, rng):
    """Half of the edges, or of the views."""
    if not edges:
        views = list(X)
        return Views([views[v] for v in rng.permutation(len(views))[: -(-len(views) // 2)]]), {}, y
    upper = sp.triu(edges["adjacency"], format="csr")
    upper.data *= rng.random(upper.nnz) < 0.5
    upper.eliminate_zeros()
    return X, {"adjacency": upper + upper.T}, y


ALTERATIONS = {
    "fewer classes": _drop_classes,
    "uneven sizes": _unbalance_classes,
    "thinner": _halve_sources,
}


def read_stored_matrix(file, key):
    parts = tuple(file[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
    return sp.csr_array(parts, file[f"{key}_shape"])

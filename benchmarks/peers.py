"""The published methods that skdcr is compared with. Each maps (X, k, seed, edges) to labels.

The graph and multi-view peers need::

    pip install torch-geometric seaborn six
    pip install --no-deps pyagc ogb pytorch-frame mvlearn
"""

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from skdcr._backend.random import Random
from skdcr._backend.tables import InputTable
from skdcr._pipeline.scalings import probe_scalings
from skdcr._preprocessing.reduction import fit_reducer


def ms2cag(X, k, seed, adjacency):
    from pyagc.models import MS2CAG

    torch.manual_seed(seed)
    edge_index = torch.tensor(np.array(adjacency.nonzero()), dtype=torch.long)
    embedding = MS2CAG(k).embed(torch.tensor(X.toarray(), dtype=torch.float32), edge_index)
    return KMeans(k, n_init=10, random_state=seed).fit_predict(normalize(embedding.numpy()))


def coregularized(X, k, seed):
    """mvlearn's method, given skdcr's own preprocessing."""
    from mvlearn.cluster import MultiviewCoRegSpectralClustering

    random = Random(seed, torch.device("cpu"))
    tables = [InputTable(view) for view in X]
    kinds = probe_scalings(tables, "auto", k, random).kinds
    views = [
        fit_reducer(view, kind, 128, random).transform(view, random.device).features.numpy()
        for view, kind in zip(tables, kinds, strict=True)
    ]
    model = MultiviewCoRegSpectralClustering(k, affinity="nearest_neighbors", random_state=seed)
    return model.fit_predict(views)

"""
A large graph
=============

Batches and approximate neighbour search switch on by themselves. Features in a memory map are
read in blocks.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from skdcr import IDCRNClustering
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_accuracy

X, A, y = make_attributed_graph(
    200_000, n_clusters=20, n_features=64, homophily=0.5, separation=4, random_state=0
)
with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
    path = Path(directory) / "features.npy"
    np.save(path, X)
    start = time.perf_counter()
    labels = IDCRNClustering(20, random_state=0).fit_predict(
        np.load(path, mmap_mode="r"), adjacency=A
    )
print(f"{clustering_accuracy(y, labels):.1%} accurate, in {time.perf_counter() - start:.0f} s")

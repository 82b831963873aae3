"""
Tissue sections from an AnnData
===============================

Two generated slides with the same four layers, and a shift in expression between them.
"""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skdcr import Graph, IDCRNClustering

rng = np.random.default_rng(0)
spots, slide = rng.random((3000, 2)), np.repeat([0, 1], 1500)
layer = (3.2 * spots[:, 1] + 0.8 * spots[:, 0] ** 2).astype(int)
rates = np.exp(0.3 * rng.normal(size=(4, 200))[layer] + 0.6 * rng.normal(size=(2, 200))[slide] - 1)
adata = anndata.AnnData(
    rng.poisson(rates).astype(np.float32),
    obs=pd.DataFrame({"slide": np.array(["A", "B"])[slide]}, [f"spot{i}" for i in range(3000)]),
    obsm={"spatial": spots},
)

# %%
# ``groups=`` keeps the edges within a slide, and ``batches=`` removes the shift between slides.

graph = Graph.from_coordinates(adata.obsm["spatial"], n_neighbors=6, groups=adata.obs["slide"])
_, axes = plt.subplots(1, 2, figsize=(10, 3), layout="constrained")
for ax, batches in zip(axes, [None, adata.obs["slide"]], strict=True):
    model = IDCRNClustering(4, random_state=0)
    adata.obs["domain"] = model.fit_predict(adata.X, adjacency=graph, batches=batches)
    ax.scatter(spots[:, 0] + 1.1 * slide, spots[:, 1], c=adata.obs["domain"], s=8, cmap="Dark2")
    ax.set(title="Without batches" if batches is None else "With batches", yticks=[])
    ax.set_xticks([0.5, 1.6], ["slide A", "slide B"])
plt.show()

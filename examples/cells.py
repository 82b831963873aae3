"""
Finding the domains of a tissue section
=======================================

From an AnnData of raw counts to nested columns in ``obs``, and a report with marker genes.
"""

# %%
# This generated section stands in for one from ``anndata.read_h5ad``. It has six curved layers, and
# each spot's counts are too few to tell its layer.

import anndata
import numpy as np
import scipy.sparse as sp

rng = np.random.default_rng(0)
positions = np.mgrid[:50, :50].reshape(2, -1).T.astype(float)
depth = positions[:, 1] + 4 * np.sin(positions[:, 0] / 8)
layer = np.digitize(depth, [8, 16, 25, 33, 42])
rates = rng.gamma(0.6, 0.3, 400) * (1 + 2 * (rng.random((6, 400)) < 0.04))
counts = rng.poisson(rates[layer] * rng.lognormal(0, 0.3, (2500, 1)))
adata = anndata.AnnData(sp.csr_array(counts), obsm={"spatial": positions})
adata.obs_names = [f"spot{index}" for index in range(2500)]
adata.var_names = [f"GENE{index}" for index in range(400)]

# %%
# One call writes the labels and the embedding, as scanpy's tools do.

import skdcr

model = skdcr.cluster_anndata(adata, [3, 6], spatial_key="spatial", return_model=True)
print(adata.obs.head())
skdcr.write_report(model, adata, "cells.html", title="Tissue domains")

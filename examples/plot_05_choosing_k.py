"""
Are the clusters real, and how many are there?
==============================================

``n_clusters="auto"`` scores each number of clusters, and ``assess_clusters`` refits on subsamples.
The top row has six clusters, and the bottom row is noise.
"""

import matplotlib.pyplot as plt
import numpy as np

import skdcr
from skdcr.datasets import make_attributed_graph

clustered = make_attributed_graph(600, n_clusters=6, separation=6, random_state=0)[0]
noise = np.random.default_rng(0).normal(size=clustered.shape)

_, axes = plt.subplots(2, 3, figsize=(14, 8), layout="constrained")
for (counts, similarity, stability), X in zip(axes, [clustered, noise], strict=True):
    skdcr.plot.cluster_counts(skdcr.IDCRNClustering("auto", random_state=0).fit(X), ax=counts)
    model = skdcr.IDCRNClustering(6, random_state=0).fit(X)
    skdcr.plot.similarity(model, ax=similarity)
    assessment = skdcr.assess_clusters(model, X, verbose=False)
    assessment.plot(ax=stability)
    print(assessment, end="\n\n")
plt.show()

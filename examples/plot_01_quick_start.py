"""
Quick start
===========

Cluster the nodes of a graph, then look at what was found.
"""

import matplotlib.pyplot as plt

import skdcr
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_report

X, A, y = make_attributed_graph(
    2000, n_clusters=5, n_features=300, n_words=30, homophily=0.5, separation=4, random_state=0
)
model = skdcr.IDCRNClustering(n_clusters=5, random_state=0)
labels = model.fit_predict(X, adjacency=A)
print({name: round(score, 3) for name, score in clustering_report(y, labels).items()})

# %%
# The model says how it read the data, and each cluster can be described.

print(model.preprocessing_, model.graph_trust_)
print(skdcr.describe_clusters(model, X, n_features=3))

# %%

_, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
skdcr.plot.embedding(model, ax=axes[0])
skdcr.plot.similarity(model, ax=axes[1])
skdcr.plot.loss_curves(model, ax=axes[2])
plt.show()

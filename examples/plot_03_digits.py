"""
Multi-view digits
=================

Three descriptions of scikit-learn's digit images, and one of pure noise.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

import skdcr
from skdcr.metrics import clustering_accuracy

digits = load_digits()
images, n = digits.images, len(digits.images)
views = {
    "pixels": digits.data,
    "profiles": np.hstack([images.sum(1), images.sum(2)]),
    "edges": np.hstack([np.diff(images, axis=axis).reshape(n, -1) for axis in (1, 2)]),
    "noise": np.random.default_rng(0).normal(size=(n, 20)),
}
model = skdcr.CCGLMultiViewClustering(10, random_state=0).fit(list(views.values()))
kmeans = KMeans(10, n_init=10, random_state=0).fit(np.hstack(list(views.values())))
for name, fitted in (("CCGL", model), ("KMeans", kmeans)):
    print(f"{name}: {clustering_accuracy(digits.target, fitted.labels_):.1%}")

_, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
skdcr.plot.embedding(model, ax=axes[0])
skdcr.plot.consensus_graph(model, ax=axes[1])
skdcr.plot.view_weights(model, ax=axes[2], view_names=list(views))
plt.show()

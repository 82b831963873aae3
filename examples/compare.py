"""
Beside KMeans and SpectralClustering
====================================

``KMeans`` sees only the features and ``SpectralClustering`` only one graph. Where each source is
weak alone, using them together pays. The last row of each table is a case where it does not.
"""

import numpy as np
from sklearn.cluster import KMeans, SpectralClustering

from skdcr import CCGLMultiViewClustering, IDCRNClustering
from skdcr.datasets import make_attributed_graph, make_multiview
from skdcr.metrics import clustering_accuracy


def print_row(name, cells):
    print(f"{name:<28}", *(f"{cell:>10}" for cell in cells))


def print_accuracy(name, y, labelings):
    print_row(name, [f"{clustering_accuracy(y, labels):.1%}" for labels in labelings])


kmeans = KMeans(4, n_init=10, random_state=0)
idcrn = IDCRNClustering(4, random_state=0)
spectral = SpectralClustering(4, affinity="precomputed", random_state=0)
print_row("Accuracy on a graph", ["IDCRN", "KMeans", "Spectral"])
for name, settings in {
    "weak edges, weak features": {"homophily": 0.4},
    "unequal clusters": {"weights": [12, 4, 2, 1], "homophily": 0.6},
    "random edges": {"homophily": 0.0},
}.items():
    X, A, y = make_attributed_graph(1500, random_state=0, **settings)
    print_accuracy(
        name, y, [idcrn.fit_predict(X, adjacency=A), kmeans.fit_predict(X), spectral.fit_predict(A)]
    )

# %%
# For several views, the scikit-learn estimators get the columns side by side.

ccgl = CCGLMultiViewClustering(4, random_state=0)
spectral.set_params(affinity="nearest_neighbors")
(first, second, third), y = make_multiview(1000, separation=3, random_state=0)
noise = np.random.default_rng(0).normal(scale=3, size=(1000, 30))
print_row("Accuracy on views", ["CCGL", "KMeans", "Spectral"])
for name, views in {
    "views in different units": [first, second / 100, third * 100],
    "one view is noise": [first, second, noise],
    "clean Gaussian views": [first, second, third],
}.items():
    joined = np.hstack(views)
    print_accuracy(
        name, y, [ccgl.fit_predict(views), kmeans.fit_predict(joined), spectral.fit_predict(joined)]
    )

"""
Pipelines and searches, with and without labels
===============================================

The recommended search fits on the whole graph and scores the fitted labels.
"""

import matplotlib.pyplot as plt
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline

from skdcr import Graph, IDCRNClustering
from skdcr.datasets import make_attributed_graph
from skdcr.model_selection import LabelScorer, WholeData, label_free_scorer

X, A, y = make_attributed_graph(
    1000, n_features=300, n_words=20, homophily=0.4, separation=5, random_state=0
)
pipeline = make_pipeline(VarianceThreshold(), IDCRNClustering(4, random_state=0))
teleports = [0.05, 0.2, 0.5, 0.8, 1.0]
grid = {"idcrnclustering__teleport": teleports}

# %%
# Only the label-free score chooses here. The true labels show how well it does.

scoring = {"free": label_free_scorer, "ari": LabelScorer()}
search = GridSearchCV(pipeline, grid, cv=WholeData(), scoring=scoring, refit="free")
search.fit(X, y, idcrnclustering__adjacency=A)
print(search.best_params_)

_, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
for ax, key, title in zip(axes, scoring, ["label-free score", "ARI"], strict=True):
    ax.plot(teleports, search.cv_results_[f"mean_test_{key}"], "o-")
    ax.set(xlabel="teleport", ylabel=title)
plt.show()

# %%
# Ordinary cross-validation works too, with the matrix wrapped in a ``Graph``. It scores held-out
# rows without their edges.

search = GridSearchCV(
    pipeline, grid, cv=ShuffleSplit(2, random_state=0), scoring="adjusted_rand_score"
)
print(search.fit(X, y, idcrnclustering__adjacency=Graph(A)).best_params_)

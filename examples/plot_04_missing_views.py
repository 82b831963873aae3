"""
Missing views
=============

A row of NaN means that a sample lacks that view. Every sample needs at least one.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.impute import SimpleImputer

from skdcr import CCGLMultiViewClustering
from skdcr.metrics import clustering_accuracy

# Three views of each digit: every third pixel.
X, y = load_digits(return_X_y=True)
views = [X[:, start::3] for start in range(3)]
rng = np.random.default_rng(0)
shares, scores = [0, 0.2, 0.4, 0.6, 0.8], []
for share in shares:
    missing = rng.random((len(y), 3)) < share
    missing[np.arange(len(y)), rng.integers(3, size=len(y))] = False
    holed = [np.where(missing[:, [v]], np.nan, view) for v, view in enumerate(views)]
    ours = CCGLMultiViewClustering(10, random_state=0).fit_predict(holed)
    imputed = KMeans(10, n_init=10, random_state=0).fit_predict(
        SimpleImputer().fit_transform(np.hstack(holed))
    )
    scores.append([clustering_accuracy(y, labels) for labels in (ours, imputed)])

_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.plot(shares, scores, "o-", label=["CCGL", "mean imputation and KMeans"])
ax.set(xlabel="chance that each further view is missing", ylabel="accuracy")
ax.legend()
plt.show()

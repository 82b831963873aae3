"""
New samples
===========

New nodes are placed better the more of their edges are given, and soft assignments show which
ones are uncertain.
"""

import matplotlib.pyplot as plt
import numpy as np

from skdcr import IDCRNClustering
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_accuracy

X, A, y = make_attributed_graph(2000, homophily=0.6, random_state=0)
old, new = slice(1400), slice(1400, None)
model = IDCRNClustering(4, random_state=0).fit(X[old], adjacency=A[old, old])
all_edges = {"adjacency": A[new, new], "adjacency_to_fitted": A[new, old]}
for name, edges in (
    ("no edges", {}),
    ("edges among themselves", {"adjacency": A[new, new]}),
    ("all edges", all_edges),
):
    print(f"{name}: {clustering_accuracy(y[new], model.predict(X[new], **edges)):.1%}")

# %%

memberships = model.predict_membership(X[new], **all_edges)
class_of = np.array(
    [np.bincount(y[old][model.labels_ == cluster]).argmax() for cluster in range(4)]
)
right, certainty = class_of[memberships.argmax(1)] == y[new], memberships.max(1)
_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.hist([certainty[right], certainty[~right]], bins=12, label=["right", "wrong"], log=True)
ax.set(xlabel="largest membership", ylabel="new nodes")
ax.legend()
plt.show()

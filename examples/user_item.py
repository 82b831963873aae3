"""
Users and the items that they bought
====================================

A table of purchases becomes each user's features, with one column for each item. A graph of
friends, and the users' profiles as a second view, are optional.
"""

import numpy as np
import pandas as pd

from skdcr import Graph, IDCRNClustering, describe_clusters

rng = np.random.default_rng(0)
taste = rng.integers(4, size=1000)
users = np.array([f"u{number}" for number in range(1000)])
buyers = rng.integers(1000, size=12_000)
shelves = np.where(rng.random(12_000) < 0.4, taste[buyers], rng.integers(4, size=12_000))
items = np.array(["garden", "music", "kitchen", "sport"], object)[shelves]
items += rng.integers(40, size=12_000).astype(str)
purchases = pd.DataFrame({"user": users[buyers], "item": items})
pairs = rng.integers(1000, size=(2, 12_000))
friends = users[pairs[:, (taste[pairs[0]] == taste[pairs[1]]) | (rng.random(12_000) < 0.1)]]
profiles = pd.DataFrame({"age": rng.normal(30 + 20 * (taste == 0), 8).round()}, index=users)

# %%
# The three inputs list the users in different orders, and are aligned by id. Edges between users
# and items would not work as the graph, because the model takes linked nodes to be alike.

counts = pd.crosstab(purchases["user"], purchases["item"])
model = IDCRNClustering(4, random_state=0)
model.fit([counts, profiles], adjacency=Graph.from_edges(friends, nodes=users))
print(describe_clusters(model, counts, n_features=3))

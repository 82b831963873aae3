"""
A mixed table with several kinds of edge
========================================

Customers with string ids, numbers, a category and a date, and a table of who referred, called or
merely lives near whom.
"""

import numpy as np
import pandas as pd

from skdcr import Graph, IDCRNClustering, describe_clusters

rng = np.random.default_rng(0)
group = rng.integers(3, size=900)
customers = pd.DataFrame(
    {
        "age": rng.normal(32 + 22 * (group == 0), 8).round(),
        "income": rng.lognormal(10.3 + 0.9 * (group == 1), 0.5).round(),
        "plan": np.where(rng.random(900) < 0.2 + 0.6 * (group == 1), "premium", "basic"),
        "joined": pd.Timestamp("2021") + pd.to_timedelta(rng.normal(500 * (group == 2), 200), "D"),
    },
    index=[f"c{number:04}" for number in rng.permutation(900)],
)


def draw_contacts(kind, share_across):
    """Random pairs, of which only ``share_across`` are kept between different groups."""
    first, second = rng.integers(900, size=(2, 6000))
    kept = (group[first] == group[second]) | (rng.random(6000) < share_across)
    ends = {"source": customers.index[first[kept]], "target": customers.index[second[kept]]}
    return pd.DataFrame(ends).assign(kind=kind)


edges = pd.concat(
    [draw_contacts("referred", 0.1), draw_contacts("called", 0.4), draw_contacts("lives near", 1)]
)
print(customers.head(3), edges.head(3), sep="\n\n")

# %%
# The table goes in as it is, and is matched to the graph by id. Each kind of edge is weighed by how
# much it says.

graph = Graph.from_edges(edges, nodes=customers.index, relation="kind")
old, new = customers[:800], customers[800:]
model = IDCRNClustering(3, random_state=0).fit(old, adjacency=graph.loc[old.index])
print(pd.Series(model.relation_weights_, model.relation_names_).round(2), end="\n\n")
print(describe_clusters(model, old, n_features=2))

# %%
# A graph that covers old and new customers places the new ones by their edges to both.

print(pd.crosstab(group[800:], model.predict(new, adjacency=graph)))

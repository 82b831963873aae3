"""
networkx and PyTorch Geometric
==============================

A networkx graph without features, and tensors in PyTorch Geometric's layout.
"""

import networkx as nx
import numpy as np
import torch

from skdcr import Graph, IDCRNClustering
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_accuracy

club = nx.karate_club_graph()
labels = IDCRNClustering(2, random_state=0).fit_predict(Graph.from_networkx(club, nodes=list(club)))
print(f"Karate club: {clustering_accuracy([club.nodes[n]['club'] for n in club], labels):.0%}")

# %%
# Tensors are taken as they are. For a PyTorch Geometric ``Data`` object, pass ``data.x`` as the
# features, and ``data.edge_index`` through ``Graph.from_edges``.

X, A, y = make_attributed_graph(random_state=0)
x, edge_index = torch.tensor(X), torch.tensor(np.array(A.nonzero()))
graph = Graph.from_edges(edge_index, nodes=len(x))
labels = IDCRNClustering(4, random_state=0).fit_predict(x, adjacency=graph)
print(f"Tensors: {clustering_accuracy(y, labels):.0%}")

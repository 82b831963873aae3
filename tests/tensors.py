"""Small tensors for tests against dense formulas."""

import scipy.sparse as sp
import torch
from sklearn.neighbors import kneighbors_graph

from skdcr._backend.random import Random
from skdcr._backend.sparse import Sparse
from skdcr._partition.evidence import Evidence, ScoredTable
from skdcr.datasets import make_attributed_graph

CPU = torch.device("cpu")
X, A, Y = make_attributed_graph(200, n_features=6, separation=4, homophily=0.8, random_state=0)
POINTS, GRAPH = torch.tensor(X).float(), Sparse.from_scipy(A, CPU)
CLUSTERS, ALL_OBSERVED = torch.tensor(Y).long(), torch.ones(200, dtype=torch.bool)
TABLE = ScoredTable(POINTS + 3, ALL_OBSERVED, torch.zeros(6, 6))


def make_table(X):
    noise = torch.zeros(X.shape[1], X.shape[1])
    return ScoredTable(torch.tensor(X).float(), torch.ones(len(X), dtype=torch.bool), noise)


def measure_labels(y, X=None, A=None):
    graph = None if A is None else Sparse.from_scipy(A, CPU)
    evidence = Evidence([] if X is None else [make_table(X)], graph, y.max() + 1, Random(0, CPU))
    return evidence.measure_partitions(torch.tensor(y)[None, evidence.rows], y.max() + 1)


def make_sparse(random, n=30, m=30):
    return Sparse.from_scipy(
        sp.random_array((n, m), density=0.1, format="csr", rng=random.host), CPU
    )


def to_dense(matrix):
    return torch.tensor(matrix.to_scipy().toarray())


def find_nearest(points, k=8):
    return Sparse.from_scipy(sp.csr_array(kneighbors_graph(points, k)), CPU)

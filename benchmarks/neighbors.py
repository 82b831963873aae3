"""skdcr's approximate neighbour search beside faiss-cpu and pynndescent, which this needs."""

import numpy as np
import torch

from skdcr._backend.random import Random
from skdcr._backend.tables import InputTable
from skdcr._neighbors.index import CELL_SIZE, build_cells, count_probes, search_neighbors
from skdcr._preprocessing.reduction import fit_reducer

from .common import print_heading, print_row, run_in_subprocess, time_call
from .speed import generate_data

K = 16


def _search_cells(points):
    points = torch.from_numpy(points)
    return search_neighbors(points, points, build_cells(points, Random(0, points.device)), K)[
        0
    ].numpy()


def _search_faiss_ivf(points):
    import faiss

    index = faiss.index_factory(points.shape[1], f"IVF{max(1, len(points) // CELL_SIZE)},Flat")
    index.nprobe = count_probes(index.nlist)
    index.train(points)
    index.add(points)
    return index.search(points, K)[1]


def _search_faiss_hnsw(points):
    import faiss

    index = faiss.IndexHNSWFlat(points.shape[1], 16)
    index.add(points)
    return index.search(points, K)[1]


def _search_pynndescent(points):
    from pynndescent import NNDescent

    return NNDescent(points, n_neighbors=K, random_state=0).neighbor_graph[0]


def _measure_search(method, kind):
    X, random = generate_data(kind, 200_000)[0], Random(0, torch.device("cpu"))
    points = (
        fit_reducer(InputTable(X), None, 128, random)
        .transform(InputTable(X), random.device)
        .features
    )
    exact = torch.cdist(points[:500], points).topk(K, largest=False).indices.numpy()
    start_up = time_call(method, points[:2000].numpy())[1]
    found, seconds = time_call(method, points.numpy())
    recall = np.mean(
        [np.isin(true[1:], guess).mean() for true, guess in zip(exact, found, strict=False)]
    )
    return start_up, seconds, recall


def run_neighbors(options):
    print_heading(
        "15 neighbours of 200,000 rows in 128 dimensions",
        "data",
        "search",
        "first call",
        "seconds",
        "recall",
    )
    for kind in options.sets or ["graph", "text"]:
        for method in (_search_cells, _search_faiss_ivf, _search_faiss_hnsw, _search_pynndescent):
            print_row(kind, method.__name__[1:], *run_in_subprocess(_measure_search, method, kind))

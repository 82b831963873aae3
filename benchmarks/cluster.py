"""One fit on a Dask cluster of two local processes. It needs ``pip install zarr pyarrow``."""

import os
import signal
import tempfile
import threading

import numpy as np

from skdcr import CCGLMultiViewClustering, IDCRNClustering
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_accuracy

from .common import measure_call, print_heading, print_row, read_memory_gb, run_in_subprocess

N_ROWS, N_COLUMNS, N_CLUSTERS, PARTITION_ROWS = 1_000_000, 768, 20, 20_000


def _generate_graph():
    return make_attributed_graph(
        N_ROWS, n_clusters=N_CLUSTERS, n_features=1, homophily=0.5, random_state=0
    )[1:]


def _write_table(directory):
    import dask.array as da

    rng = np.random.default_rng(0)
    centers = (0.14 * rng.standard_normal((N_CLUSTERS, N_COLUMNS))).astype(np.float32)
    labels = da.from_array(_generate_graph()[1], PARTITION_ROWS)
    shape, chunks = (N_ROWS, N_COLUMNS), (PARTITION_ROWS, -1)
    X = da.random.default_rng(1).standard_normal(shape, chunks=chunks, dtype=np.float32)
    X += labels.map_blocks(centers.__getitem__, new_axis=1, chunks=(PARTITION_ROWS, N_COLUMNS))
    X.to_zarr(f"{directory}/X.zarr", compressors=None)


def _fit_on_cluster(directory, method, kill_after):
    import dask.array as da
    from distributed import Client, LocalCluster

    (A, y), X = _generate_graph(), da.from_zarr(f"{directory}/X.zarr")
    model, edges = _build_model(method, A)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "2GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        before = set(client.run(os.getpid).values())
        if kill_after:
            threading.Timer(kill_after, os.kill, (min(before), signal.SIGKILL)).start()
        _, seconds, peak = measure_call(model.fit, X, **edges)
        n_killed = len(before - set(client.run(os.getpid).values()))
        on_workers = max(client.run(read_memory_gb, "VmHWM").values())
    return seconds, peak, on_workers, n_killed, 100 * clustering_accuracy(y, model.labels_)


def _fit_locally(directory, method):
    import dask.array as da

    (A, y), X = _generate_graph(), da.from_zarr(f"{directory}/X.zarr").compute()
    model, edges = _build_model(method, A)
    _, seconds, peak = measure_call(model.fit, X, **edges)
    return seconds, peak, "", "", 100 * clustering_accuracy(y, model.labels_)


def _build_model(method, A):
    kind = CCGLMultiViewClustering if method == "ccgl" else IDCRNClustering
    return kind(N_CLUSTERS, random_state=0), {"adjacency": A} if method == "graph" else {}


def run_cluster(options):
    columns = "seconds", "client's peak GB", "a worker's peak GB", "workers lost", "accuracy"
    print_heading(f"{N_ROWS:,} rows of {N_COLUMNS} columns, from Zarr", "method", "where", *columns)
    with tempfile.TemporaryDirectory() as directory:
        run_in_subprocess(_write_table, directory)
        for method in options.methods or ["graph"]:
            print_row(method, "one process", *run_in_subprocess(_fit_locally, directory, method))
            results = run_in_subprocess(_fit_on_cluster, directory, method, 0)
            print_row(method, "two workers", *results)
            print_row(
                method,
                "one killed",
                *run_in_subprocess(_fit_on_cluster, directory, method, 0.6 * results[0]),
            )

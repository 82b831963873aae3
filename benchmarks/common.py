"""Data, measurement and tables. Peak memory is read from Linux's /proc."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from skdcr import CCGLMultiViewClustering, IDCRNClustering, Views
from skdcr.metrics import clustering_report

from .sets import load_set


def select_sets(options, names):
    """Those of ``names`` that ``--sets`` lists, or all of them."""
    return [name for name in names if not options.sets or name in options.sets]


def build_default_estimator(X, y, seed, options, **parameters):
    """The default estimator for this kind of data. Only the number of classes is taken from y."""
    kind = CCGLMultiViewClustering if isinstance(X, Views) else IDCRNClustering
    return kind(
        **{"n_clusters": y.max() + 1, "random_state": seed, "device": options.device} | parameters
    )


def compute_mean_score(options, name, alter=None, score="accuracy", **parameters):
    """A score in percent, over the seeds. ``alter`` may change the data first."""
    scores = []
    for seed in range(options.seeds):
        X, edges, y = load_set(options, name, seed)
        if alter:
            X, edges = alter(X, edges, np.random.default_rng(seed + 1000))
        labels = build_default_estimator(X, y, seed, options, **parameters).fit_predict(X, **edges)
        scores.append(100 * clustering_report(y, labels)[score])
    return np.mean(scores)


def time_call(function, *args, **keywords):
    start = time.perf_counter()
    result = function(*args, **keywords)
    return result, time.perf_counter() - start


def read_memory_gb(field):
    return (
        int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9
    )


def measure_call(function, *args, **keywords):
    """The result, the seconds taken, and the process's peak memory in GB meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")
    return *time_call(function, *args, **keywords), read_memory_gb("VmHWM")


@contextmanager
def limit_gpu_memory(n_bytes):
    """Let torch take only so much more of the GPU than it holds now."""
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + n_bytes
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def run_in_subprocess(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def print_heading(title, *columns):
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print(
        "|",
        " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )

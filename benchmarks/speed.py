"""Latency, caching and scale."""

import cProfile
import pstats
import subprocess
import sys
import tempfile

import numpy as np
import torch
from sklearn.model_selection import GridSearchCV

from skdcr import Graph
from skdcr._backend.budgets import NARROW_WIDTH
from skdcr._backend.linalg import compute_inner_products
from skdcr._neighbors import index as neighbors
from skdcr.datasets import make_attributed_graph, make_multiview
from skdcr.metrics import clustering_accuracy
from skdcr.model_selection import LabelScorer, WholeData

from .common import (
    build_default_estimator,
    measure_call,
    print_heading,
    print_row,
    read_memory_gb,
    run_in_subprocess,
    time_call,
)
from .sets import load_set


def generate_data(kind, n):
    """Hard enough that neither features nor edges alone give the clusters away."""
    if kind == "views":
        X, y = make_multiview(n, n_clusters=10, n_features=(64, 32, 16), random_state=0)
        return X, {}, y
    shape = (
        {"n_features": 50_000, "n_words": 60, "separation": 10}
        if kind == "text"
        else {"n_features": 128, "separation": 4.5}
    )
    X, A, y = make_attributed_graph(
        n, n_clusters=20, mean_degree=20, homophily=0.3, random_state=0, **shape
    )
    if kind == "hub and duplicates":
        X[: n // 4] = X[0]
        A = A + Graph.from_edges(np.stack([np.zeros(n, int), np.arange(n)]), n).adjacency.astype(
            np.float32
        )
    return X, {"adjacency": A}, y


def measure_median_seconds(function, *args, repeats=5, **keywords):
    function(*args, **keywords)
    return float(np.median([time_call(function, *args, **keywords)[1] for _ in range(repeats)]))


def run_latency(options):
    print_heading("Latency", "call", "milliseconds")
    for statement in ("import torch, sklearn.cluster", "import skdcr"):
        print_row(
            statement,
            1000
            * measure_median_seconds(subprocess.run, [sys.executable, "-c", statement], repeats=3),
        )
    for name in ("dblp", "hw"):
        X, edges, y = load_set(options, name, 0)
        model = build_default_estimator(X, y, 0, options).fit(
            X[100:], **{key: A[100:, 100:] for key, A in edges.items()}
        )
        print_row(
            f"{name}: predict one new row",
            1000 * measure_median_seconds(model.predict, X[:1], repeats=50),
        )
        many = X[np.arange(100_000) % 100]
        _, seconds, peak = measure_call(model.predict, many)
        print_row(f"{name}: predict 100,000 new rows (peak {peak:.2f} GB)", 1000 * seconds)
        few = {key: A[:100, :100] for key, A in edges.items()}
        print_row(f"{name}: fit 100 rows", 1000 * measure_median_seconds(model.fit, X[:100], **few))
    for n_jobs in (None, 2):
        print_row(
            f"hw: fit, n_jobs={n_jobs}",
            1000 * measure_median_seconds(model.set_params(n_jobs=n_jobs).fit, X),
        )


def run_caching(options):
    print_heading("A search of 12 training settings", "data", "seconds", "with memory=")
    grid = {"learning_rate": [0.001, 0.003, 0.01, 0.03], "max_iter": [10, 20, 40]}
    for name in options.sets or ["dblp", "amap", "cocs", "hw", "scene15"]:
        X, edges, y = load_set(options, name, 0)
        with tempfile.TemporaryDirectory() as directory:
            models = [
                build_default_estimator(X, y, 0, options, memory=memory)
                for memory in (None, directory)
            ]
            searches = [
                GridSearchCV(model, grid, cv=WholeData(), scoring=LabelScorer()) for model in models
            ]
            print_row(name, *(time_call(search.fit, X, y, **edges)[1] for search in searches))


def _time_large_fit(options, kind, n, exact=False):
    X, edges, y = generate_data(kind, n)
    if exact:
        neighbors.EXACT_LIMIT = n
    model = build_default_estimator(X, y, 0, options)
    _, seconds, peak = measure_call(model.fit, X, **edges)
    return seconds, peak, 100 * clustering_accuracy(y, model.labels_)


def run_large(options):
    print_heading(
        "Large generated data",
        "data",
        "rows",
        "exact search",
        "seconds",
        "peak GB, data included",
        "accuracy",
    )
    cases = [("graph", 1_000_000, False), ("text", 200_000, False), ("views", 200_000, False)]
    cases += [("graph", 200_000, False), ("graph", 200_000, True)]
    for case in cases:
        if not options.sets or case[0] in options.sets:
            print_row(*case, *run_in_subprocess(_time_large_fit, options, *case))


def _time_scaling_point(options, kind, n):
    X, _, y = generate_data(kind, 1000)
    build_default_estimator(X, y, 0, options).fit(X)
    idle = read_memory_gb("VmRSS")
    X, edges, y = generate_data(kind, n)
    model = build_default_estimator(X, y, 0, options)
    _, fit_seconds, peak = measure_call(model.fit, X, **edges)
    # Any change makes a row new. One fitted model of a fixed size places them.
    model.fit(X[:3000], **{key: A[:3000, :3000] for key, A in edges.items()})
    new = [view + np.float32(0.01) for view in X] if kind == "views" else X + np.float32(0.01)
    placing = time_call(model.predict, new)[1], time_call(model.transform, new, **edges)[1]
    return fit_seconds, peak - idle, *placing


def run_scaling(options):
    import matplotlib.pyplot as plt

    print_heading(
        "Scaling",
        "data",
        "rows",
        "fit seconds",
        "fit GB above idle",
        "predict seconds",
        "transform seconds, with edges",
    )
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    for kind, largest in (
        ("graph", 1_000_000),
        ("hub and duplicates", 300_000),
        ("views", 300_000),
    ):
        sizes = [largest // 100, largest // 10, largest]
        points = np.array([run_in_subprocess(_time_scaling_point, options, kind, n) for n in sizes])
        for n, point in zip(sizes, points, strict=True):
            print_row(kind, n, *point)
        for ax, values in zip(axes, points.T, strict=False):
            ax.loglog(sizes, values, "o-", label=kind)
    for ax, label in zip(axes, ("seconds to fit", "GB above idle"), strict=True):
        x, y = (values[1] for values in ax.lines[0].get_data())
        ax.axline((x, y), (10 * x, 10 * y), color="grey", linestyle=":", label="linear")
        ax.set(xlabel="rows", ylabel=label)
    axes[0].legend()
    figure.savefig("scaling.png", dpi=100)


def run_stages(options):
    n, width = 1_000_000, 128
    X, edges, y = generate_data("graph", n)
    block = torch.from_numpy(X)
    bandwidth = block.nbytes / measure_median_seconds(block.sum)
    flops = (
        2
        * 2048
        * 1024
        * width
        / measure_median_seconds(compute_inner_products, block[:2048], block[:1024], repeats=50)
    )
    model = build_default_estimator(X, y, 0, options)
    with cProfile.Profile() as profile:
        total = time_call(model.fit, X, **edges)[1]
    stats = pstats.Stats(profile).stats
    spent = {key[2]: value[3] for key, value in stats.items() if "skdcr" in key[0]}
    n_edges = edges["adjacency"].nnz
    n_cells, narrow = n // neighbors.CELL_SIZE, NARROW_WIDTH
    candidates = neighbors.count_probes(n_cells) * neighbors.CELL_SIZE + n_cells
    # Each step of a diffusion ends with one lerp_.
    n_steps = sum(value[0] for key, value in stats.items() if "'lerp_'" in key[2])
    floors = {
        "undirected_weights": 4 * 8 * n_edges / bandwidth,
        "transform": max(2 * X.nbytes / bandwidth, 2 * n * width**2 / flops),
        "neighbor_graph": 2 * n * candidates * narrow / flops,
        "diffuse": n_steps * n_edges * 4 * narrow / bandwidth,
        "fit_embedding": 2 * X.nbytes / bandwidth,
    }
    print_heading(
        f"A million nodes, at {bandwidth / 1e9:.0f} GB/s and {flops / 1e9:.0f} GFLOP/s",
        "stage",
        "seconds",
        "floor",
    )
    for stage, floor in floors.items():
        print_row(stage, spent[stage], floor)
    print_row("the rest", total - sum(spent[stage] for stage in floors), "")

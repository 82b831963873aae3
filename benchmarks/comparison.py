"""Scores, time and memory at the defaults, beside published peers."""

import warnings

import numpy as np
from scipy.stats import gmean

from skdcr import DCRNClustering, DFCNClustering
from skdcr.metrics import clustering_report

from . import baselines, peers
from .common import (
    build_default_estimator,
    measure_call,
    print_heading,
    print_row,
    run_in_subprocess,
    select_sets,
)
from .sets import NINE, VIEWS, load_set

PREDECESSORS = {"dcrn": DCRNClustering, "dfcn": DFCNClustering}


def _fit_method(options, method, X, edges, y, seed):
    if method in ("skdcr", "untrained"):
        parameters = {"max_iter": 0} if method == "untrained" else {}
        return build_default_estimator(X, y, seed, options, **parameters).fit_predict(X, **edges)
    k = int(y.max() + 1)
    if method in PREDECESSORS:
        return PREDECESSORS[method](k, random_state=seed, device=options.device).fit_predict(
            X, **edges
        )
    return (getattr(peers, method, None) or getattr(baselines, method))(X, k, seed, **edges)


def _run_seeds(options, name, method):
    warnings.simplefilter("ignore")
    # Every method first runs on a small set, so that no timing includes an import.
    _fit_method(options, method, *load_set(options, "msrc" if name in VIEWS else "texas", 0), 0)
    results = []
    for seed in range(options.seeds):
        X, edges, y = load_set(options, name, seed)
        labels, seconds, peak = measure_call(_fit_method, options, method, X, edges, y, seed)
        results.append(
            [*(100 * score for score in clustering_report(y, labels).values()), seconds, peak]
        )
    return np.array(results)


def _compare_methods(options, title, names, methods):
    names, methods = select_sets(options, names), options.methods or methods
    print_heading(title, "data", "method", "accuracy", "NMI", "ARI", "F1", "seconds", "peak GB")
    results = {method: [] for method in methods}
    for name in names:
        for method in methods:
            runs = run_in_subprocess(_run_seeds, options, name, method)
            print_row(
                name, method, *(f"{column.mean():.2f} ± {column.std():.2f}" for column in runs.T)
            )
            results[method].append(runs)
    print_heading(
        "Means", "method", "accuracy", "NMI", "s.d. of accuracy", "geometric mean seconds"
    )
    for method, runs in results.items():
        if runs:
            means = np.mean(runs, 1)
            print_row(
                method, *means[:, :2].mean(0), np.std(runs, 1)[:, 0].mean(), gmean(means[:, 4])
            )


def run_graphs(options):
    _compare_methods(options, "Graphs", NINE, ["skdcr", "ms2cag"])


def run_views(options):
    _compare_methods(options, "Views", VIEWS, ["skdcr", "spectral"])

"""Time beside other methods, in turns in one process, so that all meet the same load."""

import time

import numpy as np
from scipy.stats import gmean
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from skdcr import CCGLMultiViewClustering, IDCRNClustering

from . import baselines, peers
from .common import build_default_estimator, print_heading, print_row, time_call
from .sets import NINE, VIEWS, load_set


def _time_methods(options, data, methods):
    X, edges, y = data
    fits = [lambda: build_default_estimator(X, y, 0, options).fit(X, **edges)]
    fits += [lambda method=method: method(X, int(y.max() + 1), 0, **edges) for method in methods]
    seconds = []
    for fit in fits:
        # The threads of the last method's BLAS go on spinning for a moment.
        time.sleep(0.2)
        seconds.append(time_call(fit)[1])
    return seconds


def run_side_by_side(options):
    for names, methods in (
        (NINE, [peers.ms2cag, baselines.smoothing]),
        (VIEWS, [baselines.spectral, baselines.run_leiden_once]),
    ):
        print_heading(
            "Seconds to fit", "data", "rows", "skdcr", *(method.__name__ for method in methods)
        )
        _time_methods(options, load_set(options, names[0], 0), methods)
        table = []
        for name in names:
            table.append(_time_methods(options, data := load_set(options, name, 0), methods))
            print_row(name, len(data[2]), *table[-1])
        print_row("geometric mean", "", *gmean(table))


def run_many_clusters(options):
    names = ["KMeans(n_init=3)", "IDCRN", "CCGL"]
    print_heading("20,000 rows of 64 columns: seconds, and ARI", "clusters", *names)
    IDCRNClustering(3).fit(make_blobs(random_state=0)[0])
    for k in map(int, options.sets or [100, 500, 2000]):
        X, y = make_blobs(20_000, 64, centers=k, cluster_std=4, random_state=0)
        models = [KMeans(k, n_init=3)] + [
            kind(k, device=options.device) for kind in (IDCRNClustering, CCGLMultiViewClustering)
        ]
        results = [
            time_call(m.set_params(random_state=0).fit_predict, X.astype(np.float32))
            for m in models
        ]
        print_row(k, *(f"{s:.1f} ({adjusted_rand_score(y, labels):.3f})" for labels, s in results))

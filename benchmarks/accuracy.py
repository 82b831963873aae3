"""The defaults on all the real sets beside the plain baselines, and on the generated cases."""

import inspect
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from joblib import Memory
from scipy.stats import gmean

from skdcr.metrics import clustering_accuracy, clustering_report

from . import baselines, sets
from .common import build_default_estimator, print_heading, print_row, select_sets, time_call
from .sets import ALTERATIONS, GRAPH_FAMILIES, GRAPHS, NINE, VIEW_FAMILIES, VIEWS, load_set

RESULTS_PATH = Path(__file__).parent / "results" / "accuracy.csv"
BASELINES = ["kmeans", "smoothing_or_spectral", "leiden"]
COLUMNS = ["accuracy", "deviation", "nmi", "seconds", *BASELINES, "best_baseline"]
_memory = Memory(".benchmark_cache", verbose=0)


@_memory.cache
def _score_baseline(data, name, method, seed, source):
    """Accuracy in percent. ``source`` makes a change to the baselines miss the cache."""
    X, edges, y = load_set(SimpleNamespace(data=data), name, seed)
    if X is None and method != "leiden":
        return np.nan
    labels = getattr(baselines, method)(X, int(y.max() + 1), seed, **edges)
    return 100 * clustering_accuracy(y, labels)


def score_baselines(options, name):
    """The mean accuracy of k-means, of smoothing or spectral clustering, and of Leiden."""
    source = inspect.getsource(baselines) + inspect.getsource(sets) * ("/" in name)
    smoother = "smoothing" if name.split("/")[0] in GRAPHS else "spectral"
    return [
        np.mean(
            [_score_baseline(options.data, name, method, s, source) for s in range(options.seeds)]
        )
        for method in ("kmeans", smoother, "leiden")
    ]


def _measure_set(options, name):
    """One value for each of ``COLUMNS``."""
    runs = []
    for seed in range(options.seeds):
        X, edges, y = load_set(options, name, seed)
        labels, seconds = time_call(
            build_default_estimator(X, y, seed, options).fit_predict, X, **edges
        )
        report = clustering_report(y, labels)
        runs.append([100 * report["accuracy"], 100 * report["nmi"], seconds])
    scores, nmi, seconds = np.transpose(runs)
    plain = score_baselines(options, name)
    return [scores.mean(), scores.std(), nmi.mean(), np.median(seconds), *plain, np.nanmax(plain)]


def _format_names(is_listed):
    return ", ".join(is_listed.index[is_listed]) or "none"


def run_accuracy(options):
    print_heading("Accuracy", "data", *COLUMNS)
    results = pd.DataFrame(columns=COLUMNS, dtype=float).rename_axis("set")
    for name in select_sets(options, GRAPHS + VIEWS):
        results.loc[name] = _measure_set(options, name)
        print_row(name, *results.loc[name])

    groups = GRAPH_FAMILIES | VIEW_FAMILIES
    groups |= {"the nine graphs": NINE, "all graphs": GRAPHS, "all tables and views": VIEWS}
    print_heading("Means, geometric for seconds", "group", "sets", *COLUMNS)
    for title, names in groups.items():
        if len(group := results[results.index.isin(names)]):
            means = group.mean()
            means["seconds"] = gmean(group["seconds"])
            print_row(title, len(group), *means)
    deficits = results["best_baseline"] - results["accuracy"]
    print("\nOver 10 points behind the best baseline:", _format_names(deficits > 10))
    print("Deviation between seeds over 2:", _format_names(results["deviation"] > 2))
    if RESULTS_PATH.exists():
        saved = pd.read_csv(RESULTS_PATH, index_col="set")
        changes = (results["accuracy"] - saved["accuracy"]).dropna()
        print(f"Change from the saved results: {changes.mean():+.2f} ± {changes.sem():.2f}")
        print("Over 5 points below the saved results:", _format_names(changes < -5))
    if options.save:
        results.to_csv(RESULTS_PATH, float_format="%.2f")


def run_altered(options):
    """The real sets with fewer classes, uneven sizes or fewer sources, drawn anew for each seed."""
    columns = ["accuracy", *BASELINES, "best_baseline"]
    print_heading("Altered sets: mean accuracy", "data", "sets", *columns, "over 10 behind")
    for title, names in (("graphs", GRAPHS), ("views", VIEWS)):
        names = select_sets(options, names)
        for alteration in ALTERATIONS if names else ():
            rows = [_measure_set(options, f"{name}/{alteration}") for name in names]
            results = pd.DataFrame(rows, names, COLUMNS)
            behind = _format_names(results["best_baseline"] - results["accuracy"] > 10)
            print_row(f"{title}, {alteration}", len(names), *results[columns].mean(), behind)


def run_cases(options):
    """Run ``cases.py`` and ``fault_cases.py``, which lie beside the data directory."""
    sys.path.append(str(options.data.parent))
    clear, faults = (runpy.run_module(name) for name in ("cases", "fault_cases"))
    print_heading("Generated cases: the lowest ARI over the seeds", "case", "IDCRN", "CCGL")
    for module, compute_scores in (
        (clear, clear["scores"]),
        (faults, lambda make, seed: faults["compute_scores"](make, seed)[0]),
    ):
        for name, make in module["CASES"].items():
            runs = pd.DataFrame(compute_scores(make, seed) for seed in range(options.seeds))
            print_row(
                name, *(runs[kind].min() if kind in runs else "" for kind in ("IDCRN", "CCGL"))
            )

"""Alternatives, answers to suggested pairs, the hierarchy, and numbers that survive a refit."""

import numpy as np
from sklearn.base import clone
from sklearn.metrics import normalized_mutual_info_score

from skdcr import IDCRNClustering, Views, match_clusters, suggest_pairs
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_accuracy

from .common import build_default_estimator, print_heading, print_row, select_sets, time_call
from .sets import GRAPHS, VIEWS, load_set


def _report_groups(options, title, columns, measure):
    """Print the mean over each family of ``measure(model, X, edges, y, rng)``, with its error."""
    print_heading(title, "sets", *columns)
    for group, names in (("graphs", GRAPHS), ("tables and views", VIEWS)):
        results = []
        for name in select_sets(options, names):
            runs = []
            for seed in range(options.seeds):
                X, edges, y = load_set(options, name, seed)
                model = build_default_estimator(X, y, seed, options).fit(X, **edges)
                runs.append(measure(model, X, edges, y, np.random.default_rng(seed)))
            results.append(np.mean(runs, 0))
        if results:
            means, errors = np.mean(results, 0), np.std(results, 0) / len(results) ** 0.5
            print_row(group, *(f"{m:.2f} ± {e:.2f}" for m, e in zip(means, errors, strict=True)))


def collect_answers(model, y, rng, count=10, wrong_count=0, is_random=False, ids=None):
    """Answer one pair at a time from ``y``, whose rows have the ``ids`` that the model knows."""
    answers, ids = {"must_link": [], "cannot_link": []}, range(len(y)) if ids is None else ids
    class_of = dict(zip(ids, y, strict=True))
    for is_wrong in rng.permutation(count) < wrong_count:
        if is_random:
            first, second = rng.choice(ids, 2, replace=False)
        else:
            [(first, second)] = suggest_pairs(model, 1, **answers)
        is_linked = (class_of[first] == class_of[second]) != is_wrong
        answers["must_link" if is_linked else "cannot_link"].append((first, second))
    return answers


def _measure_steering(model, X, edges, y, rng):
    scores = [100 * clustering_accuracy(y, each.labels) for each in model.alternatives_]
    gains = [max(scores[:3]) - scores[0]]
    ids = getattr(X.views[0], "index", None) if isinstance(X, Views) else None
    for style in ({}, {"wrong_count": 1}, {"is_random": True}):
        answers = collect_answers(model, y, rng, ids=ids, **style)
        labels = clone(model).fit_predict(X, **edges, **answers)
        gains.append(100 * clustering_accuracy(y, labels) - scores[0])
    return [len(scores), *gains]


def run_steering(options):
    columns = "alternatives", "best of three", "ten pairs", "one of them wrong", "ten random pairs"
    _report_groups(options, "Gain in accuracy", columns, _measure_steering)


def _measure_hierarchy(model, X, edges, y, rng):
    k = model.n_clusters_
    fits = [clone(model).set_params(n_clusters=count) for count in (2 * k, (k + 1) // 2)]
    found = [model.labels_, *(fit.fit(X, **edges).cut_tree(k) for fit in fits)]
    direct, *others = (100 * normalized_mutual_info_score(y, labels) for labels in found)
    return np.subtract(others, direct)


def run_hierarchy(options):
    columns = "fitted at 2k", "fitted at k / 2"
    _report_groups(options, "NMI of a cut at k, less a fit's", columns, _measure_hierarchy)


def _measure_refit(model, X, edges, y, rng):
    count = round(len(y) / 1.1)
    part = {name: graph[:count, :count] for name, graph in edges.items()}
    earlier = clone(model).fit(None if X is None else X[:count], **part)
    labels = match_clusters(model, earlier).labels_[:count]
    kept, best = (labels == earlier.labels_).mean(), clustering_accuracy(earlier.labels_, labels)
    return 100 * np.array([kept, best, best >= 0.9, kept < 0.9 <= best])


def run_refit(options):
    columns = "keep their number", "agree", "fits that agree on 90%", "those that keep fewer"
    _report_groups(options, "A tenth more rows, in percent", columns, _measure_refit)


def run_exploration_speed(options):
    print_heading("Seconds", "rows", "fit", "suggest", "follow", "tree", "cut", "match")
    for row_count in (1000, 100_000, 1_000_000):
        X, A, y = make_attributed_graph(row_count, n_clusters=8, n_features=32, random_state=0)
        model = IDCRNClustering(8, random_state=0, device=options.device)
        fit_seconds = time_call(model.fit, X, adjacency=A)[1]
        answers = collect_answers(model, y, np.random.default_rng(0), is_random=True)
        timings = [
            time_call(suggest_pairs, model, 1, **answers),
            time_call(model.follow_alternative, -1),
            time_call(getattr, model, "linkage_"),
            time_call(model.cut_tree, 32),
            time_call(match_clusters, model, model),
        ]
        print_row(row_count, fit_seconds, *(f"{seconds:.3f}" for _, seconds in timings))

"""Data that breaks the papers' assumptions, and use beyond a single fit."""

import numpy as np
import scipy.sparse as sp
from scipy.stats import spearmanr
from sklearn import datasets
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

from skdcr import CCGLMultiViewClustering, Graph, IDCRNClustering, Views
from skdcr.datasets import load_mat, make_attributed_graph
from skdcr.metrics import clustering_accuracy
from skdcr.model_selection import LabelScorer, WholeData, label_free_scorer

from .common import (
    build_default_estimator,
    compute_mean_score,
    print_heading,
    print_row,
    select_sets,
    time_call,
)
from .sets import GRAPHS, VIEWS, load_set


def _remove_graph(X, edges, rng):
    return X, {}


def _randomize_graph(X, edges, rng):
    A = edges["adjacency"]
    return X, {"adjacency": sp.random_array(A.shape, density=A.nnz / A.shape[0] ** 2, rng=rng) > 0}


def _blank_rows(X, edges, rng):
    X = X.toarray().astype(np.float32)
    # A node with neither features nor edges is an error, so isolated nodes keep their features.
    X[(rng.random(len(X)) < 0.3) & (edges["adjacency"].sum(1) > 0)] = np.nan
    return X, edges


def _add_noise_views(X, edges, rng):
    return Views([*X, rng.normal(size=(len(X), 50)), rng.random((len(X), 5))]), edges


def run_messy(options):
    print_heading("Damaged data: accuracy", "data", "damage", "damaged", "reference")
    print_row(
        "dblp",
        "random graph, against none",
        *(compute_mean_score(options, "dblp", f) for f in (_randomize_graph, _remove_graph)),
    )
    for names, damage, alter in (
        (["amap", "cora", "coraml"], "30% of feature rows missing", _blank_rows),
        (["hw", "aloi"], "two noise views", _add_noise_views),
    ):
        for name in names:
            print_row(
                name,
                damage,
                compute_mean_score(options, name, alter),
                compute_mean_score(options, name),
            )
    for name, damage, alone in (
        (
            "debapps_meta",
            "a weak view, against none",
            lambda X, edges, _: (Views(X.views[:1]), edges),
        ),
        ("flights", "weak columns, against none", lambda X, edges, _: (None, edges)),
    ):
        print_row(
            name,
            damage,
            compute_mean_score(options, name),
            compute_mean_score(options, name, alone),
        )
    X, y = load_mat(options.data / "files" / "ALOI_Per0.3_nan.mat")
    rows = np.random.default_rng(0).permutation(len(y))
    scores = [
        clustering_accuracy(
            y[rows], build_default_estimator(X, y - 1, s, options).fit_predict(X[rows])
        )
        for s in range(options.seeds)
    ]
    print_row("ALOI_Per0.3_nan", "missing views", 100 * np.mean(scores), "")

    print_heading(
        "Generated graphs of 5,000 nodes: accuracy",
        "case",
        "IDCRN",
        "IDCRN, tol=0",
        "KMeans",
        "SpectralClustering",
    )
    for case in (
        {"separation": 0},
        {"homophily": 0.4},
        {"homophily": 0},
        {"n_clusters": 40, "n_features": 128, "homophily": 0.4, "separation": 4.5},
        {"n_clusters": 6, "weights": [50, 20, 15, 8, 5, 2]},
        {"n_clusters": 6, "weights": [70, 10, 10, 5, 3, 2], "n_features": 1000, "n_words": 30},
    ):
        scores = []
        for seed in range(options.seeds):
            X, A, y = make_attributed_graph(5000, random_state=seed, **case)
            k = y.max() + 1
            spectral = SpectralClustering(
                k, affinity="precomputed", eigen_solver="lobpcg", random_state=seed
            )
            found = [
                build_default_estimator(X, y, seed, options).fit_predict(X, adjacency=A),
                build_default_estimator(X, y, seed, options, tol=0).fit_predict(X, adjacency=A),
                KMeans(k, random_state=seed).fit_predict(X),
                spectral.fit_predict(A.astype(float)),
            ]
            scores.append([100 * clustering_accuracy(y, labels) for labels in found])
        print_row(case, *np.mean(scores, 0))


def run_tables(options):
    data = {
        name: getattr(datasets, f"load_{name}")(return_X_y=True)
        for name in ("iris", "wine", "digits", "breast_cancer")
    }
    data["blobs"] = datasets.make_blobs(600, centers=5, cluster_std=1.5, random_state=10)
    data["moons"] = datasets.make_moons(600, noise=0.08, random_state=10)
    print_heading("Plain tables: ARI", "data", "KMeans", "IDCRN", "CCGL")
    for name, (raw, y) in data.items():
        for suffix, X in (("", raw), (", standardised", scale(raw))):
            scores = []
            for seed in range(options.seeds):
                rows = np.random.default_rng(seed).permutation(len(y))
                models = [
                    kind(y.max() + 1, random_state=seed)
                    for kind in (KMeans, IDCRNClustering, CCGLMultiViewClustering)
                ]
                scores.append(
                    [adjusted_rand_score(y[rows], model.fit_predict(X[rows])) for model in models]
                )
            print_row(name + suffix, *(f"{score:.3f}" for score in np.mean(scores, 0)))


def run_cluster_count(options):
    for names in (GRAPHS, VIEWS):
        print_heading(
            'n_clusters="auto"', "data", "true k", "chosen k", "NMI", "NMI, told k", "time ratio"
        )
        results = []
        for name in select_sets(options, names):
            runs = []
            for seed in range(options.seeds):
                X, edges, y = load_set(options, name, seed)
                chosen, slow = time_call(
                    build_default_estimator(X, y, seed, options, n_clusters="auto").fit, X, **edges
                )
                told, quick = time_call(
                    build_default_estimator(X, y, seed, options).fit, X, **edges
                )
                nmi = [
                    100 * normalized_mutual_info_score(y, model.labels_) for model in (chosen, told)
                ]
                runs.append([y.max() + 1, chosen.n_clusters_, *nmi, slow / quick])
            results.append(np.mean(runs, 0))
            print_row(name, *results[-1])
        if results:
            print_row("mean", *np.nanmean(results, 0))


def run_new_rows(options):
    print_heading(
        "20% held out: accuracy", "data", "fitted rows", "new rows, all edges", "new rows alone"
    )
    for name in options.sets or ["dblp", "acm", "cite", "hw"]:
        scores = []
        for seed in range(options.seeds):
            X, edges, y = load_set(options, name, seed)
            old, new = slice(int(0.8 * len(y))), slice(int(0.8 * len(y)), None)
            model = build_default_estimator(X, y, seed, options).fit(
                X[old], **{key: A[old, old] for key, A in edges.items()}
            )
            links = {}
            if edges:
                A = edges["adjacency"]
                links = {"adjacency": A[new, new], "adjacency_to_fitted": A[new, old]}
            found = [
                (old, model.labels_),
                (new, model.predict(X[new], **links)),
                (new, model.predict(X[new])),
            ]
            scores.append([100 * clustering_accuracy(y[rows], labels) for rows, labels in found])
        print_row(name, *np.mean(scores, 0))


def run_search(options):
    grids = (
        (
            GRAPHS,
            {
                "teleport": [0.03, 0.2, 0.6],
                "feature_mix": [0, 0.25],
                "preprocessing": ["auto", None],
            },
        ),
        (VIEWS, {"n_neighbors": [4, 10, 30], "damping": [0, 5], "preprocessing": ["auto", None]}),
    )
    for names, grid in grids:
        print_heading(
            "A label-free search of 12 settings",
            "data",
            "rank correlation",
            "NMI: chosen",
            "mean",
            "best",
        )
        results = []
        for name in select_sets(options, names):
            X, edges, y = load_set(options, name, 0)
            if X is None:
                X, edges = Graph(edges["adjacency"]), {}
            scoring = {"free": label_free_scorer, "nmi": LabelScorer(normalized_mutual_info_score)}
            grid_search = GridSearchCV(
                build_default_estimator(X, y, 0, options),
                grid,
                cv=WholeData(),
                scoring=scoring,
                refit=False,
            )
            scores = grid_search.fit(X, y, **edges).cv_results_
            free, nmi = scores["mean_test_free"], 100 * scores["mean_test_nmi"]
            results.append(
                [spearmanr(free, nmi).statistic, nmi[free.argmax()], nmi.mean(), nmi.max()]
            )
            print_row(name, *results[-1])
        if results:
            print_row("mean", *np.nanmean(results, 0))

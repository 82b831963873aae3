"""Whether users can tell real clusters from none, and what a few known labels add."""

from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from skdcr import CCGLMultiViewClustering, IDCRNClustering, assess_clusters

from .clusterless import TABLES, generate_hub_graph
from .common import build_default_estimator, print_heading, print_row, select_sets
from .sets import GRAPHS, VIEWS, load_set


def run_clusterless(options):
    print_heading(
        "Data without clusters", "data", "runs", "assessed as clustered", '"auto" above 1'
    )
    for name in [*TABLES, "graph with hubs"]:
        found = []
        for seed, (n, width) in product(
            range(options.seeds), [(200, 2), (300, 40), (500, 10), (1000, 4)]
        ):
            rng = np.random.default_rng([seed, n])
            kind, edges = (IDCRNClustering, CCGLMultiViewClustering)[rng.integers(2)], {}
            if name in TABLES:
                X = TABLES[name](rng, n, width)
            else:
                kind, edges = (
                    IDCRNClustering,
                    {"adjacency": generate_hub_graph(rng, n, 4 + width // 2)},
                )
                X = rng.normal(size=(n, width)) if rng.integers(2) else None
            model = kind(int(rng.integers(2, 7)), random_state=seed, device=options.device)
            said = assess_clusters(model, X, **edges, verbose=False).has_clusters
            found.append(
                [said, model.set_params(n_clusters="auto").fit(X, **edges).n_clusters_ > 1]
            )
        print_row(name, len(found), *np.sum(found, 0))


def run_assessment(options):
    columns = ["NMI", "has clusters", "stability", "null", "accuracy: sure half", "other half"]
    print_heading("assess_clusters and memberships, one seed", "data", *columns)
    results, stabilities, purities = [], [], []
    for name in select_sets(options, GRAPHS + VIEWS):
        X, edges, y = load_set(options, name, 0)
        model = build_default_estimator(X, y, 0, options).fit(X, **edges)
        found = assess_clusters(model, X, **edges, verbose=False)
        counts = contingency_matrix(model.labels_, y)
        stabilities += found.cluster_stability[found.sizes > 0].tolist()
        purities += (counts.max(1) / counts.sum(1)).tolist()
        right = linear_sum_assignment(counts, maximize=True)[1][model.labels_] == y
        by_certainty = right[np.argsort(-model.predict_membership(X, **edges).max(1))]
        halves = [100 * half.mean() for half in np.array_split(by_certainty, 2)]
        nmi = 100 * normalized_mutual_info_score(y, model.labels_)
        results.append([nmi, found.has_clusters, found.stability, found.null_stability, *halves])
        print_row(name, *results[-1])
    print_row("mean", *np.mean(results, 0))
    said = [result[1] for result in results if result[0] > 40]
    print(f"\nClusters were found in {sum(said)} of the {len(said)} sets with an NMI above 40.")
    print(f"Rank correlation of stability and purity: {spearmanr(stabilities, purities)[0]:.2f}")


def run_known_labels(options):
    """Five labels for each class, or half of a smaller class. Accuracy is on the other rows."""
    print_heading(
        "Known labels", "data", "logistic regression", "known_labels", "with a tenth wrong"
    )
    results = {}
    for name in select_sets(options, GRAPHS + VIEWS):
        runs = []
        for seed in range(options.seeds):
            X, edges, y = load_set(options, name, seed)
            members = [np.flatnonzero(y == label) for label in range(y.max() + 1)]
            known = np.concatenate([rows[: min(5, max(1, len(rows) // 2))] for rows in members])
            labels, rng = np.full(len(y), -1), np.random.default_rng(seed)
            labels[known] = y[known]
            wrong, flipped = labels.copy(), rng.permutation(known)[: round(len(known) / 10)]
            wrong[flipped] = (y[flipped] + rng.integers(1, len(members), len(flipped))) % len(
                members
            )
            model = build_default_estimator(X, y, seed, options)
            embedding = model.fit_transform(X, **edges)
            found = [LogisticRegression().fit(embedding[known], y[known]).predict(embedding)]
            found += [
                model.fit_predict(X, **edges, known_labels=given) for given in (labels, wrong)
            ]
            runs.append([100 * (classes == y)[labels < 0].mean() for classes in found])
        results[name] = np.mean(runs, 0)
        print_row(name, *results[name])
    print_row("mean", *np.mean(list(results.values()), 0))

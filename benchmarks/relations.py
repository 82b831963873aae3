"""Graphs with several kinds of edge."""

import re

import numpy as np
from sklearn.base import clone

from skdcr.metrics import clustering_accuracy

from .clusterless import generate_hub_graph
from .common import build_default_estimator, print_heading, print_row, time_call
from .sets import read_stored_matrix


def run_relations(options):
    print_heading(
        "Several relations",
        "data",
        "accuracy",
        "seconds",
        "weights",
        "with a random one",
        "best alone",
    )
    for name in ("acm_multi", "dblp_multi"):
        file, runs = np.load(options.data / "relations" / f"{name}.npz"), []
        for seed in range(options.seeds):
            rng = np.random.default_rng(seed)
            rows = rng.permutation(len(file["y"]))
            X, y = (
                read_stored_matrix(file, "X")[rows],
                np.unique(file["y"], return_inverse=True)[1][rows],
            )
            keys = sorted({key.split("_")[0] for key in file if re.match(r"A\d", key)})
            graphs = [read_stored_matrix(file, key)[rows][:, rows] for key in keys]
            model, seconds = time_call(
                build_default_estimator(X, y, seed, options).fit, X, adjacency=graphs
            )
            random = generate_hub_graph(rng, len(y), 20)
            noisy = build_default_estimator(X, y, seed, options).fit_predict(
                X, adjacency=[*graphs, random]
            )
            alone = [
                clustering_accuracy(y, clone(model).fit_predict(X, adjacency=graph))
                for graph in graphs
            ]
            runs.append(
                [
                    seconds,
                    *(100 * clustering_accuracy(y, c) for c in (model.labels_, noisy)),
                    *(100 * np.array(alone)),
                ]
            )
        seconds, plain, with_random, *alone = np.mean(runs, 0)
        print_row(name, plain, seconds, model.relation_weights_.round(2), with_random, max(alone))

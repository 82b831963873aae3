"""Tissue sections, text columns, and the time of each call from raw tables to a report."""

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

import skdcr
from skdcr.metrics import clustering_accuracy

from .baselines import cluster_as_banksy
from .common import build_default_estimator, print_heading, print_row, select_sets, time_call
from .sets import GRAPH_FAMILIES, load_set


def run_tissue(options):
    print_heading("Tissue: ARI", "data", "skdcr", "BANKSY, 6 neighbours", "BANKSY, 18 neighbours")
    results = []
    for name in select_sets(options, GRAPH_FAMILIES["tissue"]):
        runs, stored = [], np.load(options.data / "graph" / f"{name}.npz")["coords"]
        for seed in range(options.seeds):
            X, _, y = load_set(options, name, seed)
            # load_set shuffles with the same permutation.
            coordinates, k = stored[np.random.default_rng(seed).permutation(len(y))], y.max() + 1
            adata = anndata.AnnData(X, obsm={"spatial": coordinates})
            skdcr.cluster_anndata(adata, k, spatial_key="spatial", random_state=seed)
            others = [cluster_as_banksy(X, k, seed, coordinates, count) for count in (6, 18)]
            runs.append([adjusted_rand_score(y, found) for found in (adata.obs["skdcr"], *others)])
        results.append(np.mean(runs, 0))
        print_row(name, *results[-1])
    print_row("mean", *(f"{value:.3f}" for value in np.mean(results, 0)))


def _spell_documents(counts):
    """Each row of word counts as a string in which every word has its count."""
    counts = sp.csr_array(counts)
    words = np.array([f"w{column}" for column in range(counts.shape[1])], object)
    rows = np.split(np.arange(counts.nnz), counts.indptr[1:-1])
    repeats = np.ceil(counts.data).astype(int)
    return [" ".join(words[counts.indices[row]].repeat(repeats[row])) for row in rows]


def run_text(options):
    print_heading("Text: accuracy", "data", "a text column", "TfidfVectorizer first")
    for name in options.sets or ["tweets", "bbcsport", "3sources", "webkb_course"]:
        runs = []
        for seed in range(options.seeds):
            views, _, y = load_set(options, name, seed)
            texts, model = (
                _spell_documents(views.views[0]),
                build_default_estimator(views, y, seed, options),
            )
            inputs = pd.DataFrame({"text": texts}), TfidfVectorizer().fit_transform(texts)
            runs.append([100 * clustering_accuracy(y, model.fit_predict(X)) for X in inputs])
        print_row(name, *np.mean(runs, 0))


def _time_calls(row_count):
    rng = np.random.default_rng(0)
    truth = rng.integers(8, size=row_count)

    def draw_terms(owners):
        is_topical = rng.random(len(owners)) < 0.5
        return np.where(
            is_topical, truth[owners], rng.integers(8, size=len(owners))
        ) * 50 + rng.integers(50, size=len(owners))

    buyers = rng.integers(row_count, size=5 * row_count)
    orders = pd.DataFrame({"customer": buyers, "product": draw_terms(buyers)})
    customers = pd.DataFrame({"customer": np.arange(row_count), "age": rng.normal(5 * truth, 5)})
    table, seconds = time_call(
        skdcr.group_transactions, orders, "customer", "product", table=customers
    )
    yield "group_transactions, 5 for each row", seconds
    model, seconds = time_call(skdcr.IDCRNClustering(8, random_state=0).fit, table)
    yield "fit, a number and baskets", seconds
    yield "describe_clusters", time_call(skdcr.describe_clusters, model, table)[1]
    yield "compute_map", time_call(skdcr.compute_map, model)[1]
    yield "write_report", time_call(skdcr.write_report, model, table)[1]
    words = draw_terms(np.arange(row_count).repeat(12)).reshape(-1, 12).tolist()
    texts = pd.DataFrame({"text": [" ".join(f"w{word}" for word in row) for row in words]})
    yield "fit, 12 words of text", time_call(model.fit, texts)[1]
    graph = skdcr.Graph.from_edges(rng.integers(row_count, size=(5 * row_count, 2)), row_count)
    yield "split_directions, 5 edges for each row", time_call(graph.split_directions)[1]
    positions = rng.random((row_count, 2)) / 8 + truth[:, None] * [1 / 8, 0]
    counts = rng.poisson(0.3 + (np.arange(48) % 8 == truth[:, None])).astype(np.float32)
    adata = anndata.AnnData(counts, obsm={"spatial": positions})
    yield (
        "cluster_anndata, 48 genes",
        time_call(skdcr.cluster_anndata, adata, 8, spatial_key="spatial")[1],
    )


def run_jobs_speed(options):
    print_heading("Seconds", "call", "1,000 rows", "1,000,000 rows")
    list(_time_calls(1000))  # The first calls import modules.
    for (name, small), (_, large) in zip(_time_calls(1000), _time_calls(1_000_000), strict=True):
        print_row(name, small, large)

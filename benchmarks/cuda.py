"""The CUDA tests, and timings on generated data."""

import subprocess
import sys

import torch
from sklearn.metrics import adjusted_rand_score

from skdcr.datasets import make_attributed_graph, make_multiview
from skdcr.metrics import clustering_accuracy

from .common import build_default_estimator, limit_gpu_memory, print_heading, print_row, time_call
from .speed import generate_data, measure_median_seconds


def _generate_dblp_like():
    X, A, y = make_attributed_graph(
        4057, n_features=334, n_words=12, mean_degree=2, separation=5, random_state=0
    )
    return X, {"adjacency": A}, y


def _generate_hw_like():
    X, y = make_multiview(2000, n_clusters=10, n_features=(216, 76, 64, 6, 240, 47), random_state=0)
    return X, {}, y


def run_cuda(options):
    subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/backend/test_cuda.py"], check=True)
    print_heading(
        torch.cuda.get_device_name(),
        "data",
        "seconds",
        "GPU GB",
        "accuracy",
        "on CPU",
        "ARI with CPU",
    )
    cases = {
        "dblp-sized": _generate_dblp_like,
        "hw-sized": _generate_hw_like,
        "200,000 samples, 3 views": lambda: generate_data("views", 200_000),
        "200,000 nodes, text": lambda: generate_data("text", 200_000),
        "1,000,000 nodes": lambda: generate_data("graph", 1_000_000),
        "10,000,000 nodes": lambda: generate_data("graph", 10_000_000),
    }
    for name, make in cases.items():
        X, edges, y = make()
        model = build_default_estimator(X, y, 0, options, device="cuda")
        torch.cuda.reset_peak_memory_stats()
        seconds = (
            measure_median_seconds(model.fit, X, **edges)
            if len(y) < 10_000
            else time_call(model.fit, X, **edges)[1]
        )
        cells = [
            f"{seconds:.3f}",
            torch.cuda.max_memory_allocated() / 1e9,
            100 * clustering_accuracy(y, model.labels_),
        ]
        if len(y) <= 200_000:
            on_cpu = build_default_estimator(X, y, 0, options, device="cpu").fit_predict(X, **edges)
            cells += [
                100 * clustering_accuracy(y, on_cpu),
                adjusted_rand_score(on_cpu, model.labels_),
            ]
        print_row(name, *cells)
        if len(y) == 1_000_000:
            torch.cuda.reset_peak_memory_stats()
            with limit_gpu_memory(1e9):
                labels, seconds = time_call(model.fit_predict, X, **edges)
            peak = torch.cuda.max_memory_allocated() / 1e9
            print_row(
                f"{name}, streamed through 1 GB",
                seconds,
                peak,
                100 * clustering_accuracy(y, labels),
            )

"""Fits and predictions on a GPU that the data does or does not fit."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from skdcr import CCGLMultiViewClustering, IDCRNClustering
from skdcr._backend.device import lock_device, resolve_device
from skdcr.datasets import make_attributed_graph, make_multiview


def make_graph_data(n, **shape):
    X, A, _ = make_attributed_graph(n, mean_degree=40, random_state=0, **shape)
    return X, {"adjacency": A}


def make_view_data(n, n_features=(20, 15)):
    X = make_multiview(n, n_features=n_features, separation=5, random_state=0)[0]
    X.views[0][::7] = np.nan
    return X, {}


def make_similarities(n):
    X = make_multiview(n, separation=5, random_state=0)[0]
    return [kneighbors_graph(view, 10) for view in X], {}


def fit_both(model, X, edges, gpu):
    """Fit on the CPU and on the GPU, check that they agree, and return the GPU's."""
    on_cpu = clone(model).set_params(device="cpu", random_state=0).fit(X, **edges)
    with gpu:
        on_gpu = clone(on_cpu).set_params(device="cuda").fit(X, **edges)
    assert adjusted_rand_score(on_cpu.labels_, on_gpu.labels_) > 0.97
    assert_allclose(on_gpu.loss_curve_[:3], on_cpu.loss_curve_[:3], rtol=0.1)
    return on_gpu


def check_new_rows(model, X, edges, gpu):
    new = 1.1 * X if edges else [1.1 * view for view in X]
    gpu.calls.clear()
    with gpu:
        embedding = model.transform(new, **edges)
    assert gpu.calls["nan_to_num"]
    assert_allclose(embedding, model.set_params(device="cpu").transform(new, **edges), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "make"),
    [
        (IDCRNClustering(4), lambda: make_graph_data(3000, n_features=160)),
        (
            CCGLMultiViewClustering(
                4, n_neighbors=5, assign_labels="kmeans", metric_learning=False
            ),
            lambda: make_view_data(3000, (100, 60)),
        ),
    ],
    ids=["graph", "views"],
)
def test_data_larger_than_the_gpu_streams(make_gpu, model, make, monkeypatch):
    monkeypatch.setattr("skdcr._neighbors.index.EXACT_LIMIT", 1000)
    monkeypatch.setattr("skdcr._neighbors.index.CELL_SIZE", 100)
    X, edges = make()
    gpu = make_gpu(1.8e6)
    model = fit_both(model, X, edges, gpu)
    assert model._state.rows.features.nbytes > gpu.capacity
    for heavy_stage in ("nan_to_num", "max_pool2d_with_indices", "embedding_bag", "linalg_eigh"):
        assert gpu.calls[heavy_stage]
    assert gpu.used == 0
    check_new_rows(model, X, edges, gpu)


@pytest.mark.parametrize("capacity", [2.2e6, 1e9])
@pytest.mark.parametrize(
    ("model", "make"),
    [
        (IDCRNClustering("auto"), lambda: make_graph_data(1100)),
        (
            IDCRNClustering(4),
            lambda: make_graph_data(1100, n_features=900, n_words=20, separation=8),
        ),
        (CCGLMultiViewClustering(4), lambda: make_view_data(1100)),
        (CCGLMultiViewClustering(4, affinity="precomputed"), lambda: make_similarities(300)),
    ],
    ids=["auto", "text", "views", "precomputed"],
)
def test_any_gpu_gives_the_cpus_result(make_gpu, model, make, capacity):
    X, edges = make()
    gpu = make_gpu(capacity)
    model = fit_both(model, X, edges, gpu)
    # Training reaches the GPU only if everything fits there.
    assert bool(gpu.calls["_fused_adam_"]) == (capacity == 1e9)
    if getattr(model, "affinity", None) != "precomputed":
        check_new_rows(model, X, edges, gpu)


@pytest.mark.parametrize(
    ("model", "make"),
    [
        (IDCRNClustering.paper(4, max_iter=3, pretrain_iter=(3, 3)), lambda: make_graph_data(200)),
        (CCGLMultiViewClustering.paper(4, max_iter=3), lambda: make_view_data(200)),
    ],
    ids=["graph", "views"],
)
def test_the_papers_networks_must_fit(make_gpu, model, make):
    X, edges = make()
    fit_both(model, X, edges, make_gpu(1e9))
    with make_gpu(5e6) as gpu, pytest.raises(MemoryError, match=r"on cuda:0\. Use the default"):
        clone(model).fit(X, **edges)
    assert gpu.peak == 0


def test_the_selected_gpu_is_used(make_gpu, monkeypatch):
    make_gpu(1e9)
    monkeypatch.setattr("torch.cuda.current_device", lambda: 1)
    assert str(resolve_device("cuda")) == str(resolve_device("auto")) == "cuda:1"


def test_deterministic_algorithms(make_gpu):
    torch.use_deterministic_algorithms(True)
    try:
        fit_both(
            IDCRNClustering(4, max_iter=3),
            *make_graph_data(300, n_features=900, n_words=20, separation=8),
            make_gpu(1e9),
        )
    finally:
        torch.use_deterministic_algorithms(False)


def test_cuda_fits_are_serialized_across_threads(make_gpu):
    make_gpu(1e9)
    inside, counts = [], []

    def run_fit(_):
        with lock_device(torch.device("cuda", 0)):
            inside.append(1)
            time.sleep(0.02)
            counts.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run_fit, range(3)))
    assert counts == [1, 1, 1]


def test_a_prediction_on_the_cpu_leaves_cuda_alone(monkeypatch):
    X, _ = make_graph_data(1100)
    model = IDCRNClustering(4, max_iter=0, device="cpu").fit(X[:200])
    monkeypatch.setattr("torch.cuda.is_available", pytest.fail)
    assert len(model.predict(X)) == 1100


def test_labels_batches_relations_and_outliers_on_the_gpu(make_gpu):
    X, A, y = make_attributed_graph(300, separation=5, random_state=0)
    rows = np.arange(300)
    extras = {"known_labels": np.where(rows < 20, y, -1), "batches": rows % 2}
    for model, edges in (
        (IDCRNClustering(4, max_iter=2), {"adjacency": [A, A @ A]}),
        (CCGLMultiViewClustering(4, max_iter=2), {}),
    ):
        fit_both(model, [X, X[:, :9] + 1], edges | extras, make_gpu(1e9))
    model = fit_both(IDCRNClustering(4, max_iter=2), X, {}, gpu := make_gpu(1e9))
    with gpu:
        scores = model.outlier_score(np.tile(2 * X, (4, 1)))
    assert_allclose(scores[:300], model.outlier_score(2 * X), rtol=1e-4)
    fit_both(IDCRNClustering(4, max_iter=2), None, {"adjacency": A}, make_gpu(1e9))


def test_torchs_memory_fraction_is_respected(make_gpu):
    gpu = make_gpu(2.2e6, share=0.001)
    fit_both(IDCRNClustering(4), *make_graph_data(1100), gpu)
    assert gpu.calls["topk"] and not gpu.calls["_fused_adam_"]


def test_data_larger_than_the_host_is_refused(make_gpu):
    X = np.broadcast_to(np.float32(1), (10**6, 1))
    with make_gpu(1e9) as gpu, pytest.raises(MemoryError, match="available on cpu"):
        IDCRNClustering(4, n_neighbors=10**6).fit(X)
    assert gpu.peak == 0


def test_a_full_gpu_is_not_used(make_gpu):
    gpu = make_gpu(1e5)
    fit_both(IDCRNClustering(4), *make_graph_data(300), gpu)
    assert gpu.peak == 0


def test_views_are_serialized_on_the_gpu(make_gpu):
    gpu = make_gpu(2.2e6)
    fit_both(CCGLMultiViewClustering(4, n_jobs=2), *make_view_data(600), gpu)
    # The simulation sees only this thread, where a view's hashes must have been computed.
    assert gpu.calls["nan_to_num"]


def test_answers_weights_sizes_and_alternatives_on_the_gpu(make_gpu):
    X, _ = make_view_data(240)
    other = make_multiview(240, separation=12, random_state=1)[0].views[0]
    guidance = {"row_weight": 1 + np.arange(240) % 3, "cannot_link": [(1, 2)]}
    model = CCGLMultiViewClustering(4, min_cluster_size=50, max_iter=1)
    with make_gpu(1e9):
        model.set_params(device="cuda", random_state=0).fit([X.views[1], other], **guidance)
    assert np.bincount(model.labels_).min() >= 50 and len(model.alternatives_) > 1


@pytest.mark.parametrize(
    ("builds", "expected"),
    [(["sm_90a"], "cuda"), (["compute_80"], "cuda"), (["sm_86", "sm_100", "compute_120"], "cpu")],
)
def test_auto_takes_the_cpu_if_torch_has_no_code_for_the_gpu(
    make_gpu, builds, expected, monkeypatch
):
    make_gpu(1e9)
    monkeypatch.setattr("torch.cuda.get_arch_list", lambda: builds)
    assert resolve_device("auto").type == expected

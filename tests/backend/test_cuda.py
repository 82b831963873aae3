import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from benchmarks.common import limit_gpu_memory
from skdcr import CCGLMultiViewClustering, DCRNClustering, DFCNClustering, IDCRNClustering
from skdcr.datasets import make_attributed_graph, make_multiview

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SHORT = {"max_iter": 10, "pretrain_iter": (20, 20)}
MODELS = [
    IDCRNClustering(4),
    IDCRNClustering("auto"),
    IDCRNClustering.paper(4, **SHORT),
    DCRNClustering.paper(4, **SHORT),
    DFCNClustering.paper(4, **SHORT),
    CCGLMultiViewClustering(4),
    CCGLMultiViewClustering("auto", n_jobs=2),
    CCGLMultiViewClustering.paper(4, max_iter=5),
]


def make_data(model, n=1100):
    if isinstance(model, CCGLMultiViewClustering):
        X = make_multiview(n, separation=4.5, random_state=0)[0]
        X.views[0][:50] = np.nan
        return X, {}
    X, A, _ = make_attributed_graph(
        n, n_features=800, n_words=30, separation=8, homophily=0.8, random_state=0
    )
    return X, {"adjacency": A}


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_cuda_agrees_with_cpu(model):
    X, edges = make_data(model)
    state = torch.cuda.get_rng_state()
    on_cpu, on_cuda = (
        clone(model).set_params(device=d, random_state=0).fit(X, **edges) for d in ("cpu", "cuda:0")
    )
    assert torch.equal(state, torch.cuda.get_rng_state())
    assert adjusted_rand_score(on_cpu.labels_, on_cuda.labels_) > 0.95
    # A replayed step that read stale tensors would show in the loss.
    assert_allclose(on_cuda.loss_curve_[:10], on_cpu.loss_curve_[:10], rtol=0.15)
    assert_array_equal(on_cuda.predict(X, **edges), on_cuda.labels_)
    assert b"torch" not in pickle.dumps(on_cuda)
    new = [view + 0.1 for view in X] if not edges else 2 * X
    assert_allclose(
        on_cuda.transform(new, **edges),
        on_cuda.set_params(device="cpu").transform(new, **edges),
        atol=1e-5,
    )


@pytest.mark.parametrize("kind", [IDCRNClustering, CCGLMultiViewClustering])
def test_large_fits_repeat(kind):
    model = kind(4, device=torch.device("cuda"), random_state=0)
    X, edges = make_data(model, 30_000)
    assert adjusted_rand_score(model.fit_predict(X, **edges), model.fit_predict(X, **edges)) > 0.999


@pytest.mark.parametrize("kind", [IDCRNClustering, CCGLMultiViewClustering])
def test_data_larger_than_the_gpu_streams(kind):
    model = kind(4, device="cuda", random_state=0)
    X, edges = make_data(model, 200_000)
    resident = model.fit_predict(X, **edges)
    with limit_gpu_memory(300e6):
        assert adjusted_rand_score(resident, model.fit_predict(X, **edges)) > 0.95
        assert_array_equal(model.predict(X, **edges), model.labels_)


def test_tensors_on_the_device():
    X, A, _ = make_attributed_graph(300, random_state=0)
    model = IDCRNClustering(4, random_state=0)
    tensors = torch.tensor(X).cuda(), torch.tensor(A.toarray()).cuda().to_sparse()
    assert_array_equal(
        model.fit_predict(tensors[0], adjacency=tensors[1]), model.fit_predict(X, adjacency=A)
    )


def test_repeated_fits_hold_no_memory():
    model = IDCRNClustering(4, max_iter=3)
    X, edges = make_data(model)
    held = []
    for _ in range(40):
        model.fit(X, **edges)
        held.append(torch.cuda.memory_reserved())
    assert held[-1] - held[4] < 100e6

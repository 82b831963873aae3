import os
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import sklearn
import torch

from benchmarks.sets import load_set
from skdcr import CCGLMultiViewClustering, IDCRNClustering
from skdcr._backend.random import Random
from skdcr.datasets import make_attributed_graph, make_multiview


def pytest_configure():
    # The tests' fits are small, so two processes of one thread are quicker than one of two.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared_data():
    path = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the benchmark data is not beside the checkout")
    return path


@pytest.fixture(scope="session")
def graph_data():
    """Features that are weak alone, so that a lost or misaligned graph shows in the result."""
    return make_attributed_graph(
        400, n_features=200, n_words=15, separation=4, homophily=0.8, random_state=0
    )


@pytest.fixture(scope="session")
def view_data():
    return make_multiview(240, random_state=0)


@pytest.fixture(scope="session")
def benchmark_set(shared_data):
    """Loads (X, fit keywords, y) by name, shuffled by a seed unless that is None."""
    return lambda name, seed=0: load_set(SimpleNamespace(data=shared_data), name, seed)


@pytest.fixture(params=[False, True], ids=["unrouted", "routed"])
def keyword(request):
    """The name under which a Pipeline takes the graph."""
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield "adjacency" if request.param else "idcrnclustering__adjacency"


@pytest.fixture(params=[IDCRNClustering, CCGLMultiViewClustering], ids=["IDCRN", "CCGL"])
def make_estimator(request):
    """Each estimator's constructor, with a fixed seed."""
    return partial(request.param, random_state=0)


@pytest.fixture(params=range(3))
def random(request):
    return Random(request.param, torch.device("cpu"))


@pytest.fixture(params=["whole", "in blocks"])
def any_size(request, monkeypatch):
    """Sends small matrices down the path of large ones too."""
    if request.param == "in blocks":
        for module in ("memory", "sparse"):
            monkeypatch.setattr(f"skdcr._backend.{module}.LARGE_BYTES", 1)
            monkeypatch.setattr(f"skdcr._backend.{module}.choose_block_length", lambda *_: 11)

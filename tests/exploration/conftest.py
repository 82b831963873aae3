from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp

from skdcr import CCGLMultiViewClustering, IDCRNClustering
from tests.generators import sample_blobs


@pytest.fixture(scope="session")
def crossed():
    """Two independent partitions, each with a table and a graph of its own."""
    rng, row_count = np.random.default_rng(0), 600
    truths = rng.integers(3, size=(2, row_count))

    def sample_graph(labels):
        rates = np.where(labels[:, None] == labels, 0.06, 0.002)
        upper = sp.csr_array(np.triu(rng.random(rates.shape) < rates, 1).astype(float))
        return upper + upper.T

    tables = [sample_blobs(rng, labels, 5, 9) for labels in truths]
    return SimpleNamespace(truths=truths, tables=tables, graphs=list(map(sample_graph, truths)))


@pytest.fixture(scope="session", params=[IDCRNClustering, CCGLMultiViewClustering])
def nested(request):
    """A model of 4 groups. Each has 2 parts, and groups 0 and 1 are near, as are 2 and 3."""
    rng = np.random.default_rng(0)
    parts = rng.permutation(np.arange(640) % 8)
    X = rng.normal(size=(640, 8))
    X[:, 0] += 40 * (parts // 4)
    X[np.arange(640), 1 + parts // 4] += 22 * (parts // 2 % 2)
    X[np.arange(640), 3 + parts // 2] += 10 * (parts % 2)
    model = request.param(4, preprocessing=None, metric_learning=False, random_state=0)
    return SimpleNamespace(model=model.fit(X[:480]), X=X, parts=parts, fitted_count=480)

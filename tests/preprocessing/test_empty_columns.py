"""Empty columns, as hashed text has them, cost nothing."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from skdcr._backend.memory import HOST
from skdcr._backend.tables import Table
from skdcr.datasets import make_attributed_graph

COUNTS = make_attributed_graph(200, n_features=900, n_words=30, separation=12, random_state=0)[0]


def spread_columns(matrix, width):
    columns = np.sort(np.random.default_rng(0).choice(width, matrix.shape[1], replace=False))
    return sp.csr_array((matrix.data, columns[matrix.indices], matrix.indptr), (200, width))


@pytest.mark.parametrize("width", [2**20, 2**30])
def test_empty_columns_change_neither_the_result_nor_the_size(make_estimator, width):
    expected, hashed = make_estimator(4).fit(COUNTS), spread_columns(COUNTS, width)
    model = make_estimator(4).fit(hashed)
    assert_array_equal(model.embedding_, expected.embedding_)
    assert_array_equal(model.predict(2 * hashed), expected.predict(2 * COUNTS))
    assert len(pickle.dumps(model)) < 1.05 * len(pickle.dumps(expected))


@pytest.mark.parametrize("width", [900, 10**6])
def test_other_columns_are_summed_into_the_first(width):
    matrix = spread_columns(-COUNTS, width)
    columns = np.unique(matrix.indices)[::2]
    kept = matrix[:, columns].toarray()
    table = Table(matrix, True, HOST, columns).pattern.to_scipy().toarray()
    assert_allclose(table, np.c_[abs(matrix).sum(1) - abs(kept).sum(1), kept])

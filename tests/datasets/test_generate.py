import numpy as np
import pytest

from skdcr.datasets import make_attributed_graph, make_multiview


def test_the_graph_has_the_asked_shape():
    X, A, y = make_attributed_graph(
        5000, n_clusters=2, weights=[4, 1], homophily=0.5, random_state=0
    )
    assert np.bincount(y).tolist() == [4000, 1000] and 0.7 < (y[:500] == 0).mean() < 0.9
    assert not (A != A.T).nnz and not A.diagonal().any() and set(A.data) == {1}
    assert A.nnz / 5000 == pytest.approx(10, abs=0.1)
    rows, columns = A.nonzero()
    assert (y[rows] == y[columns]).mean() == pytest.approx(0.5 + 0.5 * 0.68, abs=0.01)
    assert np.linalg.norm(X[y == 0].mean(0) - X[y == 1].mean(0)) == pytest.approx(2.5, abs=0.15)
    assert (make_attributed_graph(50, n_words=7)[0].sum(1) == 7).all()


def test_seeds_decide():
    first, again, other = (make_multiview(50, random_state=seed)[0].views[2] for seed in (0, 0, 1))
    assert first.shape == (50, 10) and (first == again).all() and (first != other).any()

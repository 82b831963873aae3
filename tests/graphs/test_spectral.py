import pytest
import torch
from numpy.polynomial.chebyshev import Chebyshev
from numpy.testing import assert_allclose
from torch.testing import assert_close

from skdcr._backend.sparse import Sparse
from skdcr._graphs.spectral import _apply_chebyshev_filter, compute_graph_spectrum
from skdcr.datasets import make_attributed_graph
from tests.tensors import (
    CPU,
    to_dense,
)


def test_spectrum_of_a_disconnected_graph(random, monkeypatch):
    monkeypatch.setattr("skdcr._backend.sparse.LARGE_BYTES", 1)
    A = make_attributed_graph(200, homophily=1, random_state=0)[1]
    graph = Sparse.from_scipy(A, CPU)
    values, vectors = compute_graph_spectrum(graph, 5, 0.0, random)
    normalized = to_dense(graph.normalize_symmetrically())
    assert_close(values, torch.linalg.eigvalsh(normalized).flip(0)[:5], atol=1e-3, rtol=0)
    assert_close(normalized @ vectors[:, :4], vectors[:, :4], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("cutoff", "degree"), [(0.0, 6), (0.96, 10)])
def test_the_filter_is_a_chebyshev_polynomial(cutoff, degree):
    values = torch.linspace(-1, 1, 21).double()
    filtered = _apply_chebyshev_filter(
        Sparse.from_diagonal(values), torch.ones(21, 1).double(), cutoff
    )
    assert_allclose(
        filtered[:, 0], Chebyshev.basis(degree, [-1, cutoff])(values.numpy()), atol=1e-9
    )

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize
from torch.testing import assert_close

from skdcr._backend.sparse import Sparse, SparseSum
from skdcr._graphs.diffusion import (
    diffuse_columns,
    diffuse_directions,
    fill_from_neighbors,
    solve_pagerank,
)
from skdcr._pipeline.given_graph import mix_walks
from tests.tensors import (
    CPU,
    POINTS,
    A,
    X,
    make_sparse,
    to_dense,
)


def test_diffusion_is_the_pagerank_matrix(random, any_size, monkeypatch):
    walk, x = (
        make_sparse(random).add_self_loops().normalize_row_sums(),
        random.normal(30, 3).requires_grad_(),
    )
    ours = solve_pagerank(walk, x, 0.2, 1e-7)
    plain = 0.2 * torch.linalg.inv(torch.eye(30) - 0.8 * to_dense(walk)) @ x
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(z.square().sum(), x) for z in (ours, plain)))
    wide = x.detach().repeat(1, 30)
    monkeypatch.setattr("skdcr._graphs.diffusion.TOLERANCE", 1e-7)
    halves = SparseSum.from_terms(walk * 0.25, walk * 0.75)
    assert 1e-4 < diffuse_columns(halves, wide, 0.2).dist(plain.repeat(1, 30)) / wide.norm() < 0.05
    monkeypatch.setattr("skdcr._graphs.diffusion.CONVERGENCE_TOLERANCE", 0)
    assert_close(diffuse_columns(halves, wide, 0.2), plain.repeat(1, 30))
    assert torch.equal(wide[:, :3], x)


@pytest.mark.parametrize("share", [0.7, 1])
def test_mix_walks_matches_dense(random, share):
    graph, similar = make_sparse(random), make_sparse(random)
    similar = similar.select(similar.rows > 3)
    degrees = to_dense(graph).sum(1) + 1
    by_edges = to_dense(graph) * (degrees.mean() / degrees) ** 0.25 + torch.eye(30)
    plain = share * torch.nn.functional.normalize(by_edges, p=1) + (
        1 - share
    ) * torch.nn.functional.normalize(to_dense(similar), p=1)
    assert_close(
        to_dense(mix_walks(graph, similar, share).merge_terms()),
        torch.nn.functional.normalize(plain, p=1),
    )


def test_gaps_fill_along_a_path():
    path = Sparse.from_scipy(sp.diags_array([np.ones(3)] * 2, offsets=[-1, 1], format="csr"), CPU)
    known = torch.tensor([True, False, False, True])
    filled = fill_from_neighbors(path, torch.tensor([[0.0], [9], [9], [3]]), known, 30)
    assert_close(filled[:, 0], torch.arange(4.0))


def test_directions_are_rescaled_after_every_step():
    walk, start = normalize(A + sp.eye_array(200), "l1"), normalize(X)
    expected = start
    for _ in range(3):  # 0.5 ** 3 is the first power under the tolerance
        expected = normalize((walk @ expected + start) / 2)
    found = diffuse_directions(SparseSum.from_terms(Sparse.from_scipy(walk, CPU)), POINTS, 0.5)
    assert_allclose(found, expected, atol=1e-5)

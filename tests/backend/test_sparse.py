import numpy as np
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from skdcr._backend.kmeans import (
    run_lloyd,
)
from skdcr._backend.linalg import (
    compute_eigenpairs,
    compute_paired_distances,
    orthonormalize_columns,
    project_and_normalize,
)
from skdcr._backend.sparse import Sparse, group_means
from skdcr.datasets import make_attributed_graph
from tests.tensors import (
    POINTS,
    make_sparse,
    to_dense,
)


def test_sparse_operations_match_dense(random, any_size):
    a, b, order = make_sparse(random), make_sparse(random), random.permutation(30)
    assert_close(to_dense(a + b * 2), to_dense(a) + 2 * to_dense(b))
    assert_close(to_dense(a.T), to_dense(a).T)
    assert_close(to_dense(a.select(a.values > 0.5)), to_dense(a) * (to_dense(a) > 0.5))
    left, right = random.normal(2, 30)
    assert_close(to_dense(a.scale_entries(left, right)), left[:, None] * to_dense(a) * right)
    assert_close(to_dense(a.take_rows(order[:9])), to_dense(a)[order[:9]])
    assert_close(to_dense(a.renumber_nodes(order))[order][:, order], to_dense(a))
    assert_close(to_dense(a.normalize_row_sums()), normalize(to_dense(a), p=1))


def test_sparse_product_and_gradient(random, any_size):
    a, x = make_sparse(random, 20, 30), random.normal(30, 4).requires_grad_()
    ours, plain = (a @ x).square().sum(), (to_dense(a) @ x).square().sum()
    assert_close(ours, plain)
    assert_close(torch.autograd.grad(ours, x), torch.autograd.grad(plain, x))


def test_a_group_of_one_row_is_its_own_mean():
    points = torch.tensor([[0.0], [2.0], [9.0]])
    assert group_means(points, torch.tensor([0, 0, 2]), 3)[0].tolist() == [[1], [0], [9]]
    assert run_lloyd(points, torch.tensor([[[0.0], [8.0]]]), 1).tolist() == [[[1], [9]]]


def test_a_subgraph(random):
    A, nodes = make_attributed_graph(60, random_state=0)[1], random.sample(60, 25)
    part = Sparse.from_scipy(A, random.device).extract_subgraph(nodes).to_scipy()
    assert np.array_equal(part.toarray(), A.toarray()[np.ix_(nodes, nodes)])


def test_small_decompositions(random):
    columns = random.normal(50, 4) * torch.tensor([1, 10, 1e3, 0.01])
    basis = orthonormalize_columns(columns)
    assert_close(basis.T @ basis, torch.eye(4))
    assert_close(basis @ (basis.T @ columns), columns, atol=1e-3, rtol=1e-4)
    values, vectors = compute_eigenpairs(POINTS.T @ POINTS)
    assert_close(vectors * values @ vectors.T, POINTS.T @ POINTS, atol=1e-3, rtol=1e-4)
    assert (values.diff() < 0).all() and (vectors.amax(0) > -vectors.amin(0)).all()
    weight, bias = random.normal(6, 3), random.normal(3)
    expected = torch.nn.functional.normalize(POINTS @ weight + bias)
    assert_close(project_and_normalize(POINTS, weight, bias), expected)
    first, second = random.integers(200, 2, 30)
    assert_close(
        compute_paired_distances(POINTS, first, second),
        (POINTS[first] - POINTS[second]).square().sum(1),
    )

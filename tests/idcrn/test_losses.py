"""Each linear-cost form against the paper's dense formula, in value and gradient."""

import pytest
import scipy.sparse as sp
import torch
from torch.nn.functional import cosine_similarity, kl_div, normalize, one_hot
from torch.testing import assert_close

from skdcr._backend.sparse import Sparse
from skdcr._idcrn import losses
from skdcr._idcrn.dfcn_encoder import apply_global_fusion

N, D, K = 25, 6, 3
CPU = torch.device("cpu")


class Case:
    def __init__(self, seed):
        generator = torch.Generator().manual_seed(seed)
        self.first, self.second = (
            torch.randn(N, D, generator=generator, dtype=torch.float64, requires_grad=True)
            for _ in range(2)
        )
        self.labels = torch.randperm(N, generator=generator) % K
        self.members = one_hot(self.labels, K).double()
        self.sure = torch.rand(N, generator=generator) < 0.6
        edges = torch.rand(N, N, generator=generator) < 0.1
        self.looped = (edges | edges.T | torch.eye(N, dtype=bool)).double()

    def agree(self, ours, plain):
        assert_close(ours, plain)
        inputs = (self.first, self.second)
        assert_close(
            *(
                torch.autograd.grad(x, inputs, retain_graph=True, materialize_grads=True)
                for x in (ours, plain)
            )
        )


def as_sparse(matrix):
    return Sparse.from_scipy(sp.csr_array(matrix.numpy()), CPU, torch.float64)


@pytest.fixture(params=range(4))
def case(request):
    return Case(request.param)


@pytest.mark.parametrize("with_edges", [True, False])
def test_affinity_recovery(case, with_edges):
    start = case.looped if with_edges else torch.eye(N).double()
    target = torch.where(case.sure[:, None] & case.sure, case.labels[:, None] == case.labels, start)
    plain = (cosine_similarity(case.first[:, None], case.second, dim=2) - target).square().mean()
    confident = case.members * case.sure[:, None]
    pattern = as_sparse(start) if with_edges else None
    case.agree(
        losses.compute_affinity_loss(
            normalize(case.first), normalize(case.second), confident, pattern
        ),
        plain,
    )


def test_sample_decorrelation(case):
    correlation = cosine_similarity(case.first[:, None], case.second, dim=2)
    plain = (correlation.diag() - 1).square().mean() + correlation[
        ~torch.eye(N, dtype=bool)
    ].square().mean()
    case.agree(losses.sample_decorrelation(normalize(case.first), normalize(case.second)), plain)


def test_redundancy(case):
    first, second = (
        torch.stack([z[case.labels == c].mean(0) for c in range(K)], 1)
        for z in (case.first, case.second)
    )
    plain = (cosine_similarity(first[:, None], second, dim=2) - torch.eye(D)).square().mean()
    case.agree(losses.compute_redundancy_loss(case.first, case.second, case.members), plain)


def test_propagation(case):
    p, q = case.first.softmax(1), case.second.softmax(1)
    middle = (p + q) / 2
    plain = ((p * (p / middle).log()).mean() + (q * (q / middle).log()).mean()) / 2
    case.agree(losses.compute_propagation_loss(case.first, case.second), plain)
    huge = losses.compute_propagation_loss(1e6 * case.first.float(), 1e6 * case.second.float())
    assert huge.isfinite() and torch.autograd.grad(huge, case.first)[0].isfinite().all()


def test_alignment(case):
    centers = case.first[:K] + 0.3
    q = [
        normalize(1 / (1 + (z[:, None] - centers).square().sum(2)), p=1)
        for z in (case.first, case.second)
    ]
    target = normalize(q[0].square() / q[0].sum(0), p=1).detach()
    plain = kl_div((q[0].log() + q[1].log()) / 2, target, reduction="batchmean")
    case.agree(
        losses.compute_alignment_loss(torch.stack([case.first, case.second]), centers), plain
    )


def test_structure_reconstruction_at_full_sampling(case):
    target = normalize(case.looped, p=1)
    graph = as_sparse(target)
    plain = (sum((z @ z.T).sigmoid() for z in (case.first, case.second)) - target).square().mean()
    ours = losses.compute_structure_loss(
        [case.first, case.second], graph, torch.arange(graph.nnz), torch.arange(N)
    )
    case.agree(ours, plain)


def test_global_fusion_at_full_sampling(case):
    z = case.first
    case.agree(
        (apply_global_fusion(z, torch.arange(N)) * case.second).sum(),
        ((z @ z.T).softmax(1) @ z * case.second).sum(),
    )

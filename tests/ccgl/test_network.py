"""The sparse network against torch's dense layers and the plain formulas."""

import pytest
import scipy.sparse as sp
import torch
from torch.nn.functional import conv2d, cosine_similarity, cross_entropy
from torch.testing import assert_close

from skdcr._backend.sparse import Sparse
from skdcr._ccgl.image import as_graph, build_image, encode_in_blocks
from skdcr._ccgl.losses import Contrast, compute_view_weights
from skdcr._ccgl.network import Autoencoder
from skdcr._ccgl.ordering import learn_order
from skdcr._ccgl.sites import DenseSites, SparseSites
from skdcr._pipeline.view_graphs import overlay_graphs

N = 12
EVERYWHERE = torch.ones(N, N, dtype=bool)


def build_sparse_sites(mask):
    return SparseSites(*mask.nonzero().T.contiguous(), N)


@pytest.fixture(params=["dense", "every site", "some sites"])
def layout(request, random):
    if request.param == "dense":
        return DenseSites(N), EVERYWHERE
    mask = (
        EVERYWHERE
        if request.param == "every site"
        else (random.uniform(N, N) < 0.4).fill_diagonal_(True)
    )
    return build_sparse_sites(mask), mask


def assert_values_and_gradients_match(ours, plain, inputs):
    assert_close(ours, plain, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(x.square().sum(), inputs) for x in (ours, plain))
    assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_convolution_equals_conv2d(layout, random):
    sites, mask = layout
    layer, image = torch.nn.Conv2d(3, 2, 3, padding=1), random.normal(3, N, N).requires_grad_()
    ours = sites.convolve(image[:, mask].T, layer.weight, layer.bias)
    assert_values_and_gradients_match(
        ours, layer(image * mask)[:, mask].T, (image, layer.weight, layer.bias)
    )


def test_contrast_equals_infonce_at_full_sampling(layout, random):
    sites, mask = layout
    graphs, guess = random.uniform(2, N, N) * mask, random.uniform(2, N, N).requires_grad_()
    ours = Contrast(sites, graphs[:, mask].T, torch.arange(N), 0.5, None)(guess[:, mask].T)
    cosines = cosine_similarity((guess * mask)[:, :, None], graphs[:, None], dim=3)
    assert_values_and_gradients_match(
        ours, sum(cross_entropy(view / 0.5, torch.arange(N)) for view in cosines), guess
    )


def test_one_cluster_has_no_negatives(random):
    graphs = random.uniform(N * N, 2)
    assert (
        Contrast(DenseSites(N), graphs, torch.arange(N), 1.0, torch.zeros(N))(graphs.flip(0)) == 0
    )


def test_view_weights_fall_with_distance():
    weights = compute_view_weights(
        torch.tensor([1.0, 9.0], requires_grad=True), torch.ones(2), -1.0
    )
    assert_close(weights, torch.tensor([0.75, 0.25]))
    assert not weights.requires_grad


@pytest.mark.parametrize("band", [0, 2, None])
def test_the_consensus_in_blocks_equals_the_dense_one(random, band, monkeypatch):
    directed = (random.uniform(2, N, N) * (random.uniform(2, N, N) < 0.1)) * (1 - torch.eye(N))
    graphs = [Sparse.from_scipy(sp.csr_array(graph.numpy()), random.device) for graph in directed]
    network, order = Autoencoder(torch.ones(2) / 2, random), random.permutation(N)
    channels = (directed + directed.mT)[:, order][:, :, order] / 2
    offsets = (torch.arange(N) - torch.arange(N)[:, None]).abs()
    mask = channels.any(0) | (offsets <= (N if band is None else band))
    plain = channels
    for kernel, bias in (layer.parameters() for layer in network.encoder):
        kernel.data += 0.2 * random.uniform(*kernel.shape)
        plain = conv2d(plain, kernel, bias, padding=1).relu().detach() * mask

    monkeypatch.setattr(
        Sparse, "iterate_row_blocks", lambda *_: [slice(0, 5), slice(5, 6), slice(6, N)]
    )
    image = build_image(overlay_graphs(graphs), order, band)
    with torch.no_grad():
        graph = as_graph(image, encode_in_blocks(network, image))
    expected = ((plain + plain.mT)[0] / 2).fill_diagonal_(0)
    assert_close(torch.tensor(graph.to_scipy().toarray()), expected)


def test_the_learned_order_puts_alike_rows_together(random):
    points = random.uniform(2000, 2)
    clusters = (points[:, 0] > 0.3).long()
    order = learn_order(points, clusters, random)
    assert sorted(order.tolist()) == list(range(2000))
    assert (clusters[order].diff() >= 0).all()
    assert (
        points[order].diff(dim=0).norm(dim=1).mean() < 0.12 * points.diff(dim=0).norm(dim=1).mean()
    )

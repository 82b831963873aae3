import numpy as np
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics.pairwise import cosine_similarity
from torch.testing import assert_close

from skdcr._backend.sparse import Sparse
from skdcr._idcrn.dfcn_encoder import build_softmax_neighbors, drop_dissimilar_edges
from skdcr._idcrn.losses import compute_edge_loss
from tests.tensors import (
    CPU,
    POINTS,
    X,
    find_nearest,
)


def test_equation_2_is_a_softmax_of_cosines():
    linked = find_nearest(X).to_scipy().toarray() + np.eye(200)
    expected = softmax(np.where(linked, cosine_similarity(X), -np.inf), axis=1)
    assert_allclose(
        build_softmax_neighbors(find_nearest(X), POINTS).to_scipy().toarray(), expected, atol=1e-6
    )


def test_dcrn_drops_the_edges_between_the_least_similar(random):
    cosines, complete = (
        cosine_similarity(X),
        Sparse.from_scipy(sp.csr_array(np.ones((200, 200))), CPU),
    )
    cutoffs = np.sort(cosines)[:, 19]
    margins = cosines - np.minimum.outer(cutoffs, cutoffs)
    kept = drop_dissimilar_edges(complete, POINTS, random).to_scipy().toarray() > 0
    assert kept[margins > 1e-5].all() and not kept[margins < -1e-5].any()
    assert 0.03 < 1 - kept.mean() < 0.1


def test_edge_agreement(random):
    first, second = torch.nn.functional.normalize(random.normal(2, 9, 3), dim=2)
    assert_close(
        compute_edge_loss(first, second), 1 - torch.cosine_similarity(first, second).mean()
    )

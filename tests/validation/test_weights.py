import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose

from skdcr._validation.weights import prune_and_clip_weights


def test_pruning_keeps_strong_edges_and_clips_the_heaviest():
    upper = np.triu(np.random.default_rng(0).random((100, 100)), 1)
    dense = upper + upper.T
    kept = dense >= np.sort(dense, 1)[:, -10:-9]
    expected = dense * (kept | kept.T)
    expected = np.minimum(expected, np.sort(np.triu(expected).ravel())[-6])
    assert_allclose(prune_and_clip_weights(sp.csr_array(dense)).toarray(), expected)

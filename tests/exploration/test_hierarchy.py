import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn.base import clone

from skdcr import IDCRNClustering, plot
from skdcr._partition.hierarchy import _merge_by_ward
from tests.generators import assert_same_partition


def test_levels_recover_the_nested_groups_for_new_rows_too(nested):
    model, count = nested.model, nested.fitted_count
    assert_array_equal(model.cut_tree(4), model.labels_)
    for n_clusters in (1, 2, 4, 8):
        truth, labels = nested.parts // (8 // n_clusters), model.cut_tree(n_clusters, nested.X)
        assert_array_equal(labels[:count], model.cut_tree(n_clusters))
        assert_same_partition(truth, labels, 0.97)


def test_every_level_is_nested_and_equals_scipys_cut(nested):
    model, coarser = nested.model, np.zeros(nested.fitted_count, int)
    assert hierarchy.is_valid_linkage(model.linkage_) and hierarchy.is_monotonic(model.linkage_)
    assert len(model.linkage_) + 1 >= 8 * model.n_clusters_
    for n_clusters in range(1, len(model.linkage_) + 2):
        labels = model.cut_tree(n_clusters)
        expected = hierarchy.fcluster(model.linkage_, n_clusters, "maxclust")[model.leaf_labels_]
        assert set(labels) == set(range(n_clusters))
        assert len({*zip(labels, coarser, expected, strict=True)}) == n_clusters == len({*expected})
        coarser = labels
    with pytest.raises(ValueError, match="n_clusters == 1000"):
        model.cut_tree(1000)


def test_heights_are_the_root_of_the_variance_within_clusters(nested):
    model = nested.model

    def compute_inertia(labels):
        return sum(model.embedding_[labels == c].var(0).sum() * sum(labels == c) for c in {*labels})

    floor, total = compute_inertia(model.leaf_labels_), compute_inertia(0 * model.labels_)
    expected = [(compute_inertia(model.cut_tree(k)) - floor) / (total - floor) for k in (9, 4, 2)]
    assert_allclose(model.linkage_[[-9, -4, -2], 2] ** 2, expected, rtol=1e-3)


def test_merges_are_wards_on_repeated_points():
    rng = np.random.default_rng(0)
    means, sizes = rng.normal(size=(12, 3)), rng.integers(1, 9, 12)
    tree, roots = hierarchy.linkage(means.repeat(sizes, 0), "ward"), np.arange(12)
    for step, (kept, merged) in enumerate(_merge_by_ward(means, sizes.astype(float))):
        roots[roots == merged] = kept
        expected = hierarchy.fcluster(tree, 11 - step, "maxclust")
        assert_same_partition(expected, roots.repeat(sizes), 1)


def test_a_saved_tree_is_kept_and_a_refit_replaces_it(nested):
    linkage = nested.model.linkage_
    saved = pickle.dumps(nested.model)
    model = pickle.loads(saved)
    assert saved.count(b"skdcr") == 1
    assert_array_equal(model.linkage_, linkage)
    assert len(model.fit(nested.X[:100]).cut_tree(6)) == 100
    assert not hasattr(clone(model), "linkage_")


def test_new_nodes_are_placed_by_their_edges(graph_data):
    X, A, _ = graph_data
    model = IDCRNClustering(4, random_state=0).fit(X[:300], adjacency=A[:300, :300])
    edges = {"adjacency_to_fitted": A[300:, :300]}
    labels = model.predict(X[300:], **edges)
    assert_array_equal(model.cut_tree(4, X[300:], **edges), labels)
    assert len({*zip(model.cut_tree(12, X[300:], **edges), labels, strict=True)}) <= 12


def test_the_dendrogram_counts_every_row_under_its_cluster(nested):
    ax = plot.dendrogram(nested.model, ax=Figure().subplots(), n_leaves=8)
    finer, labels = nested.model.cut_tree(8), nested.model.labels_
    expected = [f"{labels[finer == part][0]} ({sum(finer == part)})" for part in range(8)]
    assert sorted(tick.get_text() for tick in ax.get_yticklabels()) == sorted(expected)

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdcr import (
    IDCRNClustering,
    assess_clusters,
    describe_clusters,
    match_clusters,
    merge_clusters,
    plot,
    split_cluster,
)
from skdcr.datasets import make_attributed_graph
from tests.generators import assert_same_partition

CENTERS = 12 * np.eye(6)


def assert_consistent(model, X):
    """Everything that reports clusters agrees with ``labels_``, after saving too."""
    model, rng = pickle.loads(pickle.dumps(model)), np.random.default_rng(0)
    sizes = pd.Series(model.labels_).value_counts().to_dict()
    assert model.n_clusters_ == len(sizes)
    assert {c.cluster: c.size for c in describe_clusters(model, X)} == sizes
    assert len(model.cluster_names_) == len(model.cluster_centers_)
    for labels in (model.predict(X), model.cut_tree(len(sizes)), model.alternatives_[0].labels):
        assert_array_equal(labels, model.labels_)
    assert len(set(model.cut_tree(len(sizes) + 3))) == len(sizes) + 3
    assert set(model.cut_tree(2)) == {0, 1}
    between = (X + X[rng.permutation(len(X))]) / 2
    memberships = model.predict_membership(between)
    assert_allclose(memberships.sum(1), 1)
    assert_array_equal(memberships.argmax(1), model.predict(between))
    assert set(np.flatnonzero(memberships.any(0))) == set(sizes)
    ax = plot.embedding(model, ax=Figure().subplots(), method="pca")
    assert {int(text.get_text()) for text in ax.texts} == set(sizes)
    plot.dendrogram(model, ax=Figure().subplots())


def sample_rows(labels, seed=0):
    return CENTERS[labels] + np.random.default_rng(seed).normal(size=(len(labels), 6))


def test_a_merge_changes_only_the_listed_clusters(nested):
    model, X = nested.model, nested.X
    before, merged = model.labels_.copy(), merge_clusters(model, [2, 0])
    assert_array_equal(model.labels_, before)
    assert_array_equal(merged.predict(X), np.array([0, 1, 0, 2])[model.predict(X)])
    assert_array_equal(merged.cluster_centers_[1:], model.cluster_centers_[[1, 3]])
    assert_allclose(
        merged.cluster_centers_[0], model.embedding_[merged.labels_ == 0].mean(0), atol=1e-5
    )
    assert_consistent(merged, X[: nested.fitted_count])


def test_a_split_changes_only_its_cluster(nested):
    model, X = nested.model, nested.X
    split, before = split_cluster(model, 1), model.predict(X)
    after = split.predict(X)
    assert_array_equal(np.where(after == 4, 1, after), before)
    assert_same_partition(nested.parts[before == 1], after[before == 1])
    assert_consistent(split, X[: nested.fitted_count])


def test_edits_compose(nested):
    X = nested.X[: nested.fitted_count]
    restored = split_cluster(merge_clusters(nested.model, [0, 1, 3]), 0, n_parts=3)
    assert_same_partition(nested.model.labels_, restored.labels_, 1)
    assert_consistent(merge_clusters(split_cluster(restored, 2, 4), [0, 5]), X)
    assert_array_equal(restored.fit(X).labels_, nested.model.labels_)


def test_pipelines_and_class_names_are_kept():
    truth = np.arange(200) % 4
    X, known = sample_rows(truth), np.where(np.arange(200) < 8, np.array([*"abcd"])[truth], None)
    pipeline = make_pipeline(StandardScaler(), IDCRNClustering(4, random_state=0))
    merged = merge_clusters(pipeline.fit(X, idcrnclustering__known_labels=known), ["b", "c"])
    assert pipeline[-1].n_clusters_ == 4
    assert_array_equal(merged[-1].cluster_names_[merged.predict(X)], np.array([*"abbd"])[truth])
    assert split_cluster(merged, "b")[-1].cluster_names_.tolist() == [*"abd", "cluster 3"]


def test_bad_edits_are_named(nested):
    for edit, arguments, message in (
        (merge_clusters, ([1, 1],), "at least two"),
        (merge_clusters, ([1, 4],), "no cluster 4"),
        (split_cluster, (-1,), "no cluster -1"),
        (split_cluster, (0, 1), "n_parts == 1"),
        (split_cluster, (0, 400), "too few differ"),
    ):
        with pytest.raises(ValueError, match=message):
            edit(nested.model, *arguments)


@pytest.mark.parametrize("pairing", ["values", "ids", "prediction"])
def test_matching_keeps_the_numbers_and_reports_new_and_gone(pairing, make_estimator):
    truth = np.repeat(range(5), [90, 80, 70, 60, 120])
    X, old, new = sample_rows(truth), np.flatnonzero(truth < 4), np.flatnonzero(truth != 1)[::-1]
    later = X[new] if pairing == "values" else sample_rows(truth[new], 1)
    tables = [X[old], later]
    if pairing == "ids":
        tables = [
            pd.DataFrame(t, [f"c{i}" for i in r]) for t, r in zip(tables, (old, new), strict=True)
        ]
    earlier, model = (make_estimator(4).fit(table) for table in tables)
    if pairing == "prediction":
        with pytest.raises(ValueError, match="share no row"):
            match_clusters(model, earlier)
    matched = match_clusters(model, earlier, later if pairing == "prediction" else None)
    assert_array_equal(earlier.labels_, truth[old])
    assert_array_equal(matched.labels_, truth[new])
    changes = matched.cluster_changes_
    assert (changes.new, changes.gone, changes.split, changes.merged) == ([4], [1], {}, {})
    assert not hasattr(model, "cluster_changes_") and np.isnan(matched.cluster_centers_[1]).all()
    if pairing == "values":
        assert_consistent(matched, later)
        assert_consistent(split_cluster(merge_clusters(matched, [0, 3]), 0), later)


def test_matching_reports_splits_and_merges_and_never_reuses_a_number():
    truth = np.repeat(range(4), [90, 80, 70, 60])
    model = IDCRNClustering(4, max_iter=0, random_state=0).fit(X := sample_rows(truth))
    earlier, later = merge_clusters(model, [0, 1]), merge_clusters(model, [2, 3])
    matched = match_clusters(later, earlier)
    changes = matched.cluster_changes_
    assert (changes.new, changes.gone) == ([], [])
    assert (changes.split, changes.merged) == ({0: [0, 3]}, {1: [1, 2]})
    assert changes.kept_fraction == pytest.approx(160 / 300)
    assert_array_equal(matched.labels_, np.array([0, 3, 1, 1])[truth])
    third = match_clusters(model, matched)
    assert_array_equal(third.labels_, np.array([0, 3, 1, 4])[truth])
    assert assess_clusters(third, X, verbose=False).sizes.tolist() == [90, 70, 0, 80, 60]


def test_nodes_without_features_are_matched_by_position(crossed):
    A = crossed.graphs[0]
    earlier = IDCRNClustering(3, random_state=0).fit(None, adjacency=A[:540, :540])
    later = clone(earlier).set_params(random_state=1).fit(None, adjacency=A)
    assert (match_clusters(later, earlier).labels_[:540] == earlier.labels_).mean() > 0.98


def test_sparse_rows_are_matched_although_later_rows_bring_new_words():
    X = make_attributed_graph(220, n_features=3000, n_words=30, separation=20, random_state=0)[0]
    earlier, later = (IDCRNClustering(4, random_state=0).fit(rows) for rows in (X[:200], X[::-1]))
    assert (match_clusters(later, earlier).labels_[::-1][:200] == earlier.labels_).mean() > 0.95

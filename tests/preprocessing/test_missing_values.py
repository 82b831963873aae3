"""Missing cells, blank categories and blank rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score

from skdcr import IDCRNClustering, assess_clusters, describe_clusters, plot
from skdcr._preprocessing.imputation import Imputer, Mixture
from skdcr.model_selection import label_free_scorer
from tests.generators import assert_same_partition, sample_blobs, sample_labels


def remove_cells(rng, X, fraction):
    is_missing = rng.random(X.shape) < fraction
    is_missing[is_missing.all(1), 0] = False
    return np.where(is_missing, np.nan, X)


def test_estimates_are_the_conditional_means_of_the_mixture():
    rng = np.random.default_rng(0)
    means, deviations = rng.normal(size=(3, 4)), rng.uniform(0.5, 2, 4)
    weights, X = np.array([0.2, 0.3, 0.5]), remove_cells(rng, rng.normal(size=(20, 4)), 0.4)
    joint = weights * np.nanprod(norm.pdf(X[:, None], means, deviations), axis=2)
    mixture = Mixture(*map(torch.tensor, (means, deviations**-2, np.log(weights))))
    cells = torch.tensor(np.nan_to_num(X)), torch.tensor(X == X).double()
    assert_allclose(mixture.estimate_rows(*cells), joint / joint.sum(1, keepdims=True) @ means)
    constant = (X == X).sum() * np.log(2 * np.pi) / 2
    assert_allclose(mixture.compute_log_likelihood(*cells) - constant, np.log(joint.sum(1)).sum())


@pytest.mark.parametrize("shape", [(200, 400), (2000, 10)])
def test_imputation_adds_no_structure_to_noise(shape):
    rng = np.random.default_rng(0)
    X = torch.tensor(remove_cells(rng, rng.normal(size=shape), 0.3), dtype=torch.float32)
    assert Imputer.from_sample(X).impute_cells(X)[X.isnan()].std() < 0.15


@pytest.mark.parametrize(
    ("row_count", "width", "k", "fraction"),
    [(300, 12, 3, 0.25), (1200, 16, 20, 0.2), (2000, 60, 6, 0.5)],
)
def test_scattered_missing_cells(make_estimator, row_count, width, k, fraction):
    rng = np.random.default_rng(row_count)
    labels = sample_labels(rng, row_count, k)
    complete = sample_blobs(rng, labels, width, 16) * np.geomspace(1, 10, width)
    X = remove_cells(rng, complete, fraction)
    model = make_estimator(k).fit(X)
    assert_same_partition(labels, model.labels_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)
    # The fit need not have seen a missing cell.
    assert_same_partition(labels[1::2], model.fit(complete[::2]).predict(X[1::2]))


def test_missing_cells_of_a_wide_sparse_table(make_estimator):
    rng = np.random.default_rng(0)
    labels = sample_labels(rng, 900, 6)
    frame = pd.DataFrame(remove_cells(rng, sample_blobs(rng, labels, 12, 16), 0.3)).add_prefix("x")
    frame = frame.assign(**{name: pd.Categorical(rng.integers(220, size=900)) for name in "abc"})
    model = make_estimator(6).fit(frame)
    assert model._state.features.reducers[0].sparse
    assert_same_partition(labels, model.labels_)


def make_survey(rng, row_count, question_count, k, blank_fraction):
    labels, is_blank = sample_labels(rng, row_count, k), rng.random(row_count) < blank_fraction
    frame = pd.DataFrame(sample_blobs(rng, labels, 4, 7)).add_prefix("x")
    for index in range(question_count):
        answers = np.where(rng.random(row_count) < 0.9, labels, k).astype(str)
        frame[f"question{index}"] = np.where(is_blank, None, np.char.add("answer ", answers))
    return frame, labels, is_blank


@pytest.mark.parametrize("shape", [(400, 5, 2, 0.5), (1500, 12, 4, 0.3), (900, 8, 3, 0.7)], ids=str)
def test_skipped_questions_do_not_form_a_cluster(make_estimator, shape):
    frame, labels, _ = make_survey(np.random.default_rng(shape[0]), *shape)
    assert_same_partition(labels, make_estimator("auto").fit_predict(frame))


def test_descriptions_leave_blanks_out_and_report_their_fraction():
    frame, labels, _ = make_survey(np.random.default_rng(0), 400, 1, 2, 0)
    frame["owner"] = np.where((labels == 0) & (np.arange(400) % 5 > 0), None, "yes")
    frame.loc[labels == 1, "owner"] = np.where(np.arange(200) % 2, "yes", "no")
    model = IDCRNClustering(2, random_state=0).fit(frame)
    cluster = describe_clusters(model, frame, n_features=20)[model.labels_[labels.argmin()]]
    means = {feature.name: feature.mean for feature in cluster.features}
    assert means["owner = yes"] == pytest.approx(1, abs=0.03)
    assert means["owner is missing"] == pytest.approx(0.8, abs=0.06)
    assert [name for name in means if "missing" in name] == ["owner is missing"]


@pytest.mark.parametrize("blank_count", [1, 200])
def test_blank_rows_get_no_cluster_and_change_no_other_row(make_estimator, blank_count):
    rng = np.random.default_rng(0)
    frame, _, _ = make_survey(rng, 300, 2, 3, 0.1)
    is_blank = rng.permutation(300 + blank_count) < blank_count
    padded = frame.reindex(np.where(is_blank, -1, (~is_blank).cumsum() - 1)).reset_index(drop=True)
    expected = make_estimator(3).fit(frame)
    with pytest.warns(UserWarning, match=f"{blank_count} of .* get the label -1"):
        model = make_estimator(3).fit(padded)
        assert_array_equal(model.predict(padded), model.labels_)
        assert_allclose(model.transform(padded), model.embedding_, atol=1e-6)
        assert_allclose(model.predict_membership(padded)[is_blank], 1 / 3)
        assert np.isfinite(model.score(padded))
    assert_array_equal(model.labels_[is_blank], -1)
    assert_array_equal(model.embedding_[~is_blank], expected.embedding_)
    assert np.isfinite(label_free_scorer(model, padded))
    assert sum(cluster.size for cluster in describe_clusters(model, padded)) == 300


def test_plots_and_assessment_skip_blank_rows(make_estimator):
    from matplotlib.figure import Figure

    rng = np.random.default_rng(0)
    X = sample_blobs(rng, sample_labels(rng, 90, 2), 4)
    X[:3] = np.nan
    with pytest.warns(UserWarning, match="label -1"):
        model = make_estimator(2).fit(X)
    assert len(plot.embedding(model, ax=Figure().subplots()).collections[0].get_offsets()) == 87
    for name in ["similarity"] + ["consensus_graph"] * hasattr(model, "consensus_graph_"):
        assert getattr(plot, name)(model, ax=Figure().subplots()).images[0].get_size() == (87, 87)
    assessment = assess_clusters(model, X, verbose=False)
    assert assessment.sizes.sum() == 87 and len(assessment.row_stability) == 90


def test_blank_nodes_keep_their_column_in_edges_to_fitted_rows(graph_data):
    X, A, y = graph_data
    is_kept = np.arange(400) >= 5
    mask = sp.diags_array(is_kept.astype(float))
    X, A = np.where(is_kept[:, None], X.toarray(), np.nan), (mask @ A @ mask).tocsr()
    model = IDCRNClustering(4, random_state=0)
    with pytest.warns(UserWarning, match="label -1"):
        model.fit(X[:300], adjacency=A[:300, :300])
        assert_array_equal(model.predict(X[:300], adjacency=A[:300, :300]), model.labels_)
    labels = np.r_[model.labels_, model.predict(X[300:], adjacency_to_fitted=A[300:, :300])]
    assert_array_equal(labels[:5], -1)
    assert adjusted_rand_score(y[5:], labels[5:]) > 0.9


def test_too_few_rows_with_values_are_refused(make_estimator):
    with pytest.raises(ValueError, match="Only 2 of the 9 rows"):
        make_estimator(3).fit(np.where(np.arange(9)[:, None] < 2, np.eye(9), np.nan))

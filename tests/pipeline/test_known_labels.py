"""A few known labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skdcr import CCGLMultiViewClustering, IDCRNClustering, describe_clusters
from skdcr.datasets import make_attributed_graph
from skdcr.model_selection import LabelScorer, WholeData

N = 400
Y = np.arange(N) % 4
X = 6 * np.eye(8)[Y] + np.random.default_rng(0).normal(size=(N, 8))
FEW = np.where(np.arange(N) < 20, Y, -1)
NAMES = np.array(["pine", "ash", "oak", "elm"], dtype=object)


@pytest.fixture(params=[IDCRNClustering, CCGLMultiViewClustering])
def model(request):
    return request.param(4, max_iter=3, random_state=0)


def test_labels_of_any_type_name_the_clusters(model):
    names = np.where(FEW < 0, None, NAMES[Y])
    for labels in (
        names,
        [name or -1 for name in names],
        pd.Series(names, dtype="category"),
        pd.Series(names, dtype="string"),
        pl.Series(names.tolist()),
    ):
        model.fit(X, known_labels=labels)
        assert (model.cluster_names_[model.labels_] == NAMES[Y]).mean() > 0.99
    assert (model.cluster_names_[model.predict(X + 0.2)] == NAMES[Y]).mean() > 0.98
    assert "(ash)" in repr(describe_clusters(model, X))
    for labels in (FEW, np.where(FEW < 0, np.nan, FEW)):
        assert (model.fit_predict(X, known_labels=labels) == Y).mean() > 0.99
    assert list(model.fit(X, known_labels=np.where(FEW < 0, -1, 10 * FEW)).cluster_names_) == [
        0,
        10,
        20,
        30,
    ]


def test_no_known_label_changes_nothing(model):
    assert_array_equal(model.fit_transform(X, known_labels=[None] * N), model.fit_transform(X))


def test_known_rows_keep_their_class_and_wrong_ones_do_little_harm(model):
    labels = FEW.copy()
    labels[:3] = [1, 2, 3]
    found = model.fit_predict(X, known_labels=labels)
    assert_array_equal(found[:20], labels[:20])
    assert (found[20:] == Y[20:]).mean() > 0.98
    assert_array_equal(model.predict(X), found)


@pytest.mark.parametrize("n_clusters", [4, "auto"])
@pytest.mark.parametrize("classes", [["oak"], ["oak", "ash"]])
def test_other_clusters_are_discovered(model, n_clusters, classes):
    labels = np.where((FEW >= 0) & np.isin(NAMES[Y], classes), NAMES[Y], None)
    found = model.set_params(n_clusters=n_clusters).fit_predict(X, known_labels=labels)
    assert adjusted_rand_score(Y, found) > 0.98
    assert list(model.cluster_names_[: len(classes)]) == sorted(classes)
    assert model.cluster_names_[-1] == "cluster 3"


def test_last_months_labels_keep_the_numbers(model):
    table, y = make_blobs([60, 80, 100, 260], n_features=6, random_state=0)
    table = pd.DataFrame(table, index=[f"u{row}" for row in range(500)])
    old = table[(y < 3) | (np.arange(500) % 8 == 0)]
    last = pd.Series(model.fit_predict(old), old.index)
    now = pd.Series(model.fit_predict(table[10:], known_labels=last), table.index[10:])
    both = now.index.intersection(last.index)
    assert_array_equal(now[both], last[both])
    assert adjusted_rand_score(y[10:], now) == 1 and (now == 3).sum() > 200


def test_labels_choose_between_a_graph_and_unrelated_features():
    _, A, y = make_attributed_graph(N, homophily=0.9, random_state=0)
    for truth, trust in ((y, 1), (Y, 0)):
        model = IDCRNClustering(4, max_iter=5, random_state=0)
        model.fit(X, adjacency=A, known_labels=np.where(np.arange(N) < 32, truth, -1))
        assert model.graph_trust_ == trust and (model.labels_ == truth).mean() > 0.95


def test_labels_choose_among_views(model):
    other = np.random.default_rng(1).permutation(Y)
    views = [X, 4.5 * np.eye(6)[other] + np.random.default_rng(2).normal(size=(N, 6))]
    assert model.fit(views).view_weights_[1] < 0.3
    model.fit(views, known_labels=np.where(np.arange(N) < 32, other, -1))
    assert model.view_weights_[1] > 0.45 and (model.labels_ == other).mean() > 0.9


def test_labels_reach_training(model):
    split = np.where(np.arange(N) < 40, 2 * (Y % 2) + (X[:, 7] > 0), -1)
    assert not np.allclose(model.fit(X).loss_curve_, model.fit(X, known_labels=split).loss_curve_)


def test_a_search_passes_labels_and_scores_only_known_rows(model, keyword):
    name = keyword.replace("adjacency", "known_labels").replace(
        "idcrnclustering", type(model).__name__.lower()
    )
    held_out = np.where(np.arange(N) > 350, NAMES[Y], None)
    search = GridSearchCV(
        make_pipeline(model), {}, cv=WholeData(), scoring=LabelScorer(), error_score="raise"
    )
    assert search.fit(X, held_out, **{name: FEW}).best_score_ == 1
    assert_array_equal(search.best_estimator_[-1].labels_[:20], Y[:20])


def test_bad_known_labels(model):
    for table, labels, message in (
        (X, FEW[:9], "has 9 values"),
        (X, np.arange(N) % 5, "5 classes.*n_clusters=4"),
        (pd.DataFrame(X, index=[f"u{r}" for r in range(N)]), pd.Series([0], ["U1"]), "differ only"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(table, known_labels=labels)

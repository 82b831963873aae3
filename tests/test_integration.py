"""Pipelines and searches, with a graph or views really passing through them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdcr import CCGLMultiViewClustering, Graph, IDCRNClustering, PerView, Views
from skdcr.metrics import clustering_accuracy, neighborhood_score
from skdcr.model_selection import LabelScorer, WholeData, label_free_scorer


def make_idcrn():
    # These tests are about how the data reaches the fit, so they skip the vote.
    return IDCRNClustering(4, assign_labels="kmeans", max_iter=10, random_state=0)


def make_ccgl(**parameters):
    return CCGLMultiViewClustering(4, max_iter=3, random_state=0, **parameters)


def test_last_step_of_a_pipeline(graph_data, keyword):
    X, A, y = graph_data
    pipeline = make_pipeline(TfidfTransformer(), make_idcrn())
    assert clustering_accuracy(y, pipeline.fit_predict(X, **{keyword: A})) > 0.97
    assert pipeline.score(X) > 0.1


def test_middle_step_of_a_pipeline(graph_data, keyword):
    X, A, y = graph_data
    pipeline = make_pipeline(make_idcrn(), KMeans(4, n_init=5, random_state=0))
    assert clustering_accuracy(y, pipeline.fit(X, **{keyword: A}).predict(X)) > 0.97


@pytest.mark.parametrize("n_splits", [2, 3])
def test_search_with_a_plain_matrix(graph_data, keyword, n_splits):
    X, A, y = graph_data
    search = GridSearchCV(
        make_idcrn(),
        {"n_clusters": [1, 4]},
        cv=n_splits,
        return_train_score=True,
        error_score="raise",
    )
    expected = search.fit(X, adjacency=Graph(A)).cv_results_
    results = search.fit(X, adjacency=A).cv_results_
    for column in ("mean_test_score", "mean_train_score"):
        assert_allclose(results[column], expected[column])
    assert clustering_accuracy(y, search.predict(X)) > 0.97


def test_parallel_search_with_labels_and_any_splitter(graph_data, keyword):
    X, A, y = graph_data
    search = GridSearchCV(
        make_pipeline(TfidfTransformer(), make_idcrn()),
        {"idcrnclustering__n_clusters": [2, 4]},
        scoring="adjusted_rand_score",
        cv=ShuffleSplit(3, random_state=0),
        n_jobs=2,
        error_score="raise",
    )
    assert clustering_accuracy(y, search.fit(X, y, **{keyword: Graph(A)}).predict(X)) > 0.97
    with pytest.raises(ValueError, match=r"skdcr\.Graph"):
        search.set_params(n_jobs=None).fit(X, y, **{keyword: A})


def test_whole_data_search_sees_the_graph(graph_data, keyword):
    X, A, y = graph_data
    search = GridSearchCV(
        make_pipeline(TfidfTransformer(), make_idcrn()),
        {"idcrnclustering__graph_trust": [0, 1]},
        cv=WholeData(),
        scoring={"free": label_free_scorer, "true": LabelScorer(clustering_accuracy)},
        refit="free",
        error_score="raise",
    ).fit(X, y, **{keyword: A})
    labels = search.best_estimator_[-1].labels_
    assert (
        search.cv_results_["mean_test_true"][search.best_index_]
        == clustering_accuracy(y, labels)
        > 0.97
    )
    assert search.best_score_ == pytest.approx(
        neighborhood_score(TfidfTransformer().fit_transform(X), labels, adjacency=A)
    )
    with pytest.raises(ValueError, match="WholeData"):
        search.set_params(cv=KFold(3)).fit(X, y, **{keyword: Graph(A)})


def test_search_over_views(view_data, keyword):
    X, y = view_data
    for settings in ({"cv": 3}, {"cv": WholeData(), "scoring": label_free_scorer}):
        search = GridSearchCV(
            make_ccgl(), {"n_clusters": [2, 4]}, error_score="raise", **settings
        ).fit(X)
        assert clustering_accuracy(y, search.predict(X)) > 0.97


@pytest.mark.parametrize("cv", [2, 3, WholeData()])
@pytest.mark.parametrize("n_views", [3, 6])
def test_search_over_a_plain_list_fails_loudly(view_data, cv, n_views):
    with pytest.raises(ValueError, match="Views"):
        GridSearchCV(make_ccgl(), {"n_clusters": [4]}, cv=cv, error_score="raise").fit(
            (list(view_data[0]) * 2)[:n_views]
        )


def test_views_through_transformers(view_data, keyword):
    X, y = view_data
    joined = make_pipeline(StandardScaler(), make_ccgl(views=[20, 15, 10]))
    assert clustering_accuracy(y, joined.fit_predict(np.hstack(X.views))) > 0.97
    apart = make_pipeline(PerView([PCA(4), "passthrough", StandardScaler()]), make_ccgl()).fit(X)
    assert apart[-1].n_features_in_ == 4 + 15 + 10
    assert clustering_accuracy(y, apart.predict(Views(X))) > 0.97

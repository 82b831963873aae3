import pickle
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skdcr import (
    CCGLMultiViewClustering,
    Graph,
    IDCRNClustering,
    PerView,
    Views,
    describe_clusters,
)

rng = np.random.default_rng(0)
LABELS = rng.permutation(np.repeat([0, 1, 2], [40, 30, 20]))
# Column c is high in cluster c, except that column 2 is low in cluster 2.
X = rng.standard_normal((90, 5)) + np.eye(3, 5)[LABELS] * [8, 8, -8, 0, 0]
NAMES = list("abcde")
TOPICS = ["goal", "vote", "oven"]
DOCUMENTS = [f"the {TOPICS[c]} {TOPICS[c]} word{i % 7}" for i, c in enumerate(LABELS)]


def make_fitted_model(labels=LABELS):
    """A model in which later rows lie nearer to their centres."""
    return SimpleNamespace(
        labels_=labels,
        embedding_=(labels + 1 / np.arange(2, len(labels) + 2))[:, None],
        cluster_centers_=np.arange(labels.max() + 1.0)[:, None],
    )


def list_leading_features(descriptions):
    return [cluster.features[0].name for cluster in descriptions]


def test_sizes_features_and_examples():
    clusters = describe_clusters(make_fitted_model(), X, n_features=2, feature_names=NAMES)
    assert [(c.cluster, c.size, c.share) for c in clusters] == [
        (0, 40, 40 / 90),
        (1, 30, 30 / 90),
        (2, 20, 20 / 90),
    ]
    assert list_leading_features(clusters) == ["a", "b", "c"]
    assert [c.features[0].direction for c in clusters] == ["high", "high", "low"]
    for c in clusters:
        assert len(c.features) == 2
        assert c.examples == np.flatnonzero(c.cluster == LABELS)[::-1][:3].tolist()
        assert c.example_labels is None


@pytest.mark.parametrize(
    "container", [np.asarray, sp.csr_array, sp.coo_matrix, pd.DataFrame, pl.DataFrame, torch.tensor]
)
def test_numbers_agree_with_pandas(container, monkeypatch):
    monkeypatch.setattr("skdcr._inspection.columns._BLOCK_VALUES", 50)
    data = X.copy()
    data[::3, 1] = 0
    data[::4, :3] = np.nan
    data[:, 3] += 1e9
    frame = pd.DataFrame(data, columns=NAMES)
    for c in describe_clusters(make_fitted_model(), container(data), feature_names=NAMES):
        assert sorted(f.name for f in c.features) == NAMES
        for f in c.features:
            column, inside = frame[f.name], c.cluster == LABELS
            means = column[inside].mean(), column[~inside].mean()
            assert_allclose((f.mean, f.mean_elsewhere), means)
            assert_allclose(f.effect, (means[0] - means[1]) / column.std(ddof=0), atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_columns_that_say_nothing_are_left_out(container):
    only_in_one = np.where(LABELS == 0, X[:, 0], np.nan)
    data = np.c_[np.full(90, 0.1), np.zeros(90), np.full(90, np.nan), only_in_one, LABELS == 1]
    for cluster in describe_clusters(make_fitted_model(), container(data)):
        assert sorted(f.name for f in cluster.features) == ["x3 is missing", "x4"]


def test_a_single_observed_outlier_does_not_lead():
    rare = np.where(LABELS == 0, np.nan, X[:, 4])
    rare[LABELS.argmin()] = 4
    missing, first, second = describe_clusters(make_fitted_model(), np.c_[rare, X[:, 0]])[
        0
    ].features
    assert missing.name == "x0 is missing"
    assert first.name == "x1"
    assert second.effect > first.effect


def test_small_integers_and_booleans():
    for data in (np.eye(3, dtype=bool)[LABELS], np.eye(3, dtype=np.uint8)[LABELS] * 255):
        for table in (data, sp.csr_array(data)):
            feature = describe_clusters(make_fitted_model(), table)[1].features[0]
            assert (feature.name, feature.mean, feature.mean_elsewhere) == ("x1", data.max(), 0)


@pytest.mark.parametrize("kind", ["sparse", "memory map"])
def test_large_data_is_not_loaded_whole(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("skdcr._inspection.columns._BLOCK_VALUES", 2**14)
    labels = np.tile(LABELS, 100)
    data = sp.csr_array((np.ones(9000), (np.arange(9000), labels)), shape=(9000, 400))
    if kind == "memory map":
        np.save(tmp_path / "X.npy", data.toarray())
        data = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        clusters = describe_clusters(make_fitted_model(labels), data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert list_leading_features(clusters) == ["x0", "x1", "x2"]
    assert peak < 9000 * 400


def test_pandas_names_and_report():
    frame = pd.DataFrame(X, columns=NAMES, index=[f"id{row}" for row in range(90)])
    frame["year"] = 2020.25 + (LABELS == 2)
    clusters = describe_clusters(make_fitted_model(), frame, n_features=1, n_examples=1)
    row = np.flatnonzero(LABELS == 2)[-1]
    assert clusters[2].example_labels == [f"id{row}"]
    assert repr(clusters).endswith(
        "Cluster 2: 20 samples (22.2%)\n"
        "  year  high +2.41 sd  mean 2021.25 against 2020.25 elsewhere\n"
        f"  typical rows: {row} (id{row})"
    )
    assert pickle.loads(pickle.dumps(clusters)) == clusters


@pytest.mark.parametrize("library", [pd, pl])
def test_records_make_a_table(library):
    clusters = describe_clusters(make_fitted_model(), X, n_features=2)
    table = library.DataFrame(clusters.to_records())
    assert list(table["cluster"]) == [0, 0, 1, 1, 2, 2]
    assert list(table["effect"]) == [f.effect for c in clusters for f in c.features]
    assert list(table["feature"][::2]) == ["x0", "x1", "x2"]


@pytest.mark.parametrize("wrap", [list, Views])
@pytest.mark.parametrize("names", [None, NAMES, [["a"], np.array(NAMES[1:])]])
def test_views(wrap, names):
    views = [
        sp.csr_array(X[:, :1]),
        pd.DataFrame(X[:, 1:], columns=list("wxyz"), index=-np.arange(90)),
    ]
    clusters = describe_clusters(make_fitted_model(), wrap(views), feature_names=names)
    assert list_leading_features(clusters) == (
        ["x0", "w", "x"] if names is None else ["a", "b", "c"]
    )
    assert [c.features[0].view for c in clusters] == [0, 1, 1]
    assert clusters[0].example_labels == [-row for row in clusters[0].examples]
    assert "(view 1)" in repr(clusters)


def test_nothing_but_sizes():
    clusters = describe_clusters(make_fitted_model(), X, n_features=0, n_examples=0)
    assert str(clusters[0]) == "Cluster 0: 40 samples (44.4%)"


def test_one_cluster_and_an_empty_one():
    (cluster,) = clusters = describe_clusters(
        make_fitted_model(np.ones(90, dtype=int)), X, n_examples=100
    )
    assert (cluster.cluster, cluster.features, len(cluster.examples)) == (1, [], 90)
    assert [record["size"] for record in clusters.to_records()] == [90]


def test_graph_without_features():
    graph = Graph.from_edges([("n0", "n1")], nodes=[f"n{row}" for row in range(90)])
    cluster = describe_clusters(make_fitted_model(), graph)[0]
    assert cluster.features == []
    assert cluster.example_labels == [f"n{row}" for row in cluster.examples]
    assert describe_clusters(make_fitted_model(), None)[0].examples == cluster.examples


def test_pipeline_keeps_the_original_units():
    frame = pd.DataFrame(X, columns=NAMES)
    pipeline = make_pipeline(PCA(3), IDCRNClustering(3, max_iter=2, random_state=0)).fit(frame)
    assert list_leading_features(describe_clusters(pipeline, frame)) == ["a", "b", "c"]


@pytest.mark.parametrize("container", [list, pd.Series])
def test_pipeline_describes_text_by_words(container):
    words = make_pipeline(CountVectorizer(), "passthrough", TruncatedSVD(3, random_state=0))
    words.fit(DOCUMENTS)
    assert (
        list_leading_features(
            describe_clusters(make_pipeline(words, make_fitted_model()), container(DOCUMENTS))
        )
        == TOPICS
    )


def test_pipeline_encodes_categories():
    frame = pd.DataFrame({"topic": np.array(TOPICS)[LABELS]}, index=np.arange(90) + 100)
    encoder = make_column_transformer((OneHotEncoder(), ["topic"]), verbose_feature_names_out=False)
    clusters = describe_clusters(make_pipeline(encoder.fit(frame), make_fitted_model()), frame)
    assert list_leading_features(clusters) == [f"topic_{topic}" for topic in TOPICS]
    assert clusters[0].example_labels == [row + 100 for row in clusters[0].examples]


def test_pipeline_over_views():
    views = Views([DOCUMENTS, pd.DataFrame(X, columns=NAMES)])
    pipeline = make_pipeline(
        PerView([CountVectorizer(), "passthrough"]),
        CCGLMultiViewClustering(3, max_iter=2, random_state=0),
    ).fit(views)
    clusters = describe_clusters(pipeline, views, n_features=2)
    assert [[f.name for f in c.features] for c in clusters] == [
        [topic, name] for topic, name in zip(TOPICS, "abc", strict=True)
    ]


@pytest.mark.parametrize(
    ("model", "data", "arguments", "error", "message"),
    [
        (IDCRNClustering(), X, {}, NotFittedError, "not fitted"),
        (KMeans(2, n_init=1).fit(X), X, {}, TypeError, "KMeans has none"),
        (
            make_fitted_model(),
            X[:50],
            {},
            ValueError,
            "50 rows, but the estimator was fitted on 90",
        ),
        (make_fitted_model(), DOCUMENTS, {}, ValueError, "holds text"),
        (make_fitted_model(), X, {"feature_names": ["a"]}, ValueError, "must hold 5 names"),
        (make_fitted_model(), X, {"n_features": -1}, ValueError, "n_features"),
        (make_fitted_model(), X, {"n_examples": 1.5}, TypeError, "n_examples"),
    ],
)
def test_errors(model, data, arguments, error, message):
    with pytest.raises(error, match=message):
        describe_clusters(model, data, **arguments)

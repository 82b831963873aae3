import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

from skdcr import (
    CCGLMultiViewClustering,
    assess_clusters,
    describe_clusters,
    match_clusters,
    plot,
    rename_clusters,
)

rng = np.random.default_rng(0)
LABELS = np.arange(600) % 3
# Gene c is raised in cluster c, and the cells of cluster 0 have a tenth of the depth.
RATES = 0.2 * (1 + 5 * np.eye(3, 60))[LABELS] * np.array([0.3, 3, 3])[LABELS, None]
COUNTS = rng.poisson(RATES)
TABLE = pd.DataFrame(
    {
        "age": rng.normal(np.array([20, 45, 70])[LABELS], 3),
        "plan": np.array(["free", "paid", "paid"])[LABELS],
    }
)


@pytest.fixture(scope="module")
def model():
    return CCGLMultiViewClustering(3, max_iter=0, random_state=0).fit(TABLE[:450])


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_markers_are_raised_whatever_the_depth(container):
    counts = np.vstack([COUNTS, np.full(60, np.nan)])
    parts = COUNTS / COUNTS.sum(1, keepdims=True).clip(min=1)
    for cluster in describe_clusters(np.r_[LABELS, 0], container(counts)):
        marker, gene, inside = cluster.features[0], cluster.cluster, cluster.cluster == LABELS
        assert marker.name == f"x{gene}" and cluster.suggested_name.startswith(marker.name)
        assert {feature.direction for feature in cluster.features} == {"high"}
        assert marker.mean == pytest.approx(COUNTS[inside, gene].mean())
        assert marker.fraction == pytest.approx((COUNTS[inside, gene] > 0).mean())
        assert marker.fraction_elsewhere == pytest.approx((COUNTS[~inside, gene] > 0).mean())
        fold_change = parts[inside, gene].mean() / parts[~inside, gene].mean()
        assert marker.fold_change == pytest.approx(fold_change, rel=0.02)


def test_stop_words_are_no_markers():
    texts = [
        f"{('we and', 'they or')[i % 2]} {('goal', 'vote')[i % 2]} note{i} item" for i in range(60)
    ]
    descriptions = describe_clusters(np.arange(60) % 2, pd.DataFrame({"text": texts}))
    assert [cluster.suggested_name for cluster in descriptions] == ["goal", "vote"]
    assert pd.DataFrame(descriptions.to_records())["fraction"].max() == 1


def test_labels_of_any_type_are_aligned_by_id():
    table = TABLE.rename(index="r{}".format)
    labels = pd.Series(np.array(["young", None, "old"])[LABELS], table.index)[::-1]
    old, young = describe_clusters(labels, table)
    assert (old.name, old.size, old.share, young.name) == ("old", 200, 1 / 3, "young")
    assert young.suggested_name == "plan = free, low age"
    assert table["age"].iloc[old.examples].sub(70).abs().max() < 0.6


def test_new_rows_are_described_under_the_models_names(model):
    named, new = rename_clusters(model, {1: "second"}), TABLE[450:]
    labels = named.predict(new)
    descriptions = describe_clusters(named, new, labels=labels)
    assert [cluster.size for cluster in descriptions] == np.bincount(labels).tolist()
    assert [cluster.name for cluster in descriptions] == [None, "second", None]
    with pytest.raises(ValueError, match="their labels="):
        describe_clusters(model, new.to_numpy()[:, :1].astype(float))


def test_every_plot_shows_the_names(model):
    names = ["$a^$", "b_b", "<c>"]
    named = rename_clusters(model, names)
    assert_array_equal(named.labels_, model.labels_)
    assert_array_equal(model.cluster_names_, range(3))
    assessment = assess_clusters(named, TABLE[:450], verbose=False)
    for draw, subject, options in (
        (plot.embedding, named, {"method": "pca"}),
        (plot.similarity, named, {}),
        (plot.consensus_graph, named, {}),
        (plot.dendrogram, named, {}),
        (plot.alternatives, named, {}),
        (plot.stability, assessment, {}),
    ):
        ax = draw(subject, ax=Figure().subplots(), **options)
        ax.figure.draw_without_rendering()
        texts = [*ax.texts, *ax.get_xticklabels(), *ax.get_yticklabels()]
        assert all(any(name in text.get_text() for text in texts) for name in names)
    assert match_clusters(model, named).cluster_names_.tolist() == names


def test_suggested_names_can_be_adopted(model):
    descriptions = describe_clusters(model, TABLE[:450])
    adopted = rename_clusters(model, descriptions).cluster_names_.tolist()
    assert adopted == [cluster.suggested_name for cluster in descriptions]
    for names, message in (
        (["a", "a", "b"], "same name"),
        (["a"], "list of 3"),
        ({0: 5}, "string"),
    ):
        with pytest.raises(ValueError, match=message):
            rename_clusters(model, names)

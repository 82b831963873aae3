import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.exploration import collect_answers
from skdcr import CCGLMultiViewClustering, Graph, IDCRNClustering, suggest_pairs
from skdcr._pipeline.answers import compute_link_probabilities, compute_posterior
from skdcr._validation.ids import Ids, to_id_array
from skdcr._validation.pairs import locate_answers
from skdcr.metrics import clustering_accuracy
from skdcr.model_selection import LabelScorer, WholeData
from tests.generators import assert_same_partition, sample_blobs


@pytest.fixture(scope="module")
def steered(crossed):
    """A fit of two views, the partition that it did not return, and ten answers about that."""
    model = CCGLMultiViewClustering(3, random_state=0).fit(np.hstack(crossed.tables))
    truth = min(crossed.truths, key=lambda y: clustering_accuracy(y, model.labels_))
    return model, truth, collect_answers(model, truth, np.random.default_rng(0))


def test_the_posterior_follows_bayes_rule():
    rng = np.random.default_rng(0)
    labels, pairs = rng.integers(3, size=(5, 20)), rng.integers(20, size=(2, 9))
    priors, is_linked = rng.dirichlet(np.ones(5)), rng.random(9) < 0.5
    yes = np.take(compute_link_probabilities(3), labels[:, pairs[0]] == labels[:, pairs[1]])
    expected = priors * np.where(is_linked, yes, 1 - yes).prod(1)
    found = compute_posterior(*map(torch.tensor, (priors, labels, pairs, is_linked)), 3)
    assert_allclose(found, expected / expected.sum(), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The graph and the features each")
@pytest.mark.parametrize("layout", ["views", "graph", "relations"])
def test_answers_select_either_partition_despite_a_wrong_one(crossed, layout):
    model, X, edges = {
        "views": (CCGLMultiViewClustering(3), crossed.tables, {}),
        "graph": (IDCRNClustering(3), crossed.tables[0], {"adjacency": crossed.graphs[1]}),
        "relations": (IDCRNClustering(3), None, {"adjacency": crossed.graphs}),
    }[layout]
    model.set_params(random_state=0).fit(X, **edges)
    for truth in crossed.truths:
        answers = collect_answers(model, truth, np.random.default_rng(0), wrong_count=1)
        assert_same_partition(truth, clone(model).fit_predict(X, **edges, **answers))


def test_a_wrong_answer_moves_no_row_of_clear_data(crossed, make_estimator):
    truth, model = crossed.truths[0], make_estimator(3)
    first, second = np.flatnonzero(truth == 0)[:2]
    wrong = {"cannot_link": [(first, second)], "must_link": [(np.argmax(truth), first)]}
    assert_same_partition(truth, model.fit_predict(crossed.tables[0], **wrong), 1)


def test_many_answers_correct_the_rows_that_they_name():
    rng = np.random.default_rng(0)
    truth = np.arange(400) % 2
    X, pairs = sample_blobs(rng, truth, 3, 2.5), rng.integers(400, size=(1200, 2))
    is_linked, model = truth[pairs[:, 0]] == truth[pairs[:, 1]], IDCRNClustering(2, random_state=0)
    assert clustering_accuracy(truth, model.fit_predict(X)) < 0.92
    model.fit(X, must_link=pairs[is_linked], cannot_link=pairs[~is_linked])
    assert clustering_accuracy(truth, model.labels_) > 0.97
    assert_array_equal(model.predict(X), model.labels_)


def test_suggestions_separate_the_partitions_and_do_not_repeat(steered):
    model, truth, answers = steered
    pairs = suggest_pairs(model, 6)
    first, second = np.array(pairs).T
    is_disputed = (truth[first] == truth[second]) != (model.labels_[first] == model.labels_[second])
    assert is_disputed[:3].all() and len({*first, *second}) == 12
    assert pairs == suggest_pairs(model, 6)
    asked = {row for part in answers.values() for pair in part for row in pair}
    assert not asked & set(np.ravel(suggest_pairs(model, 50, **answers)))


def test_tiny_data_runs_out_of_pairs():
    model = IDCRNClustering(2, random_state=0).fit(np.arange(8.0).reshape(4, 2))
    assert sorted(suggest_pairs(model, 10, must_link=[(1, 0)])) == [
        *((0, 2), (0, 3), (1, 2), (1, 3), (2, 3))
    ]


def test_ids_reach_a_pipeline_and_its_suggestions(crossed, steered):
    _, truth, answers = steered
    table = pd.DataFrame(np.hstack(crossed.tables)).rename(index="c{}".format, columns=str)
    by_id = {
        f"idcrnclustering__{name}": [(f"c{a}", f"c{b}") for a, b in pairs]
        for name, pairs in answers.items()
    }
    pipeline = make_pipeline(StandardScaler(), IDCRNClustering(3, random_state=0))
    with pytest.raises(ValueError, match="set_output"):
        pipeline.fit(table, **by_id)
    pipeline.set_output(transform="pandas").fit(table.sample(frac=1, random_state=0), **by_id)
    assert_same_partition(truth, pipeline.predict(table))
    assert set(np.ravel(suggest_pairs(pipeline, 3))) <= set(table.index)


def test_an_index_with_repeats_gives_positions(crossed, steered):
    model, truth, answers = steered
    table = pd.DataFrame(np.hstack(crossed.tables), np.arange(600) % 300)
    model = clone(model).fit(table, **answers)
    assert_same_partition(truth, model.labels_)
    assert np.max(suggest_pairs(model, 20)) >= 300


def test_searches_pass_the_answers(crossed, steered):
    (model, truth, answers), X = steered, np.hstack(crossed.tables)
    search = GridSearchCV(model, {"max_iter": [0]}, cv=WholeData(), scoring=LabelScorer())
    assert search.fit(X, truth, **answers).best_score_ > 0.95
    search.set_params(cv=KFold(2), scoring="adjusted_rand_score", refit=False, error_score="raise")
    pairs = np.random.default_rng(0).integers(600, size=(1000, 2))
    pairs = pairs[truth[pairs[:, 0]] == truth[pairs[:, 1]]]
    assert search.fit(X, truth, must_link=Graph.from_edges(pairs, 600)).best_score_ > 0.95
    with pytest.raises(ValueError, match="does not renumber positions"):
        search.fit(X, truth, must_link=pairs)


def test_answers_work_beside_known_labels(crossed, steered):
    model, truth, answers = steered
    known = np.full(600, None)
    known[np.flatnonzero(truth == 0)[:3]] = "first"
    model = clone(model).fit(np.hstack(crossed.tables), known_labels=known, **answers)
    assert_same_partition(truth, model.labels_)
    assert set(model.cluster_names_[model.labels_[known == "first"]]) == {"first"}


def test_containers_order_and_repeats_do_not_matter():
    pairs = [(4, 1), (2, 3)]
    for given in (
        [(1, 4), (3, 2), (4, 1), (5, 5)],
        {*pairs},
        np.array(pairs),
        torch.tensor(pairs),
        pd.DataFrame(pairs),
        Graph.from_edges(pairs, 6),
    ):
        assert_array_equal(locate_answers(given, [], None, 6).pairs, [[1, 2], [4, 3]])
    assert locate_answers([], None, None, 6) is None


def test_integers_are_ids_only_if_the_ids_are_integers():
    numbers, names = Ids(np.array([30, 10, 20]), "id"), Ids(to_id_array(list("abc")))
    assert_array_equal(locate_answers([(10, 20)], None, numbers, 3).pairs, [[1], [2]])
    assert_array_equal(locate_answers([(0, 2)], None, names, 3).pairs, [[0], [2]])
    with pytest.warns(UserWarning, match=r"lacks: \['z'\]"):
        assert locate_answers([("a", "b"), ("a", "z")], None, names, 3).pairs.size == 2
    with pytest.raises(ValueError, match="not read as positions"):
        locate_answers([(0, 2)], None, numbers, 3)
    with pytest.raises(ValueError, match="differ only in case"):
        locate_answers([("a", "B")], None, names, 3)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ((0, 1), "list of pairs"),
        ([(0, 1, 2)], "list of pairs"),
        ([(0, -1)], "position -1"),
        ([(0.5, 1)], "integer row positions"),
        ([(2, 2)], "with itself"),
    ],
)
def test_bad_pairs_are_named(pairs, message):
    with pytest.raises(ValueError, match=message):
        locate_answers(None, pairs, None, 6)

"""The vote, its parts against plain formulas, and what it reports."""

import runpy
import warnings
from itertools import combinations

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture

from skdcr import CCGLMultiViewClustering, IDCRNClustering
from skdcr._partition.agreement import compute_agreements
from skdcr._partition.graph_merging import merge_by_edges
from skdcr._partition.mixture import refine_by_mixture
from skdcr._pipeline import candidates, consensus
from tests.generators import assert_same_partition, sample_blobs, sample_labels

LABELS = np.random.default_rng(0).integers(4, size=(5, 200))


def test_agreements_are_the_normalised_mutual_information():
    labels = np.where(np.arange(200) % 3, LABELS[0], LABELS)
    expected = [[normalized_mutual_info_score(a, b) for a in labels] for b in labels]
    assert_allclose(compute_agreements(torch.tensor(labels), 4), expected, atol=1e-9)


def test_one_round_of_the_vote(monkeypatch):
    monkeypatch.setattr(consensus, "_VOTING_ROUNDS", 1)
    weights, start = np.array([0.1, 0.3, 0.2, 0.25, 0.15]), LABELS[1]
    tables = [contingency_matrix(labels, start) for labels in LABELS]
    expected = sum(
        weight * (table / table.sum(1, keepdims=True))[labels]
        for weight, table, labels in zip(weights, tables, LABELS, strict=True)
    )
    arguments = torch.tensor(LABELS), torch.tensor(weights).float(), torch.tensor(start)
    result, support = consensus.count_votes(*arguments, 4)
    assert_array_equal(result, expected.argmax(1))
    assert_allclose(support, expected.max(1), atol=1e-6)


def test_the_vote_corrects_independent_errors_whatever_the_cluster_numbers():
    rng = np.random.default_rng(1)
    expected = sample_labels(rng, 600, 4)
    noisy = np.where(rng.random((9, 600)) < 0.3, rng.integers(4, size=(9, 600)), expected)
    members = torch.tensor(np.stack([rng.permutation(4)[labels] for labels in noisy]))
    result = consensus.count_votes(members, torch.full([9], 1 / 9), members[0], 4)[0]
    assert_same_partition(expected, result, 0.97)


@pytest.mark.parametrize("seed", range(5))
def test_merges_follow_the_edges_between_clusters(seed):
    rng = np.random.default_rng(seed)
    expected, endpoints = np.arange(60) % 8, rng.integers(60, size=(2, 400))
    merged = merge_by_edges(torch.tensor(expected), torch.tensor(endpoints), 3, 0.75)

    def compute_affinity(pair):
        first, second = (expected[endpoints] == cluster for cluster in pair)
        return (first & second[::-1]).sum() / (first.sum() * second.sum()) ** 0.75

    for _ in range(5):
        kept, dropped = max(combinations(np.unique(expected), 2), key=compute_affinity)
        expected[expected == dropped] = kept
    assert_same_partition(expected, merged, 1)


def test_the_mixture_agrees_with_scikit_learns():
    rng = np.random.default_rng(0)
    labels = sample_labels(rng, 2000, 2)
    X = rng.normal(size=(2000, 2)) * np.array([[4, 0.3], [0.3, 4]])[labels] + labels[:, None]
    start = torch.tensor(np.where(rng.random(2000) < 0.3, 1 - labels, labels))
    found = refine_by_mixture(
        torch.tensor(X).float(), start, torch.arange(2000), 2, torch.zeros(2, 2)
    )
    assert_same_partition(GaussianMixture(2, n_init=5, random_state=0).fit_predict(X), found, 0.9)


def get_weights(model):
    return {candidate["name"]: candidate["weight"] for candidate in model.candidates_}


def test_a_table_gives_the_same_candidates_under_either_estimator(view_data):
    for X in (view_data[0], view_data[0].views[0]):
        first, second = (
            get_weights(kind(4, random_state=0).fit(X))
            for kind in (IDCRNClustering, CCGLMultiViewClustering)
        )
        assert first == second and len(first) > 5 and sum(first.values()) == pytest.approx(1)


def test_a_candidate_does_not_change_the_others(graph_data, monkeypatch):
    X, A, _ = graph_data
    model = IDCRNClustering(4, max_iter=0, random_state=0)
    full = get_weights(model.fit(X, adjacency=A))
    reduced = dict(reversed(candidates.CANDIDATES.items()))
    del reduced["merged_neighbors"]
    monkeypatch.setattr(candidates, "CANDIDATES", reduced)
    remaining = get_weights(model.fit(X, adjacency=A))
    scale = 1 - full.pop("merged_neighbors")
    assert full == pytest.approx(
        {name: scale * weight for name, weight in remaining.items()}, rel=1e-3
    )


def test_reports_show_which_source_decided(graph_data):
    _, A, y = graph_data
    rng = np.random.default_rng(0)
    for X, winner, loser in (
        (rng.normal(size=(400, 5)), "communities", "components"),
        (sample_blobs(rng, rng.permutation(y), 8), "components", "communities"),
    ):
        model = IDCRNClustering(4, random_state=0, graph_trust="auto")
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            reports = {c["name"]: c for c in model.fit(X, adjacency=A).candidates_}
        assert reports[winner]["weight"] > 20 * reports[loser]["weight"]
        assert reports[winner]["agreement"] > 0.9 > 0.1 > reports[loser]["agreement"]


def test_edges_between_unlike_nodes_are_used():
    """Each class links to one other class, and its features are too faint alone."""
    rng = np.random.default_rng(0)
    labels = sample_labels(rng, 800, 4)
    A = np.triu((labels[:, None] ^ 1 == labels) & (rng.random((800, 800)) < 0.05))
    X, model = sample_blobs(rng, labels, 8, 2.5), IDCRNClustering(4, random_state=0)
    assert adjusted_rand_score(labels, model.fit_predict(X)) < 0.8
    assert_same_partition(labels, model.fit_predict(X, adjacency=A))


def test_every_shared_fault_case_passes(shared_data, monkeypatch):
    monkeypatch.syspath_prepend(shared_data.parent)
    module = runpy.run_module("fault_cases")
    for name, make_case in module["CASES"].items():
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            scores, min_ari = module["compute_scores"](make_case, 0)
        assert min(scores.values()) >= min_ari, name


@pytest.mark.parametrize("size", [3, 4, 8])
def test_a_tiny_graph_that_decides_the_labels_is_reported_as_followed(size):
    y = np.repeat([0, 1], size)
    X = np.random.default_rng(0).normal(size=(2 * size, 3))
    model = IDCRNClustering(2, random_state=0).fit(X, adjacency=1.0 * (y[:, None] == y))
    assert adjusted_rand_score(y, model.labels_) == 1 and model.graph_trust_ == 1

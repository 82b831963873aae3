import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from skdcr import Graph, IDCRNClustering
from tests.generators import assert_same_partition


def test_small_neighbourhoods_give_the_exact_products():
    A = sp.random_array((60, 60), density=0.03, rng=0).toarray() * (1 - np.eye(60))
    relations, roots = Graph(A).split_directions().relations, np.sqrt(A)
    assert_allclose(relations["links"].toarray(), A)
    for name, expected in (("out", roots @ roots.T), ("in", roots.T @ roots)):
        assert_allclose(relations[name].toarray(), expected * (1 - np.eye(60)), atol=1e-12)


def test_a_hub_adds_edges_in_proportion_to_its_degree():
    graph = Graph.from_edges([(node, 0) for node in range(1, 5001)]).split_directions()
    assert graph.relations["out"].nnz == 6 * 5000 and not graph.relations["in"].nnz


def test_clusters_that_differ_only_in_direction_are_found():
    rng, labels = np.random.default_rng(0), np.arange(450) % 3
    # Without directions, every pair of clusters is linked equally often.
    steps = (labels - labels[:, None]) % 3
    graph = Graph(rng.random((450, 450)) < np.array([0.04, 0.08, 0])[steps]).split_directions()
    model = IDCRNClustering(3, random_state=0).fit(graph)
    assert_same_partition(labels, model.labels_)
    assert model.relation_names_ == ["links", "out", "in"] and model.relation_weights_[0] < 0.1


@pytest.mark.filterwarnings("error")
def test_most_edges_may_leave_a_subset():
    edges = np.random.default_rng(0).integers(100, size=(2000, 2))
    graph = Graph.from_edges(edges, range(10), on_unknown="drop")
    assert graph.adjacency.sum() == (edges < 10).all(1).sum()
    with pytest.warns(UserWarning, match="name only 5 of the 100 nodes"):
        Graph.from_edges(edges, range(95, 195), on_unknown="drop")
    with pytest.raises(ValueError, match="name only 0 of"):
        Graph.from_edges(edges, range(200, 300), on_unknown="drop")

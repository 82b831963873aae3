import numpy as np
import torch
from numpy.testing import assert_array_equal
from torch.testing import assert_close

from skdcr._backend.nearest import find_nearest_rows
from skdcr._backend.random import Random
from skdcr._neighbors import index
from skdcr._neighbors import index as neighbors
from skdcr._neighbors.index import (
    build_cells,
    build_neighbor_graph,
    search_neighbors,
    symmetrize_graph,
)
from tests.tensors import (
    CPU,
    POINTS,
)


def test_neighbours_of_the_eligible_rows(random):
    eligible = torch.arange(200) % 3 > 0
    distances = torch.cdist(POINTS, POINTS).fill_diagonal_(np.inf)
    distances[:, ~eligible] = np.inf
    expected = (distances <= distances.kthvalue(4).values[:, None]) & eligible[:, None]
    links = build_neighbor_graph(POINTS, 4, random, eligible)[0]
    assert_array_equal(links.to_scipy().toarray() > 0, expected)
    links = links.replace_values(torch.ones_like(links.values))
    assert_array_equal(symmetrize_graph(links).to_scipy().toarray(), expected / 2 + expected.T / 2)
    nearest = torch.cdist(POINTS, POINTS[:30]).topk(3, largest=False).indices
    assert_array_equal(find_nearest_rows(POINTS, POINTS[:30], 3)[0], nearest)


def test_ties_fall_alike_however_queries_are_batched(random):
    grid = torch.tensor(np.indices((9, 9)).reshape(2, -1).T).double()
    cells, queries = build_cells(grid, random), grid + 0.5
    together, distances = search_neighbors(queries, grid, cells, 2)
    tied = torch.cdist(queries, grid[cells.members]).square().round(decimals=6)
    assert_array_equal(together, cells.members[tied.argsort(stable=True)[:, :2]])
    assert_close(distances, tied.sort().values[:, :2], atol=1e-7, rtol=0)


def test_exact_neighbors(random):
    points = random.normal(300, 5)
    graph = neighbors.build_neighbor_graph(points, 4, random)[0]
    expected = torch.cdist(points, points).fill_diagonal_(torch.inf).topk(4, largest=False)
    assert torch.equal(graph.indices.view(300, 4).long(), expected.indices)
    assert_close(graph.values.view(300, 4), expected.values.square(), atol=1e-4, rtol=1e-4)


def test_approximate_neighbors_with_many_duplicates():
    random = Random(0, CPU)
    points = random.normal(30_000, 6)
    points[20_000:] = 5
    graph, cells = neighbors.build_neighbor_graph(points, 5, random)
    assert cells.bounds.diff().max() <= 4096
    assert (graph.indptr.diff() == 5).all()
    exact = torch.cdist(points[:200], points).topk(6, largest=False).indices[:, 1:]
    found = (graph.indices.view(-1, 1, 5)[:200] == exact[..., None]).any(2).float()
    assert found.mean() > 0.94 and found[:, 0].mean() > 0.96


def test_ties_among_neighbors_ignore_row_order():
    points = torch.zeros(600, 2)
    chosen = [
        neighbors.build_neighbor_graph(points, 10, Random(seed, CPU))[0].indices
        for seed in range(10)
    ]
    assert 250 < torch.cat(chosen).float().mean() < 350


def test_many_centres_are_indexed_themselves(random, monkeypatch):
    monkeypatch.setattr(index, "CELL_SIZE", 20)
    monkeypatch.setattr(index, "_MAX_FLAT_CENTERS", 100)
    monkeypatch.setattr(index, "_MIN_QUERIES", 1000)
    monkeypatch.setattr(index, "_SAMPLED_PER_CELL", 10)
    points = random.normal(9000, 3)
    graph, cells = index.build_neighbor_graph(points, 3, random)
    exact = torch.cdist(points[-500:], points).topk(4, largest=False).indices[:, 1:]
    assert len(cells.centers) > 400
    assert (graph.indices.view(-1, 1, 3)[-500:] == exact[..., None]).any(2).float().mean() > 0.95

"""Dask collections, on Dask's threads and on a cluster of two processes."""

import operator
import os

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold

from skdcr import CCGLMultiViewClustering, Graph, IDCRNClustering, Views, assess_clusters
from skdcr._backend.tasks import map_tasks, use_workers
from skdcr.datasets import make_attributed_graph
from skdcr.metrics import clustering_accuracy, evidence_score

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

N = 600
X, A, Y = make_attributed_graph(N, n_features=12, separation=6, random_state=0)
LAZY = da.from_array(X, (170, 5))
FRAME = (
    pd.DataFrame(X, index=[f"n{i:03}" for i in range(N)])
    .add_prefix("x")
    .assign(kind=np.array(list("aabb"))[Y])
)


def make_idcrn(**parameters):
    return IDCRNClustering(4, max_iter=2, random_state=0, **parameters)


def make_ccgl(**parameters):
    return CCGLMultiViewClustering(4, max_iter=1, random_state=0, **parameters)


def test_an_array_gives_the_local_result():
    batches = np.arange(N) % 2
    local, lazy = (make_idcrn().fit(x, adjacency=A, batches=batches) for x in (X, LAZY))
    assert_allclose(lazy.embedding_, local.embedding_, atol=1e-3)
    for method in ("predict", "transform", "predict_membership", "outlier_score"):
        for given in ({}, {"batches": batches}):
            result, expected = (getattr(lazy, method)(x + 0.1, **given) for x in (LAZY, X))
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            assert_allclose(result.compute(), expected, atol=1e-5)
    assert_array_equal(lazy.predict(LAZY, adjacency=A, batches=batches), lazy.labels_)
    assert lazy.score(LAZY, adjacency=A) == pytest.approx(lazy.score(X, adjacency=A))


def test_a_frame_is_aligned_with_a_graph_by_its_index():
    edges = pd.DataFrame(np.array(FRAME.index)[np.transpose(A.nonzero())][::-1])
    graph, frame = Graph.from_edges(edges), dd.from_pandas(FRAME, 3)
    model = make_idcrn().fit(frame, adjacency=graph)
    assert_array_equal(model.labels_, make_idcrn().fit(FRAME, adjacency=graph).labels_)
    assert list(model.feature_names_in_) == list(FRAME)
    assert_array_equal(frame.assign(c=model.predict(frame)).compute().c, model.predict(FRAME))


def merge_frames(on_index):
    """Dask shuffles these on disk, so the rows change order with each computation."""
    table = FRAME.rename_axis("id").drop(columns="kind")
    left, right = table.iloc[:, :6].sample(frac=1, random_state=0), table.iloc[:, 6:]
    if not on_index:
        left, right = left.reset_index(), right.reset_index()
    left, right = (dd.from_pandas(part, 4, sort=False) for part in (left, right))
    merged = left.clear_divisions().merge(right.clear_divisions(), on="id")
    return merged if on_index else merged.drop(columns="id")


def test_a_merged_frame_is_paired_with_a_graph_by_id():
    frame = merge_frames(on_index=True)
    graph = Graph.from_edges(np.array(FRAME.index)[np.transpose(A.nonzero())], FRAME.index)
    with pytest.warns(UserWarning, match="not in the order of X.compute"):
        model = make_idcrn().fit(frame, adjacency=graph)
    expected = pd.Series(Y, FRAME.index)
    assert clustering_accuracy(expected[model._state.schema.ids.values], model.labels_) > 0.98
    labels = frame.assign(c=model.predict(frame, adjacency=graph)).c.compute()
    assert clustering_accuracy(expected[labels.index], labels) > 0.98
    for merged in (frame, merge_frames(on_index=False)):
        with pytest.raises(ValueError, match="cannot be paired by position with adjacency"):
            make_idcrn().fit(merged, adjacency=A)


@pytest.mark.filterwarnings("ignore:X is a shuffled")
@pytest.mark.parametrize("step", ["merge", "set_index", "filter"])
def test_predictions_can_be_assigned_after_any_step(step):
    frame = merge_frames(on_index=False) if step == "merge" else dd.from_pandas(FRAME, 4)
    if step != "merge":
        frame = frame.set_index("x0") if step == "set_index" else frame[frame.x0 > 0]
    model = make_ccgl().fit(frame)
    result = frame.assign(c=model.predict(frame)).compute()
    assert_array_equal(result.pop("c"), model.predict(result))


def test_blank_rows_of_a_lazy_table():
    padded = da.concatenate([da.full((3, 12), np.nan), LAZY])
    with pytest.warns(UserWarning, match="3 of 603 rows"):
        labels = make_idcrn().fit_predict(padded)
    assert_array_equal(labels, np.r_[-1, -1, -1, make_idcrn().fit_predict(LAZY)])


def test_empty_partitions_and_repeated_row_numbers():
    parts = [FRAME[:200], FRAME[:0], FRAME[200:]]
    frame = dd.from_map(lambda part: part.reset_index(drop=True), parts)
    model = make_idcrn().fit(frame, adjacency=Graph(A))
    assert clustering_accuracy(Y, model.labels_) > 0.98
    assert len(model.predict(frame).compute()) == N


def test_columns_of_parquet_files(tmp_path):
    dd.from_pandas(FRAME.assign(site=np.arange(N) % 2), 4).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    views = [frame[["kind"]], frame.drop(columns=["kind", "site"])]
    model = make_idcrn().fit(views, adjacency=A, batches=frame.site)
    assert clustering_accuracy(Y, model.labels_) > 0.98
    narrow = frame[["x0", "x1"]]
    assert len(make_idcrn().fit(narrow).predict(narrow).compute()) == N


@pytest.mark.parametrize(
    ("data", "parameters"),
    [
        (Views([LAZY[:, :6], LAZY[:, 6:].rechunk(90)]), {}),
        ([dd.from_pandas(FRAME.iloc[:, :6], 2), LAZY[:, 6:]], {}),
        (LAZY[LAZY[:, 0] < 99], {"views": [6, 6]}),
    ],
    ids=["unlike chunks", "frame and array", "unknown chunks"],
)
def test_views(data, parameters):
    model = make_ccgl(**parameters).fit(data)
    assert_array_equal(model.labels_, make_ccgl().fit([X[:, :6], X[:, 6:]]).labels_)
    assert_array_equal(model.predict(data).compute(), model.labels_)


def test_predict_is_lazy_and_keeps_the_model_that_was_asked():
    model, read = make_idcrn().fit(X), []
    expected = model.labels_
    labels = model.predict(LAZY.map_blocks(lambda block: read.append(1) or block, meta=X))
    assert not read
    model.set_params(n_clusters=2).fit(X)
    assert_array_equal(labels.compute(), expected)


def test_what_cannot_be_done_is_refused(tmp_path):
    frames = [dd.from_pandas(FRAME, 2), dd.from_pandas(FRAME, 3)]
    for call, message in (
        (lambda: make_ccgl().fit([LAZY, X]), "from_array"),
        (lambda: make_ccgl().fit([LAZY, LAZY[1:]]), "one row for each sample"),
        (lambda: make_ccgl().fit(frames), "same index"),
        (lambda: make_idcrn().fit(LAZY[:, 0]), "two dimensions"),
        (lambda: make_idcrn(memory=str(tmp_path)).fit(LAZY), "memory="),
        (
            lambda: make_idcrn().fit(da.where(np.arange(N)[:, None] == 400, np.inf, LAZY)),
            "infinity",
        ),
        (lambda: evidence_score(frames[0], Y), "compute"),
        (lambda: assess_clusters(make_idcrn(), LAZY), "sample of its rows"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        yield client


def test_the_stages_run_on_the_workers(client, monkeypatch):
    for name, value in {
        "_neighbors.index.EXACT_LIMIT": 500,
        "_neighbors.index.CELL_SIZE": 100,
        "_neighbors.index._MIN_QUERIES": 1000,
        "_backend.budgets.LARGE_BYTES": 1,
        "_validation.partitions._SAMPLE_VALUES": 1,
        "_backend.tables._GATHERED_VALUES": 1,
    }.items():
        monkeypatch.setattr(f"skdcr.{name}", value)
    X, A, y = make_attributed_graph(6000, n_features=24, separation=3, random_state=0)
    sent, scatter = [], client.scatter
    monkeypatch.setattr(
        client, "scatter", lambda a, **k: sent.append(a.tobytes()) or scatter(a, **k)
    )
    model = make_idcrn().fit(da.from_array(X, 2000), adjacency=A)
    for stage in (b"_reduce_table", b"_search_cells", b"_diffuse_block"):
        assert any(stage in message for message in sent)
    assert clustering_accuracy(make_idcrn().fit(X, adjacency=A).labels_, model.labels_) > 0.98
    assert clustering_accuracy(y, model.predict(da.from_array(X, 2000)).compute()) > 0.97


def test_only_the_workers_need_the_device(client):
    with pytest.raises(ValueError, match="cuda:99") as raised:
        make_idcrn(device="cuda:99").fit(LAZY)
    assert "_run_task" in [entry.name for entry in raised.traceback]


def test_searches_on_the_cluster(client):
    def compute_scores(n_jobs):
        grid, cv = {"n_clusters": [2, 4]}, KFold(2, shuffle=True, random_state=0)
        searches = [
            GridSearchCV(make_idcrn(), grid, cv=cv, n_jobs=n_jobs).fit(X, adjacency=Graph(A)),
            GridSearchCV(make_ccgl(), grid, cv=cv, n_jobs=n_jobs).fit(Views([X[:, :6], X[:, 6:]])),
        ]
        return [found.cv_results_["mean_test_score"] for found in searches]

    def count_tasks():
        return np.array(
            list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        )

    serial, before = compute_scores(None), count_tasks()
    with joblib.parallel_config(backend="dask"):
        assert_allclose(compute_scores(-1), serial, atol=0.01)
    assert (count_tasks() > before).all()


def test_a_stage_survives_a_killed_worker(client, monkeypatch):
    compute, killed = client.compute, []

    def compute_after_a_kill(tasks):
        if not killed:
            holder = next(worker for worker, keys in client.has_what().items() if keys)
            killed.append(client.run(os.getpid)[holder])
            psutil.Process(killed[0]).kill()
        return compute(tasks)

    monkeypatch.setattr(client, "compute", compute_after_a_kill)
    with use_workers("cpu"):
        results = list(map_tasks(operator.add, torch.arange(4.0).split(1), torch.ones(1)))
    assert killed and torch.cat(results).tolist() == [1, 2, 3, 4]

"""What every estimator promises."""

import pickle
import random
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdcr import (
    CCGLMultiViewClustering,
    DCRNClustering,
    DFCNClustering,
    IDCRNClustering,
    suggest_pairs,
)
from skdcr._base import BaseClustering
from skdcr._migration import FORMAT_VERSION
from skdcr.datasets import make_attributed_graph, make_multiview

KINDS = [IDCRNClustering, DCRNClustering, DFCNClustering, CCGLMultiViewClustering]
X, A, Y = make_attributed_graph(120, n_clusters=3, n_features=8, separation=6, random_state=0)


@parametrize_with_checks([kind() for kind in KINDS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(params=[IDCRNClustering, CCGLMultiViewClustering])
def model(request):
    return request.param(3, max_iter=5, random_state=0)


def get_edge_keywords(model):
    return {} if isinstance(model, CCGLMultiViewClustering) else {"adjacency": A}


def test_labels_are_never_read_and_seeds_decide(model):
    first = model.fit_transform(X, **get_edge_keywords(model))
    assert_array_equal(model.fit_transform(X, Y, **get_edge_keywords(model)), first)
    assert not np.array_equal(
        model.set_params(random_state=1).fit_transform(X, **get_edge_keywords(model)), first
    )


@pytest.mark.parametrize("width", [30, 700])
def test_containers_do_not_matter(model, width, tmp_path):
    counts = make_attributed_graph(120, n_features=width, n_words=10, random_state=0)[0]
    values = counts.toarray()
    np.save(tmp_path / "X.npy", values)
    expected = model.fit_transform(values)
    twice = sp.coo_array(counts / 2)
    containers = [
        *(counts.asformat(name) for name in ("csr", "csc", "coo", "lil", "dok", "bsr")),
        *(
            values.astype(dtype)
            for dtype in (np.uint8, np.int64, np.float16, ">f8", np.longdouble, object)
        ),
        sp.coo_matrix((np.tile(twice.data, 2), np.tile(twice.coords, 2)), counts.shape),
        sp.csr_matrix(counts).todense(),
        np.asfortranarray(values),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        pd.DataFrame(values).astype("Int64"),
        pd.DataFrame(values).astype(pd.SparseDtype(float, 0)),
        pl.DataFrame(values),
        torch.tensor(values, requires_grad=True),
        torch.tensor(values).bfloat16(),
        torch.tensor(values).to_sparse(),
    ]
    for container in containers:
        assert_array_equal(
            clone(model).fit_transform(container), expected, err_msg=str(type(container))
        )


def test_missing_values_in_any_container(model):
    holes = np.where(np.arange(X.size).reshape(X.shape) % 17 == 0, np.nan, X)
    expected = model.fit_transform(holes)
    for container in (
        pd.DataFrame(holes).astype("Float64"),
        pl.DataFrame(holes).fill_nan(None),
        np.ma.array(X, mask=np.isnan(holes)),
    ):
        assert_array_equal(model.fit_transform(container), expected)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1e150, 0), (1, 1e9)])
def test_extreme_scales(model, scale, shift):
    assert (
        adjusted_rand_score(
            Y, model.fit_predict(X.astype(float) * scale + shift, **get_edge_keywords(model))
        )
        > 0.95
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_named_columns(model, frame):
    columns = {f"x{j}": X[:, j] for j in range(8)}
    embedding = model.set_output(transform="pandas").fit_transform(frame(columns))
    assert list(model.feature_names_in_) == list(columns)
    assert list(embedding.columns) == list(model.get_feature_names_out())
    assert_array_equal(model.predict(frame(columns)), model.labels_)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame({name.upper(): column for name, column in columns.items()}))
    with pytest.raises(ValueError, match="'x7' of X holds"):
        model.predict(frame(columns | {"x7": ["12"] * 120}))


@pytest.mark.parametrize(
    ("features", "parameters", "message"),
    [
        (np.where(X > 2, np.inf, X), {}, "infinity"),
        (sp.csr_array(np.where(X > 2, -np.inf, X)), {}, "infinity"),
        (X[:2], {}, "n_samples=2 should be >= n_clusters=3"),
        (X, {"n_neighbors": 0}, "n_neighbors"),
        (X, {"device": "cuda:99"}, "CUDA device"),
        (X, {"device": "gpu"}, "not a device"),
    ],
)
def test_bad_input_leaves_the_model_unfitted(model, features, parameters, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(features)
    assert not [name for name in vars(model) if name.endswith("_")]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (-A, "negative"),
        (A * np.nan, "NaN"),
        (A[:9, :9], "must be .120, 120."),
        (np.array(A.nonzero()), "from_edges"),
    ],
)
def test_bad_graphs(graph, message):
    with pytest.raises(ValueError, match=message):
        IDCRNClustering(3).fit(X, adjacency=graph)


def test_a_graph_in_the_index_of_y_is_not_ignored():
    with pytest.raises(ValueError, match="adjacency="):
        IDCRNClustering(3).fit_predict(X, A)


def test_an_interrupted_refit_keeps_the_old_model(model, monkeypatch):
    labels = model.fit_predict(X)

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(BaseClustering, "_store_results", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :3])
    assert_array_equal(model.predict(X), labels)


@pytest.mark.parametrize("n_distinct", [1, 2])
def test_too_few_distinct_rows(model, n_distinct):
    with pytest.warns(ConvergenceWarning, match=f"Found {n_distinct} distinct"):
        model.fit(X[np.arange(60) % n_distinct])


@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_odd_shapes(model, seed):
    rng = np.random.default_rng(seed)
    n, width = rng.choice([1, 2, 3, 7, 20]), rng.choice([1, 2, 600])
    features = rng.poisson(rng.choice([0.1, 5]), (n, width))
    graph = {name: rng.random((n, n)) < 0.3 for name in get_edge_keywords(model)}
    model.set_params(n_clusters="auto" if seed % 3 == 0 else int(rng.integers(1, n + 1)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(features, **graph)
    assert_array_equal(model.predict(features, **graph), model.labels_)
    assert np.isfinite(model.embedding_).all() and np.isfinite(model.transform(features + 1)).all()


def read_global_state():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),  # noqa: NPY002
        np.random.get_state()[2],  # noqa: NPY002
        random.getstate(),
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
    )


def test_inputs_and_global_state_are_left_alone(model):
    features = sp.csr_array((np.ones(6), [1, 0, 1, 1, 0, 0], [0, 2, 4, 5, 6]), shape=(4, 2))
    graph = {
        name: sp.csr_array((np.arange(4.0), [3, 1, 1, 1], [0, 2, 4, 4, 4]), shape=(4, 4))
        for name in get_edge_keywords(model)
    }
    before = (
        pickle.dumps([(m.data, m.indices, m.indptr) for m in (features, *graph.values())]),
        read_global_state(),
    )
    model.set_params(random_state=None, n_clusters=2).fit(features, **graph).score(
        features, **graph
    )
    assert before == (
        pickle.dumps([(m.data, m.indices, m.indptr) for m in (features, *graph.values())]),
        read_global_state(),
    )


@pytest.mark.parametrize("published", [False, True])
def test_surrounding_torch_modes_change_nothing(model, published):
    """Under a default device of meta, any tensor made without naming its device would fail."""
    if published:
        model = type(model).paper(3, max_iter=2, random_state=0)
        if get_edge_keywords(model):
            model.set_params(pretrain_iter=(1, 1))
    model.set_params(device="cpu")
    holes = np.where(np.arange(120)[:, None] % 9 + np.arange(8) == 0, np.nan, X)

    def run_fit():
        return model.fit(holes, **get_edge_keywords(model)).transform(
            holes + 0.1, **get_edge_keywords(model)
        )

    expected = run_fit()
    for mode in (
        torch.no_grad(),
        torch.inference_mode(),
        torch.autocast("cpu"),
        torch.device("meta"),
    ):
        with mode:
            assert_array_equal(run_fit(), expected)
    try:
        for dtype in (torch.float64, torch.float16, torch.bfloat16):
            torch.set_default_dtype(dtype)
            assert_array_equal(run_fit(), expected)
    finally:
        torch.set_default_dtype(torch.float32)


def test_polars_output(model):
    embedding = model.fit_transform(X)
    model.set_output(transform="polars")
    for table in (model.fit_transform(X), model.transform(X)):
        assert table.columns == list(model.get_feature_names_out())
        assert_allclose(table.to_numpy(), embedding, atol=1e-6)
    assert isinstance(model.predict_membership(X), pl.DataFrame)


@pytest.mark.parametrize("row_count", [6, 9, 15, 30])
def test_new_rows_after_a_tiny_fit(model, row_count):
    features, labels = make_blobs(90, 4, centers=10 * np.eye(3, 4), shuffle=False, random_state=0)
    model.fit(features.reshape(3, 30, 4)[:, : row_count // 3].reshape(-1, 4))
    assert adjusted_rand_score(labels, model.predict(features)) == 1


def test_thread_counts_agree(model):
    features = make_multiview(1500, n_clusters=3, random_state=0)[0].views[0]
    labels, n_threads = model.fit_predict(features), torch.get_num_threads()
    torch.set_num_threads(1 if n_threads > 1 else 2)
    try:
        assert adjusted_rand_score(labels, model.fit_predict(features)) > 0.95
    finally:
        torch.set_num_threads(n_threads)


def test_memberships_show_uncertain_rows(model):
    model.fit(X)
    between = (X[Y == 0].mean(0) + X[Y == 1].mean(0)) / 2
    memberships = model.predict_membership(np.vstack([X, between]))
    assert_allclose(memberships.sum(1), 1)
    assert_array_equal(memberships[:-1].argmax(1), model.labels_)
    assert memberships[-1].max() < np.quantile(memberships.max(1), 0.1)


def test_progress_only_when_verbose(model, capsys):
    model.fit(X)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=True).fit(X)
    assert "5/5" in capsys.readouterr().err


def test_memory_reuses_the_stages_before_training(model, tmp_path):
    expected = model.fit_transform(X, **get_edge_keywords(model))
    for rate in (0.1, model.learning_rate):
        cached = (
            clone(model)
            .set_params(memory=str(tmp_path), learning_rate=rate)
            .fit(X, **get_edge_keywords(model))
        )
    assert len(list(tmp_path.rglob("output.pkl"))) == 1
    assert_array_equal(cached.embedding_, expected)


def test_memory_is_not_shared_between_releases(model, tmp_path, monkeypatch):
    model.set_params(memory=str(tmp_path)).fit(X)
    monkeypatch.setattr("skdcr._backend.caching._hash_source_files", lambda: "other code")
    model.fit(X)
    assert len(list(tmp_path.rglob("output.pkl"))) == 2


def test_narrow_integers_as_parameters(model):
    wide = {"n_clusters": 3, "n_neighbors": 100, "n_components": 120, "max_iter": 2}
    expected = model.set_params(**wide).fit_transform(X)
    narrow = {name: np.int8(value) for name, value in wide.items()}
    assert_array_equal(model.set_params(**narrow).fit_transform(X), expected)
    assert type(model.n_clusters) is np.int8


def test_more_neighbours_than_rows(model):
    expected = model.set_params(n_neighbors=200).fit_predict(X)
    assert_array_equal(model.set_params(n_neighbors=10**9).fit_predict(X), expected)


def test_plain_tables(model):
    model = type(model)(random_state=0)
    for (features, y), min_accuracy in (
        (load_iris(return_X_y=True), 0.73),
        (make_moons(400, noise=0.05, random_state=0), 0.9),
    ):
        assert (
            adjusted_rand_score(y, model.set_params(n_clusters=y.max() + 1).fit_predict(features))
            > min_accuracy
        )


@pytest.mark.parametrize("k", [2, 5, 19])
def test_the_number_of_clusters_is_found(model, k):
    features, y = make_blobs(60 * k, centers=k, n_features=10, random_state=0)
    assert model.set_params(n_clusters="auto").fit(features).n_clusters_ == k
    assert adjusted_rand_score(y, model.labels_) == 1


def test_saved_models_hold_only_plain_arrays(model, tmp_path):
    expected = model.fit(X, **get_edge_keywords(model)).transform(X + 0.1)
    saved = pickle.dumps(model)
    assert b"torch" not in saved and b"sklearn." not in saved and saved.count(b"skdcr") == 1
    joblib.dump(model, tmp_path / "model")
    for loaded in (pickle.loads(saved), joblib.load(tmp_path / "model", mmap_mode="r")):
        assert_array_equal(loaded.transform(X + 0.1), expected)
    # As if it had been fitted on a GPU that this machine lacks.
    assert_allclose(
        model.set_params(device="cuda:99").transform(np.tile(X + 0.1, (10, 1)))[:120],
        expected,
        atol=1e-7,
    )
    later = model.__getstate__()
    later["_state"]["format_version"] += 1
    with pytest.raises(ValueError, match="Upgrade skdcr"):
        type(model)().__setstate__(later)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("kind", KINDS)
def test_saved_models_still_load(kind, version):
    model, arguments, expected = pickle.loads(
        (Path(__file__).parent / "fixtures" / f"{kind.__name__}-{version}.pkl").read_bytes()
    )
    assert type(model) is kind and set(vars(model)) >= set(vars(kind()))
    assert_allclose(model.transform(**arguments), expected, atol=1e-5)
    assert np.isfinite(model.score(arguments["X"]))
    assert_allclose(pickle.loads(pickle.dumps(model)).transform(**arguments), expected, atol=1e-5)
    refitted = clone(model).fit(arguments["X"])
    assert set(vars(model)) == set(vars(refitted))
    assert len(set(model.cut_tree(5))) == 5


@pytest.mark.parametrize("version", range(5, FORMAT_VERSION + 1))
def test_saved_edits_and_alternatives_still_load(version):
    path = Path(__file__).parent / "fixtures" / f"edited-{version}.pkl"
    model, columns, expected = pickle.loads(path.read_bytes())
    table, other = pd.DataFrame(columns), model.follow_alternative(1)
    assert_array_equal(
        [model.predict(table), model.cut_tree(6, table), other.predict(table)], expected
    )
    assert model.cluster_names_[2] == "part" and len(suggest_pairs(model, 2)) == 2

import hashlib
import io
import logging
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import numpy as np
import pooch
import pytest
import requests
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from skdcr import Views
from skdcr.datasets import _catalogue, fetch_graph, fetch_multiview

SOURCES = _catalogue.GRAPHS | _catalogue.MULTIVIEW


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(unquote(self.path))
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        if self.server.fault != "cut off without a length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.server.fault == "corrupt":
            body = body[:-1] + bytes([body[-1] ^ 1])
        elif self.server.fault:
            body = body[: len(body) // 2]
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Every download goes to this server, and the default cache to a scratch directory."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.fault = {}, [], None
        monkeypatch.setattr(_catalogue, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between retries
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "default"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def get_address(source):
    return f"/{source.repository}/{source.commit}/{source.path}"


@pytest.fixture
def publish(server, shared_data):
    def publish_file(name):
        source = SOURCES[name]
        server.files[get_address(source)] = (shared_data / "files" / source.file_name).read_bytes()

    return publish_file


@pytest.fixture
def tiny(server, monkeypatch):
    """A data set named "tiny", for the tests that need no published file."""
    file = io.BytesIO()
    scipy.io.savemat(file, {"X1": np.eye(4, 2), "X2": np.eye(4, 3), "gt": [5, 2, 5, 9]})
    checksum = hashlib.sha256(file.getvalue()).hexdigest()
    source = replace(SOURCES["hw"], path="a directory/tiny.mat", sha256=checksum)
    monkeypatch.setitem(_catalogue.MULTIVIEW, "tiny", source)
    server.files[get_address(source)] = file.getvalue()


def is_documented(function, name):
    row = re.search(rf'"{name}" +(\d+) +(\d+) +(\d+)', function.__doc__)
    return tuple(map(int, row.groups()))


def list_cached_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


@pytest.mark.parametrize("name", _catalogue.GRAPHS)
def test_graphs_equal_the_benchmark_copies(name, publish, shared_data):
    publish(name)
    dataset = fetch_graph(name)
    with np.load(shared_data / "graph" / f"{name}.npz") as file:
        for key, matrix in (("X", dataset.data), ("A", dataset.adjacency)):
            parts = tuple(file[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
            assert (matrix != sp.csr_array(parts, shape=file[f"{key}_shape"])).nnz == 0
            assert isinstance(matrix, sp.csr_array)
            assert (matrix.dtype, matrix.indices.dtype) == (np.float32, np.int32)
        assert_array_equal(dataset.target, file["y"])
    assert (*dataset.data.shape, dataset.target.max() + 1) == is_documented(fetch_graph, name)
    assert re.search(r"\d{4}\.$", dataset.credit)
    assert dataset.credit in dataset.DESCR


@pytest.mark.parametrize("name", _catalogue.MULTIVIEW)
def test_views_equal_the_benchmark_copies(name, publish, shared_data):
    publish(name)
    dataset = fetch_multiview(name)
    counts = len(dataset.data), len(dataset.data.views), dataset.target.max() + 1
    assert counts == is_documented(fetch_multiview, name)
    assert dataset.credit in dataset.DESCR
    if name == "two_moons":
        assert np.bincount(dataset.target).tolist() == [100, 100]
        return
    copy = {"digit4k": "mnist4", "aloi_missing": "aloi"}.get(name, name)
    with np.load(shared_data / "views" / f"{copy}.npz") as file:
        assert_array_equal(dataset.target, file["y"])
        for position, view in enumerate(dataset.data):
            view = view.toarray() if sp.issparse(view) else view
            present = ~np.isnan(view).all(1)
            assert present.all() == (name != "aloi_missing")
            # The middle view of mnist4 is the one that was made with labels.
            expected = file[f"view_{2 * position if name == 'digit4k' else position}"]
            if name == "bbcsport":
                # The benchmark copy holds the same words, with weights instead of counts.
                view, expected = np.sign(view), np.sign(expected)
            assert_allclose(view[present], expected[present], rtol=1e-6)


def test_graph_as_a_tuple_and_with_names(publish):
    publish("coraml")
    dataset = fetch_graph("coraml")
    X, adjacency, y = fetch_graph("coraml", return_X_y=True)
    assert (dataset.data != X).nnz == (adjacency != dataset.adjacency).nnz == 0
    assert_array_equal(y, dataset.target)
    genetic = np.char.endswith(dataset.target_names, "Genetic_Algorithms")[y]
    assert dataset.feature_names[X[genetic].sum(0).argmax()] == "genetic"


def test_downloads_once_into_data_home(tiny, server, tmp_path):
    home = tmp_path / "mes données"
    views, y = fetch_multiview("tiny", data_home=home, return_X_y=True)
    assert isinstance(views, Views)
    assert y.tolist() == [1, 0, 1, 2]
    fetch_multiview("tiny", data_home=str(home))
    fetch_multiview("tiny", data_home=home, download_if_missing=False)
    assert len(server.requests) == 1
    assert list_cached_files(tmp_path) == [home / "skdcr" / "tiny.mat"]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("corrupt", ValueError),
        ("cut off", (requests.RequestException, ValueError)),
        ("cut off without a length", ValueError),
    ],
)
def test_bad_download_leaves_no_cache(fault, error, tiny, server, tmp_path):
    server.fault = fault
    with pytest.raises(error):
        fetch_multiview("tiny")
    assert len(server.requests) == 3
    assert list_cached_files(tmp_path) == []
    server.fault = None
    assert len(fetch_multiview("tiny").data) == 4


def test_withdrawn_file_is_an_error(tmp_path):
    with pytest.raises(OSError, match="404"):
        fetch_graph("dblp")
    assert list_cached_files(tmp_path) == []


def test_missing_or_damaged_cache_is_replaced_only_if_allowed(tiny, server, tmp_path):
    with pytest.raises(OSError, match="download_if_missing=False"):
        fetch_multiview("tiny", download_if_missing=False)
    assert server.requests == []
    fetch_multiview("tiny")
    list_cached_files(tmp_path)[0].write_bytes(b"damaged")
    with pytest.raises(OSError, match="missing or damaged"):
        fetch_multiview("tiny", download_if_missing=False)
    assert len(fetch_multiview("tiny").data) == 4
    assert len(server.requests) == 2


def test_pooch_logger_is_left_alone(tiny, monkeypatch):
    logger = pooch.get_logger()
    monkeypatch.setattr(logger, "level", logging.DEBUG)
    handlers = list(logger.handlers)
    fetch_multiview("tiny")
    assert (logger.level, logger.handlers) == (logging.DEBUG, handlers)


def test_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match=r"'cora'.*got 'pubmed'"):
        fetch_graph("pubmed")
    with pytest.raises(ValueError, match="Load 'cora' with fetch_graph"):
        fetch_multiview("cora")


def test_a_failed_download_is_tried_again(tiny, server, monkeypatch):
    server.fault = "cut off"
    monkeypatch.setattr("time.sleep", lambda seconds: setattr(server, "fault", None))
    assert len(fetch_multiview("tiny").data) == 4
    assert len(server.requests) == 2

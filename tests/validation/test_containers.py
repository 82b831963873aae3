"""Containers that need unwrapping, reordered columns, limits, and where warnings point."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import torch
import xarray as xr
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

from skdcr import Graph, IDCRNClustering, Views
from skdcr._validation.matrices import as_matrix
from skdcr.datasets import make_attributed_graph
from tests.generators import assert_same_partition

X, A, Y = make_attributed_graph(120, n_clusters=3, n_features=8, separation=7, random_state=0)
FRAME = pd.DataFrame(X).add_prefix("x")


@pytest.mark.parametrize(
    "container", [xr.DataArray(X), pl.from_pandas(FRAME).lazy(), pa.Table.from_pandas(FRAME)]
)
def test_wrapped_tables(make_estimator, container):
    model = make_estimator(3).fit(container)
    assert_array_equal(model.embedding_, make_estimator(3).fit(X).embedding_)
    assert_array_equal(model.predict(container), model.labels_)
    assert_array_equal(model.fit_predict([container, X]), model.fit_predict([X, X]))


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_a_backed_anndata_matrix(storage, tmp_path):
    anndata.AnnData(storage(X)).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    model = IDCRNClustering(3, random_state=0)
    assert_array_equal(model.fit_transform(backed.X), model.fit_transform(X))
    backed.file.close()


def test_edges_in_any_container():
    source, target = A.nonzero()
    edge_index, columns = torch.tensor(np.stack([source, target])), {"src": source, "dst": target}
    for edges in (
        list(zip(*edge_index, strict=True)),
        list(edge_index.T),
        [(first, second, torch.tensor(1.0)) for first, second in edge_index.T],
        pa.table(columns),
        pl.LazyFrame(columns),
    ):
        assert len(Graph.from_edges(edges)) == len(np.union1d(source, target))
        graph = Graph.from_edges(edges, nodes=list(torch.arange(120)))
        assert_array_equal(graph.adjacency.toarray(), A.toarray() > 0)


@pytest.mark.parametrize("fraction", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("dense_count", [0, 1])
def test_a_nan_fill_value_always_means_missing(fraction, dense_count):
    values = np.where(np.random.default_rng(0).random(X.shape) < fraction, np.nan, X)
    dtypes = dict.fromkeys(range(dense_count, 8), pd.SparseDtype(float, np.nan))
    assert_array_equal(as_matrix(pd.DataFrame(values).astype(dtypes), "X"), values)


@pytest.mark.parametrize("dtype", [float, pd.SparseDtype(float, np.nan), "category"])
def test_columns_with_one_value_beside_blanks_are_named(make_estimator, dtype):
    flags = pd.get_dummies(Y, prefix="flag", dtype=float).replace(0, np.nan).astype(dtype)
    with pytest.warns(UserWarning, match=r"3 columns have one constant value.*'flag_0.*fillna"):
        make_estimator(3).fit(flags.assign(x=X[:, 0], letter=np.array(["a", "b"])[Y % 2]))


def test_sparse_indicators_beside_a_dense_column(make_estimator):
    flags = pd.DataFrame.sparse.from_spmatrix(sp.csr_array(np.eye(3)[Y].repeat(3, 1)))
    frame = flags.add_prefix("flag").assign(x=np.random.default_rng(0).normal(size=120))
    assert_same_partition(Y, make_estimator(3).fit_predict(frame))


@pytest.mark.parametrize("frame", [FRAME, pd.DataFrame(X), pl.from_pandas(FRAME)])
def test_reordered_columns_are_aligned_by_name(make_estimator, frame):
    reordered = frame[list(frame.columns)[::-1]]
    model = make_estimator(3).fit(frame)
    assert_array_equal(model.transform(reordered), model.transform(frame))
    model.fit(Views([frame, X]))
    assert_array_equal(model.transform([reordered, X]), model.transform([frame, X]))


def test_input_past_a_limit_is_refused(make_estimator):
    with pytest.raises(ValueError, match="10,000,000,000 rows, and the limit is 2,147,483,647"):
        make_estimator(3).fit(np.broadcast_to(X[0], (10**10, 8)))
    with pytest.raises(MemoryError, match="Clustering 2000000000"):
        make_estimator(3).fit(np.broadcast_to(X[0], (2 * 10**9, 8)))
    with pytest.raises(ValueError, match="n_clusters=50000 is above the limit of 10,000"):
        make_estimator(50_000).fit(np.zeros((60_000, 2)))


@pytest.mark.parametrize("method", ["fit", "fit_predict", "fit_transform"])
def test_warnings_point_at_the_caller(make_estimator, method):
    rows = np.r_[X[np.arange(20) % 2], np.full((1, 8), np.nan)]
    for estimator in (make_estimator(3), make_pipeline(make_estimator(3))):
        with pytest.warns(UserWarning) as caught:
            getattr(estimator, method)(rows)
            estimator.predict(rows)
        assert [warning.filename for warning in caught] == [__file__] * 3

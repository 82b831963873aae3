import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from skdcr import Graph, IDCRNClustering, cluster_anndata, describe_clusters
from tests.generators import assert_same_partition, sample_blobs

POSITIONS = np.mgrid[:24, :16].reshape(2, -1).T.astype(float)
LAYERS = (POSITIONS[:, 0] // 6).astype(int)


@pytest.fixture
def adata():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.25 * (1 + 4 * (np.arange(80) // 4 == LAYERS[:, None])))
    data = anndata.AnnData(sp.csr_array(counts), obsm={"spatial": POSITIONS})
    data.obs_names, data.var_names = [f"s{i}" for i in range(384)], [f"G{i}" for i in range(80)]
    return data


def test_results_follow_scanpys_conventions_and_can_be_saved(adata, tmp_path):
    adata.uns["domain_colors"] = ["red"]
    assert cluster_anndata(adata, 4, spatial_key="spatial", key_added="domain") is None
    assert adata.obs["domain"].cat.categories.tolist() == list("0123")
    assert adata.obsm["X_domain"].shape[0] == 384 and "domain_colors" not in adata.uns
    assert_same_partition(LAYERS, adata.obs["domain"], 0.85)
    markers = {c.features[0].name for c in describe_clusters(adata.obs["domain"], adata)}
    assert {int(name[1:]) // 4 for name in markers} == {0, 1, 2, 3}
    adata.write_h5ad(tmp_path / "result.h5ad")
    backed = anndata.read_h5ad(tmp_path / "result.h5ad", backed="r")
    assert backed.uns["domain"]["params"]["spatial_key"] == "spatial"
    cluster_anndata(backed, 4, spatial_key="spatial")
    assert_array_equal(backed.obs["skdcr"], adata.obs["domain"])


def test_a_list_gives_nested_columns_in_a_copy(adata):
    adata.obsp["links"] = Graph.from_coordinates(POSITIONS).adjacency
    result, model = cluster_anndata(adata, [2, 4], obsp="links", copy=True, return_model=True)
    assert adata.obs.columns.empty and result.obs.columns.tolist() == ["skdcr_2", "skdcr_4"]
    assert_array_equal(result.obs["skdcr_4"].cat.codes, model.labels_)
    assert len(result.obs.drop_duplicates()) == 4 and result.obs["skdcr_2"].nunique() == 2


def test_layers_representations_variable_genes_and_batches(adata):
    rng = np.random.default_rng(1)
    adata.obs["slide"] = pd.Categorical(np.array(["a", "b"])[np.arange(384) % 2])
    adata.obsm["protein"] = sample_blobs(rng, LAYERS, 5) + 30 * (np.arange(384) % 2)[:, None]
    adata.layers["counts"], adata.X = adata.X, None
    adata.var["highly_variable"] = np.arange(80) < 30
    keys = {"layer": "counts", "use_rep": ["X", "protein"], "batch_key": "slide"}
    model = cluster_anndata(adata, 4, return_model=True, max_iter=0, **keys)
    assert model.view_names_ == ["X", "protein"] and model.n_features_in_ == 35
    assert_same_partition(LAYERS, adata.obs["skdcr"])


def test_the_modalities_of_a_mudata_may_lack_cells(adata):
    values = sample_blobs(np.random.default_rng(1), LAYERS, 5)
    protein = anndata.AnnData(values, obs=pd.DataFrame(index=adata.obs_names))
    data = mudata.MuData({"rna": adata[20:].copy(), "protein": protein[::-1].copy()})
    cluster_anndata(data, 4)
    assert_same_partition(LAYERS, data.obs["skdcr"][adata.obs_names])
    assert list(data.uns["skdcr"]["view_weights"]) == ["rna", "protein"]
    assert sum(c.size for c in describe_clusters(data.obs["skdcr"], data)) == 384


def test_errors_name_the_function_and_the_keys(adata):
    with pytest.raises(TypeError, match="cluster_anndata"):
        IDCRNClustering(4).fit(adata)
    with pytest.raises(KeyError, match=r"it has \['spatial'\]"):
        cluster_anndata(adata, 4, use_rep="X_pca")
    with pytest.raises(ValueError, match="positive integers"):
        cluster_anndata(adata, [0, 2])

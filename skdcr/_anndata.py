"""Clustering an AnnData or a MuData in place, by scanpy's conventions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ._ccgl.estimator import CCGLMultiViewClustering
from ._idcrn.estimators import IDCRNClustering
from ._validation.graph import Graph
from ._validation.matrices import is_annotated_data, materialize_input
from ._validation.modalities import align_modality
from ._validation.views import Views


def cluster_anndata(
    adata: Any,
    n_clusters: int | str | range | Sequence[int] = 8,
    *,
    layer: str | Mapping[str, str] | None = None,
    use_rep: str | Sequence[str] | None = None,
    spatial_key: str | None = None,
    obsp: str | None = None,
    batch_key: str | None = None,
    key_added: str = "skdcr",
    random_state: Any = 0,
    copy: bool = False,
    return_model: bool = False,
    **parameters: Any,
) -> Any:
    """Cluster the cells or spots of an AnnData or a MuData, and write the result into it.

    Raw counts need no normalisation. If ``var`` has the column "highly_variable", only those
    variables are read.

    Parameters
    ----------
    adata : AnnData or MuData
        Each modality of a MuData is a view, and cells may lack some of them.
    n_clusters : int, range, "auto" or list of int, default=8
        As for the estimators. A list gives one nested column for each count, from one fit at the
        largest.
    layer : str, dict or None, default=None
        The layer to read instead of ``X``. A dict gives one for some of the modalities.
    use_rep : str, list of str or None, default=None
        Keys of ``obsm`` to read as views. "X" stands for ``X`` or ``layer``, and a MuData's
        modalities are also valid keys. None reads ``X``, or every modality.
    spatial_key : str or None, default=None
        The key in ``obsm`` of the coordinates, usually "spatial". Each spot is linked to its six
        nearest spots in the same batch.
    obsp : str or None, default=None
        The key in ``obsp`` of a graph of similarities, such as "spatial_connectivities".
    batch_key : str or None, default=None
        The column of ``obs`` that holds each cell's slide or run, as ``batches`` in ``fit``.
    key_added : str, default="skdcr"
        The labels go to ``obs[key_added]``, or for a list to ``obs[f"{key_added}_{count}"]``, as
        categorical strings. The embedding goes to ``obsm[f"X_{key_added}"]``, and the parameters to
        ``uns[key_added]``.
    random_state : int, RandomState or None, default=0
        Seeds the fit.
    copy : bool, default=False
        Whether to return a modified copy instead of changing ``adata``.
    return_model : bool, default=False
        Whether to return the fitted estimator, such as for :func:`write_report`.
    **parameters
        Passed to :class:`IDCRNClustering` if there is a graph, and otherwise to
        :class:`CCGLMultiViewClustering`.

    Returns
    -------
    None, AnnData, MuData, estimator or tuple
        The copy if ``copy``, the estimator if ``return_model``, and both if both are true.
    """
    if not is_annotated_data(adata):
        raise TypeError(f"adata must be an AnnData or a MuData, got {type(adata).__name__}.")
    import pandas as pd

    is_list = not isinstance(n_clusters, str | range) and np.iterable(n_clusters)
    counts: list[Any] = list(n_clusters) if is_list else []  # type: ignore[arg-type]
    if is_list and not (counts and all(isinstance(k, Integral) and int(k) > 0 for k in counts)):
        raise ValueError(f"A list for n_clusters must hold positive integers, got {n_clusters!r}.")
    views = _read_views(adata, layer, use_rep)
    batches = None if batch_key is None else _look_up(adata, "obs", batch_key).to_numpy()
    graphs = {} if obsp is None else {obsp: _look_up(adata, "obsp", obsp)}
    if spatial_key is not None:
        positions = np.asarray(_look_up(adata, "obsm", spatial_key))
        graphs[spatial_key] = Graph.from_coordinates(positions, groups=batches)
    kind = IDCRNClustering if graphs else CCGLMultiViewClustering
    count: Any = max(counts) if counts else n_clusters
    model: Any = kind(count, random_state=random_state, **parameters)
    model.fit(Views(views), batches=batches, **({"adjacency": graphs} if graphs else {}))

    columns = {f"{key_added}_{k}": model.cut_tree(k) for k in counts} or {key_added: model.labels_}
    if copy:
        adata = adata.to_memory(copy=True) if hasattr(adata, "to_memory") else adata.copy()
    for key, labels in columns.items():
        # The code -1 of a blank cell is a missing value.
        adata.obs[key] = pd.Categorical.from_codes(labels, list(map(str, range(labels.max() + 1))))
        adata.uns.pop(f"{key}_colors", None)
    adata.obsm[f"X_{key_added}"] = model.embedding_.copy()
    keys = {"spatial_key": spatial_key, "obsp": obsp, "batch_key": batch_key, "layer": layer}
    recorded = {"n_clusters": counts or model.n_clusters_, "use_rep": list(views)} | keys
    recorded["random_state"] = random_state if isinstance(random_state, Integral) else None
    adata.uns[key_added] = {
        "params": {name: value for name, value in recorded.items() if value is not None},
        "view_weights": dict(zip(model.view_names_, model.view_weights_.tolist(), strict=True)),
    }
    results = [adata] * copy + [model] * return_model
    return tuple(results) if len(results) == 2 else next(iter(results), None)


def _look_up(adata: Any, attribute: str, key: str) -> Any:
    mapping = getattr(adata, attribute)
    if key not in mapping:
        raise KeyError(f"adata.{attribute} has no key {key!r}; it has {list(mapping)}.")
    return mapping[key]


def _read_views(adata: Any, layer: Any, use_rep: Any) -> dict[str, Any]:
    modalities = getattr(adata, "mod", {})
    if isinstance(layer, Mapping) and (unknown := layer.keys() - modalities.keys()):
        raise KeyError(f"layer names {sorted(unknown)}, but the modalities are {list(modalities)}.")
    keys = [use_rep] if isinstance(use_rep, str) else list(use_rep or modalities or ["X"])
    if layer is not None and not {"X", *modalities} & set(keys):
        raise ValueError(f"layer={layer!r} is not read with use_rep={use_rep!r}. Add 'X' to it.")
    views = {}
    for key in keys:
        if key in modalities:
            own_layer = layer.get(key) if isinstance(layer, Mapping) else layer
            views[key] = align_modality(adata, key, _read_matrix(modalities[key], own_layer))
        elif key == "X" and not modalities:
            views[key] = _read_matrix(adata, layer)
        else:
            table = _look_up(adata, "obsm", key)
            # Cells are paired by position, because their names may repeat.
            views[key] = table.reset_index(drop=True) if hasattr(table, "iloc") else table
    return views


def _read_matrix(adata: Any, layer: str | None) -> Any:
    matrix = materialize_input(adata.X if layer is None else _look_up(adata, "layers", layer))
    if matrix is None:
        raise ValueError("adata.X is None. Pass layer= or use_rep=.")
    if "highly_variable" not in adata.var:
        return matrix
    return matrix[:, np.flatnonzero(adata.var["highly_variable"].to_numpy(bool))]

"""Public benchmarks, downloaded once and checked against a pinned checksum."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Bunch

from .._validation.views import Views
from ._catalogue import GRAPHS, MULTIVIEW, Source
from ._matlab import load_mat

_RETRIES = 2


def fetch_graph(
    name: str,
    *,
    data_home: str | PathLike[str] | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
) -> Bunch | tuple[sp.csr_array, sp.csr_array, np.ndarray]:
    """Load a public graph with node features and labels. Needs the ``datasets`` extra.

    Rows keep their published order, which is often sorted by class.

    ======== ===== ======== =======
    Name     Nodes Features Classes
    ======== ===== ======== =======
    "acm"    3025  1870     3
    "cite"   3327  3703     6
    "cora"   2708  1433     7
    "coraml" 2995  2879     7
    "dblp"   4057  334      4
    ======== ===== ======== =======

    Parameters
    ----------
    name : str
        A name from the table.
    data_home : path, default=None
        Files are cached in its subfolder ``skdcr``. None means
        :func:`sklearn.datasets.get_data_home`.
    download_if_missing : bool, default=True
        If False, raise ``OSError`` rather than download a missing or damaged file.
    return_X_y : bool, default=False
        Whether to return ``(data, adjacency, target)`` instead of a ``Bunch``.

    Returns
    -------
    dataset : Bunch or tuple
        data : csr_array of shape (n_samples, n_features)
            The features as published, in float32.
        adjacency : csr_array of shape (n_samples, n_samples)
            Symmetric and binary, without loops.
        target : ndarray of shape (n_samples,)
            The classes, numbered from zero.
        feature_names, target_names : ndarray of str, or None
            The words and the classes' names. Only "coraml" has them.
        credit : str
            The works to cite, one on each line.
        DESCR : str
            A description.

    Examples
    --------
    >>> from skdcr.datasets import fetch_graph
    >>> X, A, y = fetch_graph("dblp", return_X_y=True)  # doctest: +SKIP
    """
    source = _find_source(name, GRAPHS, MULTIVIEW, "fetch_multiview")
    read = {"acm": _read_text, "coraml": _read_csr_parts}.get(name, _read_dense)
    parts = read(_download_file(source, data_home, download_if_missing))
    data = sp.csr_array(parts["data"], dtype=np.float32)
    adjacency = _simplify_graph(parts["adjacency"])
    target = np.unique(parts["target"], return_inverse=True)[1]
    if return_X_y:
        return data, adjacency, target
    size = f"{data.shape[0]} nodes, {adjacency.nnz // 2} edges, {data.shape[1]} features"
    return Bunch(
        data=data,
        adjacency=adjacency,
        target=target,
        feature_names=parts.get("feature_names"),
        target_names=parts.get("target_names"),
        **_format_messages(source, size, target),
    )


def fetch_multiview(
    name: str,
    *,
    data_home: str | PathLike[str] | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
) -> Bunch | tuple[Views, np.ndarray]:
    """Load a public multi-view data set with labels. Needs the ``datasets`` extra.

    Rows keep their published order, which is often sorted by class.

    ============== ======= ===== =======
    Name           Samples Views Classes
    ============== ======= ===== =======
    "3sources"     169     3     6
    "aloi"         1079    4     10
    "aloi_missing" 1079    4     10
    "bbcsport"     544     2     5
    "digit4k"      4000    2     4
    "hw"           2000    6     10
    "two_moons"    200     2     2
    "webkb"        203     3     4
    ============== ======= ===== =======

    Parameters
    ----------
    name : str
        A name from the table.
    data_home : path, default=None
        Files are cached in its subfolder ``skdcr``. None means
        :func:`sklearn.datasets.get_data_home`.
    download_if_missing : bool, default=True
        If False, raise ``OSError`` rather than download a missing or damaged file.
    return_X_y : bool, default=False
        Whether to return ``(data, target)`` instead of a ``Bunch``.

    Returns
    -------
    dataset : Bunch or tuple
        data : Views
            The views as published, with samples in rows.
        target : ndarray of shape (n_samples,)
            The classes, numbered from zero.
        credit : str
            The works to cite, one on each line.
        DESCR : str
            A description.

    Examples
    --------
    >>> from skdcr.datasets import fetch_multiview
    >>> views, y = fetch_multiview("hw", return_X_y=True)  # doctest: +SKIP
    """
    source = _find_source(name, MULTIVIEW, GRAPHS, "fetch_graph")
    data, labels = load_mat(_download_file(source, data_home, download_if_missing))
    target = np.unique(np.asarray(labels), return_inverse=True)[1]
    if return_X_y:
        return data, target
    size = f"{len(data)} samples, views of {[view.shape[1] for view in data]} features"
    return Bunch(data=data, target=target, **_format_messages(source, size, target))


def _find_source(
    name: str, own: dict[str, Source], other: dict[str, Source], loader: str
) -> Source:
    if name not in own:
        advice = f" Load {name!r} with {loader}." if name in other else ""
        raise ValueError(f"name must be one of {list(own)}, got {name!r}.{advice}")
    return own[name]


def _download_file(source: Source, data_home: str | PathLike[str] | None, allowed: bool) -> str:
    """The path of the cached file. pooch moves a download there only if its checksum matches."""
    import pooch
    from sklearn.datasets import get_data_home

    directory = Path(get_data_home(data_home)) / "skdcr"

    def reject_download(*_: Any, **__: Any) -> None:
        raise OSError(
            f"{directory / source.file_name} is missing or damaged, and download_if_missing=False. "
            f"Allow the download, or save {source.url} there."
        )

    files = pooch.create(
        directory,
        base_url="",
        registry={source.file_name: f"sha256:{source.sha256}"},
        urls={source.file_name: source.url},
        retry_if_failed=_RETRIES,
    )
    return files.fetch(source.file_name, downloader=None if allowed else reject_download)


def _read_dense(path: str) -> dict[str, Any]:
    """A zip of NAME_feat.npy, NAME_adj.npy and NAME_label.npy."""
    with np.load(path, allow_pickle=False) as file:
        key = {name.rpartition("_")[2]: name for name in file}
        return {
            "data": file[key["feat"]],
            "adjacency": file[key["adj"]],
            "target": file[key["label"]],
        }


def _read_text(path: str) -> dict[str, Any]:
    with ZipFile(path) as archive:
        data, edges, target = (
            np.loadtxt(archive.read(f"acm/{member}").splitlines(), dtype=np.int32)
            for member in ("acm.feature", "acm_PAP.edge", "acm.label")
        )
    adjacency = sp.coo_array((np.ones(len(edges)), edges.T), shape=(len(data), len(data)))
    return {"data": data, "adjacency": adjacency, "target": target}


def _read_csr_parts(path: str) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as file:
        data, adjacency = (
            sp.csr_array(
                (file[f"{key}.data"], file[f"{key}.indices"], file[f"{key}.indptr"]),
                shape=file[f"{key}.shape"],
            )
            for key in ("attr_matrix", "adj_matrix")
        )
        return {
            "data": data,
            "adjacency": adjacency,
            "target": file["labels"],
            "feature_names": file["attr_names"],
            "target_names": file["class_names"],
        }


def _simplify_graph(adjacency: Any) -> sp.csr_array:
    directed = sp.csr_array(adjacency, dtype=np.float32)
    upper = sp.triu(directed + directed.T, k=1, format="csr").sign()
    return upper + upper.T


def _format_messages(source: Source, size: str, target: np.ndarray) -> dict[str, str]:
    credit = "\n".join(source.credit)
    return {
        "credit": credit,
        "DESCR": f"{source.summary}\n\n{size}, {target.max() + 1} classes.\n\n"
        f"Credit:\n{credit}\n\nFile: {source.url}",
    }

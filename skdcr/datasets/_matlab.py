"""Multi-view data in MATLAB files, whose layout differs from one author to the next."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._validation.views import Views

_VIEW_NAME = re.compile(r"(.*\.)?(x|data|fea|features?|views)", re.IGNORECASE)
_LABEL_NAME = re.compile(
    r"(.*\.)?(y|gt|gnd|(ground_?)?truth|(true_?)?labels?|class(es)?|targets?)_?\d*", re.IGNORECASE
)


def load_mat(
    path: str | PathLike[str],
    *,
    view_keys: str | Sequence[str] | None = None,
    label_key: str | None = "auto",
    samples_in: str | Sequence[str] = "auto",
) -> tuple[Views, np.ndarray | None]:
    """Read views and labels from a ``.mat`` file of any version. Needs the ``datasets`` extra.

    Where the file can be read in more than one way, the error lists its variables and names the
    argument that settles it.

    Parameters
    ----------
    path : path
        The file.
    view_keys : str or list of str, default=None
        The variables that hold the views, each a matrix or a cell of matrices. Write a struct's
        field as ``"name.field"``. None finds a cell, numbered variables such as ``X1`` and
        ``X2``, or a single matrix.
    label_key : str or None, default="auto"
        The variable that holds the labels: numbers, strings, a one-hot matrix, or a cell with
        one copy for each view. "auto" looks for a usual name, such as ``y``, ``gt``, ``gnd`` or
        ``truelabel``. None reads no labels.
    samples_in : {"auto", "rows", "columns"} or list of these, default="auto"
        The sample axis of all views, or of each. "auto" takes the axis whose length the views
        and labels share. A square view lies as the other views do.

    Returns
    -------
    views : Views
        Floating-point matrices with samples in rows. Sparse ones stay sparse.
    labels : ndarray of shape (n_samples,), or None
        The values in the file, which usually count from one. One-hot labels become positions,
        from zero.

    Examples
    --------
    >>> from skdcr.datasets import load_mat
    >>> views, y = load_mat("Handwritten.mat")  # doctest: +SKIP
    """
    from pymatreader import read_mat

    path = Path(path).expanduser()
    path.open("rb").close()  # A missing or unreadable file keeps its own error.
    try:
        contents = read_mat(path)
    except MemoryError:
        raise
    except Exception as error:
        # SciPy, zlib and HDF5 each raise several types for a file that ends early.
        raise ValueError(
            f"{path} is not a complete MATLAB file: it may be truncated, or of another format. "
            f"Download or save it again. ({type(error).__name__}: {error})"
        ) from error
    variables = dict(
        _flatten_variables({key: contents[key] for key in sorted(contents) if key[:2] != "__"})
    )
    try:
        if view_keys is None:
            view_keys = _find_views(variables, label_key)
        keys = [view_keys] if isinstance(view_keys, str) else list(view_keys)
        views = [view for key in keys for view in _read_views(variables, key)]
        if not views:
            raise ValueError("view_keys is empty.")
        if label_key == "auto":
            others = {key: value for key, value in variables.items() if key not in keys}
            label_key = _find_labels(others, _find_shared_lengths(views))
        labels = None if label_key is None else _read_labels(variables, label_key)
        return Views(_orient_views(views, labels, samples_in)), labels
    except ValueError as error:
        listing = "".join(
            f"\n  {key}: {_summarize_value(value)}" for key, value in variables.items()
        )
        raise ValueError(f"{error}\n{path} holds:{listing or ' nothing'}") from None


def _flatten_variables(struct: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Give a name to each field of a struct, and to each row of a cell of cells."""
    for key, value in struct.items():
        if isinstance(value, dict):
            yield from _flatten_variables(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and all(isinstance(v, list | dict) for v in value):
            yield from _flatten_variables(
                {f"{key}{{{i}}}": v for i, v in enumerate(value, 1)}, prefix
            )
        else:
            yield prefix + key, value


def _summarize_value(value: Any) -> str:
    if isinstance(value, list):
        shown = [_summarize_value(item) for item in value[:6]] + ["..."] * (len(value) > 6)
        return f"cell of {len(value)} ({', '.join(shown)})"
    if not hasattr(value, "shape"):
        return type(value).__name__
    return f"{' x '.join(map(str, value.shape))} {'sparse' if sp.issparse(value) else value.dtype}"


def _list_items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_numeric(value: Any) -> bool:
    # The reader drops axes of length one, so a view with one feature arrives as a vector.
    return getattr(value, "ndim", 0) in (1, 2) and value.dtype.kind in "biuf" and all(value.shape)


def _find_views(variables: dict[str, Any], label_key: str | None) -> list[str]:
    groups = defaultdict(list)
    for key, value in variables.items():
        is_labels = key == label_key or (
            _LABEL_NAME.fullmatch(key) and _as_labels(value) is not None
        )
        if not is_labels and all(map(_is_numeric, _list_items(value))):
            stem = key if isinstance(value, list) else re.sub(r"\d+", "#", key)
            groups[stem].append(key)
    choices = [
        sorted(keys, key=lambda key: [int(number) for number in re.findall(r"\d+", key)])
        for keys in groups.values()
        if any(item.ndim == 2 for key in keys for item in _list_items(variables[key]))
    ]
    # A cell named X often comes with masks or folds. A matrix named X may be one view of several.
    usual = [
        keys
        for keys in choices
        if _VIEW_NAME.fullmatch(keys[0]) and isinstance(variables[keys[0]], list)
    ]
    if len(usual or choices) == 1:
        return (usual or choices)[0]
    found = f"The views could be {' or '.join(map(str, choices))}" if choices else "Found no views"
    raise ValueError(f"{found}. Name their variables with view_keys=.")


def _read_views(variables: dict[str, Any], key: str) -> list[Any]:
    if key not in variables or not all(map(_is_numeric, _list_items(variables[key]))):
        raise ValueError(f"view_keys: {key!r} is not a matrix or a cell of matrices in the file.")
    return [_convert_dtype(view) for view in _list_items(variables[key])]


def _convert_dtype(view: Any) -> Any:
    if sp.issparse(view) and max(view.nnz, *view.shape) < 2**31:
        # Version 7.3 has 64-bit indices, which many of scikit-learn's estimators refuse.
        view.indices, view.indptr = view.indices.astype(np.int32), view.indptr.astype(np.int32)
    # MATLAB stores whole doubles as small integers, which would overflow in arithmetic.
    return view if view.dtype.kind == "f" else view.astype(np.float64)


def _as_labels(value: Any) -> np.ndarray | None:
    """One label for each sample, or None if ``value`` is something else."""
    if isinstance(value, list):
        if value and not all(map(np.isscalar, value)):
            copies = [_as_labels(item) if hasattr(item, "shape") else None for item in value]
            return copies[0] if _are_all_equal(copies) else None
        value = np.array(value)
    if getattr(value, "ndim", 0) == 1 and value.dtype.kind == "U":
        # The rows of a char matrix are padded with spaces.
        return np.strings.rstrip(value)
    if not _is_numeric(value):
        return None
    if value.ndim == 2 and 1 not in value.shape:
        entries = sp.coo_array(value > 0)
        for axis in (0, 1):
            samples, classes = entries.coords[axis], entries.coords[1 - axis]
            one_each = np.array_equal(np.sort(samples), np.arange(value.shape[axis]))
            if one_each and value.max() == 1:
                return classes[samples.argsort()].astype(np.int64)
        return None
    value = (value.toarray() if sp.issparse(value) else value).ravel()
    whole = np.isfinite(value).all() and (value % 1 == 0).all()
    return value.astype(np.int64) if whole else value


def _are_all_equal(labellings: Sequence[Any]) -> bool:
    return all(np.array_equal(labellings[0], labels) for labels in labellings[1:])


def _find_labels(variables: dict[str, Any], lengths: set[int]) -> str | None:
    labellings = {key: _as_labels(value) for key, value in variables.items()}
    fitting = [key for key, y in labellings.items() if y is not None and len(y) in lengths]
    named = [key for key in variables if _LABEL_NAME.fullmatch(key)]
    # A variable named "classes" may list the classes' names, beside the real labels.
    choices = [key for key in named if key in fitting] or named
    if choices and _are_all_equal([labellings[key] for key in choices]):
        return choices[0]
    if choices or fitting:
        raise ValueError(
            f"The labels could be in {choices or fitting}. Name their variable with label_key=, "
            "or pass label_key=None."
        )
    return None


def _read_labels(variables: dict[str, Any], key: str) -> np.ndarray:
    labels = _as_labels(variables.get(key))
    if labels is None:
        raise ValueError(
            f"{key!r} is not a variable with one label for each sample, the same in every view. "
            "Name another with label_key=, or pass label_key=None."
        )
    return labels


def _find_shared_lengths(views: list[Any]) -> set[int]:
    return set.intersection(*(set(view.shape) for view in views))


def _orient_views(
    views: list[Any], labels: np.ndarray | None, samples_in: str | Sequence[str]
) -> list[Any]:
    """The views with samples in rows."""
    axes = [samples_in] * len(views) if isinstance(samples_in, str) else list(samples_in)
    if len(axes) != len(views) or not set(axes) <= {"auto", "rows", "columns"}:
        raise ValueError(
            f"samples_in must be 'auto', 'rows' or 'columns', or a list of {len(views)} of these, "
            f"got {samples_in!r}."
        )
    lengths = _find_shared_lengths(views)
    if not lengths:
        raise ValueError("The views share no number of samples. Choose some with view_keys=.")
    if labels is not None:
        if len(labels) not in lengths:
            raise ValueError(
                f"There are {len(labels)} labels, but {' or '.join(map(str, sorted(lengths)))} "
                "samples. Name other labels with label_key=, or pass label_key=None."
            )
        lengths = {len(labels)}
    for view, axis in zip(views, axes, strict=True):
        if axis != "auto" and view.ndim == 2:
            lengths &= {view.shape[axis == "columns"]}
    if not lengths:
        raise ValueError(f"With samples_in={samples_in!r}, the numbers of samples do not match.")
    if len(lengths) > 1:
        raise ValueError(
            f"There could be {min(lengths)} or {max(lengths)} samples. Pass samples_in='rows' or "
            "samples_in='columns'."
        )
    n = lengths.pop()
    habits = {view.shape[0] != n for view in views if len(set(view.shape)) == 2}
    oriented = []
    for position, (view, axis) in enumerate(zip(views, axes, strict=True)):
        if view.shape != (n, n):
            transpose = view.shape[0] != n
        elif axis != "auto":
            transpose = axis == "columns"
        elif len(habits) == 1:
            (transpose,) = habits
        elif abs(view - view.T).max() <= 1e-6 * abs(view).max():
            transpose = False
        else:
            raise ValueError(
                f"View {position} is square and not symmetric, so its samples could lie either "
                "way. Pass samples_in='rows' or 'columns', or a list with one for each view."
            )
        oriented.append(view[:, None] if view.ndim == 1 else view.T if transpose else view)
    return oriented

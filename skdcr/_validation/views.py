"""Several views of the same samples, in a form that scikit-learn can split by sample."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from .graph import Graph, is_networkx
from .ids import (
    Ids,
    describe_near_matches,
    find_id_indices,
    get_index_ids,
    is_dask,
    match_rows,
    require_distinct,
    to_id_array,
)
from .matrices import is_object_column, materialize_input, sample_positions


class Views:
    """Views of the same samples, indexed by sample.

    scikit-learn would split a plain list of views by view. ``Views`` has one item for each
    sample, so ``train_test_split`` and every cross-validation splitter work.

    Parameters
    ----------
    views : list or dict of {array-like, sparse matrix, DataFrame, tensor}
        One table for each view, which a dict also names. pandas DataFrames are aligned by their
        index, to the order of the first. Other tables must have their rows in that order.
    on_missing : {"error", "allow"}, default="error"
        What to do with an id that some views lack. "allow" treats those views as missing for that
        sample. The first view's samples come first, then the others as they appear.

    Attributes
    ----------
    views : list
        The aligned tables. Iterating over a ``Views`` yields them too.
    names : list or None
        Their names, if they came in a dict.

    Examples
    --------
    >>> import numpy as np
    >>> from skdcr import Views
    >>> Views([np.zeros((6, 3)), np.zeros((6, 2))])[:4]
    <Views of 4 samples, with shapes [(4, 3), (4, 2)]>
    """

    names: list[Any] | None = None

    def __init__(self, views: Iterable[Any], on_missing: str = "error") -> None:
        if on_missing not in ("error", "allow"):
            raise ValueError(f"on_missing must be 'error' or 'allow', got {on_missing!r}.")
        if isinstance(views, Views):
            self.views: list[Any] = list(views.views)
            self.names = views.names
            return
        if len(getattr(views, "shape", ())) == 2:
            raise TypeError(
                "Views takes a list of tables. For one matrix, use the estimator's views=."
            )
        if isinstance(views, Mapping):
            self.names, views = list(views), views.values()
        tables = [_make_indexable(view) for view in views]
        if not tables:
            raise ValueError("There are no views.")
        self.views = _align_tables(_join_frames(tables) if on_missing == "allow" else tables)
        _require_equal_lengths(self.views)

    @classmethod
    def _from_aligned(cls, tables: Iterable[Any], names: list[Any] | None = None) -> Views:
        """Views whose rows are paired already."""
        views = cls.__new__(cls)
        views.views, views.names = [_make_indexable(table) for table in tables], names
        _require_equal_lengths(views.views)
        return views

    def _replace_tables(self, tables: Iterable[Any]) -> Views:
        return Views._from_aligned(tables, self.names)

    def _reorder_views(self, names: list[Any] | None) -> Views:
        """The views in the order of the fitted ``names``. Unnamed ones go by position."""
        if names is None or self.names is None:
            return self
        if set(names) != set(self.names):
            raise ValueError(f"X has the views {self.names}, but the model was fitted on {names}.")
        return Views._from_aligned([self.views[self.names.index(name)] for name in names], names)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of samples and of columns in all views, or (n, n) if all views are square."""
        n, widths = self.views[0].shape[0], [int(np.prod(view.shape[1:])) for view in self.views]
        # scikit-learn splits precomputed similarities on both axes only if their shape is square.
        return n, n if set(widths) == {n} else sum(widths)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.views)

    def __getitem__(self, key: Any) -> Views:
        if isinstance(key, tuple) and len(key) == 2 and np.ndim(key[0]) == np.ndim(key[1]) == 2:
            # scikit-learn splits precomputed similarities with views[np.ix_(rows, columns)].
            parts = self[key[0].ravel()].views
            return self._replace_tables(
                _safe_indexing(view, key[1].ravel(), axis=1) for view in parts
            )
        rows = sample_positions(key, len(self))
        return self._replace_tables(_safe_indexing(view, rows) for view in self.views)

    def __repr__(self) -> str:
        if any(map(is_dask, self.views)):
            return f"<Views of {len(self.views)} Dask collections>"
        return f"<Views of {len(self)} samples, with shapes {[view.shape for view in self.views]}>"


def find_leading_ids(tables: Sequence[Any]) -> Ids | None:
    """The ids of the first table that has any. A default index counts only if no table has."""
    indexes = [ids for table in tables if (ids := get_index_ids(table)) is not None]
    return next((ids for ids in indexes if not ids.is_default), indexes[0] if indexes else None)


def _align_tables(tables: list[Any]) -> list[Any]:
    advice = "If some samples lack a view, pass skdcr.Views([...], on_missing='allow')."
    aligned: list[Any] = []
    for position, table in enumerate(tables):
        names = ("the earlier views", f"view {position}")
        found = match_rows(find_leading_ids(aligned), get_index_ids(table), names, advice)
        aligned.append(table if found is None else _take_rows(table, found))
    return aligned


def _take_rows(frame: Any, rows: np.ndarray) -> Any:
    """A frame's or a Graph's rows, and its columns too if they are labelled as the rows are."""
    if not hasattr(frame, "iloc"):
        return frame[rows]
    labelled = frame.ndim == 2 and frame.index.equals(frame.columns)
    return frame.iloc[rows, rows] if labelled else frame.iloc[rows]


def _join_frames(tables: list[Any]) -> list[Any]:
    """The frames on the ids of all of them, with NaN in the rows that each lacks."""
    if not all(hasattr(table, "iloc") and not is_dask(table) for table in tables):
        raise ValueError("on_missing='allow' needs pandas DataFrames, indexed by the samples' ids.")
    index = tables[0].index
    for position, table in enumerate(tables):
        ids, known = to_id_array(table.index), to_id_array(index)
        require_distinct(ids, f"ids in view {position}")
        unknown = find_id_indices(ids, known) < 0
        cause = describe_near_matches(ids[unknown].tolist(), known[find_id_indices(known, ids) < 0])
        if cause or unknown.all():
            raise ValueError(
                f"The ids of view {position} do not match those of the earlier views. "
                + (cause or f"It has none of them: its ids start with {ids[:3].tolist()}.")
            )
        index = index.append(table.index[unknown])
    return [table.reindex(index) for table in tables]


def _require_equal_lengths(tables: list[Any]) -> None:
    if any(map(is_dask, tables)):
        # Their lengths may not be known yet.
        return
    counts = [table.shape[0] for table in tables]
    expected = max(counts, key=counts.count)
    for position, table in enumerate(tables):
        if table.shape[0] != expected:
            width = table.shape[-1]
            transposed = width == expected or all(other.shape[-1] == width for other in tables)
            raise ValueError(
                f"View {position} has {table.shape[0]} rows, but view {counts.index(expected)} has "
                f"{expected}. Every view needs one row for each sample"
                + (
                    ": transpose those that have samples in columns."
                    if transposed
                    else ", NaN if it is missing."
                )
            )


def _make_indexable(view: Any) -> Any:
    view = materialize_input(view)
    if sp.issparse(view):
        return view.tocsr()
    if hasattr(view, "shape"):
        return view
    # Documents for a vectoriser: a string dtype would pad each to the longest.
    return np.asarray(view, dtype=object if len(view) and isinstance(view[0], str) else None)


def is_view_list(X: Any) -> bool:
    """Whether ``X`` is a list or dict of tables, rather than one table as a list of rows."""
    # A SciPy matrix in DOK format is a dict.
    if isinstance(X, Mapping) and not sp.issparse(X):
        return any(is_view_list([table]) or is_object_column(table) for table in X.values())
    if not isinstance(X, list | tuple) or not X:
        return False
    first = X[0]
    if hasattr(first, "collect_schema") and hasattr(first, "lazy"):
        return True
    if hasattr(first, "shape"):
        return len(first.shape) == 2
    return isinstance(first, list | tuple) and len(first) > 0 and np.ndim(first[0]) == 1


def get_output_index(X: Any) -> Any:
    """The pandas index that results for the rows of X should have, or None."""
    if isinstance(X, Graph) or is_networkx(X):
        return X.nodes if isinstance(X, Graph) else list(X)
    frames = [table for table in list_tables(X) if hasattr(table, "iloc") and not is_dask(table)]
    with_ids = [
        frame for frame in frames if not Ids(to_id_array(frame.index), frame.index.name).is_default
    ]
    return (with_ids or frames)[0].index if frames else None


def list_tables(X: Any) -> list[Any]:
    """Each view of ``X``, or ``X`` alone if it is one table."""
    return Views(X).views if isinstance(X, Views) or is_view_list(X) else [materialize_input(X)]


class PerView(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Apply a transformer to each view, as a step of a ``Pipeline``.

    Parameters
    ----------
    transformer : transformer, or list or dict of transformers and "passthrough"
        One transformer, which is cloned for every view, or one entry for each view. A dict goes by
        the views' names, and may leave some out.

    Attributes
    ----------
    transformers_ : list
        The fitted transformer of each view.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from skdcr import PerView
    >>> from skdcr.datasets import make_multiview
    >>> views, _ = make_multiview(100, n_features=(8, 6), random_state=0)
    >>> PerView(PCA(2)).fit_transform(views)
    <Views of 100 samples, with shapes [(100, 2), (100, 2)]>
    """

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a transformer to each view of ``X``. ``y`` is not passed on."""
        named, given = Views(X), self.transformer
        views, self._view_names = named.views, named.names
        if isinstance(given, Mapping):
            if unknown := given.keys() - set(named.names or []):
                raise ValueError(
                    f"PerView names the views {list(unknown)}, but X has {named.names}."
                )
            given = [given.get(name, "passthrough") for name in named.names or []]
        steps = given if isinstance(given, list | tuple) else [given] * len(views)
        self.transformers_ = [
            step if step == "passthrough" else clone(step).fit(view)
            for step, view in _pair_steps(steps, views)
        ]
        return self

    def transform(self, X: Any) -> Views:
        """Return the transformed views."""
        check_is_fitted(self)
        views = Views(X)._reorder_views(getattr(self, "_view_names", None))
        pairs = _pair_steps(self.transformers_, views.views)
        return views._replace_tables(
            view if step == "passthrough" else step.transform(view) for step, view in pairs
        )

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a ``Pipeline``'s output setting. The output is always a :class:`Views`."""
        return self


def _pair_steps(steps: Sequence[Any], views: list[Any]) -> list[tuple[Any, Any]]:
    if len(steps) != len(views):
        raise ValueError(f"PerView has {len(steps)} transformers, but X has {len(views)} views.")
    return list(zip(steps, views, strict=True))

"""Columns of text, items or vectors, each of which becomes a view of its own."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from .._backend.random import sample_rows
from .._backend.tables import SAMPLE_ROWS, Matrix
from .ids import format_level, is_null, to_list

# The principal axes take memory for each term, so only the most frequent are kept.
MAX_TERMS = 2**16
_CONTAINERS = (list, tuple, set, frozenset, np.ndarray, Mapping)


@dataclass(frozen=True, kw_only=True)
class ColumnEncoding:
    kind: str  # "text", "items" or "vector"
    position: int  # of the column in its table
    name: str
    width: int
    terms: list[str] | None = None  # the words or items
    idf: np.ndarray | None = None  # of the words

    def list_names(self) -> list[str]:
        return self.terms or [f"{self.name}[{index}]" for index in range(self.width)]

    def encode(self, column: nw.Series[Any]) -> Matrix:
        """A blank is a row of NaN for vectors, and an empty row otherwise."""
        cells = read_cells(column)
        expected = (str,) if self.kind == "text" else _CONTAINERS
        for cell in cells:
            if cell is not None and not isinstance(cell, expected):
                raise ValueError(
                    f"Column {self.name!r} must hold {self.kind} in every row that is not blank, "
                    f"but it holds {cell!r:.60}."
                )
        if self.kind == "vector":
            return _stack_vectors(cells, self.width, self.name)
        assert self.terms is not None
        if self.kind == "items":
            return _count_items(cells, self.terms, self.name)
        counts = CountVectorizer(vocabulary=self.terms).transform(
            unicodedata.normalize("NFC", cell or "") for cell in cells
        )
        assert self.idf is not None
        weights = counts.data * self.idf[counts.indices], counts.indices, counts.indptr
        return normalize(sp.csr_array(weights, counts.shape))


def read_cells(column: nw.Series[Any]) -> list[Any]:
    """The values, with None for a blank."""
    # As arrays, the vectors of a polars column need no Python float for each value.
    is_numeric = column.dtype in (nw.List, nw.Array) and column.dtype.inner.is_float()  # type: ignore[attr-defined]
    cells = list(column.to_numpy()) if is_numeric else column.to_list()
    return [
        None if is_blank or (not isinstance(cell, _CONTAINERS) and is_null(cell)) else cell
        for cell, is_blank in zip(cells, column.is_null().to_list(), strict=True)
    ]


def has_containers(column: nw.Series[Any]) -> bool:
    if column.dtype in (nw.List, nw.Array):
        return True
    if column.dtype != nw.Object:
        return False
    return any(issubclass(kind, _CONTAINERS) for kind in set(map(type, column.to_list())))


def fit_container_encoding(column: nw.Series[Any], position: int, name: str) -> ColumnEncoding:
    """Sequences of numbers that all have one length are vectors, and anything else holds items."""
    cells = [cell for cell in read_cells(column) if isinstance(cell, _CONTAINERS)]
    probe = [cells[index] for index in sample_rows(len(cells), 100)]
    values = [value for cell in probe for value in to_list(cell) if value is not None]
    is_sequence = all(isinstance(cell, list | tuple | np.ndarray) for cell in probe)
    if values and is_sequence and all(isinstance(value, Real) for value in values):
        lengths = set(map(len, cells)) - {0}
        if len(lengths) == 1 and (width := max(lengths)) > 1:
            return ColumnEncoding(kind="vector", position=position, name=name, width=width)
        if len(lengths) > 1 and any(value % 1 > 0 for value in values):
            raise ValueError(
                f"Column {name!r} holds vectors of the lengths {sorted(lengths)[:5]}. Give them "
                "all one length, or use strings if they are items."
            )
    counts: Counter[str | None] = Counter()
    for item, count in Counter(chain.from_iterable(map(_list_items, cells))).items():
        counts[format_item(item)] += count
    frequent = sorted((-count, item) for item, count in counts.items() if item is not None)
    terms = sorted(item for _, item in frequent[:MAX_TERMS]) or [""]
    return ColumnEncoding(kind="items", position=position, name=name, width=len(terms), terms=terms)


def fit_text_encoding(column: nw.Series[Any], position: int, name: str) -> ColumnEncoding:
    """The vocabulary and the weights of scikit-learn's ``TfidfVectorizer``, from a sample."""
    cells = read_cells(column)
    documents = [
        unicodedata.normalize("NFC", str(cells[i]))
        for i in sample_rows(len(cells), SAMPLE_ROWS)
        if cells[i] is not None
    ]
    vectorizer = CountVectorizer(max_features=MAX_TERMS, binary=True)
    frequencies = np.asarray(vectorizer.fit_transform(documents).sum(0)).ravel()
    terms = vectorizer.get_feature_names_out().tolist()
    idf = np.log((1 + len(documents)) / (1 + frequencies)) + 1
    return ColumnEncoding(
        kind="text", position=position, name=name, width=len(terms), terms=terms, idf=idf
    )


def format_item(value: Any) -> str | None:
    """An item as text in one Unicode form, or None for a blank."""
    level = format_level(value)
    return level and unicodedata.normalize("NFKC", level)


def _list_items(cell: Any) -> Any:
    return () if cell is None else cell.tolist() if isinstance(cell, np.ndarray) else cell


def _count_items(cells: list[Any], terms: list[str], name: str) -> sp.csr_array:
    """A dict gives each item's amount. Unknown items are ignored."""
    cells = list(map(_list_items, cells))
    items, index_of = list(chain.from_iterable(cells)), {t: i for i, t in enumerate(terms)}
    column_of = {item: index_of.get(format_item(item) or " ", -1) for item in set(items)}
    columns = np.fromiter(map(column_of.__getitem__, items), np.int64, len(items))
    parts = (cell.values() if isinstance(cell, dict) else [1] * len(cell) for cell in cells)
    amounts = np.array(list(chain.from_iterable(parts)), float)
    if not (np.isfinite(amounts) & (amounts >= 0)).all():
        raise ValueError(f"The amounts in column {name!r} must be finite and non-negative.")
    rows = np.repeat(np.arange(len(cells)), list(map(len, cells)))
    is_kept = (columns >= 0) & (amounts > 0)
    entries = amounts[is_kept], (rows[is_kept], columns[is_kept])
    return sp.csr_array(entries, shape=(len(cells), len(terms)))


def _stack_vectors(cells: list[Any], width: int, name: str) -> np.ndarray:
    if lengths := {len(cell) for cell in cells if cell is not None} - {0, width}:
        raise ValueError(
            f"Column {name!r} must hold vectors of length {width}, got {max(lengths)}."
        )
    blank = np.full(width, np.nan, np.float32)
    vectors = np.array([blank if cell is None or not len(cell) else cell for cell in cells])
    vectors = vectors if vectors.dtype.kind == "f" else vectors.astype(float)
    if np.isinf(vectors).any():
        raise ValueError(f"Column {name!r} contains infinity. Use NaN.")
    return vectors

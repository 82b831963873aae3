"""DataFrames with columns of several kinds, as matrices of numbers."""

from __future__ import annotations

import datetime
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from .._backend.random import sample_rows
from .._backend.tables import Matrix
from .column_views import ColumnEncoding, fit_container_encoding, fit_text_encoding, has_containers
from .ids import format_level, is_dask, is_null

# Rarer categories, and those that only one row has, are treated as unseen ones are.
MAX_LEVELS = 256
# A column with no more distinct values than this is a category, whatever they look like.
_FEW_LEVELS = 20
# Distinct strings with fewer words may be names or addresses, and repeated ones categories.
_MIN_TEXT_WORDS, _MIN_REPEATED_TEXT_WORDS = 4, 5
_BLANK, _UNSEEN = -2, -1
_NUMBER_OR_DATE = re.compile(r"[-+\u2212$€£(\s]*\.?\d[-+\d\s.,:/'%)$€£eETZ]*")


@dataclass(frozen=True)
class Encoding:
    """How a frame becomes a matrix: numbers and dates first, then one 0/1 column for each level."""

    names: list[str]
    kinds: list[str]  # of each column: "number", "date", "category", or "unusable" if not read
    levels: list[list[str]]  # of each category
    origins: list[float]  # of each date, in seconds since 1970
    # Formats 1 to 3 read a blank category as none of the levels.
    blanks_are_missing: bool = True
    column: ColumnEncoding | None = None  # if this view is one column of text, items or vectors

    @property
    def n_indicators(self) -> int:
        return sum(map(len, self.levels))

    @property
    def is_bag(self) -> bool:
        return self.column is not None and self.column.kind != "vector"

    def list_output_columns(self) -> list[tuple[str, float | None]]:
        """Each output column's name, and its origin if it holds dates."""
        if self.column is not None:
            return [(name, None) for name in self.column.list_names()]
        columns = list(zip(self.names, self.kinds, self.levels, self.origins, strict=True))
        measured = [
            (name, origin if kind == "date" else None)
            for name, kind, _, origin in columns
            if kind in ("number", "date")
        ]
        return measured + [
            (f"{name} = {level}", None) for name, _, levels, _ in columns for level in levels
        ]

    def encode(self, frame: Any, name: str) -> Matrix:
        """An unseen category is 0 for every level, and a blank one is NaN for every level."""
        columns = _list_columns(frame)
        if self.column is not None:
            return self.column.encode(columns[self.column.position])
        n = len(columns[0])
        measured, categories, is_blank = [], [], np.ones(n, bool)
        for column, label, kind, levels, origin in zip(
            columns, self.names, self.kinds, self.levels, self.origins, strict=True
        ):
            if kind == "category":
                code_of = {level: code for code, level in enumerate(levels)} | {None: _BLANK}
                codes = np.array([code_of.get(level, _UNSEEN) for level in _read_levels(column)])
                categories.append((codes, len(levels)))
                is_blank &= codes == _BLANK
            elif kind != "unusable":
                if (found := _infer_kind(column)) not in (kind, None):
                    raise ValueError(
                        f"Column {label!r} of {name} held {kind}s in fit, but now holds "
                        f"{'text' if found == 'category' else found + 's'}. Convert it."
                    )
                measured.append(_convert_to_numbers(column) - origin)
                is_blank &= np.isnan(measured[-1])
                if np.isinf(measured[-1]).any():
                    raise ValueError(f"Column {label!r} of {name} contains infinity. Use NaN.")
        numbers = np.column_stack(measured or [np.zeros(n)])
        if not self.n_indicators:
            return numbers
        indicators = [
            _encode_category(
                codes, level_count, codes == _BLANK if self.blanks_are_missing else is_blank
            )
            for codes, level_count in categories
        ]
        return sp.hstack([sp.csr_array(numbers)][: len(measured)] + indicators, format="csr")


def _encode_category(codes: np.ndarray, level_count: int, is_missing: np.ndarray) -> sp.csr_array:
    """One-hot rows. Each is a row of one small table, which ends with NaN and with zeros."""
    patterns = np.vstack([np.eye(level_count), np.full(level_count, np.nan), np.zeros(level_count)])
    return sp.csr_array(patterns)[np.where(is_missing, _BLANK, np.where(codes < 0, _UNSEEN, codes))]


def fit_encodings(frame: Any, name: str, skip_unusable: bool = False) -> list[Encoding | None]:
    """One encoding for each view of the frame. None stands for a frame of numbers and booleans."""
    if is_dask(frame):
        raise TypeError(f"{name} must be in memory here. Pass {name}.compute(), or a sample of it.")
    if all(getattr(dtype, "kind", "O") in "biuf" for dtype in set(frame.dtypes)):
        return [None]
    columns, names = _list_columns(frame), list(map(str, frame.columns))
    kinds = ["unusable" if has_containers(c) else _infer_kind(c) or "number" for c in columns]
    if set(kinds) == {"number"} and all(column.dtype.is_numeric() for column in columns):
        return [None]
    levels: list[list[str]] = [[] for _ in columns]
    origins, problems, separate = [0.0] * len(columns), {}, []
    for position, (column, label) in enumerate(zip(columns, frame.columns, strict=True)):
        if kinds[position] == "unusable":
            separate.append(fit_container_encoding(column, position, names[position]))
        elif kinds[position] == "date":
            origins[position] = float(np.nanmin(_convert_to_numbers(column)))
        elif kinds[position] == "category":
            counts = Counter(level for level in _read_levels(column) if level is not None)
            problem = _find_category_problem(counts, column.dtype in (nw.Categorical, nw.Enum))
            if problem is None:
                frequent = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
                levels[position] = sorted(level for level in frequent if counts[level] > 1)
                continue
            kinds[position] = "unusable"
            if problem == "free text":
                separate.append(fit_text_encoding(column, position, names[position]))
            else:
                problems[label] = problem
    if problems and not skip_unusable:
        raise _build_column_error(problems, name, hasattr(frame, "iloc"))
    has_others = not separate or set(kinds) != {"unusable"}
    others = [Encoding(names, kinds, levels, origins)] * has_others
    return [*others, *(Encoding(names, [], [], [], column=column) for column in separate)]


def _list_columns(frame: Any) -> list[nw.Series[Any]]:
    if hasattr(frame, "iloc"):
        # pandas allows repeated names, and narwhals does not.
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
    return list(nw.from_native(frame, eager_only=True).iter_columns())


def _infer_kind(column: nw.Series[Any]) -> str | None:
    """None if the column holds no value, whatever its type."""
    dtype = column.dtype
    if column.is_null().all():
        return None
    if dtype.is_numeric() or dtype in (nw.Boolean, nw.Duration, nw.Time):
        return "number"
    if dtype in (nw.Datetime, nw.Date):
        return "date"
    if dtype in (nw.Categorical, nw.Enum) or not _has_objects(column):
        return "category"
    types = {type(value) for value in column.to_list() if not is_null(value)}
    if all(issubclass(t, datetime.date | np.datetime64) or hasattr(t, "start_time") for t in types):
        return "date" if types else None
    measures = datetime.time | datetime.timedelta
    if all(
        (hasattr(t, "__float__") and not hasattr(t, "__len__")) or issubclass(t, measures)
        for t in types
    ):
        return "number"
    return "category"


def _has_objects(column: nw.Series[Any]) -> bool:
    return column.dtype != nw.String or getattr(column.to_native(), "dtype", None) == np.dtype("O")


def _convert_to_numbers(column: nw.Series[Any]) -> np.ndarray:
    """Numbers as they are, and dates and durations in seconds."""
    values = column.to_numpy()
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    if values.dtype.kind in "mM":
        start = np.datetime64(0, "s") if values.dtype.kind == "M" else np.timedelta64(0, "s")
        return (values - start) / np.timedelta64(1, "s")
    return np.array(
        [np.nan if is_null(value) else _parse_number(value) for value in values.tolist()]
    )


def _parse_number(value: Any) -> float:
    value = getattr(value, "start_time", value)  # of a pandas Period
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return value.timestamp()
    if isinstance(value, datetime.date | np.datetime64):
        return float(np.asarray(value, "datetime64[us]").astype(np.int64)) / 1e6
    if isinstance(value, datetime.time):
        return 3600.0 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    return value.total_seconds() if isinstance(value, datetime.timedelta) else float(value)


def _read_levels(column: nw.Series[Any]) -> list[str | None]:
    """Each row's category as text, so that 1 and 1.0, or a string and a category, agree."""
    values = column.to_list()
    if not _has_objects(column) or column.dtype in (nw.Categorical, nw.Enum):
        level_of = {value: format_level(value) for value in set(values)}
        return [level_of[value] for value in values]
    return list(map(format_level, values))


def _find_category_problem(counts: Counter[str], declared: bool) -> str | None:
    """Why a column with these values cannot serve as a category."""
    n_levels, n_values = len(counts), counts.total()
    if n_levels <= _FEW_LEVELS and (n_levels < n_values or n_values <= 2):
        return None
    ordered = sorted(counts)
    some = [ordered[index] for index in sample_rows(n_levels, 1000)]
    if not declared and sum(bool(_NUMBER_OR_DATE.fullmatch(v)) for v in some) > 0.9 * len(some):
        return "numbers or dates stored as text"
    words = np.mean([len(level.split()) for level in some])
    if 2 * n_levels > n_values:
        return "free text" if words >= _MIN_TEXT_WORDS else "ids or names"
    return "free text" if words >= _MIN_REPEATED_TEXT_WORDS and not declared else None


def _build_column_error(problems: dict[Any, str], name: str, is_pandas: bool) -> ValueError:
    listed = ", ".join(f"{label!r} ({problem})" for label, problem in problems.items())
    drop = f"X.drop({'columns=' * is_pandas}{list(problems)})"
    advice = (
        " To keep numbers or dates, parse them, as pandas.to_numeric and pandas.to_datetime do; to "
        "keep codes such as postcodes, give them a categorical type."
        if "numbers or dates stored as text" in problems.values()
        else ""
    )
    return ValueError(
        f"These columns of {name} cannot be clustered as they are: {listed}. Leave them out with "
        f"{drop}. To use the words of short text, split it into a column of lists.{advice}"
    )

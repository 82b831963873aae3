"""What a fitted model keeps in order to place new rows, as NumPy arrays and plain values."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from .._neighbors.placement import FittedArrays
from .._partition.edits import Assignment
from .._preprocessing.features import FeatureMap
from .._validation.schema import Schema
from .encoder import EncoderState
from .ensemble import EnsembleState
from .relations import EdgeModel


@dataclass(frozen=True, kw_only=True)
class FittedState:
    schema: Schema
    features: FeatureMap | None  # None for precomputed views, as are the next two
    rows: FittedArrays | None
    encoder: EncoderState | None
    assignment: Assignment
    has_features: bool
    n_neighbors: int
    fingerprint: str | None  # of the fitted data, where its edges count too
    cluster_strength: float  # from 0 to 1, how surely the data has clusters
    has_known_labels: bool
    edges: EdgeModel
    signatures: np.ndarray | None  # see node_signatures; None if the graph was not followed
    held_out: tuple[int, ...] | None  # the Fold that was cut from a plain matrix
    sparse_row_hashes: np.ndarray | None = None  # see hash_sparse_views
    vote_fraction: float = 1.0
    source_names: list[str] = field(default_factory=list)  # that support the partition
    ensemble: EnsembleState | None = None  # None in a model from before format 5
    alternatives: list[StoredModel] = field(default_factory=list)  # other than this one


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    """An alternative. It may share ``state.rows``, whose means are then not its own."""

    attributes: dict[str, Any]
    state: FittedState


def to_plain(value: Any, memo: dict[int, Any]) -> Any:
    """Records as dicts, so that a saved model names no private class. Shared ones stay shared."""
    if type(value) is list:
        return [to_plain(item, memo) for item in value]
    if is_dataclass(value) and id(value) not in memo:
        memo[id(value)] = {f.name: to_plain(getattr(value, f.name), memo) for f in fields(value)}
    return memo.get(id(value), value)


def from_plain(kind: Any, value: Any, memo: dict[int, Any]) -> Any:
    """Undo :func:`to_plain` for a value whose annotation is ``kind``."""
    if value is None:
        return None
    if isinstance(kind, UnionType):
        return from_plain(get_args(kind)[0], value, memo)
    if get_origin(kind) is list:
        return [from_plain(get_args(kind)[0], item, memo) for item in value]
    if isinstance(kind, type) and is_dataclass(kind) and id(value) not in memo:
        kinds = get_type_hints(kind)
        memo[id(value)] = kind(**{n: from_plain(kinds[n], item, memo) for n, item in value.items()})
    return memo.get(id(value), value)

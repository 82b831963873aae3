"""Caching a stage on disk, for this code only."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from sklearn.utils.validation import check_memory

import skdcr


def call_cached[Result](
    memory: Any, function: Callable[..., Result], *arguments: Any, **ignored: Any
) -> Result:
    """Call ``function``, or load its result. The keywords must not affect that result."""
    if memory is None:
        return function(*arguments, **ignored)
    # joblib notices a change in the cached function's own source, but not in what that calls.
    release = (skdcr.__version__, str(torch.__version__), _hash_source_files())
    return check_memory(memory).cache(_call_function, ignore=["ignored"])(
        release, function, arguments, ignored
    )


def _call_function[Result](
    release: Any, function: Callable[..., Result], arguments: Any, ignored: Any
) -> Result:
    return function(*arguments, **ignored)


@cache
def _hash_source_files() -> str:
    files = sorted(Path(skdcr.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

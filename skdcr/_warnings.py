"""Warnings that point at the caller's line, however deep in the library they arise."""

from __future__ import annotations

import contextlib
import os
import warnings

import joblib
import sklearn

# A Pipeline, a search or joblib may stand between the caller and this package.
_SKIPPED_PREFIXES = (
    *(os.path.dirname(path) + os.sep for path in (__file__, sklearn.__file__, joblib.__file__)),
    contextlib.__file__.removesuffix(".py"),
)


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn(message, category, skip_file_prefixes=_SKIPPED_PREFIXES)

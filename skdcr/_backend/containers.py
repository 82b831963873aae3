"""The memory that this process may still take, within the limits of its Linux control groups.

psutil reports the whole machine's memory, even inside a container.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For versions 2 and 1: the limit files, the usage file and the prefix of the file cache's counts.
_VERSION_2 = ("memory.max", "memory.high"), "memory.current", ""
_VERSION_1 = ("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"
OVERRIDE_VARIABLE = "SKDCR_AVAILABLE_MEMORY"


def get_available_memory() -> float:
    """In bytes. The user may state it, because swap or an estimate can make the check wrong."""
    if stated := os.environ.get(OVERRIDE_VARIABLE):
        with suppress(ValueError):
            if float(stated) > 0:
                return float(stated)
        raise ValueError(f"{OVERRIDE_VARIABLE} must be a number of bytes or inf, got {stated!r}.")
    return min([psutil.virtual_memory().available, *_read_cgroup_available_bytes()])


def _read_cgroup_available_bytes() -> Iterator[int]:
    """The bytes left in this process's group and in each group above it."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        # Version 1 may mount several controllers together, and version 2 names none.
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for mount in {controllers, controllers and "memory"}:
            for part in (group, *group.parents):
                # A container sees only some of these directories.
                with suppress(OSError, ValueError):
                    layout = _VERSION_1 if controllers else _VERSION_2
                    yield from _read_group(MOUNT / mount / part, *layout)


def _read_group(
    directory: Path, limit_names: tuple[str, ...], usage_name: str, prefix: str
) -> Iterator[int]:
    """The bytes left under each of one group's limits."""
    counts = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
    # The kernel drops cached files before it kills a process.
    cached = sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
    used = int((directory / usage_name).read_text()) - cached
    paths = [directory / name for name in limit_names]
    limits = [path.read_text().strip() for path in paths if path.exists()]
    # Version 1 reports here the limit of an ancestor that the container cannot see.
    for limit in (*limits, counts.get("hierarchical_memory_limit", "max")):
        if limit != "max":
            yield int(limit) - used

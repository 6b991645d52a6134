"""The limits that Linux control groups, of version 1 or 2, put on this process."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

PROCESS_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def read_memory_limits() -> Iterator[int]:
    """In bytes."""
    for directory, is_version_2 in _list_directories("memory"):
        with suppress(OSError, ValueError):  # a group that is not mounted, or "max"
            yield int((directory / ("memory.max" if is_version_2 else "memory.limit_in_bytes")).read_text())


def read_cpu_limits() -> Iterator[int]:
    """In cores, rounded up."""
    for directory, is_version_2 in _list_directories("cpu"):
        with suppress(OSError, ValueError):
            names = ["cpu.max"] if is_version_2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            quota, period = map(int, " ".join((directory / name).read_text() for name in names).split())
            if quota > 0:
                yield math.ceil(quota / period)


def _list_directories(controller: str) -> Iterator[tuple[Path, bool]]:
    """Those of the process's group and of each group above it. A container sees its own group as the root."""
    with suppress(OSError):  # not Linux
        for line in PROCESS_CGROUPS.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(name.lstrip("/"))
                # A version 1 mount may list its controllers in another order, but each has a symbolic link to it.
                for mount in {controllers, controllers and controller}:
                    yield from ((CGROUP_ROOT / mount / path, not controllers) for path in (group, *group.parents))

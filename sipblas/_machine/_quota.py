"""The CPU quota of a container, which the affinity mask does not show."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def cpu_quota(root: Path = Path("/")) -> int | None:
    """The tightest quota on this process's cgroups, in whole CPUs, or None."""
    return min((math.ceil(cpus) for cpus in _quotas(root) if cpus > 0), default=None)


def _quotas(root: Path) -> Iterator[float]:
    for folder, files in _cgroups(root):
        # A missing file, or the word "max", means no limit at this level.
        with suppress(OSError, ValueError):
            quota, period = " ".join((folder / name).read_text() for name in files).split()
            yield int(quota) / int(period)


def _cgroups(root: Path) -> Iterator[tuple[Path, list[str]]]:
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers:
            mount, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            yield root / mount / level, files

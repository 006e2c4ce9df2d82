"""How many processors this process may keep busy."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_processors() -> int:
    """The count that Python was told, or else the least of the affinity mask and any CPU quota.

    `os.process_cpu_count` needs Python 3.13, and knows nothing of a container's quota.
    """
    told = str(sys._xoptions.get("cpu_count") or os.environ.get("PYTHON_CPU_COUNT", "")).strip()
    if told.isdecimal() and int(told):
        return int(told)
    mask = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return min([len(mask) or os.cpu_count() or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """Yield the quota, rounded up, of each control group that has one."""
    for folder in _control_groups():
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # Version 2 writes "max" for none, and 1 writes -1.
                words = " ".join((folder / name).read_text() for name in names).split()
                quota, period = map(int, words)
                if quota > 0 < period:
                    yield math.ceil(quota / period)


def _control_groups() -> Iterator[Path]:
    """Yield our groups and their ancestors. A container may see its own group as the root."""
    try:
        lines = _MEMBERSHIP.read_text(errors="replace").splitlines()
    except OSError:
        return
    for line in lines:
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            for mount in dict.fromkeys([controllers, controllers and "cpu"]):
                yield from (_CGROUPS / mount / each for each in (group, *group.parents))

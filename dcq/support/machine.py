"""The cores and memory that this process may use, within any limits of its container."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CONTROL_GROUPS = Path("/sys/fs/cgroup")  # Linux states limits here, in one of two layouts.


def usable_cores() -> int:
    """Count cores as Dask does, which a predictor does not import. OMP_NUM_THREADS has no say."""
    cores = os.process_cpu_count() or 1
    match _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        case [quota, period] if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores


def free_memory() -> int:
    import psutil

    limits = _numbers("memory.max") or _numbers("memory/memory.limit_in_bytes")
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(max(0, limit - used) for limit in limits)])


def _numbers(*names: str) -> list[int]:
    """The numbers in these files; or none if one is missing, or says "max" for no limit."""
    with suppress(OSError, ValueError):
        words = (word for name in names for word in (_CONTROL_GROUPS / name).read_bytes().split())
        return list(map(int, words))
    return []

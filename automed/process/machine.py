"""The cores that automed may use, and a map over them."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")


def cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores to use: the least of those allowed, a container's quota, and OMP_NUM_THREADS."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        if (cgroup / files[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            if quota.isdigit():
                limits.append(math.ceil(int(quota) / int(period)))
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        limits.append(int(threads))
    return min((limit for limit in limits if limit), default=1)


def parallel_map(work: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
    """`work` on each item, in order, with a thread for each core."""
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)

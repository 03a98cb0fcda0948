"""The cores and memory that this process may use, which a container or Slurm may have cut down.

Ray sees only the limits of the outermost control group, and Slurm's lie further in.
"""

import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")


def cores() -> int:
    found = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    found += _slurm("CPUS_ON_NODE")
    for group in _groups("cpu"):
        share = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(share) == 2:  # with no quota there is only the period
            found.append(max(1, share[0] // share[1]))
    return min(filter(None, found), default=1)


def memory() -> int:
    """In bytes."""
    found = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    found += [size << 20 for size in _slurm("MEM_PER_NODE")]
    found += [size * n << 20 for size in _slurm("MEM_PER_CPU") for n in _slurm("CPUS_ON_NODE")]
    for group in _groups("memory"):
        found += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(filter(None, found))  # Slurm's 0 means the whole node


def _slurm(name: str) -> list[int]:
    value = os.environ.get(f"SLURM_{name}", "")
    return [int(value)] if value.isdecimal() else []


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those around it, in v1 and v2."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, inner = GROUPS / controller if controllers else GROUPS, Path(name.lstrip("/"))
            yield from (top / group for group in (inner, *inner.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """What these files hold, without `max` and -1, which stand for no limit."""
    return [int(word) for file in files for word in _text(group / file).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""

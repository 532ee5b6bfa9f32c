"""The host's RAM, CPUs and pressure, and the memory limits that ctests run under."""

import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

import psutil

from ctest_exporter.model.host import HOST_POOL, HostObservation, HostRead, OomKilled, PoolRead
from ctest_exporter.sources import procfs

_CGROUPS = Path("/sys/fs/cgroup")
_SLOW_INTERVAL = 2.0
# What cannot be reclaimed, in version 2 and version 1. Page cache gives way under a limit.
_HELD = re.compile(rb"^(?:anon|shmem) (\d+)", re.MULTILINE)
_HELD_V1 = re.compile(rb"^total_(?:rss|shmem) (\d+)", re.MULTILINE)
_OOM_KILLS = re.compile(rb"\noom_kill (\d+)")
_PRESSURE = re.compile(rb"some .* total=(\d+)")


@dataclass(frozen=True, slots=True)
class MemoryLimit:
    cgroup: Path
    limit_bytes: int

    def used_bytes(self) -> int | None:
        stat = procfs.read(str(self.cgroup / "memory.stat"))
        figures = _HELD_V1.findall(stat) or _HELD.findall(stat)
        return sum(map(int, figures)) if figures else None


class HostSource:
    def __init__(self) -> None:
        self._limits: dict[int, tuple[str, MemoryLimit]] = {}
        self._slow_due = 0.0
        self._oom_kills: tuple[float, int] | None = None

    def add_session(self, session: int, pid: int) -> str | None:
        """The session's pool, if it is limited. Numbers are reused, so that labels stay few."""
        limit = find_limit(procfs.read(f"/proc/{pid}/cgroup"), _CGROUPS)
        if not limit or limit.limit_bytes >= psutil.virtual_memory().total:
            return None
        taken = {known.cgroup: pool for pool, known in self._limits.values()}
        names = (f"container-{number}" for number in itertools.count(1))
        pool = taken.get(limit.cgroup) or next(n for n in names if n not in taken.values())
        self._limits[session] = (pool, limit)
        return pool

    def remove_session(self, session: int) -> None:
        self._limits.pop(session, None)

    def poll(self, now: float, after_kill: bool) -> list[HostObservation]:
        memory = psutil.virtual_memory()
        seen: list[HostObservation] = [
            PoolRead(now, HOST_POOL, memory.total, memory.total - memory.available)
        ]
        for pool, limit in dict(self._limits.values()).items():
            if (used := limit.used_bytes()) is not None:
                seen.append(PoolRead(now, pool, limit.limit_bytes, used))
        if now >= self._slow_due or after_kill:
            self._slow_due = now + _SLOW_INTERVAL
            seen += [HostRead(os.cpu_count() or 1, _pressure()), *self._new_oom_kills(now)]
        return seen

    def _new_oom_kills(self, now: float) -> list[OomKilled]:
        found = _OOM_KILLS.search(procfs.read("/proc/vmstat"))
        previous, self._oom_kills = self._oom_kills, (now, int(found[1]) if found else 0)
        return (
            [OomKilled(previous[0], now)] if previous and self._oom_kills[1] > previous[1] else []
        )


def find_limit(membership: bytes, cgroups: Path) -> MemoryLimit | None:
    """The tightest limit on a process's cgroup or above it. `membership` is /proc/PID/cgroup."""
    paths = {}
    for line in os.fsdecode(membership).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        paths.update(dict.fromkeys(controllers.split(","), path))
    if "memory" in paths:
        root, path, filename = cgroups / "memory", paths["memory"], "memory.limit_in_bytes"
    else:
        root, path, filename = cgroups, paths.get("", ""), "memory.max"
    parts = [part for part in path.split("/") if part]
    if ".." in parts:  # outside our cgroup namespace
        return None
    limits = []
    for depth in range(len(parts) + 1):
        cgroup = root.joinpath(*parts[:depth])
        if (text := procfs.read(str(cgroup / filename)).strip()).isdigit():
            limits.append(MemoryLimit(cgroup, int(text)))
    return min(limits, key=lambda limit: limit.limit_bytes, default=None)


def _pressure() -> dict[str, float]:
    return {
        resource: int(found[1]) / 1e6
        for resource in ("cpu", "memory", "io")
        if (found := _PRESSURE.match(procfs.read(f"/proc/pressure/{resource}")))
    }

"""Reads what a family uses from /proc."""

import re

from ctest_exporter.model.processes import MemoryRead, Totals, UsageRead
from ctest_exporter.sources import procfs
from ctest_exporter.sources.processes.families import Family, Member

_HIGH_WATER = re.compile(rb"\nVmHWM:\s*(\d+) kB")
_FILES = re.compile(rb"\nRssFile:\s*(\d+) kB")
_CPUS = re.compile(rb"\nCpus_allowed:\s*([0-9a-f,]+)")
_DISK = re.compile(rb"\nread_bytes: (\d+)\nwrite_bytes: (\d+)")


def read_memory(family: Family, now: float) -> MemoryRead:
    """Private memory adds up. Mapped files are mostly the same libraries, so they count once."""
    private = shared_once = files_once = 0
    for member in family.members.values():
        anonymous, shared = _resident(member.pid)
        private += anonymous if member.executed else _since_fork(member, anonymous)
        if shared > shared_once:
            shared_once, files_once = shared, _file_bytes(member, shared)
    return MemoryRead(now, family.number, private + shared_once, files_once, len(family.members))


def read_usage(family: Family) -> tuple[UsageRead, list[Member]]:
    """Also returns the members that are gone though their exit was never reported."""
    totals, high_water, cpus = family.departed, 0, 0
    waits, vanished = {}, []
    # Parents come first, so a child that is reaped meanwhile is missed rather than doubled.
    for member in family.members.values():
        folder = f"/proc/{member.pid}"
        stat = procfs.stat(member.pid)
        if not stat or member.start_ticks not in (None, stat.start_ticks):
            # Its exit may still be on its way, with the status: give it until the next look.
            if member.missing:
                vanished.append(member)
            member.missing = True
            continue
        member.start_ticks, member.parent = stat.start_ticks, stat.parent
        member.executed = stat.executed
        disk = _DISK.search(procfs.read(f"{folder}/io"))
        member.totals = Totals(stat.cpu_seconds, *map(int, disk.groups() if disk else ()))
        totals += member.totals
        status = procfs.read(f"{folder}/status")
        if member.executed and (found := _HIGH_WATER.search(status)):
            high_water = max(high_water, int(found[1]) * 1024)
        if found := _CPUS.search(status):
            cpus |= int(found[1].replace(b",", b""), 16)
        for thread in procfs.numbers_in(f"{folder}/task"):
            if times := procfs.read(f"{folder}/task/{thread}/schedstat").split():
                waits[thread] = int(times[1]) / 1e9
    return UsageRead(family.number, totals, high_water, waits, cpus), vanished


def _resident(pid: int) -> tuple[int, int]:
    pages = procfs.read(f"/proc/{pid}/statm", 256).split()
    if not pages:
        return 0, 0
    resident, shared = int(pages[1]), int(pages[2])
    return (resident - shared) * procfs.PAGE_BYTES, shared * procfs.PAGE_BYTES


def _file_bytes(member: Member, shared: int) -> int:
    """Only the longer status file tells mapped files from shared memory."""
    if shared != member.shared_bytes:
        found = _FILES.search(procfs.read(f"/proc/{member.pid}/status"))
        member.shared_bytes, member.file_bytes = shared, int(found[1]) * 1024 if found else 0
    return min(shared, member.file_bytes)


def _since_fork(member: Member, anonymous: int) -> int:
    """A forked worker shows its parent's pages as its own. Count those it grew by or touched."""
    stat = procfs.stat(member.pid)
    if not stat or stat.executed:
        member.executed = stat is not None
        return _resident(member.pid)[0]
    if member.inherited_bytes is None:
        has_parent = member.parent in member.family.members or member.is_root
        member.inherited_bytes = min(anonymous, _resident(member.parent)[0]) if has_parent else 0
    grown = anonymous - member.inherited_bytes
    return min(anonymous, max(grown, stat.page_faults * procfs.PAGE_BYTES))

"""Readers of /proc. A process can vanish at any moment, so each returns nothing rather than raise.

These run for every exec on the host, where psutil's objects would cost several times as much.
None touches smaps, which stalls the process that it describes, or opens its descriptors.
"""

import os
import time
from contextlib import suppress
from enum import IntEnum
from itertools import islice
from typing import Literal, NamedTuple

from ctest_exporter.model.processes import Image

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_MAX_ARGUMENT_BYTES = 2**21
_MAX_DESCRIPTORS = 4096
_PF_FORKNOEXEC = 0x40


class Capability(IntEnum):
    DAC_OVERRIDE = 1
    DAC_READ_SEARCH = 2
    SYS_PTRACE = 19


class Stat(NamedTuple):
    program: bytes
    parent: int
    start_ticks: int
    executed: bool  # it is no longer a copy of its parent
    is_thread: bool
    page_faults: int
    cpu_seconds: float  # its own, and its reaped children's
    zombie_status: int | None

    @property
    def started(self) -> float:
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - self.start_ticks / TICKS_PER_SECOND
        return time.monotonic() - age


def read(path: str, limit: int = 8192) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, limit)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def link(path: str) -> bytes | None:
    try:
        return os.readlink(path.encode())
    except OSError:
        return None


def numbers_in(directory: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(directory) if name.isdigit()]
    except OSError:
        return []


def stat(pid: int) -> Stat | None:
    head, _, tail = read(f"/proc/{pid}/stat").rpartition(b") ")
    fields = tail.split()
    if len(fields) < 50:
        return None
    # A main thread that ended before the others is a zombie too, but the process lives.
    is_zombie = fields[0] == b"Z" and int(fields[17]) <= 1
    return Stat(
        program=head.partition(b"(")[2],
        parent=int(fields[1]),
        start_ticks=int(fields[19]),
        executed=not int(fields[6]) & _PF_FORKNOEXEC,
        is_thread=fields[35] == b"-1",
        page_faults=int(fields[7]),
        cpu_seconds=sum(map(int, fields[11:15])) / TICKS_PER_SECOND,
        zombie_status=int(fields[49]) if is_zombie else None,
    )


def all_processes() -> dict[int, Stat]:
    return {pid: found for pid in numbers_in("/proc") if (found := stat(pid))}


def argv(pid: int) -> tuple[bytes, ...]:
    raw = _read_long(f"/proc/{pid}/cmdline")
    return tuple(raw.removesuffix(b"\0").split(b"\0")) if raw else ()


def environment(pid: int) -> bytes:
    return _read_long(f"/proc/{pid}/environ")


def image(pid: int) -> Image | None:
    arguments = argv(pid)
    if not arguments:
        return None
    # Only ever readlink these: opening a test's pipe would keep ctest from finishing.
    output = link(f"/proc/{pid}/fd/1")
    one_pipe = output and output.startswith(b"pipe:") and output == link(f"/proc/{pid}/fd/2")
    return Image(
        arguments, link(f"/proc/{pid}/cwd"), environment(pid), output if one_pipe else None
    )


def namespace(pid: int, kind: Literal["mnt", "net"]) -> int | None:
    try:
        return os.stat(f"/proc/{pid}/ns/{kind}").st_ino
    except OSError:
        return None


def own_pid(pid: int) -> int:
    """As the process itself knows it, in its innermost namespace. 0 if it is gone."""
    line = read(f"/proc/{pid}/status").partition(b"\nNSpid:")[2].partition(b"\n")[0]
    return int(line.split()[-1]) if line else 0


def has_capability(capability: Capability) -> bool:
    effective = read("/proc/self/status").partition(b"CapEff:")[2].split()[0]
    return bool(int(effective, 16) >> capability & 1)


def descriptors(pid: int) -> dict[str, bytes]:
    """What each descriptor leads to, by its number. Empty if the process is gone or hidden."""
    targets = {}
    with suppress(OSError):
        folder = os.open(f"/proc/{pid}/fd", os.O_RDONLY | os.O_DIRECTORY)
        try:
            with os.scandir(folder) as entries:
                for entry in islice(entries, _MAX_DESCRIPTORS):
                    try:
                        targets[entry.name] = os.readlink(entry.name.encode(), dir_fd=folder)
                    except FileNotFoundError:
                        continue
        finally:
            os.close(folder)
    return targets


def descriptor_count(pid: int) -> int:
    path = f"/proc/{pid}/fd"
    try:
        # Since Linux 6.2 the folder's size is the count.
        return min(os.stat(path).st_size or len(os.listdir(path)), _MAX_DESCRIPTORS)
    except OSError:
        return 0


def reads_and_writes(pid: int) -> tuple[int, int]:
    """How many such calls the process has made; none if it is gone or hidden."""
    fields = read(f"/proc/{pid}/io").split()
    return (int(fields[5]), int(fields[7])) if fields else (0, 0)


def path_of(fd: int) -> bytes:
    """The path of one of our own descriptors, as its mount namespace spells it."""
    return os.readlink(b"/proc/self/fd/%d" % fd)


def descends_from(pid: int, ancestor: int) -> bool:
    while pid > 1 and pid != ancestor and (found := stat(pid)):
        pid = found.parent
    return pid == ancestor


def _read_long(path: str) -> bytes:
    # Most are short, and a buffer for the longest would be costly to allocate at every exec.
    data = read(path, 2**15)
    return data if len(data) < 2**15 else read(path, _MAX_ARGUMENT_BYTES)

"""Readers of /proc. They never open a descriptor: that could block, or disturb a device."""

import os
from contextlib import suppress
from itertools import islice

from ctest_exporter.sources.processes.procfs import read

_MAX_DESCRIPTORS = 4096
_CAP_DAC_READ_SEARCH = 1 << 2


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


def mount_namespace(pid: int) -> int | None:
    try:
        return os.stat(f"/proc/{pid}/ns/mnt").st_ino
    except OSError:
        return None


def may_open_handles() -> bool:
    effective = read("/proc/self/status").partition(b"CapEff:")[2].split()[0]
    return bool(int(effective, 16) & _CAP_DAC_READ_SEARCH)

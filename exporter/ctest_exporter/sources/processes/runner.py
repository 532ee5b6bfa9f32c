"""A ctest process, and the log that shows it to be running tests."""

import contextlib
import os
import re
import stat
from collections import Counter
from dataclasses import dataclass, field

from ctest_exporter.model.invocation import Invocation, parse_invocation
from ctest_exporter.sources import procfs

_EXECUTABLE = re.compile(rb"/ctest[-\d.]*( \(deleted\))?$")
_INODE = re.compile(rb"\nino:\s*(\d+)")
_LOG = re.compile(
    rb"(/.*?|)/Testing/Temporary/Last(?:Test|DynamicAnalysis)[^/]*\.log\.tmp[0-9a-f]*"
    rb"(?: \(deleted\))?",
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class OpenLog:
    descriptor: int  # ours, read-only: the path may be gone, or another ctest's by now
    link: str  # ctest's own descriptor in /proc
    device: int
    inode: int
    kernel_inode: int | None  # as fdinfo gives it, which on an overlay can differ
    directory: bytes  # the root of the test tree, as ctest sees it

    def is_same_file(self, other: "OpenLog") -> bool:
        return (self.device, self.inode) == (other.device, other.inode)

    def is_held(self) -> bool:
        # Since Linux 5.14 this tells without touching a filesystem that may be stalled.
        if found := _INODE.search(procfs.read(self.link.replace("/fd/", "/fdinfo/"))):
            return int(found[1]) == self.kernel_inode
        try:
            return os.stat(self.link).st_ino == self.inode
        except OSError:
            return False


@dataclass(eq=False, slots=True)
class Runner:
    pid: int
    start_ticks: int
    started: float
    invocation: Invocation
    followed: bool  # seen from its exec onwards, by kernel events
    log: OpenLog | None = None
    session: int | None = None
    logs_by_inode: Counter[int] = field(default_factory=Counter)

    def is_alive(self) -> bool:
        found = procfs.stat(self.pid)
        return bool(found and found.start_ticks == self.start_ticks and found.zombie_status is None)

    def open_log(self) -> OpenLog | None:
        for number in procfs.numbers_in(f"/proc/{self.pid}/fd"):
            link = f"/proc/{self.pid}/fd/{number}"
            found = _LOG.fullmatch(procfs.link(link) or b"")
            if found and not self._inherited(link):
                with contextlib.suppress(OSError):
                    descriptor, file = _open_regular_file(link)
                    listed = _INODE.search(procfs.read(f"/proc/self/fdinfo/{descriptor}"))
                    kernel_inode = int(listed[1]) if listed else None
                    tree = found[1] or b"/"
                    return OpenLog(descriptor, link, file.st_dev, file.st_ino, kernel_inode, tree)
        return None

    def _inherited(self, link: str) -> bool:
        """ctest's children inherit its log, and a child may be a ctest too."""
        found = procfs.stat(self.pid)
        parents = link.replace(f"/{self.pid}/", f"/{found.parent if found else 0}/", 1)
        try:
            return os.path.samefile(link, parents)
        except OSError:
            return False


def identify_runner(pid: int, followed: bool) -> Runner | None:
    """Raises PermissionError for a ctest that we may not look into."""
    found = procfs.stat(pid)
    if not found or not found.executed:
        return None
    invocation = parse_invocation(procfs.argv(pid))
    if not invocation.runs_tests:
        return None
    try:
        # PyPI's wrapper script and this agent have such names too, but Python as executable.
        executable = os.readlink(f"/proc/{pid}/exe".encode())
    except PermissionError:
        if _EXECUTABLE.search(b"/" + found.program) and found.zombie_status is None:
            raise
        return None
    except OSError:
        return None
    if not _EXECUTABLE.search(executable):
        return None
    return Runner(pid, found.start_ticks, found.started, invocation, followed)


def _open_regular_file(link: str) -> tuple[int, os.stat_result]:
    # O_PATH first, since merely opening a FIFO or a device can block or act.
    handle = os.open(link, os.O_PATH)
    try:
        status = os.fstat(handle)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
        return os.open(f"/proc/self/fd/{handle}", os.O_RDONLY), status
    finally:
        os.close(handle)

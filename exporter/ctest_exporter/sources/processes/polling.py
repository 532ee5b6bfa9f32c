"""Forks, execs and exits found by polling /proc, which needs no privilege."""

import contextlib
import fcntl
import os
import resource
import select
import struct
import time
from dataclasses import dataclass

from ctest_exporter.sources import procfs
from ctest_exporter.sources.processes.feed import Event, Mode

_MAX_PROBES = 2000  # beyond this many new PIDs, listing /proc is cheaper
_LAST_LOOK = 256  # polls after which a new process is no longer expected to exec
_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 0x8
_PIDFD_INFO = struct.Struct("=Q52xi")


@dataclass(slots=True)
class _Newcomer:
    program: bytes | None = None  # None until its first exec
    polls: int = 0


class Polling:
    """Probes only the PIDs handed out since the last poll, so a quiet host costs one read."""

    mode: Mode = "polling"

    def __init__(self, busy_interval: float = 0.01, idle_interval: float = 0.05) -> None:
        self._intervals = {True: busy_interval, False: idle_interval}
        self._last_pid = _last_pid()
        self._absent: list[int] = []
        self._newcomers: dict[int, _Newcomer] = {}
        self._exits = select.epoll()
        self._by_pidfd: dict[int, int] = {}
        self._max_pidfds = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2
        self._without_pidfd: set[int] = set()

    def fileno(self) -> int:
        return self._exits.fileno()

    def interval(self, busy: bool) -> float:
        return self._intervals[busy]

    def follow(self, pid: int) -> None:
        if len(self._by_pidfd) < self._max_pidfds:
            with contextlib.suppress(OSError, AttributeError):
                pidfd = os.pidfd_open(pid)
                self._by_pidfd[pidfd] = pid
                self._exits.register(pidfd, select.EPOLLIN)
                return
        self._without_pidfd.add(pid)

    def read(self) -> list[Event]:
        # Exits are sought after forks yet reported first, so that tests that follow one another
        # never seem to overlap.
        forked = self._find_forks()
        exited = self._find_exits()
        now = time.monotonic()
        return [
            *(Event("exit", now, pid, status=status) for pid, status in exited),
            *(Event("fork", now, pid, parent=parent) for pid, parent in forked),
            *(Event("exec", now, pid) for pid in self._find_execs()),
        ]

    def close(self) -> None:
        for pidfd in self._by_pidfd:
            os.close(pidfd)
        self._exits.close()

    def _find_forks(self) -> list[tuple[int, int]]:
        # A PID is handed out a moment before it shows in /proc, so each gets a second look.
        retries, self._absent = self._absent, []
        forked = []
        for pids, may_retry in ((retries, False), (self._new_pids(), True)):
            for pid in pids:
                stat = procfs.stat(pid)
                if stat and not stat.is_thread:
                    self._newcomers[pid] = _Newcomer()
                    forked.append((pid, stat.parent))
                elif not stat and may_retry:
                    self._absent.append(pid)
        return forked

    def _new_pids(self) -> list[int]:
        previous, self._last_pid = self._last_pid, _last_pid()
        if 0 <= self._last_pid - previous <= _MAX_PROBES:
            return list(range(previous + 1, self._last_pid + 1))
        listed = procfs.numbers_in("/proc")
        if previous < self._last_pid:
            return [pid for pid in listed if previous < pid <= self._last_pid]
        wrapped = [pid for pid in listed if pid <= self._last_pid]
        return [pid for pid in listed if pid > previous] + wrapped

    def _find_execs(self) -> list[int]:
        executed = []
        for pid, newcomer in list(self._newcomers.items()):
            newcomer.polls += 1
            if newcomer.polls.bit_count() > 1:  # look less often as it ages
                continue
            stat = procfs.stat(pid)
            if stat and stat.executed and stat.program != newcomer.program:
                newcomer.program = stat.program
                executed.append(pid)
            if not stat or newcomer.polls >= _LAST_LOOK:
                del self._newcomers[pid]
        return executed

    def _find_exits(self) -> list[tuple[int, int | None]]:
        exited = []
        for pidfd, _ in self._exits.poll(0):
            pid = self._by_pidfd.pop(pidfd)
            exited.append((pid, _exit_status(pid, pidfd)))
            self._exits.unregister(pidfd)
            os.close(pidfd)
        for pid in list(self._without_pidfd):
            stat = procfs.stat(pid)
            if not stat or stat.zombie_status is not None:
                self._without_pidfd.remove(pid)
                exited.append((pid, stat.zombie_status if stat else None))
        return exited


def _last_pid() -> int:
    return int(procfs.read("/proc/loadavg").rpartition(b" ")[2] or 0)


def _exit_status(pid: int, pidfd: int) -> int | None:
    """A zombie shows its status. After that only a pidfd does, and only since Linux 6.15."""
    stat = procfs.stat(pid)
    if stat and stat.zombie_status is not None:
        return stat.zombie_status
    try:
        reply = fcntl.ioctl(pidfd, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
    except OSError:
        return None
    mask, status = _PIDFD_INFO.unpack(reply)
    return int(status) if mask & _PIDFD_INFO_EXIT else None

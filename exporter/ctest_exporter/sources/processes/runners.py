"""The ctest processes on the host, and their sessions."""

import itertools
import os
import time
from collections.abc import Callable
from typing import Protocol

from ctest_exporter.model.health import Health
from ctest_exporter.model.processes import LogShared, SessionOpened
from ctest_exporter.sources import procfs
from ctest_exporter.sources.processes.runner import OpenLog, Runner, identify_runner

# A ctest with one quick test holds its log for a few milliseconds, soon after it starts.
_HUNT_SECONDS = 0.5
_BLIND_SECONDS = 600.0  # so that health does not flap with each of another user's jobs


class RunnerListener(Protocol):
    """The other sources, which must act at once and cannot wait for the next tick."""

    def runner_appeared(self, pid: int) -> None: ...

    def runner_left(self, pid: int) -> None: ...

    def session_opened(self, session: int, runner: Runner, log: OpenLog) -> str | None:
        """Takes over the log's descriptor. Returns the session's memory pool, if any."""

    def child_seen(self, session: int, environment: bytes, is_test: bool) -> None: ...

    def session_closed(self, session: int) -> None: ...


class Runners:
    def __init__(
        self,
        listener: RunnerListener,
        emit: Callable[[SessionOpened | LogShared], None],
        only_below: int | None,
    ) -> None:
        self.by_pid: dict[int, Runner] = {}
        self._listener = listener
        self._emit = emit
        self._only_below = only_below
        self._sessions = itertools.count(1)
        self._forbidden: set[int] = set()
        self._blind_until = 0.0
        self._hunted: dict[Runner, float] = {}
        self._began = time.monotonic()
        self._boot = procfs.read("/proc/sys/kernel/random/boot_id")

    @property
    def hunting(self) -> bool:
        return bool(self._hunted)

    def consider(self, pid: int, followed: bool) -> Runner | None:
        """Returns the runner if this process is a new one."""
        if pid in self.by_pid:
            return None
        if self._only_below and not procfs.descends_from(pid, self._only_below):
            return None
        try:
            runner = identify_runner(pid, followed)
        except PermissionError:
            self._forbidden.add(pid)
            return None
        if runner:
            self.by_pid[pid] = runner
            self._hunted[runner] = time.monotonic() + _HUNT_SECONDS
            self.current_session(runner)
            self._listener.runner_appeared(pid)
        return runner

    def remove(self, pid: int) -> None:
        if runner := self.by_pid.pop(pid, None):
            self._hunted.pop(runner, None)
            self._close_session(runner)
            self._listener.runner_left(pid)

    def hunt(self, now: float) -> None:
        for runner, deadline in list(self._hunted.items()):
            if self.current_session(runner) or now > deadline:
                del self._hunted[runner]

    def current_session(self, runner: Runner) -> int | None:
        """The session that a new child belongs to. A script opens one log after another."""
        if not (runner.log and runner.log.is_held()) and (log := runner.open_log()):
            self._close_session(runner)
            self._open_session(runner, log)
        return runner.session

    def close_finished_sessions(self, released: list[Runner]) -> None:
        for runner in released:
            if runner.log and not runner.log.is_held():
                self._close_session(runner)
            if not runner.is_alive():
                self.remove(runner.pid)
            elif runner.pid in self.by_pid:
                self.current_session(runner)

    def without_log(self) -> list[Runner]:
        return [r for r in self.by_pid.values() if not (r.log and r.log.is_held())]

    def access(self) -> Health:
        now = time.monotonic()
        if self._forbidden:
            self._blind_until = now + _BLIND_SECONDS
            self._forbidden = {pid for pid in self._forbidden if os.path.exists(f"/proc/{pid}")}
        if now < self._blind_until:
            return Health("process_access", False, "another user's ctest could not be watched")
        return Health("process_access", True)

    def _open_session(self, runner: Runner, log: OpenLog) -> None:
        runner.log, runner.session = log, next(self._sessions)
        runner.logs_by_inode[log.inode] += 1  # a script's later log may reuse an inode
        # `profile` in a container and the host's daemon must agree, so not our PID for it.
        parts = (runner.start_ticks, procfs.own_pid(runner.pid), log.inode)
        identity = b"%s %d %d %d %d" % (self._boot, *parts, runner.logs_by_inode[log.inode])
        self._emit(
            SessionOpened(
                session=runner.session,
                identity=identity,
                invocation=runner.invocation,
                environment=procfs.environment(runner.pid),
                network=procfs.namespace(runner.pid, "net"),
                pool=self._listener.session_opened(runner.session, runner, log),
                followed=runner.followed,
                predates_agent=runner.started < self._began,
            )
        )
        sharing = [
            other.session
            for other in self.by_pid.values()
            if other.session and other.log and other.log.is_same_file(log) and other.log.is_held()
        ]
        for session in sharing if len(sharing) > 1 else ():
            self._emit(LogShared(session))

    def _close_session(self, runner: Runner) -> None:
        if runner.session:
            self._listener.session_closed(runner.session)
        runner.log = runner.session = None

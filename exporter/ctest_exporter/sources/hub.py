"""All sources behind one call, in the order that tracking depends on."""

import logging
import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL

from ctest_exporter.model.gpu import CardDown, CardMemory
from ctest_exporter.model.health import Health, Source
from ctest_exporter.model.log import LogObservation, LogRead, TreeLoaded
from ctest_exporter.model.observation import Observation
from ctest_exporter.model.processes import ProcessExited
from ctest_exporter.sources.gpu.source import GpuSource
from ctest_exporter.sources.host import HostSource
from ctest_exporter.sources.log.reader import SessionReader
from ctest_exporter.sources.processes.choose import WantedMode, choose_accounting, choose_feed
from ctest_exporter.sources.processes.runner import OpenLog, Runner
from ctest_exporter.sources.processes.watcher import ProcessWatcher
from ctest_exporter.sources.sharing import files
from ctest_exporter.sources.sharing.ports import PortWatcher

log = logging.getLogger(__name__)

# The driver lists a process for a moment after it has left /proc.
_STRANGER_SECONDS = 3.0


@dataclass(frozen=True)
class SourceSettings:
    state_dir: Path
    mode: WantedMode = "auto"
    gpu_interval: float = 0.01
    watch_files: bool = True
    only_below: int | None = None  # watch only the ctests that descend from this process


class Sources:
    def __init__(self, settings: SourceSettings) -> None:
        feed, events = choose_feed(settings.mode, eager=settings.only_below is not None)
        accounting, accounts = choose_accounting(feed, events)
        self.processes = ProcessWatcher(feed, accounting, self, settings.only_below)
        self.gpus = GpuSource(settings.gpu_interval, settings.state_dir)
        self._host = HostSource()
        self._files = files.FileWatcher(self.processes.family_of) if settings.watch_files else None
        self._ports = PortWatcher()
        self._readers: dict[int, SessionReader] = {}
        self._from_readers: deque[LogObservation] = deque()
        self._tree_problems: dict[int, str] = {}
        self._departed_runners: list[int] = []
        self._gpu_pids: dict[str, list[int]] = {}
        self._strangers: dict[int, float] = {}
        self._early: list[Observation] = [events, accounts]  # health from between two polls
        if not self._files:
            self._early.append(Health("file_events", False, "turned off"))

    @property
    def busy(self) -> bool:
        return bool(self._readers or self.processes.runners.by_pid)

    def poll(self, now: float) -> list[Observation]:
        # Taken first and handed over last: whatever ended before ctest logged it is then known.
        logged = [self._from_readers.popleft() for _ in range(len(self._from_readers))]
        processes = self.processes.poll(now)
        early, self._early = self._early, []
        statuses = [seen.status for seen in processes if isinstance(seen, ProcessExited)]
        pids = {pid: m.family.number for pid, m in self.processes.families.members.items()}
        failed = any(isinstance(s, ProcessExited) and s.is_root and s.status for s in processes)
        gpus = _isolated("gpu", lambda: self.gpus.poll(now))
        seen: list[Observation] = [
            *early,
            *processes,
            *gpus,
            *self._poll_host(now, after_kill=SIGKILL in statuses),
            *_isolated("file_events", lambda: self._poll_files(now, pids)),
            *_isolated("ports", lambda: self._ports.poll(now, pids, failed)),
            *logged,
            self.processes.runners.access(),
            self._follow_readers(logged),
            self._check_gpu_pids(gpus, now),
        ]
        self.gpus.set_busy(self.busy)
        return seen

    def close(self) -> None:
        for reader in self._readers.values():
            reader.abandon()
        self.gpus.close()
        self.processes.close()
        self._ports.close()
        if self._files:
            self._files.close()

    def runner_appeared(self, pid: int) -> None:
        self.gpus.set_busy(True)
        if watcher := self._files:
            self._early += _isolated("file_events", lambda: watcher.watch(pid, pid))

    def runner_left(self, pid: int) -> None:
        self._departed_runners.append(pid)

    def session_opened(self, session: int, runner: Runner, log: OpenLog) -> str | None:
        self._readers[session] = SessionReader(session, runner, log, self._from_readers.append)
        self._readers[session].start()
        return self._host.add_session(session, runner.pid)

    def child_seen(self, session: int, environment: bytes, is_test: bool) -> None:
        if reader := self._readers.get(session):
            reader.child_seen(environment, is_test)

    def session_closed(self, session: int) -> None:
        if reader := self._readers.get(session):
            reader.finish()

    def _poll_host(self, now: float, after_kill: bool) -> Sequence[Observation]:
        try:
            return self._host.poll(now, after_kill)
        except OSError:  # out of descriptors or memory: the last figures stand
            return []

    def _poll_files(self, now: float, pids: dict[int, int]) -> Sequence[Observation]:
        departed, self._departed_runners = self._departed_runners, []
        if not self._files:
            return []
        seen = self._files.poll(now, pids)
        for pid in departed:
            self._files.unwatch(pid)
        return seen

    def _follow_readers(self, logged: list[LogObservation]) -> Health:
        for seen in logged:
            if isinstance(seen, TreeLoaded):
                self._tree_problems.pop(seen.session, None)
                if seen.tree.problems:
                    self._tree_problems[seen.session] = (
                        f"{seen.tree.project}: {seen.tree.problems[0]}"
                    )
            elif isinstance(seen, LogRead) and seen.final:
                del self._readers[seen.session]
                self._tree_problems.pop(seen.session, None)
                self._host.remove_session(seen.session)
        problem = next(iter(self._tree_problems.values()), "")
        return Health("test_files", not problem, problem)

    def _check_gpu_pids(self, gpus: Sequence[Observation], now: float) -> Health:
        for seen in gpus:
            if isinstance(seen, CardMemory):
                self._gpu_pids[seen.gpu] = list(seen.processes)
            elif isinstance(seen, CardDown):
                self._gpu_pids.pop(seen.gpu, None)
        self._strangers = {
            pid: self._strangers.get(pid, now)
            for pids in self._gpu_pids.values()
            for pid in pids
            if self.processes.family_of(pid) is None and not os.path.exists(f"/proc/{pid}")
        }
        if any(now - since > _STRANGER_SECONDS for since in self._strangers.values()):
            return Health("gpu_pids", False, "the driver lists processes that /proc does not show")
        return Health("gpu_pids", True)


def _isolated(
    source: Source, poll: Callable[[], Sequence[Observation] | None]
) -> Sequence[Observation]:
    """One source's unforeseen error must not stop the others."""
    try:
        return poll() or []
    except Exception as error:
        log.debug("%s failed", source, exc_info=True)
        return [Health(source, False, f"unexpected {error!r}")]

"""Writes history from a thread of its own, so that the agent's loop never waits on the disk."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ctest_exporter.history import activity
from ctest_exporter.history.database import HistoryBusy, HistoryError
from ctest_exporter.history.pruning import Pruner
from ctest_exporter.history.store import History
from ctest_exporter.model.health import Health
from ctest_exporter.model.need import NeedsKnown
from ctest_exporter.model.run import CardLoad, Run

MAX_QUEUED_BYTES = 32 * 2**20
MAX_QUEUED_LOADS = 20_000
BATCH_RUNS = 500
WRITE_SECONDS = 0.2  # the least time between writes, so that runs share a transaction
LOCK_WAIT_SECONDS = 0.25
LOCK_TOLERANCE_SECONDS = 2.0  # a lock held no longer is another writer at work, not a fault
RETRY_SECONDS = 1.0
WATCH_SECONDS = 0.5
BUSY_PRUNE_SECONDS = 1.0
IDLE_PRUNE_SECONDS = 600.0
CLOSE_SECONDS = 0.9

log = logging.getLogger(__name__)


class Recorder:
    """A `guest` prunes by the bounds that an agent set on this store, if any, not by its own."""

    def __init__(
        self, state_dir: Path, max_age_seconds: float, max_bytes: float, guest: bool = False
    ) -> None:
        self.unrecorded = 0  # runs that were dropped

        # Shared with the thread, under the lock.
        self._lock = threading.Lock()
        self._runs: deque[Run] = deque()
        self._queued_bytes = 0
        self._loads: deque[CardLoad] = deque(maxlen=MAX_QUEUED_LOADS)
        self._watched: frozenset[str] = frozenset()
        self._told: set[str] = set()  # the watched projects whose needs are up to date
        self._news: list[NeedsKnown | Health] = []
        self._wake = threading.Event()
        self._closing = threading.Event()

        # The thread's own.
        self._state_dir = state_dir
        self._history: History | None = None
        self._health: Health | None = None
        self._pruner = Pruner(max_age_seconds, max_bytes, guest)
        self._idle_seconds = min(max(max_age_seconds / 10, BUSY_PRUNE_SECONDS), IDLE_PRUNE_SECONDS)
        self._prune_at = 0.0
        self._reread_at = 0.0
        self._version: int | None = None
        self._locked_since = math.inf

        self._thread = threading.Thread(target=self._work, name="history", daemon=True)
        self._thread.start()

    def record(self, runs: Sequence[Run], loads: Sequence[CardLoad]) -> None:
        if runs or loads:
            with self._lock:
                for run in runs:
                    if self._queued_bytes < MAX_QUEUED_BYTES:
                        self._runs.append(run)
                        self._queued_bytes += _footprint(run)
                    else:
                        self.unrecorded += 1
                self._loads.extend(loads)
            self._wake.set()

    def watch_needs(self, projects: frozenset[str]) -> None:
        """`poll` gives these projects' needs now, and again when another process adds to them."""
        if projects != self._watched:
            with self._lock:
                self._watched = projects
                self._told &= projects
            self._wake.set()

    def poll(self) -> list[NeedsKnown | Health]:
        with self._lock:
            news, self._news = self._news, []
        return news

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join(CLOSE_SECONDS)
        with self._lock:
            self.unrecorded += len(self._runs)

    def _work(self) -> None:
        while not self._closing.is_set():
            started = time.monotonic()
            if self._attempt():
                self._rest()
            else:
                self._share_needs_read_only()
                # Opening checks the store, which can be slow, and a fault may last for days.
                pause = RETRY_SECONDS + min((time.monotonic() - started) * 20, 5)
                self._closing.wait(WRITE_SECONDS if self._locked_since < math.inf else pause)
        # A second try outlasts another writer's transaction.
        if not self._attempt():
            self._attempt()
        self._disconnect()

    def _rest(self) -> None:
        """Sleeps until there is work, then lets a batch gather unless a new ctest awaits needs."""
        now = time.monotonic()
        due = min(self._prune_at, now + WATCH_SECONDS if self._watched else math.inf)
        gathered = now + WRITE_SECONDS
        while not self._closing.is_set() and self._watched <= self._told:
            if self._runs or self._loads:
                due = min(due, gathered)
            if not self._wake.wait(max(due - time.monotonic(), 0.01)):
                return
            self._wake.clear()
            if len(self._runs) >= BATCH_RUNS or time.monotonic() >= due:
                return

    def _attempt(self) -> bool:
        try:
            if self._history:
                self._history.check()
            else:
                self._history = History.write(self._state_dir, LOCK_WAIT_SECONDS)
                self._version = None
                self._prune_at = 0.0
                activity.mark(self._state_dir)
            if self._watched or self._runs:
                activity.mark(self._state_dir)
            self._flush(self._history)
            self._share_needs(self._history)
            if not self._closing.is_set():
                self._prune(self._history)
        except HistoryBusy as error:
            self._locked_since = min(self._locked_since, time.monotonic())
            if self._closing.is_set() or (
                time.monotonic() - self._locked_since > LOCK_TOLERANCE_SECONDS
            ):
                self._report(False, str(error))
            return False
        except Exception as error:
            self._report(False, str(error) if isinstance(error, HistoryError) else repr(error))
            self._locked_since = math.inf
            self._disconnect()
            return False
        self._locked_since = math.inf
        self._report(True)
        return True

    def _flush(self, history: History) -> None:
        """Runs leave the queue only once they are on disk."""
        for _ in range(math.ceil(len(self._runs) / BATCH_RUNS)):
            with self._lock:
                batch = list(islice(self._runs, BATCH_RUNS))
            self._write(history, batch)
            with self._lock:
                for _ in batch:
                    self._queued_bytes -= _footprint(self._runs.popleft())
            self._prune_at = min(self._prune_at, time.monotonic() + BUSY_PRUNE_SECONDS)
        with self._lock:
            loads = list(self._loads)
        if loads:
            history.add_loads(loads)
            with self._lock:
                for load in loads:
                    if self._loads and self._loads[0] is load:
                        self._loads.popleft()

    def _write(self, history: History, runs: list[Run]) -> None:
        """A run that cannot be encoded is dropped alone, lest it hold up all that follow."""
        try:
            history.add_runs(runs)
        except (ValueError, OverflowError, TypeError) as error:
            if len(runs) > 1:
                for run in runs:
                    self._write(history, [run])
                return
            log.warning("cannot record a run of %r: %r", runs[0].test, error)
            with self._lock:
                self.unrecorded += 1

    def _share_needs(self, history: History) -> None:
        started = time.monotonic()
        if started >= self._reread_at and (version := history.foreign_version()) != self._version:
            self._version = version
            with self._lock:
                self._told.clear()
        if self._tell_needs(history):
            # A second agent writes all the time: spend at most 2% of ours on rereading.
            self._reread_at = started + (time.monotonic() - started) * 50

    def _share_needs_read_only(self) -> None:
        """A full or locked store still knows what tests need."""
        if self._watched - self._told:
            with suppress(HistoryError), History.read(self._state_dir) as history:
                self._tell_needs(history)

    def _tell_needs(self, history: History) -> bool:
        with self._lock:
            projects = self._watched - self._told
        for project in sorted(projects):
            known = NeedsKnown(project, history.needs(project))
            with self._lock:
                self._news.append(known)
                self._told |= self._watched & {project}
        return bool(projects)

    def _prune(self, history: History) -> None:
        if time.monotonic() >= self._prune_at:
            more = history.prune(self._pruner)
            self._prune_at = time.monotonic() + (0 if more else self._idle_seconds)

    def _report(self, up: bool, detail: str = "") -> None:
        health = Health("history", up, detail)
        if health != self._health:
            self._health = health
            with self._lock:
                self._news.append(health)

    def _disconnect(self) -> None:
        if self._history:
            self._history.close()
            self._history = None


def _footprint(run: Run) -> int:
    """Roughly the memory that a queued run takes."""
    readings = len(run.memory_timeline) + sum(len(use.timeline) for use in run.gpus)
    return 800 + 100 * (len(run.overlaps) + readings)

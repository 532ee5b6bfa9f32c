"""The loop that `serve` and `profile` share: sources, tracking, analysis, history, outputs."""

import logging
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ctest_exporter.analysis.causes.explain import explain
from ctest_exporter.history.recorder import Recorder
from ctest_exporter.model.health import Health
from ctest_exporter.model.live import Live
from ctest_exporter.model.observation import Observation
from ctest_exporter.model.run import CardLoad, Run
from ctest_exporter.outputs.health import describe
from ctest_exporter.outputs.metrics.ledger import Ledger
from ctest_exporter.outputs.metrics.snapshot import AgentState, take_snapshot
from ctest_exporter.sources.hub import Sources, SourceSettings
from ctest_exporter.sources.processes.priority import wake_promptly
from ctest_exporter.tracking import present
from ctest_exporter.tracking.tracker import Tracker

log = logging.getLogger(__name__)

_BUSY_TICK = 0.1
_CALM_TICK = 0.25  # tests run, but none has started or ended lately
_IDLE_TICK = 1.0
_STALLED_SECONDS = 30.0

OnRecord = Callable[[Sequence[Run], Sequence[CardLoad]], None]


@dataclass(frozen=True)
class Settings:
    sources: SourceSettings
    peak_window: float = 120.0
    retention: float = 120.0
    max_tests: int = 1000
    history_max_age: float = 90 * 86400.0
    history_max_bytes: float = 2**30
    is_guest: bool = False  # follow the history bounds that a daemon last set, if any


class Pipeline:
    """One thread runs the loop. Others may call `metrics`, `live` and `problem`.

    The lock is never held during I/O, so a scrape cannot wait on a source.
    """

    def __init__(self, settings: Settings, on_record: OnRecord | None = None) -> None:
        # A test that lives a millisecond cannot wait 5 ms for a scrape to yield the interpreter.
        sys.setswitchinterval(0.0005)
        self.sources = Sources(settings.sources)
        wake_promptly()
        self._tracker = Tracker(settings.peak_window, self.sources.processes.family_of)
        self._ledger = Ledger(settings.retention, settings.max_tests)
        self._recorder = Recorder(
            settings.sources.state_dir,
            settings.history_max_age,
            settings.history_max_bytes,
            guest=settings.is_guest,
        )
        self._on_record = on_record
        self._lock = threading.Lock()
        self._last_tick = 0.0
        self._alarm, self._bell = socket.socketpair()
        self._alarm.setblocking(False)
        self._bell.setblocking(False)

    @property
    def wakeup_fd(self) -> int:
        """For `signal.set_wakeup_fd`, so that a signal ends the loop's sleep."""
        return self._bell.fileno()

    def warm_up(self, patience: float, give_up: Callable[[], bool] = bool) -> None:
        """Runs until the driver has answered, so that the first test's memory is seen."""
        deadline = time.monotonic() + patience
        health = self._tracker.around.health
        self.run_until(lambda: "gpu" in health or time.monotonic() > deadline or give_up(), 0.02)

    def run_until(self, done: Callable[[], bool], tick: float | None = None) -> None:
        while not done():
            remaining = self._last_tick + (tick or self._tick_interval()) - time.monotonic()
            try:
                if remaining <= 0:
                    self.tick()
                elif self.sources.processes.wait(remaining, self._alarm.fileno()):
                    self._alarm.recv(256)
            except Exception:
                # A restart would lose every running test. If this lasts, /healthz says so.
                log.exception("the sampling loop failed, and goes on")
                time.sleep(_IDLE_TICK)

    def tick(self, last: bool = False) -> None:
        seen = [*self.sources.poll(time.monotonic()), *self._recorder.poll()]
        self._log_changes(seen)
        # Taken anew each time, so that a clock step moves whole runs and stretches none.
        now, to_unix = time.monotonic(), _to_unix()
        with self._lock:
            for observation in seen:
                self._tracker.observe(observation)
            runs = []
            for finished in self._tracker.advance(now, to_unix):
                runs.append(explain(finished.run, finished.scene))
                self._ledger.add(finished._replace(run=runs[-1]), now, to_unix)
            self._ledger.advance(self._tracker.running_keys(), now, to_unix)
            loads = self._tracker.around.cards.take_loads(now, to_unix, last)
            self._last_tick = now
        self._recorder.record(runs, loads)
        self._recorder.watch_needs(self._tracker.projects)
        if self._on_record:
            self._on_record(runs, loads)

    def close(self) -> None:
        self.tick(last=True)
        self.sources.close()
        self._recorder.close()

    def metrics(self) -> bytes:
        with self._lock:
            agent = AgentState(
                self.sources.processes.feed.mode,
                self._last_tick,
                self.sources.gpus.released,
                self._recorder.unrecorded,
            )
            samples = take_snapshot(
                self._tracker, self._ledger, agent, time.monotonic(), _to_unix()
            )
        return samples.render()

    def live(self) -> Live:
        with self._lock:
            return present.live(self._tracker, time.monotonic(), _to_unix())

    def problem(self) -> str | None:
        silent = time.monotonic() - self._last_tick
        return (
            f"the sampling loop has not run for {silent:.0f} s"
            if silent > _STALLED_SECONDS
            else None
        )

    def _tick_interval(self) -> float:
        if not self.sources.busy:
            return _IDLE_TICK
        return _CALM_TICK if self.sources.processes.is_calm else _BUSY_TICK

    def _log_changes(self, seen: list[Observation]) -> None:
        latest = {health.source: health for health in seen if isinstance(health, Health)}
        for source, health in latest.items():
            if health != self._tracker.around.health.get(source):
                log.log(logging.INFO if health.up else logging.WARNING, "%s", describe(health))


def _to_unix() -> float:
    return time.time() - time.monotonic()

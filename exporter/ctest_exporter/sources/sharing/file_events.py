"""The files that tests use, from the kernel's events."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ctest_exporter.model.sharing import FilesUnwatched, FilesUsed, FileUse
from ctest_exporter.sources.sharing import fanotify
from ctest_exporter.sources.sharing.budget import (
    EVENT_COST,
    USE_COST,
    Budget,
    CallMeter,
)
from ctest_exporter.sources.sharing.channels import Channel, Event
from ctest_exporter.sources.sharing.folders import Folders
from ctest_exporter.sources.sharing.marks import Marks

_EVENTS_PER_POLL = 2_000  # the rest wait in the kernel

_LOST = "some file events were lost"
_LATE = "file events came faster than they could be read"
_MUTED = "a very busy folder was not watched, to keep the host fast"
_PAUSED = "files were not watched during a storm of file activity, to keep the host fast"


@dataclass(slots=True)
class _Traffic:
    """One folder's events in one poll."""

    count: int = 0
    events: int = 0
    by_tests: dict[tuple[int, bytes], int] = field(default_factory=dict)  # by family and name


class FileEvents:
    def __init__(self, family_of: Callable[[int], int | None]) -> None:
        self._family_of = family_of
        self.marks = Marks()
        self._budget = Budget()
        self._meter = CallMeter()
        self._folders = Folders(self._budget)
        self._emptied = 0.0  # when the kernel's queues last held nothing
        # A test can use a file before its start is known, so unclaimed events get a second look.
        self._strangers: dict[Channel, dict[int, list[Event]]] = {}
        self._strangers_since = 0.0
        self._paused = False
        self._families: set[int] = set()
        self._out_of_reach: dict[int, str] = {}

    def watch(self, key: int, pid: int) -> None:
        if not self.marks.channels:
            self._emptied = time.monotonic()
        try:
            if self.marks.add(key, pid):
                self._folders.forget(self.marks.channels)
                self._paused = False
                self._apply_budget(time.monotonic())
        except (FileNotFoundError, ProcessLookupError):
            pass
        except OSError as error:
            self._out_of_reach[key] = f"one ctest's files were not watched: {error.strerror}"

    def unwatch(self, key: int) -> None:
        self._out_of_reach.pop(key, None)
        if self.marks.remove(key):
            self._folders.forget(self.marks.channels)

    def poll(self, now: float, processes: Mapping[int, int]) -> list[FilesUsed | FilesUnwatched]:
        live = {family: pid for pid, family in processes.items()}
        found: list[FilesUsed | FilesUnwatched] = [
            FilesUnwatched(now, family, gap)
            for family in live.keys() - self._families
            for gap in self.marks.gaps(live[family])
        ]
        self._families = set(live)
        reasons = set(self._out_of_reach.values())
        if self._paused or self._folders.any_muted:
            reasons.add(_PAUSED if self._paused else _MUTED)
        self._folders.expire(now, self._families)
        found += self._uses(now, reasons)
        self._budget.charge(self._meter.cost(now, processes if self._folders.any_muted else ()))
        self._apply_budget(now)
        return found + [FilesUnwatched(now, None, reason) for reason in sorted(reasons)]

    def close(self) -> None:
        self.marks.close()

    def _uses(self, now: float, reasons: set[str]) -> list[FilesUsed]:
        since = min(self._emptied, now)
        uses: dict[int, set[FileUse]] = defaultdict(set)
        channels = self.marks.channels
        earlier, self._strangers = self._strangers, {}
        late: set[int] = set()
        self._budget.owed = 0
        for channel in channels:
            traffic: dict[bytes, _Traffic] = defaultdict(_Traffic)
            late |= self._claim(earlier.get(channel, {}), traffic)
            try:
                backlog = self._read(channel, traffic, _EVENTS_PER_POLL // len(channels))
            except OSError:  # the kernel could not open an event's file
                backlog = channel.group.queued()
                reasons.add(_LOST)
            by_tests = self._claim(self._strangers[channel], traffic)
            self._budget.owed += backlog * (EVENT_COST + (USE_COST if by_tests else 0))
            for handle, folder in traffic.items():
                key = (channel, handle)
                if folder.events & fanotify.OVERFLOW:
                    reasons.add(_LOST)
                if folder.by_tests:
                    for family, use in self._folders.uses(key, folder.by_tests):
                        uses[family].add(use)
                if not self._paused:
                    self._folders.count(now, key, folder.count, folder.events, self._families)
        found = [
            FilesUsed(self._strangers_since if family in late else since, now, family, tuple(used))
            for family, used in uses.items()
        ]
        self._strangers_since = since
        if self._budget.owed:
            reasons.add(_LATE)
        else:
            self._emptied = now
        return found

    def _read(self, channel: Channel, traffic: dict[bytes, _Traffic], allowance: int) -> int:
        """Returns how many events are left in the channel's queue."""
        by_pid = self._strangers[channel] = defaultdict(list)
        writers = self._meter.writers
        while allowance > 0:
            batch = channel.read()
            if not batch:
                return 0
            self._budget.charge(len(batch) * EVENT_COST)
            allowance -= len(batch)
            for event in batch:
                events, pid, handle, _ = event
                by_pid[pid].append(event)
                folder = traffic[handle]
                folder.count += 1
                folder.events |= events
                if events & fanotify.MODIFY:
                    writers.add(pid)
        return channel.group.queued()

    def _claim(self, by_pid: dict[int, list[Event]], traffic: dict[bytes, _Traffic]) -> set[int]:
        """Moves the events of tests into `traffic`. Returns their families."""
        families = set()
        for pid in list(by_pid):
            if (family := self._family_of(pid)) is not None:
                families.add(family)
                self._budget.charge(len(by_pid[pid]) * USE_COST)
                for events, _, handle, name in by_pid.pop(pid):
                    files = traffic[handle].by_tests
                    files[family, name] = files.get((family, name), 0) | events
        return families

    def _apply_budget(self, now: float) -> None:
        self._budget.settle(now)
        if self._budget.spent != self._paused:
            self._paused = self._budget.spent
            for channel in self.marks.channels:
                if self._paused:
                    channel.group.clear()
                else:
                    channel.resume()
            self._folders.forget(self.marks.channels)
        elif self._folders.full:
            self._folders.forget(self.marks.channels)

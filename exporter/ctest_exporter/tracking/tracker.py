"""Takes observations and a clock, and gives finished runs and the present state."""

from collections.abc import Callable, Iterator

from ctest_exporter.model import processes as seen_types
from ctest_exporter.model.gpu import GpuObservation
from ctest_exporter.model.health import Health
from ctest_exporter.model.host import HostObservation
from ctest_exporter.model.log import LogRead, TreeLoaded
from ctest_exporter.model.need import NeedsKnown
from ctest_exporter.model.observation import Observation
from ctest_exporter.model.sharing import FilesUnwatched, FilesUsed, PortsHeld
from ctest_exporter.tracking.attempt import Attempt, TestKey
from ctest_exporter.tracking.finishing import Closing, Finished
from ctest_exporter.tracking.needs import NeedBook
from ctest_exporter.tracking.session import Session
from ctest_exporter.tracking.surroundings import Surroundings

AboutFamily = (
    seen_types.MemoryRead
    | seen_types.ThreadAccounted
    | seen_types.RootExecuted
    | seen_types.ProcessExited
    | seen_types.UsageRead
    | FilesUsed
    | PortsHeld
)


class Tracker:
    def __init__(self, window_seconds: float, family_of: Callable[[int], int | None]) -> None:
        self.sessions: dict[int, Session] = {}
        self.attempts: dict[int, Attempt] = {}  # unsettled ones, and those with survivors
        self.around = Surroundings(window_seconds, self._attempt_of)
        self.needs = NeedBook()
        self.event_overflows = 0
        self._family_of = family_of

    @property
    def projects(self) -> frozenset[str]:
        return frozenset(s.tree.project for s in self.sessions.values() if s.has_tree)

    def running_keys(self) -> Iterator[TestKey]:
        return (a.key for a in self.attempts.values() if a.key and not a.settled)

    def observe(self, seen: Observation) -> None:
        if isinstance(seen, AboutFamily):
            if attempt := self.attempts.get(seen.family):
                _update(attempt, seen)
        elif isinstance(seen, GpuObservation):
            self.around.cards.observe(seen)
        elif isinstance(seen, HostObservation):
            self.around.observe(seen, self.attempts.values())
        elif isinstance(seen, seen_types.FamilyStarted):
            self._start(seen)
        elif isinstance(seen, LogRead):
            self.sessions[seen.session].add_log(seen)
        elif isinstance(seen, Health):
            self.around.health[seen.source] = seen
        elif isinstance(seen, seen_types.SessionOpened):
            self.sessions[seen.session] = Session(seen)
        elif isinstance(seen, seen_types.LogShared):
            self.sessions[seen.session].log_is_shared = True
        elif isinstance(seen, TreeLoaded):
            self.sessions[seen.session].set_tree(seen.tree)
        elif isinstance(seen, NeedsKnown):
            self.needs.load(seen)
        elif isinstance(seen, FilesUnwatched):
            self._note_file_gap(seen)
        else:
            self._lose_events()

    def advance(self, now: float, to_unix: float) -> list[Finished]:
        """`to_unix` is what to add to `now` to get Unix time."""
        for session in self.sessions.values():
            session.name_attempts(now)
            for attempt in session.attempts.values():
                names = attempt.key[1:] if attempt.key else attempt.possible_names()
                attempt.need = self.needs.least(session.tree.project, names)
        for state in self.around.cards.by_label.values():
            state.advance(now, self._attempt_of)
        self.around.retire_pools(now)
        finished = self._finish_runs(now, to_unix)
        self._tidy()
        return finished

    def _finish_runs(self, now: float, to_unix: float) -> list[Finished]:
        closings = [
            Closing(session, settlement, now)
            for session in self.sessions.values()
            for settlement in session.settle()
        ]
        finished = []
        for closing in closings:
            closing.attempt.need = self.needs.get(closing.key)
            finished.append(closing.finish(self.attempts.values(), self.around, now, to_unix))
            self.needs.learn(finished[-1].run)
            if not closing.attempt.processes:
                self.attempts.pop(closing.attempt.family, None)
        return finished

    def _tidy(self) -> None:
        for number, session in list(self.sessions.items()):
            for stray in session.drop_strays():
                del self.attempts[stray.family]
            if session.closed:
                del self.sessions[number]
                if not self.sessions:
                    self.needs.trim()
        for family, attempt in list(self.attempts.items()):
            if attempt.settled and not attempt.processes:
                del self.attempts[family]

    def _attempt_of(self, pid: int) -> Attempt | None:
        return self.attempts.get(self._family_of(pid) or 0)

    def _start(self, started: seen_types.FamilyStarted) -> None:
        if session := self.sessions.get(started.session):
            opened = session.opened
            attempt = Attempt(
                started.family, started.at, started.coverage, opened.pool, opened.network
            )
            self.attempts[started.family] = attempt
            session.add_attempt(attempt)

    def _note_file_gap(self, gap: FilesUnwatched) -> None:
        if gap.family is None:
            self.around.file_gap = gap
        elif attempt := self.attempts.get(gap.family):
            attempt.files.gap = gap.reason

    def _lose_events(self) -> None:
        self.event_overflows += 1
        for session in self.sessions.values():
            session.followed = False
            for attempt in session.attempts.values():
                attempt.coverage = "partial"


def _update(attempt: Attempt, seen: AboutFamily) -> None:
    if isinstance(seen, seen_types.MemoryRead):
        attempt.processes = seen.processes
        attempt.usage.add_memory(seen)
    elif isinstance(seen, seen_types.ProcessExited):
        attempt.note_exit(seen)
        attempt.usage.processes_peak = max(attempt.usage.processes_peak, seen.survivors + 1)
    elif isinstance(seen, PortsHeld):
        attempt.note_listeners(seen.at, seen.listeners)
    elif attempt.settled:
        return
    elif isinstance(seen, seen_types.ThreadAccounted):
        attempt.program = seen.root_program or attempt.program
        attempt.usage.add_account(seen)
    elif isinstance(seen, seen_types.RootExecuted):
        attempt.note_image(seen.image)
    elif isinstance(seen, seen_types.UsageRead):
        attempt.usage.add_sample(seen)
    else:
        attempt.files.add(seen)

"""One ctest's attempts: names them while they run, and settles them when it logs them."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ctest_exporter.model.log import Block, LogRead
from ctest_exporter.model.names import UNKNOWN_PROJECT, as_text
from ctest_exporter.model.processes import SessionOpened
from ctest_exporter.model.testfiles import DeclaredTest, TestTree
from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.imitations import without_imitations
from ctest_exporter.tracking.naming.namer import Namer
from ctest_exporter.tracking.outcome import TimeLimit
from ctest_exporter.tracking.pairing import Entry, pair
from ctest_exporter.tracking.shared_log import mend_shared_log
from ctest_exporter.tracking.start_order import StartOrder

# How long a block waits for its process's exit.
_BLOCK_PATIENCE = 0.4
# A stalled ctest may log a test minutes after its exit, so exited children are kept by number.
_MAX_UNLOGGED = 2000
# By this age a launcher has exec'd, so the number of execs tells which image was read.
_NAMING_AGE = 0.02


class Settlement(NamedTuple):
    """A finished run. It has no block if ctest died, and no attempt if none was seen."""

    run_id: str
    name: str
    test: DeclaredTest | None
    entry: Entry | None
    attempt: Attempt | None


class Session:
    def __init__(self, opened: SessionOpened) -> None:
        self.id = _digest(opened.identity)
        self.opened = opened
        self.followed = opened.followed
        self.closed = self.log_is_shared = False
        self.tree = TestTree(UNKNOWN_PROJECT)
        self.attempts: dict[int, Attempt] = {}  # unsettled ones, by family
        self._namer: Namer | None = None
        self._by_name: dict[str, DeclaredTest] = {}
        self._entries: list[Entry] = []
        self._read_until = 0.0
        self._logged: Counter[int] = Counter()
        self._children = 0
        self._order = StartOrder()

    @property
    def has_tree(self) -> bool:
        return self._namer is not None

    @property
    def time_limit(self) -> TimeLimit:
        invocation = self.opened.invocation
        return TimeLimit(invocation.timeout or self.tree.dashboard_timeout, invocation.scripted)

    def set_tree(self, tree: TestTree) -> None:
        self.tree = tree
        self._namer = Namer(tree, self.opened.invocation, self.opened.environment)
        self._by_name = {as_text(test.name): test for test in tree.tests}
        for attempt in self.attempts.values():
            attempt.candidates = attempt.candidates or None

    def add_attempt(self, attempt: Attempt) -> None:
        self._children += 1
        attempt.ordinal = self._children
        self.attempts[attempt.family] = attempt

    def add_log(self, read: LogRead) -> None:
        is_backlog = self.opened.predates_agent and not self._read_until
        self._entries += [Entry(b, self._declared(b), read.at, is_backlog) for b in read.blocks]
        self._read_until, self.closed = read.at, read.final

    def name_attempts(self, now: float) -> None:
        if not self._namer:
            return
        for attempt in self.attempts.values():
            if attempt.key or (now - attempt.started < _NAMING_AGE and not attempt.has_exited):
                continue
            if attempt.candidates is None:
                every_exec_seen = attempt.coverage == "events"
                attempt.candidates = self._namer.candidates(attempt.images, every_exec_seen)
                self._order.note(attempt)
            self._eliminate(attempt)
            if len(names := attempt.possible_names(limit=2)) == 1:
                attempt.key = (self.tree.project, names[0])
                attempt.images = []

    def settle(self) -> list[Settlement]:
        overdue_before = math.inf if self.closed else self._read_until - _BLOCK_PATIENCE
        if self.log_is_shared:
            self._entries = mend_shared_log(self._entries, self.attempts.values(), overdue_before)
        if not self._entries and not self.closed:
            return []
        entries, self._entries = self._credible_entries(), []
        paired = pair(entries, self.attempts.values(), self.followed, overdue_before)
        settled = []
        for position, entry in enumerate(entries):
            attempt = paired.get(position)
            if attempt or entry.block.verdict == "never_started":
                settled.append(self._settlement(entry, attempt))
            elif entry.read_at > overdue_before and not entry.is_backlog:
                self._entries.append(entry)
            elif not self.followed and not self._is_running(entry.block):
                settled.append(self._settlement(entry, None))
            # Otherwise no process ended for it: a test wrote it into the log.
        for attempt in self.attempts.values():
            self._eliminate(attempt)
        return [*settled, *self._unlogged()] if self.closed else settled

    def drop_strays(self) -> list[Attempt]:
        """Children that ctest never logged, such as discovery runs."""
        if self.closed:
            strays = list(self.attempts.values())
        else:
            gone = [attempt for attempt in self.attempts.values() if not attempt.processes]
            strays = gone[:-_MAX_UNLOGGED]
        for attempt in strays:
            del self.attempts[attempt.family]
        return strays

    @property
    def _may_repeat(self) -> bool:
        return self.opened.invocation.repeats or self.opened.invocation.scripted

    def _eliminate(self, attempt: Attempt) -> None:
        """A process that still runs is none of the tests that ctest has logged."""
        candidates = attempt.candidates or []
        if len(candidates) > 1 and not self._may_repeat and not attempt.has_exited:
            attempt.candidates = [test for test in candidates if test.index not in self._logged]

    def _is_running(self, block: Block) -> bool:
        return not self._may_repeat and any(
            [test.index for test in attempt.candidates or ()] == [block.index]
            for attempt in self.attempts.values()
            if not attempt.has_exited
        )

    def _declared(self, block: Block) -> DeclaredTest | None:
        tests = self.tree.tests
        if 0 < block.index <= len(tests) and as_text(tests[block.index - 1].name) == block.test:
            return tests[block.index - 1]
        return self._by_name.get(block.test)

    def _credible_entries(self) -> list[Entry]:
        if self.opened.invocation.repeats or (self._may_repeat and not self.followed):
            return self._entries
        new = [e for e in self._entries if self._may_repeat or e.block.index not in self._logged]
        return without_imitations(new, self.attempts.values(), self._may_repeat)

    def _settlement(self, entry: Entry, attempt: Attempt | None) -> Settlement:
        if attempt:
            del self.attempts[attempt.family]
        run_id = self._next_run_id(entry.block.index)
        return Settlement(run_id, entry.block.test, entry.test, entry, attempt)

    def _unlogged(self) -> Iterator[Settlement]:
        """Tests whose ctest was killed before it could judge them."""
        for attempt in list(self.attempts.values()):
            if attempt.key and attempt.candidates and attempt.looks_like_test:
                test = attempt.candidates[0]
                del self.attempts[attempt.family]
                yield Settlement(self._next_run_id(test.index), attempt.key[1], test, None, attempt)

    def _next_run_id(self, index: int) -> str:
        self._logged[index] += 1
        return _digest(f"{self.id} {index} {self._logged[index]}".encode())


def _digest(text: bytes) -> str:
    return hashlib.blake2b(text, digest_size=8).hexdigest()

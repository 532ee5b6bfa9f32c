"""One ctest's attempts: names them while they run, and settles them when it logs them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ctest_exporter.model.log import Block, LogRead
from ctest_exporter.model.names import UNKNOWN_PROJECT, as_text
from ctest_exporter.model.processes import SessionOpened
from ctest_exporter.model.testfiles import DeclaredTest, TestTree
from ctest_exporter.tracking import pairing
from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.naming.namer import Namer
from ctest_exporter.tracking.outcome import TimeLimit, contradicts

# How long a block waits for its process's exit, and an exited process for its block.
_BLOCK_PATIENCE = 0.4
_ATTEMPT_PATIENCE = 5.0
# By this age a launcher has exec'd, so the number of execs tells which image was read.
_NAMING_AGE = 0.02


class Entry(NamedTuple):
    block: Block
    read_at: float
    is_backlog: bool  # it ended before the agent started, at an unknown time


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
        self.closed = False
        self.tree = TestTree(UNKNOWN_PROJECT)
        self.attempts: dict[int, Attempt] = {}  # unsettled ones, by family
        self._namer: Namer | None = None
        self._by_name: dict[str, DeclaredTest] = {}
        self._entries: list[Entry] = []
        self._read_until = 0.0
        self._logged: Counter[int] = Counter()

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

    def add_log(self, read: LogRead) -> None:
        is_backlog = self.opened.predates_agent and not self._read_until
        self._entries += [Entry(block, read.at, is_backlog) for block in read.blocks]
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
            self._eliminate(attempt)
            if len(names := attempt.possible_names(limit=2)) == 1:
                attempt.key = (self.tree.project, names[0])
                attempt.images = []

    def settle(self) -> list[Settlement]:
        if not self._entries and not self.closed:
            return []
        exited = {attempt: None for attempt in self.attempts.values() if attempt.has_exited}
        entries, self._entries = self._without_imitations(), []
        paired = self._pair(entries, exited)
        settled = []
        for position, entry in enumerate(entries):
            attempt = paired.get(position)
            if attempt or entry.block.verdict == "never_started":
                settled.append(self._settlement(entry, attempt))
            elif not self._is_overdue(entry):
                self._entries.append(entry)
            elif not self.followed and not self._is_running(entry.block):
                settled.append(self._settlement(entry, None))
            # Otherwise no process ended for it: a test wrote it into the log.
        for attempt in self.attempts.values():
            self._eliminate(attempt)
        return [*settled, *self._unlogged()] if self.closed else settled

    def drop_strays(self) -> list[Attempt]:
        """Children that ctest never logged, such as discovery runs."""
        gone_before = self._read_until - _ATTEMPT_PATIENCE
        strays = [
            attempt
            for attempt in self.attempts.values()
            if self.closed or (not attempt.processes and attempt.ended < gone_before)
        ]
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

    def _is_overdue(self, entry: Entry) -> bool:
        waited = self._read_until - entry.read_at
        return self.closed or entry.is_backlog or waited >= _BLOCK_PATIENCE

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

    def _pair(self, entries: list[Entry], exited: dict[Attempt, None]) -> dict[int, Attempt]:
        by_name: defaultdict[str | None, list[Attempt]] = defaultdict(list)
        for attempt in exited:
            by_name[attempt.key[1] if attempt.key else None].append(attempt)
        paired = {}
        # First the blocks of named processes, so that the others cannot take those.
        for stage in ("named", "unnamed", "any"):
            for position, entry in enumerate(entries):
                block = entry.block
                if position in paired or entry.is_backlog or block.verdict == "never_started":
                    continue
                if stage == "any" and not self._is_overdue(entry):
                    continue
                choice = by_name[block.test if stage == "named" else None]
                possible = exited if stage == "any" else [a for a in choice if a in exited]
                test = self._declared(block)
                if found := pairing.best_attempt(block, test, possible, any_name=stage == "any"):
                    paired[position] = found
                    del exited[found]
        return paired

    def _without_imitations(self) -> list[Entry]:
        """Output can close its own block, add others, and open its own again."""
        entries = self._entries
        if self.opened.invocation.repeats:
            return entries
        positions = defaultdict(list)
        for position, entry in enumerate(entries):
            positions[entry.block.index].append(position)
        dropped: set[int] = set()
        for index, found in positions.items():
            if index in self._logged and not self._may_repeat:
                dropped.update(found)
            elif len(found) > 1 and not dropped.intersection(found):
                dropped |= self._imitations(entries, found)
        return [entry for position, entry in enumerate(entries) if position not in dropped]

    def _imitations(self, entries: list[Entry], repeated: list[int]) -> set[int]:
        def processes(position: int) -> list[Attempt]:
            block = entries[position].block
            return [a for a in self.attempts.values() if pairing.is_named_for(block, a)]

        def fit(position: int) -> tuple[bool, int]:
            block = entries[position].block
            test = self._declared(block)
            return not all(
                contradicts(block, test, a.status) for a in processes(position)
            ), position

        if self._may_repeat and (len(processes(repeated[0])) != 1 or not self.followed):
            return set()
        enclosed = {
            position
            for position in range(repeated[0] + 1, repeated[-1])
            if not any(attempt.has_exited for attempt in processes(position))
        }
        return (enclosed | set(repeated)) - {max(repeated, key=fit)}

    def _settlement(self, entry: Entry, attempt: Attempt | None) -> Settlement:
        block = entry.block
        self._logged[block.index] += 1
        if attempt:
            del self.attempts[attempt.family]
        run_id = _digest(f"{self.id} {block.index} {self._logged[block.index]}".encode())
        return Settlement(run_id, block.test, self._declared(block), entry, attempt)

    def _unlogged(self) -> Iterator[Settlement]:
        """Tests whose ctest was killed before it could judge them."""
        for attempt in list(self.attempts.values()):
            if attempt.key and attempt.candidates and attempt.looks_like_test:
                test = attempt.candidates[0]
                del self.attempts[attempt.family]
                self._logged[test.index] += 1
                run_id = _digest(f"{self.id} {test.index} {self._logged[test.index]}".encode())
                yield Settlement(run_id, attempt.key[1], test, None, attempt)


def _digest(text: bytes) -> str:
    return hashlib.blake2b(text, digest_size=8).hexdigest()

"""Decides which process each block of the log describes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ctest_exporter.model.log import Block
from ctest_exporter.model.testfiles import DeclaredTest
from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.outcome import contradicts

# The log rounds to 10 ms, and a busy ctest notices an exit late.
_TIMING_STEP = 0.04
_TIMING_TOLERANCE = 0.25
# Polling finds every process that lives this long.
_SURELY_SEEN_SECONDS = 0.1


class Entry(NamedTuple):
    block: Block
    test: DeclaredTest | None
    read_at: float
    is_backlog: bool  # it ended before the agent started, at an unknown time


def pair(
    entries: Sequence[Entry], attempts: Iterable[Attempt], followed: bool, overdue_before: float
) -> dict[int, Attempt]:
    """Attempts by the position of their entry. `followed` means that no process went unseen."""
    free = {attempt: None for attempt in attempts if attempt.has_exited}
    by_name: defaultdict[str | None, list[Attempt]] = defaultdict(list)
    for attempt in free:
        by_name[attempt.key[1] if attempt.key else None].append(attempt)

    def named(entry: Entry) -> Iterable[Attempt]:
        return by_name[entry.block.test]

    def unnamed(entry: Entry) -> Iterable[Attempt]:
        return (attempt for attempt in by_name[None] if _could_be(entry, attempt, followed))

    def mistaken(entry: Entry) -> Iterable[Attempt]:
        """The last resort: a process that was taken for another test, or for none."""
        for attempt in free if entry.read_at <= overdue_before else ():
            fits = _timing_error(entry.block, attempt) <= _TIMING_TOLERANCE
            if fits and (followed or _lifetime(attempt) >= _SURELY_SEEN_SECONDS):
                yield attempt

    paired = {}
    # Blocks with a named process go first, so that the others cannot take it.
    for choice in (named, unnamed, mistaken):
        for position, entry in enumerate(entries):
            if position in paired or entry.is_backlog or entry.block.verdict == "never_started":
                continue
            if found := _best(entry, [attempt for attempt in choice(entry) if attempt in free]):
                paired[position] = found
                del free[found]
    return paired


def is_named_for(block: Block, attempt: Attempt) -> bool:
    if attempt.key:
        return attempt.key[1] == block.test
    return any(test.index == block.index for test in attempt.candidates or ())


def _could_be(entry: Entry, attempt: Attempt, followed: bool) -> bool:
    if attempt.candidates:
        return is_named_for(entry.block, attempt)
    if not attempt.looks_like_test or _lifetime(attempt) > entry.block.seconds + _TIMING_TOLERANCE:
        return False
    # A survivor that holds the output open can turn any exit into a timeout.
    if entry.test and not attempt.lingered and contradicts(entry.block, entry.test, attempt.status):
        return False
    return followed or _lifetime(attempt) >= _SURELY_SEEN_SECONDS


def _best(entry: Entry, attempts: list[Attempt]) -> Attempt | None:
    block = entry.block

    def misfit(attempt: Attempt) -> tuple[bool | int, ...]:
        error = _timing_error(block, attempt)
        return (
            not is_named_for(block, attempt),
            contradicts(block, entry.test, attempt.status),
            _runs_other_program(entry.test, attempt),
            error > _TIMING_TOLERANCE,
            attempt.expected_index != block.index,
            int(error / _TIMING_STEP),
        )

    if len(attempts) < 2:
        return attempts[0] if attempts else None
    best, *rivals = sorted(attempts, key=lambda attempt: (misfit(attempt), attempt.ended))
    for rival in rivals:
        if best.key or misfit(rival) != misfit(best) or rival.ended - best.ended > _TIMING_STEP:
            break
        # Either may be this test, so what differs between them cannot bear its name.
        if not _used_the_same(best, rival):
            best.coverage = rival.coverage = "log"
        if best.status != rival.status:
            best.status = rival.status = None
    return best


def _used_the_same(one: Attempt, other: Attempt) -> bool:
    def gpu_peaks(attempt: Attempt) -> dict[str, int]:
        return {gpu: stay.memory.peak for gpu, stay in attempt.stays.items()}

    ram, other_ram = one.usage.memory_peak_bytes or 0, other.usage.memory_peak_bytes or 0
    ram_is_alike = math.isclose(ram, other_ram, rel_tol=0.1, abs_tol=2**24)
    return ram_is_alike and gpu_peaks(one) == gpu_peaks(other)


def _lifetime(attempt: Attempt) -> float:
    return attempt.ended - attempt.started


def _timing_error(block: Block, attempt: Attempt) -> float:
    error = block.seconds - _lifetime(attempt)
    return 0.0 if attempt.lingered and error > 0 else abs(error)


def _runs_other_program(test: DeclaredTest | None, attempt: Attempt) -> bool:
    if not (test and test.command and attempt.program):
        return False
    return not any(attempt.program in word for word in test.command)

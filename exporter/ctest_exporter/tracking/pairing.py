"""Decides which process a block of the log describes."""

import math
from collections.abc import Iterable

from ctest_exporter.model.log import Block
from ctest_exporter.model.testfiles import DeclaredTest
from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.outcome import contradicts

# The log rounds to 10 ms, and a busy ctest notices an exit late.
_TIMING_STEP = 0.04
_TIMING_TOLERANCE = 0.25


def best_attempt(
    block: Block, test: DeclaredTest | None, exited: Iterable[Attempt], any_name: bool
) -> Attempt | None:
    """Among processes that the block could describe, the one that fits it best.

    With `any_name`, a process that was taken for another test will do if its time fits.
    """

    def rank(attempt: Attempt) -> tuple[int, bool, bool, int, float]:
        return (
            _distance(block, attempt),
            contradicts(block, test, attempt.status),
            _runs_other_program(test, attempt),
            int(_timing_error(block, attempt) / _TIMING_STEP),
            attempt.ended,
        )

    def is_possible(attempt: Attempt) -> bool:
        distance = _distance(block, attempt)
        if distance == 0:
            return True
        if distance == 1:
            return attempt.ended - attempt.started <= block.seconds + _TIMING_TOLERANCE
        return any_name and _timing_error(block, attempt) <= _TIMING_TOLERANCE

    ranked = sorted(filter(is_possible, exited), key=rank)
    for rival in ranked[1:]:
        best = ranked[0]
        if rank(rival)[:4] != rank(best)[:4] or rival.ended - best.ended > _TIMING_STEP:
            break
        if not best.key and not _used_the_same(best, rival):
            # Either may be this test, so neither's figures can bear its name.
            best.coverage = rival.coverage = "log"
    return ranked[0] if ranked else None


def is_named_for(block: Block, attempt: Attempt) -> bool:
    if attempt.key:
        return attempt.key[1] == block.test
    return any(test.index == block.index for test in attempt.candidates or ())


def _used_the_same(one: Attempt, other: Attempt) -> bool:
    def gpu_peaks(attempt: Attempt) -> dict[str, int]:
        return {gpu: stay.memory.peak for gpu, stay in attempt.stays.items()}

    ram, other_ram = one.usage.memory_peak_bytes or 0, other.usage.memory_peak_bytes or 0
    ram_is_alike = math.isclose(ram, other_ram, rel_tol=0.1, abs_tol=2**24)
    return ram_is_alike and gpu_peaks(one) == gpu_peaks(other)


def _distance(block: Block, attempt: Attempt) -> int:
    if is_named_for(block, attempt):
        return 0
    return 1 if attempt.looks_like_test and not attempt.candidates else 2


def _timing_error(block: Block, attempt: Attempt) -> float:
    error = block.seconds - (attempt.ended - attempt.started)
    return 0.0 if attempt.lingered and error > 0 else abs(error)


def _runs_other_program(test: DeclaredTest | None, attempt: Attempt) -> bool:
    if not (test and test.command and attempt.program):
        return False
    return not any(attempt.program in word for word in test.command)

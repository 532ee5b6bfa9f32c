"""What an attempt remembers of the tests that ran beside it."""

from __future__ import annotations

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from ctest_exporter.model.run import Overlap
from ctest_exporter.model.scene import PathConflict, PortHolder

if TYPE_CHECKING:
    from ctest_exporter.tracking.attempt import Attempt, Span, TestKey

_MAX_REMEMBERED = 4096
_MAX_RECORDED = 256
_MAX_CONFLICTS = 200


@dataclass(slots=True)
class Neighbours:
    """Two attempts meet once, when the first of them settles, so neither keeps the other alive."""

    overlaps: dict[TestKey, Overlap] = field(default_factory=dict)
    omitted: int = 0
    cpu_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    path_conflicts: list[PathConflict] = field(default_factory=list)
    port_holders: dict[PortHolder, Span] = field(default_factory=dict)

    def add(self, key: TestKey | None, seconds: float, gpus: tuple[str, ...]) -> bool:
        """Returns whether it had a name, and there was room for it."""
        earlier = self.overlaps.get(key) if key else None
        if not key or (not earlier and len(self.overlaps) >= _MAX_REMEMBERED):
            self.omitted += 1
            return False
        if earlier:
            seconds, gpus = earlier.seconds + seconds, tuple(sorted({*earlier.gpus, *gpus}))
        self.overlaps[key] = Overlap(*key, round(seconds, 3), gpus)
        return True

    def longest(self) -> tuple[Overlap, ...]:
        return tuple(heapq.nlargest(_MAX_RECORDED, self.overlaps.values(), lambda o: o.seconds))


def meet(settling: Attempt, other: Attempt, now: float, failed: bool) -> None:
    """Tells each of the other. Evidence is gathered for whichever has failed or still may."""
    seconds = min(settling.ended, other.ended, now) - max(settling.started, other.started)
    if seconds <= 0 or not (other.key or other.looks_like_test):
        return
    gpus = _shared_cards(settling, other)
    for attempt, neighbour, in_detail in ((settling, other, failed), (other, settling, True)):
        if attempt.neighbours.add(neighbour.key, seconds, gpus) and neighbour.key and in_detail:
            _gather_evidence(attempt, neighbour, neighbour.key[1], seconds, now)


def note_listeners(attempt: Attempt, other: Attempt, test: str, leaked: bool) -> None:
    holders = attempt.neighbours.port_holders
    for listener, span in other.listeners.items():
        if listener.network == attempt.network and len(holders) < _MAX_REMEMBERED:
            holders[PortHolder(test, listener, leaked)] = span


def _gather_evidence(
    attempt: Attempt, other: Attempt, test: str, seconds: float, now: float
) -> None:
    known = attempt.neighbours
    if (totals := other.usage.totals) and attempt.usage.cpus & other.usage.cpus:
        known.cpu_seconds[test] += totals.cpu_seconds * seconds / _lifetime(other, now)
    if other.files.changed:
        conflicts = attempt.files.changed_by(other.files, test, attempt.started, attempt.ended)
        known.path_conflicts += islice(conflicts, _MAX_CONFLICTS - len(known.path_conflicts))
    if other.listeners:
        note_listeners(attempt, other, test, leaked=False)


def _lifetime(attempt: Attempt, now: float) -> float:
    return min(attempt.ended, now) - attempt.started


def _shared_cards(attempt: Attempt, other: Attempt) -> tuple[str, ...]:
    if attempt.stays.keys().isdisjoint(other.stays):
        return ()
    return tuple(
        gpu
        for gpu, stay in attempt.stays.items()
        if (theirs := other.stays.get(gpu))
        and max(stay.arrived, theirs.arrived) < min(stay.left, theirs.left)
    )

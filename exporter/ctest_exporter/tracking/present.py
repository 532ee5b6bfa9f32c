"""Read-only views of what the tracker holds now."""

from collections.abc import Iterator
from typing import NamedTuple

from ctest_exporter.model.live import Live, LiveCard
from ctest_exporter.model.run import Run
from ctest_exporter.tracking.attempt import Attempt, TestKey
from ctest_exporter.tracking.records import record
from ctest_exporter.tracking.tracker import Tracker

# A test's children often take a moment longer to go than it does.
_LEAK_SECONDS = 1.0


class Running(NamedTuple):
    attempt: Attempt
    run: Run


def running_tests(tracker: Tracker, now: float, to_unix: float) -> Iterator[Running]:
    """Named attempts that ctest has not logged yet, each with its run so far."""
    for session in tracker.sessions.values():
        for attempt in session.attempts.values():
            if attempt.key:
                run = record(
                    attempt,
                    attempt.key,
                    run_id=f"{attempt.family:016x}",
                    session=session.id,
                    outcome="unknown",
                    now=now,
                    to_unix=to_unix,
                )
                yield Running(attempt, run)


def count_unnamed(tracker: Tracker) -> int:
    return sum(
        attempt.is_running and attempt.looks_like_test and not attempt.key
        for attempt in tracker.attempts.values()
    )


def leaks(tracker: Tracker, now: float) -> Iterator[tuple[TestKey, Attempt]]:
    for attempt in tracker.attempts.values():
        if attempt.key and attempt.has_leaked and now - attempt.ended >= _LEAK_SECONDS:
            yield attempt.key, attempt


def live(tracker: Tracker, now: float, to_unix: float) -> Live:
    return Live(
        cards=tuple(
            LiveCard(
                gpu,
                state.card.model,
                state.up,
                state.pool.capacity_bytes,
                state.pool.used_bytes,
                None if state.pool.used_bytes is None else state.pool.demand_bytes,
            )
            for gpu, state in tracker.around.cards.by_label.items()
        ),
        running=tuple(
            current.run
            for current in running_tests(tracker, now, to_unix)
            if current.attempt.is_running
        ),
        unnamed=count_unnamed(tracker),
        health=tuple(tracker.around.health.values()),
    )

"""Turns settled attempts into finished runs."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from ctest_exporter.model.log import Block
from ctest_exporter.model.run import FAILURES, Outcome, Run
from ctest_exporter.model.scene import Scene
from ctest_exporter.tracking import neighbours, outcome, scenes
from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.records import record
from ctest_exporter.tracking.session import Session, Settlement
from ctest_exporter.tracking.surroundings import Surroundings

Naming = Literal["live", "late", "corrected"]


class Finished(NamedTuple):
    run: Run
    scene: Scene | None  # for a failure whose process was seen
    naming: Naming | None  # None if no process was seen
    is_backlog: bool  # it ended before the agent started


class Closing:
    """One run between its settlement and its record.

    The two are apart so that runs that settle together know one another's names.
    """

    def __init__(self, session: Session, settlement: Settlement, now: float) -> None:
        self._session, self._settlement = session, settlement
        self.key = (session.tree.project, settlement.name)
        self._block = settlement.entry.block if settlement.entry else None
        self.attempt = attempt = settlement.attempt or self._from_log_alone(now)
        self._naming: Naming | None = None
        if settlement.attempt:
            self._naming = "live" if attempt.key == self.key else "corrected"
            if not attempt.key:
                self._naming = "late"
        attempt.key = self.key
        self._outcome: Outcome = "unknown"
        if self._block:
            limit = session.time_limit
            self._outcome = outcome.judge(self._block, settlement.test, attempt.status, limit)
            if attempt.could_not_exec:
                self._outcome = "not_run"
            # A survivor that holds the test's output open keeps the test going.
            logged_end = min(now, attempt.started + self._block.seconds)
            outlived = attempt.lingered and logged_end > attempt.ended + 0.25
            exit_seen_late = attempt.coverage != "events" and attempt.ended > logged_end + 0.25
            if outlived or exit_seen_late:
                attempt.ended = logged_end
        elif not attempt.has_exited:
            attempt.ended, attempt.lingered = now, True

    def finish(
        self, others: Collection[Attempt], around: Surroundings, now: float, to_unix: float
    ) -> Finished:
        attempt, scene = self.attempt, None
        attempt.settled = True
        if self._settlement.attempt:
            self._meet(others, now)
            if self._block and self._outcome in FAILURES and attempt.coverage != "log":
                scene = scenes.gather_scene(attempt, self._block, self._settlement.test, around)
                self._claim_what_it_was_refused(self._block, around)
        run = record(
            attempt,
            self.key,
            run_id=self._settlement.run_id,
            session=self._session.id,
            outcome=self._outcome,
            now=now,
            to_unix=to_unix,
            gpus_watched=around.saw_all_gpu_use(attempt),
        )
        attempt.forget_details()
        entry = self._settlement.entry
        return Finished(run, scene, self._naming, bool(entry and entry.is_backlog))

    def _from_log_alone(self, now: float) -> Attempt:
        entry = self._settlement.entry
        ended, seconds = (entry.read_at, entry.block.seconds) if entry else (now, 0.0)
        return Attempt(0, ended - seconds, "log", ended=ended, processes=0)

    def _meet(self, others: Collection[Attempt], now: float) -> None:
        attempt, failed = self.attempt, self._outcome in FAILURES
        for other in others:
            if not other.settled:
                neighbours.meet(attempt, other, now, failed)
            elif failed and other.key and other.has_leaked and other is not attempt:
                leaked = other.ended < attempt.started
                neighbours.note_listeners(attempt, other, other.key[1], leaked)

    def _claim_what_it_was_refused(self, block: Block, around: Surroundings) -> None:
        for state in scenes.suspect_cards(self.attempt, block, around):
            need, moment = state.pool.need_of(self.attempt), state.pool.tightest_for(self.attempt)
            if need and moment:
                state.pool.add_unseen_claim(self.attempt, moment, need)

"""Runs the sampler, passes on what it sees, and replaces it when it hangs or dies."""

import time
from pathlib import Path
from typing import NamedTuple

from ctest_exporter.model.gpu import Card, CardDown, CardMemory, CardsListed, GpuObservation
from ctest_exporter.model.health import Health
from ctest_exporter.sources.gpu import release
from ctest_exporter.sources.gpu.child import Child
from ctest_exporter.sources.gpu.messages import Heartbeat, NoCards
from ctest_exporter.sources.gpu.retry import Retry
from ctest_exporter.sources.gpu.roster import Roster

SILENCE_SECONDS = 6.0
# Without persistence mode, NVML takes seconds to wake each card.
START_SECONDS = 60.0
# Samplers that were killed but cannot die. At this many, no more are started.
MAX_ABANDONED = 3
# A card may come back only to a fresh NVML: how long to wait with all cards down, or with some.
ALL_DOWN_SECONDS = 4.0
SOME_DOWN_SECONDS = 60.0

NOT_ANSWERING = "the driver does not answer"
RELEASED = "released by an administrator; `ctest-exporter gpus resume` takes the cards back"


class GpuSource:
    """`released` is true while an administrator has the agent keep off the cards. `absent` is true
    while the host has no driver or no card, which is no fault."""

    def __init__(self, interval: float, state_dir: Path | None) -> None:
        self.released = False
        self.absent = False
        self._interval = interval
        self._state_dir = state_dir
        self._busy = False
        self._roster = Roster()
        self._retry = Retry()
        self._child: Child | None = None
        self._abandoned: list[Child] = []
        self._started = False  # whether this child has read every card once
        self._early: list[CardMemory] = []  # what it read before that
        self._heard_at = self._all_up_at = self._some_up_at = 0.0
        self._problem: str | None = None  # "" for none, None until the first answer
        self._health: Health | None = None

    def poll(self, now: float) -> list[GpuObservation | Health]:
        """All that happened since the last call. Never waits."""
        self._abandoned = [child for child in self._abandoned if not child.reap()]
        seen = self._listen(self._child, now) if self._child else []
        self.released = release.is_requested(self._state_dir)
        if self.released:
            self._abandon()
            self._retry = Retry()
            seen += self._fail(now, RELEASED)
        elif self._child:
            seen += self._supervise(now)
        elif len(self._abandoned) < MAX_ABANDONED and self._retry.is_due(now):
            seen += self._start(now)
        return [*seen, *self._health_news()]

    def set_busy(self, busy: bool) -> None:
        if busy != self._busy and self._child:
            self._child.set_busy(busy)
        self._busy = busy

    def close(self) -> None:
        child = self._child
        self._abandon()
        if child:
            child.reap(timeout=0.2)

    def _start(self, now: float) -> list[GpuObservation]:
        try:
            with release.sampler_lock(self._state_dir) as lock:
                # Asked again under the lock, or a release could return just as a sampler starts.
                if release.is_requested(self._state_dir):
                    return []
                self._child = Child(self._interval, lock)
        except OSError as error:
            self._retry.soon(now)
            return self._fail(now, f"cannot start the GPU sampler: {error.strerror}")
        self._child.set_busy(self._busy)
        self._started, self._early, self._heard_at = False, [], now
        return []

    def _listen(self, child: Child, now: float) -> list[GpuObservation]:
        seen: list[GpuObservation] = []
        for message in child.read():
            if isinstance(message, Heartbeat):
                if not self._started:
                    self._all_up_at = self._some_up_at = now
                    seen += [news for one in self._early for news in self._roster.follow(one, now)]
                self._started, self._heard_at, self._problem, self.absent = True, now, "", False
            elif isinstance(message, NoCards):
                self._abandon()
                self.absent = message.absent and not self._roster.cards
                (self._retry.when_a_driver_appears if self.absent else self._retry.soon)(now)
                return seen + self._fail(now, message.reason)
            elif isinstance(message, CardMemory) and not self._started:
                # A slow start counts as down, and a steady card would not be reported up again.
                self._early = [one for one in self._early if one.gpu != message.gpu] + [message]
            else:
                seen += self._roster.follow(message, now)
        if child.ended:
            self._abandon()
            self._retry.soon(now)
            seen += self._fail(now, _ended(child))
        return seen

    def _supervise(self, now: float) -> list[GpuObservation]:
        silence = now - self._heard_at
        if silence > SILENCE_SECONDS:
            if self._started or silence > START_SECONDS:
                self._abandon()
            return self._fail(now, NOT_ANSWERING)
        if not self._roster.down:
            self._all_up_at = now
        if len(self._roster.down) < len(self._roster.cards):
            self._some_up_at = now
        if self._started and (
            now - self._some_up_at > ALL_DOWN_SECONDS
            or (now - self._all_up_at > SOME_DOWN_SECONDS and not self._busy)
        ):
            self._abandon()
        return []

    def _abandon(self) -> None:
        if self._child:
            self._child.kill()
            self._abandoned.append(self._child)
            self._child = None

    def _fail(self, now: float, reason: str) -> list[GpuObservation]:
        self._problem = reason
        return self._roster.all_down(now, reason, self.released)

    def _health_news(self) -> list[Health]:
        if self._problem is None:
            return []
        detail = self._problem or "; ".join(map(_describe, self._roster.down.values()))
        before, self._health = self._health, Health("gpu", not detail, detail, self.absent)
        return [] if self._health == before else [self._health]


class Survey(NamedTuple):
    cards: list[tuple[Card, CardMemory]]  # those that answer and that a test can run on
    driver_version: str
    problem: str  # why cards are missing; empty if none is
    absent: bool = False  # there is no driver or no card, as opposed to one that fails


def survey(timeout: float = 20.0) -> Survey:
    """One look at the cards, for commands that need no more."""
    deadline = time.monotonic() + timeout
    listed = CardsListed("", ())
    memory: dict[str, CardMemory] = {}
    problems = []
    child = Child(interval=1.0)
    try:
        while not child.ended and (left := deadline - time.monotonic()) > 0:
            for message in child.read(left):
                if isinstance(message, CardsListed):
                    listed = message
                elif isinstance(message, CardMemory):
                    memory[message.gpu] = message
                elif isinstance(message, CardDown):
                    problems.append(_describe(message))
                elif isinstance(message, NoCards):
                    return Survey([], "", message.reason, message.absent)
                elif isinstance(message, Heartbeat):
                    sliced = {str(card.index) for card in listed.cards if ":" in card.gpu}
                    usable = [card for card in listed.cards if card.gpu in memory.keys() - sliced]
                    cards = [(card, memory[card.gpu]) for card in usable]
                    return Survey(cards, listed.driver_version, "; ".join(problems))
        return Survey([], listed.driver_version, _ended(child) if child.ended else NOT_ANSWERING)
    finally:
        child.kill()
        child.reap(timeout=0.2)


def list_cards(timeout: float = 20.0) -> list[tuple[Card, CardMemory]]:
    return survey(timeout).cards


def _describe(down: CardDown) -> str:
    return f"GPU {down.gpu}: {down.reason}"


def _ended(child: Child) -> str:
    return f"the GPU sampler ended: {child.last_words or 'it gave no reason'}"

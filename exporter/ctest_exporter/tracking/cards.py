"""Each card's state, and which attempts are on it."""

import math
from collections import Counter, deque
from collections.abc import Callable

from ctest_exporter.model.gpu import (
    Card,
    CardActivity,
    CardDown,
    CardMemory,
    CardsListed,
    CardVitals,
    GpuObservation,
    XidClass,
    XidSeen,
)
from ctest_exporter.model.run import CardLoad
from ctest_exporter.tracking.attempt import Attempt, Stay
from ctest_exporter.tracking.pool import Pool

AttemptOf = Callable[[int], Attempt | None]

_LOAD_SECONDS = 1.0


class CardState:
    def __init__(self, card: Card, window_seconds: float) -> None:
        self.card = card
        self.up = False
        self.vitals = CardVitals(card.gpu)
        self.pool = Pool(window_seconds, self._need_of)
        self.processes: dict[int, int | None] = {}
        self.xid_counts: Counter[XidClass] = Counter()
        self.last_xids: dict[int, XidSeen] = {}
        self.out_of_sight_until = -math.inf
        self._load: tuple[float, int, int] | None = None  # since, highest use, highest demand
        self._reported_load = (-1, -1)

    def read(self, memory: CardMemory, attempt_of: AttemptOf) -> None:
        self._pass_time(memory.at)
        if self.out_of_sight_until == math.inf:
            self.out_of_sight_until = memory.at
        self.up, self.processes = True, memory.processes
        self.pool.capacity_bytes, self.pool.used_bytes = memory.capacity_bytes, memory.used_bytes
        self._attribute(memory.at, attempt_of)

    def go_down(self, at: float) -> None:
        self._pass_time(at)
        self.up, self.processes, self.vitals = False, {}, CardVitals(self.card.gpu)
        self.out_of_sight_until = math.inf
        self.pool.capacity_bytes = self.pool.used_bytes = None
        self._attribute(at, lambda pid: None)

    def advance(self, now: float, attempt_of: AttemptOf) -> None:
        self._pass_time(now)
        self._attribute(now, attempt_of)

    def take_load(self, now: float, to_unix: float, finishing: bool) -> CardLoad | None:
        capacity = self.pool.capacity_bytes
        if (
            not self._load
            or not capacity
            or not (finishing or now - self._load[0] >= _LOAD_SECONDS)
        ):
            return None
        (since, used, demand), self._load = self._load, None
        self._note_load(now)
        if (used, demand) == self._reported_load:
            return None
        self._reported_load = (used, demand)
        return CardLoad(since + to_unix, self.card.gpu, self.card.model, capacity, used, demand)

    def _attribute(self, at: float, attempt_of: AttemptOf) -> None:
        held: dict[Attempt, int] = {}
        for pid, size in self.processes.items():
            if attempt := attempt_of(pid):
                held[attempt] = held.get(attempt, 0) + (size or 0)
                stay = attempt.stays.get(self.card.gpu)
                if not stay:
                    stay = attempt.stays[self.card.gpu] = Stay(self.card, at)
                stay.left = math.inf
                stay.memory_known |= size is not None
        for attempt in self.pool.held.keys() - held.keys():
            stay = attempt.stays[self.card.gpu]
            stay.left = min(at, attempt.ended)
            stay.memory.add(stay.left, 0)
        for attempt, size in held.items():
            attempt.stays[self.card.gpu].memory.add(at, size)
        self.pool.held = held
        self.pool.evaluate(at)
        self._note_load(at)

    def _note_load(self, at: float) -> None:
        if self.pool.used_bytes is not None:
            since, used, demand = self._load or (at, 0, 0)
            self._load = since, max(used, self.pool.used_bytes), max(demand, self.pool.demand_bytes)

    def _pass_time(self, at: float) -> None:
        oversubscribed = self.pool.is_oversubscribed
        since = at - (seconds := self.pool.pass_time(at))
        ends = sorted(attempt.ended for attempt in self.pool.held)
        shared_until = min(at, ends[-2]) if len(ends) > 1 else since
        for attempt in self.pool.held if seconds else ():
            stay = attempt.stays[self.card.gpu]
            stay.shared_seconds += max(0.0, min(shared_until, attempt.ended) - since)
            if oversubscribed:
                stay.oversubscribed_seconds += max(0.0, min(at, attempt.ended) - since)

    def _need_of(self, attempt: Attempt) -> int | None:
        """Which of a test's cards gets which need is open, so take the least that it can be."""
        needs, stay = attempt.need.gpu_bytes, attempt.stays.get(self.card.gpu)
        if not needs or not stay:
            return needs[0] if needs else None
        if not stay.memory_known:
            return None  # its memory already counts as outside the tests
        larger = sum(other.memory.peak > stay.memory.peak for other in attempt.stays.values())
        covering = [need for need in needs[larger:] if need >= 0.95 * stay.memory.peak]
        stay.need_bytes = min(covering, default=needs[larger] if larger < len(needs) else None)
        return stay.need_bytes


class Cards:
    def __init__(self, window_seconds: float, attempt_of: AttemptOf) -> None:
        self.by_label: dict[str, CardState] = {}
        self.listing = CardsListed("", ())
        self.faults: deque[XidSeen | CardDown] = deque(maxlen=256)
        self._window_seconds = window_seconds
        self._attempt_of = attempt_of

    def observe(self, seen: GpuObservation) -> None:
        if isinstance(seen, CardsListed):
            self._relist(seen)
        elif not (state := self.by_label.get(seen.gpu)):
            return
        elif isinstance(seen, CardMemory):
            state.read(seen, self._attempt_of)
        elif isinstance(seen, CardActivity):
            self._share_out(seen)
        elif isinstance(seen, CardVitals):
            state.vitals = seen
        elif isinstance(seen, XidSeen):
            state.xid_counts[seen.xid_class] += 1
            state.last_xids[seen.code] = seen
            self.faults.append(seen)
        else:
            if state.up and not seen.released:
                self.faults.append(seen)
            state.go_down(seen.at)

    def take_loads(self, now: float, to_unix: float, finishing: bool) -> list[CardLoad]:
        loads = (state.take_load(now, to_unix, finishing) for state in self.by_label.values())
        return list(filter(None, loads))

    def all_watched_since(self, since: float) -> bool:
        return all(state.out_of_sight_until <= since for state in self.by_label.values())

    def _relist(self, listing: CardsListed) -> None:
        known = {state.card: state for state in self.by_label.values()}
        self.listing = listing
        self.by_label = {
            card.gpu: known.get(card) or CardState(card, self._window_seconds)
            for card in listing.cards
        }

    def _share_out(self, activity: CardActivity) -> None:
        shares: dict[Attempt, tuple[float, float]] = {}
        for pid, (cores, memory) in activity.processes.items():
            if (attempt := self._attempt_of(pid)) and activity.gpu in attempt.stays:
                before = shares.get(attempt, (0.0, 0.0))
                shares[attempt] = (min(1.0, before[0] + cores), min(1.0, before[1] + memory))
        for attempt, (cores, memory) in shares.items():
            stay = attempt.stays[activity.gpu]
            stay.busy_seconds = (stay.busy_seconds or 0.0) + cores * activity.seconds
            stay.utilization_peak = max(stay.utilization_peak or 0.0, cores)
            stay.memory_utilization_peak = max(stay.memory_utilization_peak or 0.0, memory)

"""Demand on one pool of memory: a card, the host's RAM, or a container's."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.series import SlidingPeak

Claims = dict[Attempt, int]

# Use and holders are read one after the other, so a spike can show in one alone. Memory counts as
# outside the tests only once it has stayed there this long.
_OUTSIDE_SECONDS = 0.5
# A test that is refused memory takes a moment to report it and exit.
_RECENT_SECONDS = 10.0
_SAMPLING_LAG = 0.2
_MAX_MOMENTS = 2000


class Moment(NamedTuple):
    at: float
    used_bytes: int
    held: Claims
    outside_bytes: int

    def others_bytes(self, attempt: Attempt) -> int:
        return sum(self.held.values()) - self.held.get(attempt, 0) + self.outside_bytes

    def among_rivals_of(self, attempt: Attempt) -> "Moment":
        """Tests that began after the attempt's end, or ended before its start, are no rivals."""
        held = {
            other: size
            for other, size in self.held.items()
            if other.started < attempt.ended and (other.ended > attempt.started or other.lingered)
        }
        return self._replace(held=held)


class Pool:
    def __init__(self, window_seconds: float, need_of: Callable[[Attempt], int | None]) -> None:
        self.capacity_bytes: int | None = None
        self.used_bytes: int | None = None
        self.held: Claims = {}
        self.demand_bytes = 0
        self.oversubscribed_seconds = 0.0
        self.use_peak: SlidingPeak[None] = SlidingPeak(window_seconds)
        self.demand_peak: SlidingPeak[Claims] = SlidingPeak(window_seconds)
        self.need_of = need_of
        self._least_outside: SlidingPeak[None] = SlidingPeak(_OUTSIDE_SECONDS)
        self._moments: deque[Moment] = deque(maxlen=_MAX_MOMENTS)
        self._at = 0.0

    @property
    def is_oversubscribed(self) -> bool:
        return self.capacity_bytes is not None and self.demand_bytes > self.capacity_bytes

    def pass_time(self, at: float) -> float:
        """Returns the seconds for which the present state has held."""
        seconds = max(0.0, at - self._at) if self._at else 0.0
        self._at = max(self._at, at)
        if self.is_oversubscribed:
            self.oversubscribed_seconds += seconds
        return seconds

    def evaluate(self, at: float) -> None:
        """Call after any change, and as time passes: names and needs arrive later than tests."""
        if self.used_bytes is None:
            self.demand_bytes = 0
            return
        self._least_outside.add(self._at, sum(self.held.values()) - self.used_bytes, None)
        outside = -(self._least_outside.highest(self._at) or (0,))[0]
        claims = self._claims(at, self.held)
        self.demand_bytes = max(self.used_bytes, sum(claims.values()) + outside)
        self.use_peak.add(self._at, self.used_bytes, None)
        self.demand_peak.add(self._at, self.demand_bytes, claims if self.is_oversubscribed else {})
        self._remember(Moment(self._at, self.used_bytes, self.held, outside))

    def tightest_for(self, attempt: Attempt) -> Moment | None:
        """The moment, near the attempt's end, when the others held most."""
        since = max(attempt.started, attempt.ended - _RECENT_SECONDS)
        moments = []
        for moment in reversed(self._moments):
            if moment.at <= attempt.ended + _SAMPLING_LAG:
                moments.append(moment)
                if moment.at <= since:
                    break
        arrival = next((m.at for m in reversed(moments) if attempt in m.held), 0.0)
        moments = [moment for moment in moments if moment.at >= arrival]
        candidates = (moment.among_rivals_of(attempt) for moment in moments)
        return max(candidates, key=lambda moment: moment.others_bytes(attempt), default=None)

    def add_unseen_claim(self, attempt: Attempt, moment: Moment, need_bytes: int) -> None:
        """For a test that was refused memory before it could be named, or even seen."""
        claims = self._claims(moment.at, moment.held)
        claims[attempt] = max(claims.get(attempt, 0), need_bytes)
        demand = sum(claims.values()) + moment.outside_bytes
        if self.capacity_bytes is not None and demand > self.capacity_bytes:
            self.demand_peak.add(self._at, demand, claims)
            self.evaluate(self._at)

    def _claims(self, at: float, held: Claims) -> Claims:
        # The driver may list a test's memory for a moment after its exit, beside its successor's.
        return {
            attempt: max(size, self.need_of(attempt) or 0) if at < attempt.ended else size
            for attempt, size in held.items()
            if at < attempt.ended or attempt.lingered
        }

    def _remember(self, moment: Moment) -> None:
        moments = self._moments
        if not moments or moments[-1][1:] != moment[1:]:
            moments.append(moment)
        # A little longer, since a run is judged only when its block has been read.
        while len(moments) > 1 and moments[1].at < moment.at - _RECENT_SECONDS - 2:
            moments.popleft()

"""How long the watcher may sleep: not at all near a ctest's start, and long beside a compile."""

import select
import time

from ctest_exporter.sources.processes.bell import CtestBell
from ctest_exporter.sources.processes.feed import Feed

_HUNT_INTERVAL = 0.001
_EXEC_SECONDS = 0.02  # from the bell until the new ctest shows in /proc
_GATHER_SECONDS = 0.04
_CROWD, _CROWD_HALF_LIFE = 50, 0.25  # reached at about 150 events a second


class Pacer:
    def __init__(self, feed: Feed) -> None:
        self.bell = CtestBell()
        self._feed = feed
        self._crowding = 0.0  # a fading count of events
        self._counted_at = self._alert_until = 0.0

    def count(self, events: int, now: float) -> None:
        fading = 0.5 ** ((now - self._counted_at) / _CROWD_HALF_LIFE)
        self._crowding, self._counted_at = self._crowding * fading + events, now

    def sleep(self, at_most: float, alarm: int, busy: bool, hunting: bool) -> bool:
        """Returns whether `alarm`, a descriptor of the caller's, is readable."""
        seconds, wakers = self._feed.interval(busy), [alarm, self._feed.fileno()]
        if hunting or time.monotonic() < self._alert_until:
            seconds = _HUNT_INTERVAL
        elif self._crowding > _CROWD and not busy:
            seconds, wakers = min(seconds, _GATHER_SECONDS), [alarm]
        waiting = select.poll()
        for descriptor in (*wakers, self.bell.descriptor):
            if descriptor is not None:
                waiting.register(descriptor, select.POLLIN)
        ready = dict(waiting.poll(min(seconds, at_most) * 1000))
        if self.bell.descriptor in ready:
            self.bell.silence()
            self._alert_until = time.monotonic() + _EXEC_SECONDS
        return alarm in ready

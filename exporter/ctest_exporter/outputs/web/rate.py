"""The `rate_limit` section."""

import re
import threading
import time

from ctest_exporter.errors import UserError
from ctest_exporter.outputs.web.config import RateSettings

UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(UNITS)})"


class RateLimit:
    """A bucket of `burst` tokens that gains one each `interval`. An interval of 0 is no limit."""

    def __init__(self, settings: RateSettings) -> None:
        if not re.fullmatch(f"0|({PART})+", settings.interval):
            raise UserError("rate_limit.interval must be a duration, such as 100ms or 1s")
        parts = re.findall(PART, settings.interval)
        self._interval = sum(float(number) * UNITS[unit] for number, unit in parts)
        if self._interval and settings.burst < 1:
            raise UserError("rate_limit.burst must be at least 1, or no request would be served")
        self._burst = settings.burst
        self._full_at = time.monotonic()
        self._lock = threading.Lock()

    def allows(self) -> bool:
        with self._lock:
            now = time.monotonic()
            refill_seconds = max(self._full_at - now, 0)
            if self._interval and refill_seconds > (self._burst - 1) * self._interval:
                return False
            self._full_at = now + refill_seconds + self._interval
            return True

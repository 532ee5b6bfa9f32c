"""When to start another sampler after one has ended."""

import os

SOON_SECONDS = 2.0
# Starting Python costs about 0.1 s of CPU, which a host with no GPU should rarely pay.
WITHOUT_DRIVER_SECONDS = 600.0
DRIVER_FILES = ("/dev/nvidiactl", "/dev/nvidia0", "/dev/dxg", "/etc/ld.so.cache")


def _driver_marks() -> list[float | None]:
    """Changes when a driver is installed or loaded."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    marks: list[float | None] = [os.path.exists("/proc/driver/nvidia")]
    for path in (*DRIVER_FILES, *(f"{folder}/libnvidia-ml.so.1" for folder in folders)):
        try:
            marks.append(os.stat(path).st_mtime)
        except OSError:
            marks.append(None)
    return marks


class Retry:
    def __init__(self) -> None:
        self._look_at = self._regardless_at = float("-inf")
        self._marks: list[float | None] = []

    def soon(self, now: float) -> None:
        self._look_at = self._regardless_at = now + SOON_SECONDS

    def when_a_driver_appears(self, now: float) -> None:
        self._look_at = now + SOON_SECONDS
        self._regardless_at = now + WITHOUT_DRIVER_SECONDS

    def is_due(self, now: float) -> bool:
        if now < self._look_at:
            return False
        before, self._marks = self._marks, _driver_marks()
        if now >= self._regardless_at or self._marks != before:
            self._regardless_at = now
            return True
        self._look_at = now + SOON_SECONDS
        return False

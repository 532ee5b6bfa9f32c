"""Tells readers that runs may still be on their way to the store.

An agent touches a file while it sees a ctest, so a reader waits only when that can help.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

FILE_NAME = "active"
NOTICE_SECONDS = 0.3  # for an agent to notice a ctest that was over in a moment
ARRIVAL_SECONDS = 1.5  # for an ended run to reach the disk


def mark(state_dir: Path) -> None:
    with suppress(OSError):
        flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(state_dir / FILE_NAME, flags, 0o644)
        try:
            os.utime(descriptor)
        finally:
            os.close(descriptor)


def wait_for_ended_runs(state_dir: Path) -> None:
    """Returns once the runs that have ended by now should be in the store."""
    marker = state_dir / FILE_NAME
    with suppress(OSError):
        marker.lstat()  # without one, no agent writes here
        time.sleep(NOTICE_SECONDS)
        if abs(time.time() - marker.lstat().st_mtime) < ARRIVAL_SECONDS:
            time.sleep(ARRIVAL_SECONDS - NOTICE_SECONDS)

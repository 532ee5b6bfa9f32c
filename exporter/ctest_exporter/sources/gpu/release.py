"""How an administrator has agents let go of the cards.

A flag file asks for it. Every sampler holds a shared lock until it exits, so whoever gets that lock
exclusively knows that no NVML handle is left.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FLAG = "gpus-released"
LOCK = "gpus.lock"


def is_requested(state_dir: Path | None) -> bool:
    return state_dir is not None and os.path.lexists(state_dir / FLAG)


@contextmanager
def sampler_lock(state_dir: Path | None) -> Iterator[int | None]:
    """A descriptor for a sampler to inherit. A state folder that fails must not stop sampling."""
    lock = None
    if state_dir is not None:
        with suppress(OSError):
            state_dir.mkdir(mode=0o755, parents=True, exist_ok=True)
            lock = os.open(state_dir / LOCK, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    try:
        yield lock
    finally:
        if lock is not None:
            os.close(lock)


def request(state_dir: Path, timeout: float) -> bool:
    """Whether every sampler let go in time. FileNotFoundError if none ever used this folder."""
    with (state_dir / LOCK).open("rb") as lock:
        # Exclusive, so that root never follows a link that the agent's user left here.
        with suppress(FileExistsError):
            (state_dir / FLAG).touch(exist_ok=False)
        deadline = time.monotonic() + timeout
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)


def withdraw(state_dir: Path) -> bool:
    """Whether there was a request to withdraw."""
    try:
        (state_dir / FLAG).unlink()
    except FileNotFoundError:
        return False
    return True

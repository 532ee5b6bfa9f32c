"""Keeps costly work from taking all the connections and processors that scrapes need."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_QUEUE = 8


class QueueFull(Exception):
    pass


class Turnstile:
    """Lets threads through one at a time, and turns them away once the queue is full."""

    def __init__(self) -> None:
        self._places = threading.Semaphore(MAX_QUEUE)
        self._inside = threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        if not self._places.acquire(blocking=False):
            raise QueueFull
        try:
            with self._inside:
                yield
        finally:
            self._places.release()

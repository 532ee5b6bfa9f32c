"""Bounds the open connections, and so the threads, without letting slow clients keep others out."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MAX_CONNECTIONS = 64
# How long a client may keep us waiting while others queue for its place.
GRACE_SECONDS = 0.25


class Connections:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        # Since when we have waited for each client; None while it waits for us.
        self._waiting_since: dict[socket.socket, float | None] = {}
        self._closed = False

    def admit(self, connection: socket.socket) -> bool:
        """Waits for a place, hanging up on the slowest client if need be. False once closed."""
        with self._changed:
            while len(self._waiting_since) >= MAX_CONNECTIONS and not self._closed:
                self._hang_up_on_slowest()
                self._changed.wait(GRACE_SECONDS / 5)
            if not self._closed:
                self._waiting_since[connection] = time.monotonic()
            return not self._closed

    @contextmanager
    def working_for(self, connection: socket.socket) -> Iterator[None]:
        with self._changed:
            self._waiting_since[connection] = None
        try:
            yield
        finally:
            with self._changed:
                self._waiting_since[connection] = time.monotonic()

    @property
    def crowded(self) -> bool:
        return len(self._waiting_since) >= MAX_CONNECTIONS

    def release(self, connection: socket.socket) -> None:
        with self._changed:
            del self._waiting_since[connection]
            connection.close()
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for connection in self._waiting_since:
                hang_up(connection)
            self._changed.notify()

    def _hang_up_on_slowest(self) -> None:
        overdue = {
            connection: since
            for connection, since in self._waiting_since.items()
            if since is not None and time.monotonic() - since >= GRACE_SECONDS
        }
        if overdue:
            hang_up(min(overdue, key=overdue.__getitem__))


def hang_up(connection: socket.socket) -> None:
    """Unlike close, this wakes a thread that is blocked on the socket."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)

"""Forks, execs and exits from the kernel's process connector."""

import contextlib
import ctypes
import os
import select
import socket
import struct
import threading
import time

from ctest_exporter.sources.processes import netlink
from ctest_exporter.sources.processes.feed import Event, Mode

_NETLINK_CONNECTOR, _PROC_GROUP, _NLMSG_DONE = 11, 1, 3
_LISTEN, _IGNORE = 1, 2
_FORK, _EXEC, _EXIT = 1, 2, 0x80000000
_KIND_OFFSET = 36
_EVENT = struct.Struct("=I4xQiiii")
_SO_ATTACH_FILTER = 26


class KernelEvents:
    """Raises OSError where the kernel will not deliver events.

    Only an exec is urgent, since the command line must be read before it changes. So one socket
    takes just those and wakes the loop, and a second collects everything in order.
    """

    mode: Mode = "events"

    def __init__(self) -> None:
        self._lost = False
        with contextlib.ExitStack() as cleanup:
            self._events = cleanup.enter_context(_listen(_FORK, _EXEC, _EXIT))
            self._doorbell = cleanup.enter_context(_listen(_EXEC))
            self._prove_delivery()
            cleanup.pop_all()

    def fileno(self) -> int:
        return self._doorbell.fileno()

    def interval(self, busy: bool) -> float:
        return 0.0 if self._lost else 1.0

    def follow(self, pid: int) -> None:
        """The kernel reports every exit unasked."""

    def read(self) -> list[Event]:
        netlink.drain(self._doorbell, 1)
        messages, lost = netlink.drain(self._events, _KIND_OFFSET + _EVENT.size)
        events = [_decode(message) for message in messages]
        # What was dropped came after all that is queued, so say so only once that has been read.
        self._lost |= lost
        if self._lost and len(messages) < netlink.MAX_MESSAGES_PER_READ - 1:
            self._lost = False
            events.append(Event("lost", time.monotonic()))
        return events

    def close(self) -> None:
        for channel in (self._events, self._doorbell):
            # Older kernels go on making events until each listener has signed off.
            with channel, contextlib.suppress(OSError):
                _request(channel, _IGNORE)

    def _prove_delivery(self) -> None:
        """In a PID namespace, listening succeeds but yields nothing, or the host's PIDs."""
        probe = threading.Thread(target=int)
        probe.start()
        probe.join()
        deadline = time.monotonic() + 0.3
        while select.select([self._events], [], [], max(0, deadline - time.monotonic()))[0]:
            if any((e.pid, e.thread) == (os.getpid(), probe.native_id) for e in self.read()):
                return
            if time.monotonic() > deadline:
                break
        raise OSError("no events arrive, as happens outside the host's PID namespace")


def _decode(message: bytes) -> Event:
    kind, nanoseconds, first, second, third, fourth = _EVENT.unpack_from(message, _KIND_OFFSET)
    at = nanoseconds / 1e9
    if kind == _FORK:
        # A new thread names its process's parent, so it would pass for a new child of ctest.
        return Event("fork" if third == fourth else "thread", at, fourth, third, parent=second)
    if kind == _EXEC:
        return Event("exec", at, second)
    return Event("exit", at, second, first, status=third)


def _listen(*kinds: int) -> socket.socket:
    channel = netlink.connect(_NETLINK_CONNECTOR, _PROC_GROUP)
    try:
        _admit_only(channel, kinds)
        _request(channel, _LISTEN)
    except OSError:
        channel.close()
        raise
    return channel


def _request(channel: socket.socket, operation: int) -> None:
    body = struct.pack("=IIIIHHI", _PROC_GROUP, 1, 0, 0, 4, 0, operation)
    netlink.send(channel, _NLMSG_DONE, 0, body)


def _admit_only(channel: socket.socket, kinds: tuple[int, ...]) -> None:
    """A classic socket filter, which unlike the connector's own mask works on every kernel."""
    load_word, jump_if_equal, give = 0x20, 0x15, 0x06
    steps = [(load_word, 0, 0, _KIND_OFFSET)]
    for position, kind in enumerate(kinds):
        steps.append((jump_if_equal, len(kinds) - position, 0, socket.htonl(kind)))
    steps += [(give, 0, 0, 0), (give, 0, 0, 0xFFFF)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    description = struct.pack("HP", len(steps), ctypes.addressof(program))
    channel.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, description)

"""The kernel's final figures for each thread that ends (taskstats).

Sampling cannot see a process that lives a millisecond, nor the last moments of any. This can.
"""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from ctest_exporter.model.processes import Totals
from ctest_exporter.sources import procfs
from ctest_exporter.sources.processes import netlink

_NETLINK_GENERIC, _CONTROLLER, _NLMSG_ERROR = 16, 0x10, 2
_REQUEST, _ACKNOWLEDGE = 1, 4
_GET_FAMILY, _FAMILY_ID, _FAMILY_NAME = 3, 1, 2
_GET, _REGISTER_CPUS, _DEREGISTER_CPUS = 1, 3, 4
_STATS, _FOR_THREAD = 3, 4
_BODY_OFFSET = netlink.HEADER.size + 4
_FIELDS = struct.Struct("=H22xQ40xQ32s16xI20xQQ32xQ40xQQ")
_SHUFFLED_VERSION = 15  # Linux 6.14 moved the fields, and 6.15 moved them back


class Account(NamedTuple):
    thread: int
    program: bytes
    totals: Totals
    high_water_bytes: int
    wait_seconds: float


class ExitAccounting:
    """Raises OSError where the kernel refuses."""

    def __init__(self) -> None:
        self._channel = netlink.connect(_NETLINK_GENERIC)
        self._cpus = procfs.read("/sys/devices/system/cpu/possible").strip()
        self._listening = False
        try:
            reply = self._ask(_CONTROLLER, _GET_FAMILY, _FAMILY_NAME, b"TASKSTATS")
            (self._family,) = struct.unpack("=H", dict(_attributes(reply))[_FAMILY_ID])
            self._ask(self._family, _GET, _REGISTER_CPUS, self._cpus, _ACKNOWLEDGE)
            self._send(self._family, _GET, _DEREGISTER_CPUS, self._cpus)
        except OSError:
            self._channel.close()
            raise

    def listen(self, wanted: bool) -> None:
        """Every exit on the host costs a message, so listen only while a ctest runs."""
        if wanted != self._listening:
            self._listening = wanted
            self._send(
                self._family, _GET, _REGISTER_CPUS if wanted else _DEREGISTER_CPUS, self._cpus
            )

    def read(self) -> list[Account]:
        messages, _ = netlink.drain(self._channel, 4096)
        return [
            account
            for message in messages
            if netlink.HEADER.unpack_from(message)[1] == self._family
            and (account := _decode(message))
        ]

    def close(self) -> None:
        self.listen(False)
        self._channel.close()

    def _send(self, family: int, command: int, key: int, value: bytes, flags: int = 0) -> None:
        attribute = struct.pack("=HH", len(value) + 5, key) + value + bytes(4 - len(value) % 4)
        body = struct.pack("=BBH", command, 1, 0) + attribute
        netlink.send(self._channel, family, _REQUEST | flags, body)

    def _ask(self, family: int, command: int, key: int, value: bytes, flags: int = 0) -> bytes:
        self._send(family, command, key, value, flags)
        reply = self._channel.recv(4096)
        if netlink.HEADER.unpack_from(reply)[1] == _NLMSG_ERROR:
            (code,) = struct.unpack_from("=i", reply, netlink.HEADER.size)
            if code:
                raise OSError(-code, os.strerror(-code))
        return reply[_BODY_OFFSET:]


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while offset + 4 <= len(data):
        length, key = struct.unpack_from("=HH", data, offset)
        yield key & 0x3FFF, data[offset + 4 : offset + length]
        offset += max(4, length + 3 & ~3)


def _decode(message: bytes) -> Account | None:
    for_thread = dict(_attributes(message[_BODY_OFFSET:])).get(_FOR_THREAD, b"")
    stats = dict(_attributes(for_thread)).get(_STATS, b"")
    if len(stats) < _FIELDS.size:
        return None
    version, wait_ns, run_ns, program, thread, user_us, system_us, peak_kib, read, written = (
        _FIELDS.unpack_from(stats)
    )
    if version == _SHUFFLED_VERSION:
        return None
    cpu_seconds = run_ns / 1e9 or (user_us + system_us) / 1e6
    totals = Totals(cpu_seconds, read, written)
    return Account(thread, program.partition(b"\0")[0], totals, peak_kib * 1024, wait_ns / 1e9)

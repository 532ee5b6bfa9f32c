"""The kernel's tables of listening sockets."""

import os
import re
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from ctest_exporter.model.sharing import Listener
from ctest_exporter.sources.procfs import read

Protocol = Literal["tcp", "udp"]

# A TCP socket that listens, and a UDP socket that is not connected.
_STATES: dict[Protocol, int] = {"tcp": 10, "udp": 7}
_NUMBERS: dict[Protocol, int] = {"tcp": socket.IPPROTO_TCP, "udp": socket.IPPROTO_UDP}
_SUFFIXES: dict[int, str] = {socket.AF_INET: "", socket.AF_INET6: "6"}

_NETLINK_SOCK_DIAG = 4
_BY_FAMILY, _DUMP = 20, 0x301
_REQUEST = struct.Struct("=IHH8xBB2xI48x")
_HEADER = struct.Struct("=IH10x")
_ERROR = struct.Struct("=16xi")
_SOCKET = struct.Struct("=20x2s62xI")  # local port, inode


def sockets_in_use(pid: int) -> dict[bytes, int]:
    """How many sockets each table holds in this process's network namespace, such as b"tcp6"."""
    with open(f"/proc/{pid}/net/sockstat", "rb") as version_4:
        counts = version_4.read() + read(f"/proc/{pid}/net/sockstat6")
    found = re.findall(rb"^((?:tcp|udp)6?): inuse (\d+)", counts.lower(), re.MULTILINE)
    return {table: int(count) for table, count in found}


class SocketTables:
    def __init__(self) -> None:
        self._own_network = os.stat("/proc/self/ns/net").st_ino
        self._netlink: socket.socket | None = None
        with suppress(OSError):
            kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
            self._netlink = socket.socket(socket.AF_NETLINK, kind, _NETLINK_SOCK_DIAG)

    def listeners(self, network: int, pid: int, counts: dict[bytes, int]) -> dict[int, Listener]:
        """By socket inode, for the network namespace that `pid` is in."""
        return {
            inode: Listener(network, protocol, port)
            for protocol in _STATES
            for version in _SUFFIXES
            # Even an empty table takes a walk over every hash bucket of the host.
            if counts.get(f"{protocol}{_SUFFIXES[version]}".encode())
            for inode, port in self._table(network, pid, protocol, version)
            if port
        }

    def close(self) -> None:
        if self._netlink:
            self._netlink.close()

    def _table(
        self, network: int, pid: int, protocol: Protocol, version: int
    ) -> list[tuple[int, int]]:
        if self._netlink and network == self._own_network:
            with suppress(OSError):  # a kernel may lack the module for one protocol
                return list(_ask_kernel(self._netlink, protocol, version))
        return list(_read_proc(pid, protocol, version))


def _ask_kernel(
    netlink: socket.socket, protocol: Protocol, version: int
) -> Iterator[tuple[int, int]]:
    """Far cheaper than /proc, as it skips the table of connections, but only for our namespace."""
    states = 1 << _STATES[protocol]
    netlink.send(
        _REQUEST.pack(_REQUEST.size, _BY_FAMILY, _DUMP, version, _NUMBERS[protocol], states)
    )
    while True:
        data, start = netlink.recv(65536), 0
        while start < len(data):
            length, kind = _HEADER.unpack_from(data, start)
            if kind != _BY_FAMILY:
                if code := -_ERROR.unpack_from(data, start)[0]:
                    raise OSError(code, os.strerror(code))
                return
            port, inode = _SOCKET.unpack_from(data, start)
            yield inode, int.from_bytes(port, "big")
            start += (length + 3) & ~3


def _read_proc(pid: int, protocol: Protocol, version: int) -> Iterator[tuple[int, int]]:
    with open(f"/proc/{pid}/net/{protocol}{_SUFFIXES[version]}", "rb") as table:
        table.readline()
        for line in table:
            fields = line.split()
            if int(fields[3], 16) == _STATES[protocol]:
                yield int(fields[9]), int(fields[1].rpartition(b":")[2], 16)
            elif protocol == "tcp":
                return  # listeners come first

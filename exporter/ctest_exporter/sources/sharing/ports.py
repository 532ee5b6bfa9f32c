"""Which ports each family of test processes listens on."""

import os
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from ctest_exporter.model.health import Health
from ctest_exporter.model.sharing import Listener, PortsHeld
from ctest_exporter.sources import procfs
from ctest_exporter.sources.sharing.sockets import SocketTables, sockets_in_use

# A process's descriptors are read when their number changes, and this often in any case.
_RESCAN_SECONDS = 8.0
# The longer their number has stood still, the less often it is checked, down to this.
_COUNT_SECONDS = 0.35
# A socket may bind long after it was made. It is looked up ever less often, down to this.
_LOOKUP_SECONDS = 4.0
_DESCRIPTORS_PER_POLL = 1_000
_DESCRIPTORS_WHEN_URGENT = 50_000
# Busy processes change their descriptors all the time: one with many waits longer for its turn.
_REST_SECONDS_PER_DESCRIPTOR = 0.002
_REST_PER_LOOKUP_SECOND = 300


@dataclass(slots=True)
class _Process:
    scanned: float = 0.0
    changed: float = 0.0
    rests_until: float = 0.0
    descriptors: int = -1
    network: int = 0
    sockets: frozenset[int] = frozenset()


@dataclass(slots=True)
class _Network:
    changed: float
    due: float = 0.0
    rests_until: float = 0.0
    counts: dict[bytes, int] | None = None  # at the last look; None once there are new sockets
    listeners: dict[int, Listener] = field(default_factory=dict)  # by socket inode


class PortWatcher:
    def __init__(self) -> None:
        self._tables = SocketTables()
        self._processes: dict[int, _Process] = {}
        self._networks: dict[int, _Network] = {}
        self._held: dict[int, frozenset[Listener]] = {}
        self._health: Health | None = None

    def poll(
        self, now: float, processes: Mapping[int, int], urgent: bool
    ) -> list[PortsHeld | Health]:
        """`processes` maps live test PIDs to families. `urgent` looks at everything at once."""
        changed = self._scan_processes(now, processes, urgent)
        found: list[PortsHeld | Health] = []
        health = self._health or Health("ports", True)
        for inode, network in self._networks.items():
            if urgent or now >= max(network.due, network.rests_until):
                started = time.thread_time()
                health = self._look_up(now, inode, network, urgent) or health
                cost = (time.thread_time() - started) * len(self._networks)
                network.rests_until = now + cost * _REST_PER_LOOKUP_SECOND
                changed = True
        if health != self._health:
            self._health = health
            found.append(health)
        if changed:
            found += self._changes(now, processes)
        return found

    def close(self) -> None:
        self._tables.close()

    def _scan_processes(self, now: float, pids: Mapping[int, int], urgent: bool) -> bool:
        """Returns whether any process gained or lost a socket."""
        known = self._processes
        changed = False
        if known.keys() != pids.keys():
            changed = any(known[pid].sockets for pid in known.keys() - pids.keys())
            known = self._processes = {pid: known.get(pid) or _Process() for pid in pids}
        allowance = _DESCRIPTORS_WHEN_URGENT if urgent else _DESCRIPTORS_PER_POLL
        for pid, process in known.items():
            if allowance <= 0:
                break
            if now < process.rests_until and not urgent:
                continue
            count = procfs.descriptor_count(pid)
            if count != process.descriptors:
                process.changed = now
            process.rests_until = now + min((now - process.changed) / 10, _COUNT_SECONDS)
            if urgent or process.changed == now or now >= process.scanned + _RESCAN_SECONDS:
                allowance -= count + 5
                process.descriptors, process.scanned = count, now
                process.rests_until += count * _REST_SECONDS_PER_DESCRIPTOR
                changed |= self._scan(now, pid, process)
        if changed:
            used = {process.network for process in known.values() if process.sockets}
            self._networks = {inode: self._networks[inode] for inode in used}
        return changed

    def _scan(self, now: float, pid: int, process: _Process) -> bool:
        sockets = frozenset(
            int(target[8:-1])
            for target in procfs.descriptors(pid).values()
            if target.startswith(b"socket:[")
        )
        if sockets == process.sockets:
            return False
        if sockets - process.sockets:
            try:
                process.network = os.stat(f"/proc/{pid}/ns/net").st_ino
            except OSError:
                return False
            network = self._networks.setdefault(process.network, _Network(now))
            network.changed, network.due, network.counts = now, 0.0, None
        process.sockets = sockets
        return True

    def _look_up(self, now: float, inode: int, network: _Network, urgent: bool) -> Health | None:
        network.due = now + min((now - network.changed) / 2, _LOOKUP_SECONDS)
        for pid, process in self._processes.items():
            if process.network != inode or not process.sockets:
                continue
            try:
                counts = sockets_in_use(pid)
                if urgent or counts != network.counts:
                    network.listeners = self._tables.listeners(inode, pid, counts)
                    network.counts = counts
            except (FileNotFoundError, ProcessLookupError):
                continue
            except OSError as error:
                return Health("ports", False, f"cannot list sockets: {error.strerror}")
            return Health("ports", True)
        return None

    def _changes(self, now: float, families: Mapping[int, int]) -> list[PortsHeld]:
        owners: dict[tuple[int, Listener], set[int]] = defaultdict(set)
        for pid, process in self._processes.items():
            if process.sockets:
                listeners = self._networks[process.network].listeners
                for socket in process.sockets & listeners.keys():
                    owners[socket, listeners[socket]].add(families[pid])
        held: dict[int, frozenset[Listener]] = {}
        for (_, listener), (family, *others) in owners.items():
            if not others:  # one socket in several tests was inherited from what started ctest
                held[family] = held.get(family, frozenset()) | {listener}
        before, self._held = self._held, held
        return [
            PortsHeld(now, family, held.get(family, frozenset()))
            for family in sorted(before.keys() | held.keys())
            if before.get(family) != held.get(family)
        ]

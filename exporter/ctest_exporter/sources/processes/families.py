"""Which processes belong to which direct child of a ctest."""

import itertools
from collections import OrderedDict
from dataclasses import dataclass, field

from ctest_exporter.model.processes import ProcessExited, Totals

# NVML, fanotify and exit accounting all name processes that have just ended.
_REMEMBER_SECONDS = 3.0


@dataclass(eq=False, slots=True)
class Family:
    number: int
    session: int
    root: int
    started: float
    members: dict[int, "Member"] = field(default_factory=dict)
    root_alive: bool = True
    sighted: bool = False
    output_pipe: bytes | None = None
    departed: Totals = field(default_factory=Totals)  # of members that no other member reaped


@dataclass(eq=False, slots=True)
class Member:
    pid: int
    family: Family
    parent: int
    threads: set[int]
    executed: bool = False
    start_ticks: int | None = None
    inherited_bytes: int | None = None  # RAM shared with its parent since the fork
    totals: Totals = field(default_factory=Totals)
    status: int | None = None  # the gravest among its ended threads
    shared_bytes: int = 0  # mapped files and shared memory, when `file_bytes` was read
    file_bytes: int = 0
    missing: bool = False

    @property
    def is_root(self) -> bool:
        return self.family.root_alive and self.pid == self.family.root


class Families:
    def __init__(self) -> None:
        self.alive: dict[int, Family] = {}
        self.members: dict[int, Member] = {}
        self._numbers = itertools.count(1)
        self._threads: dict[int, Family] = {}
        self._ended_threads: OrderedDict[int, tuple[float, Family]] = OrderedDict()

    def found(self, pid: int, session: int, started: float) -> Family:
        family = Family(next(self._numbers), session, pid, started)
        self.alive[family.number] = family
        return family

    def join(self, family: Family, pid: int, parent: int) -> Member:
        member = self.members[pid] = family.members[pid] = Member(pid, family, parent, set())
        self.add_thread(member, pid)
        return member

    def add_thread(self, member: Member, thread: int) -> None:
        member.threads.add(thread)
        self._threads[thread] = member.family

    def end_thread(self, member: Member, thread: int, at: float) -> None:
        member.threads.discard(thread)
        self._threads.pop(thread, None)
        self._ended_threads[thread] = (at, member.family)

    def leave(self, member: Member, at: float, status: int | None) -> ProcessExited:
        family, is_root = member.family, member.is_root
        for thread in list(member.threads):
            self.end_thread(member, thread, at)
        del self.members[member.pid], family.members[member.pid]
        if member.parent not in family.members:
            family.departed += member.totals
        if is_root:
            family.root_alive = False
        if not family.members:
            del self.alive[family.number]
        return ProcessExited(
            at, family.number, is_root, status, len(family.members), member.executed
        )

    def of_thread(self, thread: int) -> Family | None:
        """Also answers for a process ID, and for one that ended a moment ago."""
        if member := self.members.get(thread):
            return member.family
        if family := self._threads.get(thread):
            return family
        ended = self._ended_threads.get(thread)
        return ended[1] if ended else None

    def with_pipe(self, pipe: bytes | None) -> Family | None:
        return next((f for f in self.alive.values() if pipe and f.output_pipe == pipe), None)

    def note_reuse(self, thread: int) -> None:
        self._ended_threads.pop(thread, None)

    def forget_ended(self, now: float) -> None:
        ended = self._ended_threads
        while ended and next(iter(ended.values()))[0] < now - _REMEMBER_SECONDS:
            ended.popitem(last=False)

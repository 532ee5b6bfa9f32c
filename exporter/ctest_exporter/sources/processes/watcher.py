"""Turns a feed of process events into observations about tests' families."""

import time
from collections import defaultdict

from ctest_exporter.model.processes import (
    EventsLost,
    FamilyStarted,
    ProcessObservation,
    RootExecuted,
    ThreadAccounted,
)
from ctest_exporter.model.run import Coverage
from ctest_exporter.sources import procfs
from ctest_exporter.sources.processes import sampling
from ctest_exporter.sources.processes.exit_accounting import Account, ExitAccounting
from ctest_exporter.sources.processes.families import Families, Family, Member
from ctest_exporter.sources.processes.feed import Event, Feed
from ctest_exporter.sources.processes.pacing import Pacer
from ctest_exporter.sources.processes.runners import RunnerListener, Runners

_CALM_SECONDS = 1.0
_USAGE_INTERVAL = 2.0
_RESCAN_INTERVAL = 10.0  # polling can miss a process that execs ctest long after its fork
_PROMPTLY = 0.25  # a test found within this long of its start has had no time to peak


class ProcessWatcher:
    def __init__(
        self,
        feed: Feed,
        accounting: ExitAccounting | None,
        listener: RunnerListener,
        only_below: int | None = None,
    ) -> None:
        self.feed = feed
        self._accounting = accounting
        self._listener = listener
        self._seen: list[ProcessObservation] = []
        self.families = Families()
        self.runners = Runners(listener, self._seen.append, only_below)
        self._usage_due = self._rescan_due = 0.0
        self._must_rescan = True
        self._stirred_at = self._read_at = 0.0
        self._pacer = Pacer(feed)

    @property
    def is_calm(self) -> bool:
        """Whether sampling can slow down. It cannot if the last sample is all there will be."""
        return bool(self._accounting) and time.monotonic() - self._stirred_at > _CALM_SECONDS

    def family_of(self, pid: int) -> int | None:
        family = self.families.of_thread(pid)
        return family.number if family else None

    def wait(self, at_most: float, alarm: int) -> bool:
        """Sleeps until there is something to react to. Returns whether `alarm` is readable."""
        rang = self._pacer.sleep(at_most, alarm, bool(self.runners.by_pid), self.runners.hunting)
        self._react()
        return rang

    def _react(self) -> None:
        """The urgent part: read each new test's command line while it lasts."""
        events = self.feed.read()
        now = self._read_at = time.monotonic()
        self._pacer.count(len(events), now)
        for event in events:
            self._handle(event)
        self.runners.hunt(now)
        if self._must_rescan:
            self._rescan()

    def poll(self, now: float) -> list[ProcessObservation]:
        # Both are noted before the events are read, so that every fork they follow is known.
        accounts = self._accounting.read() if self._accounting else []
        released = self.runners.without_log()
        if self.feed.mode == "polling" and now >= self._rescan_due:
            self._must_rescan = True
        self._react()
        self.runners.close_finished_sessions(released)
        for account in accounts:
            self._account(account)
        self._sample(time.monotonic())
        self.families.forget_ended(now)
        if self._accounting:
            self._accounting.listen(bool(self.runners.by_pid))
        seen = self._seen.copy()
        self._seen.clear()
        return seen

    def close(self) -> None:
        for pid in list(self.runners.by_pid):
            self.runners.remove(pid)
        self.feed.close()
        self._pacer.bell.close()
        if self._accounting:
            self._accounting.close()

    def _handle(self, event: Event) -> None:
        member = self.families.members.get(event.pid)
        if event.kind == "exec":
            self._on_exec(event, member)
        elif event.kind == "fork":
            self._on_fork(event, member)
        elif event.kind == "exit":
            self._on_exit(event, member)
        elif event.kind == "thread":
            self.families.note_reuse(event.thread)
            if member:
                self.families.add_thread(member, event.thread)
        else:
            self._on_loss(event)

    def _on_loss(self, event: Event) -> None:
        self._seen.append(EventsLost())
        self._must_rescan = True
        for runner in self.runners.by_pid.values():
            runner.followed = False
        for member in list(self.families.members.values()):
            if not procfs.stat(member.pid):
                self._leave(member, event.at, None)

    def _on_fork(self, event: Event, known: Member | None) -> None:
        if known:
            stat = procfs.stat(event.pid)
            if known.start_ticks and (not stat or stat.start_ticks == known.start_ticks):
                return  # a rescan found it first
            self._leave(known, event.at, None)  # its PID was reused, and we missed its exit
        self.families.note_reuse(event.pid)
        member = self._adopt(event.pid, event.parent, event.at, self.feed.mode)
        if not member and self.feed.mode == "polling":
            self._adopt_orphan(event.pid, event.parent)

    def _on_exec(self, event: Event, member: Member | None) -> None:
        if member:
            member.executed, member.status = True, None
            for thread in member.threads - {member.pid}:
                self.families.end_thread(member, thread, event.at)
            self.families.add_thread(member, member.pid)
            if member.is_root:
                self._sight(member.family)
        if self._consider(event.pid, self.feed.mode == "events") and self.feed.mode == "polling":
            self._must_rescan = True

    def _on_exit(self, event: Event, member: Member | None) -> None:
        if member:
            # Threads that end on their own report 0, and any of them can be first or last.
            member.status = member.status or event.status
            self.families.end_thread(member, event.thread or event.pid, event.at)
            if not (event.thread and member.threads):
                self._leave(member, event.at, member.status)
        elif event.thread in (0, event.pid):
            self.runners.remove(event.pid)

    def _consider(self, pid: int, followed: bool) -> bool:
        member = self.families.members.get(pid)
        # A ctest that a test runs is part of that test.
        if member and member.family.root_alive:
            return False
        name = procfs.read(f"/proc/{pid}/comm", 32)
        if name in (b"ctest\n", b"cmake\n"):
            self._pacer.bell.learn_from(pid)
        if not name.startswith(b"ctest") or not self.runners.consider(pid, followed):
            return False
        if member:
            self._leave(member, time.monotonic(), None)
        if self._accounting:
            self._accounting.listen(True)
        return True

    def _adopt(self, pid: int, parent: int, started: float, coverage: Coverage) -> Member | None:
        if relative := self.families.members.get(parent):
            return self._join(relative.family, pid, parent)
        runner = self.runners.by_pid.get(parent)
        session = self.runners.current_session(runner) if runner else None
        if not runner or not session:
            return None
        family = self.families.found(pid, session, started)
        self._seen.append(FamilyStarted(started, session, family.number, coverage))
        return self._join(family, pid, parent)

    def _adopt_orphan(self, pid: int, parent: int) -> Member | None:
        """Its parent went before we saw the fork, but it may still write to its test's pipe."""
        for descriptor in (1, 2) if self.families.alive else ():
            if family := self.families.with_pipe(procfs.link(f"/proc/{pid}/fd/{descriptor}")):
                return self._join(family, pid, parent)
        return None

    def _join(self, family: Family, pid: int, parent: int) -> Member:
        self.feed.follow(pid)
        self._stirred_at = self._read_at
        return self.families.join(family, pid, parent)

    def _leave(self, member: Member, at: float, status: int | None) -> None:
        self._stirred_at = self._read_at
        self._seen.append(self.families.leave(member, at, status))

    def _sight(self, family: Family) -> None:
        image = procfs.image(family.root)
        self._seen.append(RootExecuted(family.number, image))
        if image:
            family.sighted = bool(image.environment)  # empty in the middle of an exec
            family.output_pipe = family.output_pipe or image.output_pipe
            self._listener.child_seen(family.session, image.environment, bool(image.output_pipe))

    def _rescan(self) -> None:
        """Finds what began before the agent did, or while events were being lost."""
        self._must_rescan = False
        self._rescan_due = time.monotonic() + _RESCAN_INTERVAL
        processes = procfs.all_processes()
        children = defaultdict(list)
        for pid, stat in processes.items():
            children[stat.parent].append(pid)
        queue = [pid for pid, stat in processes.items() if stat.parent not in processes]
        for pid in queue:  # parents first
            queue += children[pid]
            if not self._rediscover(pid, processes[pid]):
                self._consider(pid, followed=False)
        for pid in queue:  # again, now that each test's pipe is known
            self._rediscover(pid, processes[pid])

    def _rediscover(self, pid: int, stat: procfs.Stat) -> bool:
        if stat.zombie_status is not None or pid in self.families.members:
            return True
        coverage: Coverage = "polling" if time.monotonic() - stat.started < _PROMPTLY else "partial"
        member = self._adopt(pid, stat.parent, stat.started, coverage)
        if member := member or self._adopt_orphan(pid, stat.parent):
            self._catch_up(member, stat)
        return member is not None

    def _catch_up(self, member: Member, stat: procfs.Stat) -> None:
        member.executed, member.start_ticks = stat.executed, stat.start_ticks
        for thread in procfs.numbers_in(f"/proc/{member.pid}/task"):
            self.families.add_thread(member, thread)
        if member.is_root and member.executed:
            self._sight(member.family)

    def _account(self, account: Account) -> None:
        if family := self.families.of_thread(account.thread):
            self._seen.append(
                ThreadAccounted(
                    family.number,
                    account.thread,
                    account.totals,
                    account.high_water_bytes,
                    account.wait_seconds,
                    account.program if account.thread == family.root else None,
                )
            )

    def _sample(self, now: float) -> None:
        usage_due = now >= self._usage_due
        if usage_due:
            self._usage_due = now + _USAGE_INTERVAL
        for family in list(self.families.alive.values()):
            if family.root_alive or usage_due:
                self._seen.append(sampling.read_memory(family, now))
            if family.root_alive and not family.sighted and family.members[family.root].executed:
                self._sight(family)
            # Without the kernel's final figures, the last sample is all that there will be.
            if usage_due or (family.root_alive and not self._accounting):
                usage, vanished = sampling.read_usage(family)
                self._seen.append(usage)
                for member in vanished:
                    self._leave(member, now, None)

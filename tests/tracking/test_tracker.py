"""The tracker as a plain function of observations and a clock."""

import gc

import pytest

from ctest_exporter.model.gpu import Card, CardMemory, CardsListed
from ctest_exporter.model.invocation import Invocation
from ctest_exporter.model.log import Block, LogRead, TreeLoaded
from ctest_exporter.model.need import Need, NeedsKnown, Peaks
from ctest_exporter.model.processes import (
    FamilyStarted,
    Image,
    ProcessExited,
    RootExecuted,
    SessionOpened,
)
from ctest_exporter.model.testfiles import DeclaredTest, TestTree
from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.tracker import Tracker


class Host:
    """One ctest and a card of 80 bytes. Test n is family n and PID n."""

    def __init__(self, tests=3, need=60):
        self.tracker = Tracker(window_seconds=120, family_of=lambda pid: pid)
        numbers = range(1, tests + 1)
        declared = [DeclaredTest(n, b"t%d" % n, (b"/x", b"%d" % n), b"/", {}) for n in numbers]
        self.see(
            CardsListed("", (Card("0", 0, "uuid", "model"),)),
            CardMemory(1, "0", 80, 0, {}),
            SessionOpened(1, b"", Invocation(), b"", None, None, True, False),
            TreeLoaded(1, TestTree("p", tuple(declared))),
            NeedsKnown("p", {f"t{n}": Need((Peaks((need,)),)) for n in numbers}),
        )

    def see(self, *observations):
        for observation in observations:
            self.tracker.observe(observation)

    def start(self, number, at, sighted=True):
        image = Image((b"/x", b"%d" % number), b"/", b"", b"pipe") if sighted else None
        self.see(FamilyStarted(at, 1, number, "events"), RootExecuted(number, image))

    def exit(self, number, at, status=0):
        self.see(ProcessExited(at, number, True, status, 0))

    def log(self, at, *blocks, to_unix=0):
        self.see(LogRead(at, 1, tuple(Block(n, f"t{n}", s, v) for n, s, v in blocks), False))
        return [finished.run for finished in self.tracker.advance(at, to_unix)]

    def demand(self, at):
        self.tracker.advance(at, 0)
        return self.tracker.around.cards.by_label["0"].pool.demand_peak.highest(at)[0]


def test_a_clock_step_moves_a_run_but_does_not_stretch_it():
    host = Host()
    host.start(1, at=10)
    host.log(11, to_unix=1_000_000)
    host.exit(1, at=12)
    [run] = host.log(12.1, (1, 2.0, "passed"), to_unix=996_400)
    assert (run.started, run.ended) == (996_410, 996_412)


def test_memory_that_the_driver_lists_after_an_exit_is_no_overlap():
    host = Host()
    host.start(1, at=10)
    host.see(CardMemory(10.1, "0", 80, 60, {1: 60}))
    host.log(10.2)
    host.exit(1, at=11)
    host.start(2, at=11.01)
    host.log(11.05)
    host.see(CardMemory(11.06, "0", 80, 61, {1: 60, 2: 1}), CardMemory(11.1, "0", 80, 1, {2: 1}))
    assert host.demand(11.2) == 61


def test_a_spike_in_the_total_alone_does_not_count_on_top_of_the_need():
    host = Host()
    host.start(1, at=10)
    host.log(10.1)
    host.see(CardMemory(10.2, "0", 80, 60, {1: 1}), CardMemory(10.22, "0", 80, 1, {1: 1}))
    assert host.demand(11) == 60


def test_memory_that_stays_outside_the_tests_counts():
    host = Host()
    host.start(1, at=10)
    host.see(CardMemory(10.2, "0", 80, 31, {1: 1, 99: 30}))
    host.log(10.3)
    assert host.demand(11) == 90


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 2, 1), (2, 3, 1)])
def test_unsighted_processes_are_paired_by_how_they_ended(order):
    host = Host()
    verdicts = {1: (0, 0.0, "passed"), 2: (11, 0.0, "failed"), 3: (256, 0.5, "failed")}
    for number, (status, seconds, _) in verdicts.items():
        host.start(number, at=10, sighted=False)
        host.exit(number, at=10.001 + seconds, status=status)
    runs = host.log(11, *((number, *verdicts[number][1:]) for number in order))
    assert {run.test: run.outcome for run in runs} == {
        "t1": "passed",
        "t2": "crashed",
        "t3": "failed",
    }


@pytest.mark.parametrize(("second", "expected"), [(5, [[5], [5]]), (9, [[], []])])
def test_figures_that_could_be_either_tests_go_to_neither(second, expected):
    host = Host()
    for number in (1, 2):
        host.start(number, at=10, sighted=False)
    host.see(CardMemory(10.2, "0", 80, 5 + second, {1: 5, 2: second}))
    for number in (1, 2):
        host.exit(number, at=11)
    runs = host.log(11.1, (2, 1.0, "passed"), (1, 1.0, "passed"))
    assert [[use.memory_peak_bytes for use in run.gpus] for run in runs] == expected


def test_a_two_card_test_is_not_charged_its_larger_need_where_it_arrives_first():
    host = Host()
    host.see(NeedsKnown("p", {"t1": Need((Peaks((50, 1)),))}))
    host.start(1, at=10)
    host.see(CardMemory(10.1, "0", 80, 1, {1: 1}))
    assert host.demand(11) == 1


def test_a_block_that_comes_minutes_after_its_exit_is_still_paired():
    host = Host()
    host.start(1, at=10)
    host.exit(1, at=11, status=11)
    assert host.log(200) == []
    assert [run.outcome for run in host.log(300, (1, 290.0, "failed"))] == ["crashed"]


@pytest.mark.parametrize(
    ("last", "expected"), [(3, ["failed", "crashed"]), (4, ["failed", "failed"])]
)
def test_a_tie_is_broken_only_where_tests_were_seen_to_start_in_order(last, expected):
    host = Host(tests=4)
    for number, status in ((1, 256), (2, 11)):
        host.start(number, at=10, sighted=False)
        host.exit(number, at=10.001, status=status)
    host.start(last, at=10.002)
    runs = host.log(11, (2, 0.0, "failed"), (1, 0.0, "failed"))
    assert [run.outcome for run in sorted(runs, key=lambda run: run.test)] == expected


def test_finished_attempts_are_let_go():
    host = Host(tests=2000, need=1)
    for number in range(1, 2001):
        at = 10 + number
        host.start(number, at)
        host.see(CardMemory(at + 0.1, "0", 80, 2, {number: 1, number - 1: 1}))
        if number > 1:
            host.exit(number - 1, at + 0.2)
            assert len(host.log(at + 0.3, (number - 1, 1.2, "passed"))) == 1
    gc.collect()
    assert sum(isinstance(thing, Attempt) for thing in gc.get_objects()) < 100

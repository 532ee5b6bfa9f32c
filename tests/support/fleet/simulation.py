"""An invented fleet of CI hosts, and what their agents would export."""

import collections
import heapq
import itertools
import random
from dataclasses import dataclass, field

from ctest_exporter.model.run import OUTCOMES
from tests.support.tools import GIB, MIB

CARD_CAPACITY = 79 * GIB
RAM_CAPACITY = 512 * GIB
HELD_BY_NO_TEST = 300 * MIB
WINDOW = 120
PROJECTS = ["tensor", "vision", "speech", "graph", "solver"]
SUBJECTS = ["conv2d", "attention", "allreduce", "matmul", "embedding", "layer_norm", "sort", "fft"]
ASPECTS = ["fp16", "bf16", "grad", "large", "fused", "sparse", "batched"]
ODD_NAME = 'Suite/Case.x<int>(1) [gpu] "a\\b"'


@dataclass(eq=False)
class Case:
    project: str
    name: str
    gpu: int
    ram: int
    seconds: float
    grows_at: float | None = None

    def need(self, now):
        return self.gpu + 6 * GIB if self.grows_at and now > self.grows_at else self.gpu


def invent_tests(count, growth_at):
    """Mostly small tests and a few huge ones, 30 s long on average. One in fifty grows."""
    dice = random.Random(0)
    names = [f"test_{subject}_{aspect}" for aspect in ASPECTS for subject in SUBJECTS]
    dice.shuffle(names)
    tests = []
    for index in range(count):
        lap, place = divmod(index, len(names))
        large = index % 6 == 0
        tests.append(
            Case(
                PROJECTS[index // 600 % len(PROJECTS)],
                ODD_NAME if index == 1 else names[place] + (f"_{lap}" if lap else ""),
                gpu=int((dice.uniform(20, 38) if large else dice.uniform(0.6, 9)) * GIB),
                ram=int(dice.uniform(1, 40 if large else 12) * GIB),
                seconds=dice.uniform(50, 110) if large else dice.uniform(0.5, 40),
                grows_at=growth_at if index % 50 == 2 else None,
            )
        )
    return tests


@dataclass(eq=False)
class Run:
    test: Case
    gpu: str
    started: float
    ends: float
    need: int
    peak: int
    outcome: str = "passed"
    cause: str = ""


@dataclass
class Life:
    """A test's series, from their birth until they expire."""

    born: float
    latest: Run
    duration: float | None = None
    cpu_seconds: float = 0
    outcomes: collections.Counter = field(default_factory=collections.Counter)
    causes: collections.Counter = field(default_factory=collections.Counter)
    oversubscribed: collections.Counter = field(default_factory=collections.Counter)


@dataclass
class Load:
    ended: float
    used: int
    demand: int
    runs: list


class Host:
    """Runs its suite over and over. A careless host ignores what tests need when it places them."""

    def __init__(self, name, tests, cards, jobs, careless, start):
        self.name, self.tests, self.jobs, self.careless = name, tests, jobs, careless
        self.dice = random.Random(name)
        self.now = start
        self.cards = {str(index): [] for index in range(cards)}
        self.loads = {gpu: collections.deque() for gpu in self.cards}
        self.lives = {}
        self.outcomes = collections.Counter(dict.fromkeys(OUTCOMES, 0))
        self.causes = collections.Counter()
        self.oversubscribed = collections.Counter()
        self.failures = collections.Counter()
        self.fault_at = None
        self._waiting = []
        self._events = []
        self._order = itertools.count()
        self._schedule(start + self.dice.uniform(0, 60), None)

    @property
    def running(self):
        return [run for runs in self.cards.values() for run in runs]

    def advance(self, until):
        while self._events[0][0] <= until:
            when, _, run = heapq.heappop(self._events)
            self._pass_time(when)
            if run:
                self._end(run)
            else:
                self._waiting = self.dice.sample(self.tests, len(self.tests))
            while self._waiting and len(self.running) < self.jobs:
                self._start(self._waiting.pop())
            if not self._events:
                self._schedule(when + self.dice.uniform(150, 500), None)
        self._pass_time(until)
        for loads in self.loads.values():
            while loads[0].ended < until - WINDOW:
                loads.popleft()
        self.lives = {
            t: life for t, life in self.lives.items() if life.latest.ends > until - WINDOW
        }

    def _schedule(self, when, run):
        heapq.heappush(self._events, (when, next(self._order), run))

    def demand(self, gpu):
        return HELD_BY_NO_TEST + sum(run.need for run in self.cards[gpu])

    def used(self, gpu):
        return HELD_BY_NO_TEST + sum(run.peak for run in self.cards[gpu])

    def _pass_time(self, until):
        elapsed, self.now = until - self.now, until
        for gpu, runs in self.cards.items():
            load = Load(until, self.used(gpu), self.demand(gpu), list(runs))
            self.loads[gpu].append(load)
            if load.demand > CARD_CAPACITY:
                self.oversubscribed[gpu] += elapsed
                for run in runs:
                    self.lives[run.test].oversubscribed[gpu] += elapsed

    def _start(self, test):
        dice, need = self.dice, test.need(self.now)
        gpu = min(self.cards, key=self.demand)
        if self.careless and dice.random() < 0.6:
            gpu = dice.choice(list(self.cards)[:2])
        length = test.seconds * dice.uniform(0.9, 1.2)
        run = Run(test, gpu, self.now, self.now + length, need, need)
        if self.used(gpu) + need > CARD_CAPACITY:
            run.outcome, run.cause = "failed", "gpu_memory"
            run.peak, run.ends = min(520 * MIB, CARD_CAPACITY - self.used(gpu)), self.now + 20
        elif dice.random() < 0.004:
            run.outcome, run.cause = dice.choice(
                [
                    ("failed", "none"),
                    ("crashed", "none"),
                    ("failed", "shared_port"),
                    ("timeout", "cpu_starvation"),
                ]
            )
        self.cards[gpu].append(run)
        life = self.lives.get(test)
        if not life or life.latest.ends <= self.now - WINDOW:
            life = self.lives[test] = Life(self.now, run)
        life.latest = run
        self._schedule(run.ends, run)

    def _end(self, run):
        self.cards[run.gpu].remove(run)
        life = self.lives[run.test]
        life.duration = run.ends - run.started
        life.cpu_seconds += life.duration
        life.outcomes[run.outcome] += 1
        self.outcomes[run.outcome] += 1
        if run.cause:
            life.causes[run.cause] += 1
            self.causes[run.cause] += 1
            self.failures[run.test.name] += 1

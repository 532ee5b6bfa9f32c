"""All that is known about one family: usually one run of one test."""

import math
import os
import signal
from dataclasses import dataclass, field

from ctest_exporter.model.gpu import Card
from ctest_exporter.model.names import as_text
from ctest_exporter.model.need import Need
from ctest_exporter.model.processes import Image, ProcessExited
from ctest_exporter.model.run import Coverage
from ctest_exporter.model.sharing import Listener
from ctest_exporter.model.testfiles import DeclaredTest
from ctest_exporter.tracking.files import FileLog
from ctest_exporter.tracking.neighbours import Neighbours
from ctest_exporter.tracking.series import Steps
from ctest_exporter.tracking.usage import Usage

TestKey = tuple[str, str]  # project and test
Span = tuple[float, float]

# Tests end their own helpers with these all the time.
_ROUTINE_SIGNALS = (signal.SIGTERM, signal.SIGPIPE, signal.SIGINT, signal.SIGHUP)
_MAX_IMAGES = 8
_MAX_LISTENERS = 1024


@dataclass(slots=True)
class Stay:
    """An attempt's time on one card."""

    card: Card
    arrived: float
    left: float = math.inf
    memory: Steps = field(default_factory=Steps)
    memory_known: bool = False
    need_bytes: int | None = None
    busy_seconds: float | None = None
    shared_seconds: float = 0.0
    oversubscribed_seconds: float = 0.0
    utilization_peak: float | None = None
    memory_utilization_peak: float | None = None


@dataclass(eq=False, slots=True)
class Attempt:
    family: int
    started: float
    coverage: Coverage
    pool: str | None = None
    network: int | None = None

    # Which test it is. The key is provisional until ctest logs the run, which settles it.
    images: list[Image | None] = field(default_factory=list)
    looks_like_test: bool = True
    ordinal: int = 0  # its place among its ctest's children
    expected_index: int | None = None
    program: bytes | None = None
    candidates: list[DeclaredTest] | None = None  # None until looked up
    key: TestKey | None = None
    need: Need = field(default_factory=Need)
    settled: bool = False

    # How it ended. `ended` is its root's exit, until the log tells better.
    ended: float = math.inf
    status: int | None = None
    lingered: bool = False  # others outlived its root, and may hold its output open
    processes: int = 1
    could_not_exec: bool = False
    child_death: ProcessExited | None = None  # by a signal

    usage: Usage = field(default_factory=Usage)
    stays: dict[str, Stay] = field(default_factory=dict)
    files: FileLog = field(default_factory=FileLog)
    listeners: dict[Listener, Span] = field(default_factory=dict)
    neighbours: Neighbours = field(default_factory=Neighbours)

    @property
    def has_exited(self) -> bool:
        return self.ended != math.inf

    @property
    def is_running(self) -> bool:
        return not self.settled and self.processes > 0

    @property
    def has_leaked(self) -> bool:
        return self.settled and self.processes > 0

    def possible_names(self, limit: int = 16) -> tuple[str, ...]:
        """Empty if there are none, or more than `limit`."""
        names: dict[bytes, None] = {}
        for test in self.candidates or ():
            names[test.name] = None
            if len(names) > limit:
                return ()
        return tuple(map(as_text, names))

    def note_image(self, image: Image | None) -> None:
        if image and not any(self.images):
            self.looks_like_test = image.output_pipe is not None
        if not self.key and len(self.images) < _MAX_IMAGES:
            self.images.append(image)
            self.candidates = None

    def note_exit(self, exited: ProcessExited) -> None:
        self.processes = exited.survivors
        status = exited.status
        if exited.is_root:
            self.ended, self.status = min(self.ended, exited.at), status
            self.lingered = exited.survivors > 0
            self.could_not_exec = self.coverage == "events" and not exited.executed
        elif status and os.WIFSIGNALED(status) and os.WTERMSIG(status) not in _ROUTINE_SIGNALS:
            # A launcher often kills the other workers once one has crashed.
            crashed_before = self.child_death and exited.at - self.child_death.at < 60
            if not self.has_exited and not (crashed_before and status == signal.SIGKILL):
                self.child_death = exited
        if not exited.survivors:
            self.note_listeners(exited.at, frozenset())

    def note_listeners(self, at: float, listeners: frozenset[Listener]) -> None:
        for listener, (since, until) in self.listeners.items():
            if until == math.inf and listener not in listeners:
                self.listeners[listener] = (since, at)
        for listener in listeners:
            if listener in self.listeners or len(self.listeners) < _MAX_LISTENERS:
                self.listeners[listener] = (self.listeners.get(listener, (at,))[0], math.inf)

    def forget_details(self) -> None:
        """Once recorded it may still be named as a card's tenant, but needs little else."""
        self.images, self.candidates = [], []
        self.files, self.neighbours = FileLog(), Neighbours()

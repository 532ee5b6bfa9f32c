"""What the process watcher sees. Times are CLOCK_MONOTONIC seconds.

A session is one ctest process with one open log. A family is one direct child of that ctest with
all its descendants: usually one run of one test. Both are known by serial numbers, since PIDs
are reused.
"""

from msgspec import Struct

from ctest_exporter.model.invocation import Invocation
from ctest_exporter.model.run import Coverage


class SessionOpened(Struct, frozen=True):
    session: int
    identity: bytes  # the same for every observer, also after a restart
    invocation: Invocation
    environment: bytes
    network: int | None  # the network namespace's inode
    pool: str | None  # the container's memory pool, if it has a limit
    followed: bool  # kernel events report every child that it ever had
    predates_agent: bool


class LogShared(Struct, frozen=True):
    """Up to 3.31, ctests that start at the same instant can open one log and garble it."""

    session: int


class FamilyStarted(Struct, frozen=True):
    at: float
    session: int
    family: int
    coverage: Coverage


class Image(Struct, frozen=True):
    """A process as /proc showed it after an exec."""

    argv: tuple[bytes, ...]
    directory: bytes | None
    environment: bytes  # held only until the test has a name
    output_pipe: bytes | None  # set if stdout and stderr are one pipe, as ctest gives to tests


class RootExecuted(Struct, frozen=True):
    family: int
    image: Image | None  # None if it was gone before it could be read


class ProcessExited(Struct, frozen=True):
    at: float
    family: int
    is_root: bool
    status: int | None  # as from wait()
    survivors: int
    executed: bool = True  # it was no longer a copy of its parent


class MemoryRead(Struct, frozen=True):
    at: float
    family: int
    memory_bytes: int
    file_bytes: int  # the part that is mapped files
    processes: int


class Totals(Struct, frozen=True):
    cpu_seconds: float = 0.0
    read_bytes: int = 0
    written_bytes: int = 0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.cpu_seconds + other.cpu_seconds,
            self.read_bytes + other.read_bytes,
            self.written_bytes + other.written_bytes,
        )


class UsageRead(Struct, frozen=True):
    """From /proc: a family's live processes, with the children that they have reaped."""

    family: int
    totals: Totals
    high_water_bytes: int  # of its largest process
    wait_seconds: dict[int, float]  # by thread
    cpus: int  # a mask of the CPUs that it may run on


class ThreadAccounted(Struct, frozen=True):
    """The kernel's final figures for one thread."""

    family: int
    thread: int
    totals: Totals
    high_water_bytes: int
    wait_seconds: float
    root_program: bytes | None  # the root's name, cut to 15 bytes


class EventsLost(Struct, frozen=True):
    """Some forks and exits went unseen."""


ProcessObservation = (
    SessionOpened
    | LogShared
    | FamilyStarted
    | RootExecuted
    | ProcessExited
    | MemoryRead
    | UsageRead
    | ThreadAccounted
    | EventsLost
)

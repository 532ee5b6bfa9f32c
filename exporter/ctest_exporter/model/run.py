"""One run of one test, as history stores it. Times are Unix seconds; None is unknown."""

from typing import Literal, get_args

from msgspec import Struct

Outcome = Literal["passed", "failed", "crashed", "timeout", "skipped", "not_run", "unknown"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
# The outcomes of tests that ran and that ctest lists as failures.
FAILURES: tuple[Outcome, ...] = ("failed", "crashed", "timeout")

CauseKind = Literal[
    "gpu_memory",
    "host_memory",
    "cpu_starvation",
    "shared_path",
    "shared_port",
    "leaked_process",
    "gpu_fault",
]
CAUSE_KINDS: tuple[CauseKind, ...] = get_args(CauseKind)

# How much of the run was seen, from least to most: only ctest's log, only its later part,
# all of it by polling, all of it by kernel events.
Coverage = Literal["log", "partial", "polling", "events"]
COVERAGES: tuple[Coverage, ...] = get_args(Coverage)

# (seconds since the start, bytes). Each value holds until the next and is that span's highest.
Timeline = tuple[tuple[float, int], ...]


class GpuUse(Struct, frozen=True):
    index: int
    gpu: str  # the metric label, which also tells MIG slices apart
    uuid: str
    memory_peak_bytes: int | None
    need_bytes: int | None = None  # as known when it ran
    busy_seconds: float | None = None
    shared_seconds: float = 0.0
    oversubscribed_seconds: float = 0.0
    utilization_peak_ratio: float | None = None
    memory_utilization_peak_ratio: float | None = None
    timeline: Timeline = ()


class Overlap(Struct, frozen=True, gc=False):
    """Another test that ran at the same time."""

    project: str
    test: str
    seconds: float
    gpus: tuple[str, ...] = ()  # the cards that both were on at once


class Holder(Struct, frozen=True):
    test: str | None  # None stands for all memory outside named tests
    held_bytes: int


class Cause(Struct, frozen=True):
    kind: CauseKind
    tests: tuple[str, ...]
    evidence: str
    remedy: str
    resource: str = ""  # such as "GPU 0", a path, or "tcp port 29500"
    # For memory: the size of the pool, what this test needed, and what the others held.
    capacity_bytes: int | None = None
    need_bytes: int | None = None
    holders: tuple[Holder, ...] = ()


class Run(Struct, frozen=True, kw_only=True):
    id: str  # 16 hex digits, the same for every observer of this run
    session: str  # 16 hex digits, shared by the runs of one ctest
    project: str
    test: str
    outcome: Outcome
    started: float
    ended: float
    coverage: Coverage
    exit_code: int | None = None
    signal: str | None = None
    cpu_seconds: float | None = None
    cpu_wait_seconds: float | None = None
    memory_peak_bytes: int | None = None
    memory_mapped_bytes: int = 0  # the part that is mapped files, which the kernel can drop
    disk_read_bytes: int | None = None
    disk_written_bytes: int | None = None
    processes_peak: int | None = None
    leaked_processes: int = 0
    ports: tuple[int, ...] = ()  # that it listened on
    gpus: tuple[GpuUse, ...] = ()
    gpus_watched: bool = True  # False if a card was out of sight, so that `gpus` may lack it
    memory_timeline: Timeline = ()
    overlaps: tuple[Overlap, ...] = ()  # longest first
    overlaps_omitted: int = 0
    # Only for failures: the contention that was seen, likeliest first, and other context.
    causes: tuple[Cause, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        return self.ended - self.started


class CardLoad(Struct, frozen=True):
    """A card's highest figures in about a second. They hold until its next CardLoad."""

    at: float
    gpu: str
    model: str
    capacity_bytes: int
    used_bytes: int
    demand_bytes: int

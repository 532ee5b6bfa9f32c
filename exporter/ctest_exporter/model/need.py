"""What a test is known to need."""

from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace

from ctest_exporter.model.run import Run

# Enough that one missed spike is forgiven, few enough that a test that shrank is soon believed.
RUNS_REMEMBERED = 3
_TOO_SHORT_FOR_A_GPU = 0.05  # seconds; making a context takes several times that


class Peaks(Struct, frozen=True):
    """From one passing run or one imported line. None is unknown; no cards means no GPU."""

    gpu_bytes: tuple[int, ...] | None = None  # one per card, largest first
    memory_bytes: int | None = None
    seconds: float | None = None
    ports: tuple[int, ...] = ()


class Need(Struct, frozen=True):
    """The highest figures among a test's most recent peaks."""

    recent: tuple[Peaks, ...] = ()

    def after(self, peaks: Peaks) -> "Need":
        """A run that could not see the cards must not age out what is known of them."""
        if peaks.gpu_bytes is None and len(self.recent) == RUNS_REMEMBERED:
            peaks = replace(peaks, gpu_bytes=self.recent[0].gpu_bytes)
        return Need((*self.recent, peaks)[-RUNS_REMEMBERED:])

    @property
    def gpu_bytes(self) -> tuple[int, ...] | None:
        known = [peaks.gpu_bytes for peaks in self.recent if peaks.gpu_bytes is not None]
        return tuple(map(max, zip_longest(*known, fillvalue=0))) if known else None

    @property
    def memory_bytes(self) -> int | None:
        known = [peaks.memory_bytes for peaks in self.recent if peaks.memory_bytes is not None]
        return max(known, default=None)

    @property
    def seconds(self) -> float | None:
        known = [peaks.seconds for peaks in self.recent if peaks.seconds is not None]
        return max(known, default=None)

    @property
    def ports(self) -> frozenset[int]:
        return frozenset(port for peaks in self.recent for port in peaks.ports)


def peaks_of(run: Run) -> Peaks | None:
    """What a run teaches, if anything.

    A failed run may have died before its peak, and one seen only in part may have peaked unseen.
    """
    if run.outcome != "passed":
        return None
    if run.coverage not in ("polling", "events"):
        return Peaks((), None, run.seconds) if run.seconds < _TOO_SHORT_FOR_A_GPU else None
    sizes = [use.memory_peak_bytes for use in run.gpus if use.memory_peak_bytes is not None]
    measured = run.gpus_watched and len(sizes) == len(run.gpus)
    gpu_bytes = tuple(sorted(sizes, reverse=True)) if measured else None
    ram = run.memory_peak_bytes and max(0, run.memory_peak_bytes - run.memory_mapped_bytes)
    return Peaks(gpu_bytes, ram, run.seconds, run.ports)


class NeedsKnown(Struct, frozen=True):
    """History's knowledge of one project's tests, by name."""

    project: str
    needs: dict[str, Need]

"""Keeps finished tests' figures for long enough to be scraped, and no longer."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ctest_exporter.model.run import FAILURES, Run
from ctest_exporter.outputs.metrics import catalog
from ctest_exporter.outputs.metrics.catalog import Metric
from ctest_exporter.tracking.attempt import TestKey
from ctest_exporter.tracking.finishing import Finished

# A metric with the label value that follows project and test, if it has one.
Series = tuple[Metric, str | None]
NO_CAUSE = "none"


@dataclass(slots=True)
class TestRecord:
    __test__ = False

    since: float  # Unix time
    expires: float = 0.0
    totals: defaultdict[Series, float] = field(default_factory=lambda: defaultdict(float))
    # Of its latest ctest, so that a repeated test's spike is not lost to its next run.
    peaks: dict[Series, float] = field(default_factory=dict)
    session: str = ""
    seconds: float | None = None


def counted(run: Run) -> Iterator[tuple[Series, float]]:
    """What a run, finished or not, adds to its test's counters."""
    figures: list[tuple[Series, float | None]] = [
        ((catalog.TEST_CPU_SECONDS_TOTAL, None), run.cpu_seconds),
        ((catalog.TEST_CPU_WAIT_SECONDS_TOTAL, None), run.cpu_wait_seconds),
        ((catalog.TEST_DISK_READ_BYTES_TOTAL, None), run.disk_read_bytes),
        ((catalog.TEST_DISK_WRITTEN_BYTES_TOTAL, None), run.disk_written_bytes),
    ]
    for use in run.gpus:
        figures += [
            ((catalog.TEST_GPU_BUSY_SECONDS_TOTAL, use.gpu), use.busy_seconds),
            ((catalog.TEST_GPU_SHARED_SECONDS_TOTAL, use.gpu), use.shared_seconds),
            ((catalog.TEST_GPU_OVERSUBSCRIBED_SECONDS_TOTAL, use.gpu), use.oversubscribed_seconds),
        ]
    return ((series, value) for series, value in figures if value is not None)


def raise_peaks(peaks: dict[Series, float], run: Run) -> None:
    figures: list[tuple[Series, int | None]] = [
        ((catalog.TEST_MEMORY_PEAK_BYTES, None), run.memory_peak_bytes),
        *(((catalog.TEST_GPU_MEMORY_PEAK_BYTES, u.gpu), u.memory_peak_bytes) for u in run.gpus),
    ]
    for series, value in figures:
        if value is not None:
            peaks[series] = max(value, peaks.get(series, 0))


class Ledger:
    def __init__(self, retention_seconds: float, max_tests: int) -> None:
        self.tests: dict[TestKey, TestRecord] = {}
        self.outcomes: Counter[str] = Counter()
        self.causes: Counter[str] = Counter()
        self.namings: Counter[str] = Counter()
        self.dropped = 0
        self._retention_seconds = retention_seconds
        self._max_tests = max_tests
        # Oldest first. Over the cap, tests that failed are the last to go.
        self._passing: OrderedDict[TestKey, None] = OrderedDict()
        self._failing: OrderedDict[TestKey, None] = OrderedDict()

    def add(self, finished: Finished, now: float, to_unix: float) -> None:
        if finished.is_backlog:
            return  # an earlier agent may have counted it
        run = finished.run
        key = (run.project, run.test)
        record = self._renew(key, now, to_unix, failed=run.outcome in FAILURES)
        for series, value in counted(run):
            record.totals[series] += value
        if record.session != run.session:
            record.peaks, record.session = {}, run.session
        raise_peaks(record.peaks, run)
        record.seconds = run.seconds
        record.totals[catalog.TEST_RUNS_TOTAL, run.outcome] += 1
        self.outcomes[run.outcome] += 1
        if run.outcome in FAILURES:
            cause = run.causes[0].kind if run.causes else NO_CAUSE
            record.totals[catalog.TEST_FAILURE_CAUSES_TOTAL, cause] += 1
            self.causes[cause] += 1
        if finished.naming:
            self.namings[finished.naming] += 1

    def advance(self, running: Iterable[TestKey], now: float, to_unix: float) -> None:
        current = set(running)
        for key in current:
            self._renew(key, now, to_unix, failed=False)
        for queue in (self._passing, self._failing):
            while queue and self.tests[oldest := next(iter(queue))].expires < now:
                del self.tests[oldest], queue[oldest]
        for queue in (self._passing, self._failing):
            while len(self.tests) > self._max_tests and queue:
                if (oldest := next(iter(queue))) in current:
                    break
                del self.tests[oldest], queue[oldest]
                self.dropped += 1

    def _renew(self, key: TestKey, now: float, to_unix: float, failed: bool) -> TestRecord:
        if key not in self.tests:
            self.tests[key] = TestRecord(round(now + to_unix, 3))
        self._passing.pop(key, None)
        queue = self._failing if failed or key in self._failing else self._passing
        queue[key] = None
        queue.move_to_end(key)
        self.tests[key].expires = now + self._retention_seconds
        return self.tests[key]

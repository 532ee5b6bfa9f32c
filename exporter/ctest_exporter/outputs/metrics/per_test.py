"""The metrics that carry a test's name."""

from collections import defaultdict

from ctest_exporter.outputs.metrics import catalog
from ctest_exporter.outputs.metrics.ledger import Ledger, Series, TestRecord, counted, raise_peaks
from ctest_exporter.outputs.metrics.samples import Samples
from ctest_exporter.tracking.attempt import Attempt, TestKey
from ctest_exporter.tracking.present import Running, leaks, running_tests
from ctest_exporter.tracking.tracker import Tracker


def add_tests(samples: Samples, tracker: Tracker, ledger: Ledger, now: float) -> None:
    running: defaultdict[TestKey, list[Running]] = defaultdict(list)
    for current in running_tests(tracker, now, to_unix=0.0):
        running[current.run.project, current.run.test].append(current)
    for key, record in ledger.tests.items():
        _add_test(samples, key, record, running.get(key, []))
        need = tracker.needs.get(key)
        gpu_bytes = need.gpu_bytes
        samples.add(catalog.TEST_GPU_MEMORY_NEED_BYTES, gpu_bytes[0] if gpu_bytes else None, *key)
        samples.add(catalog.TEST_MEMORY_NEED_BYTES, need.memory_bytes, *key)
    for key, attempt in leaks(tracker, now):
        samples.add(catalog.TEST_LEAKED_PROCESSES, attempt.processes, *key)
        samples.add(catalog.TEST_LEAKED_MEMORY_BYTES, attempt.usage.memory.value, *key)
        for gpu, stay in attempt.stays.items():
            samples.add(catalog.TEST_LEAKED_GPU_MEMORY_BYTES, stay.memory.value or None, *key, gpu)


def _add_test(samples: Samples, key: TestKey, record: TestRecord, running: list[Running]) -> None:
    def add(series: Series, value: float) -> None:
        metric, label = series
        samples.add(metric, value, *key, *(() if label is None else (label,)))

    in_same_ctest = not running or any(c.run.session == record.session for c in running)
    peaks = dict(record.peaks) if in_same_ctest else {}
    for series, value in record.totals.items():
        add(series, value)
    for current in running:
        raise_peaks(peaks, current.run)
        for series, value in counted(current.run):
            add(series, value)
        if current.attempt.is_running:
            _add_present_use(samples, key, current.attempt)
    for (metric, gpu), value in peaks.items():
        add((metric, gpu), value)
        add((catalog.TEST_GPU_MEMORY_BYTES if gpu else catalog.TEST_MEMORY_BYTES, gpu), 0)
    samples.add(catalog.TEST_RUNNING, sum(c.attempt.is_running for c in running), *key)
    samples.add(catalog.TEST_DURATION_SECONDS, record.seconds, *key)
    samples.add(catalog.TEST_SERIES_START_TIMESTAMP_SECONDS, record.since, *key)


def _add_present_use(samples: Samples, key: TestKey, attempt: Attempt) -> None:
    samples.add(catalog.TEST_PROCESSES, attempt.processes, *key)
    samples.add(catalog.TEST_MEMORY_BYTES, attempt.usage.memory.value or None, *key)
    for gpu, stay in attempt.stays.items():
        if stay.memory_known:
            samples.add(catalog.TEST_GPU_MEMORY_BYTES, stay.memory.value, *key, gpu)

"""The scrape of a simulated host, as (metric, label values, value)."""

from typing import get_args

from ctest_exporter.model.health import Source
from ctest_exporter.model.run import CAUSE_KINDS
from ctest_exporter.outputs.metrics import catalog as m
from tests.support.fleet.simulation import CARD_CAPACITY, HELD_BY_NO_TEST, RAM_CAPACITY
from tests.support.tools import GIB

UP = m.Metric("up", (), "")
THROTTLE_REASONS = [
    "application_clocks",
    "power_cap",
    "hardware_slowdown",
    "sync_boost",
    "software_thermal",
    "hardware_thermal",
    "power_brake",
    "display_clock",
]
FAULT_LASTS = 600


def scrape(host):
    yield from _host(host)
    for gpu in host.cards:
        yield from _card(host, gpu)
    for test, life in host.lives.items():
        yield from _test(host, test, life)


def _faulty(host):
    """For a while after its fault, a host has lost its last card and has a leak on its first."""
    return host.fault_at and 0 < host.now - host.fault_at < FAULT_LASTS


def _host(host):
    runs = host.outcomes.total()
    ram = 20 * GIB + sum(run.test.ram for run in host.running)
    yield UP, (), 1
    yield m.EXPORTER_INFO, ("0.1.0", "events"), 1
    for source in get_args(Source):
        yield m.EXPORTER_SOURCE_UP, (source,), 1
    for how, count in [("live", runs - runs // 20), ("late", runs // 20), ("corrected", 0)]:
        yield m.EXPORTER_NAMED_RUNS_TOTAL, (how,), count
    for metric in (
        m.EXPORTER_GPUS_RELEASED,
        m.EXPORTER_EVENT_OVERFLOWS_TOTAL,
        m.EXPORTER_TESTS_DROPPED_TOTAL,
        m.EXPORTER_UNRECORDED_RUNS_TOTAL,
        m.UNATTRIBUTED_TESTS,
    ):
        yield metric, (), 0
    yield m.EXPORTER_LAST_SAMPLE_TIMESTAMP_SECONDS, (), host.now
    yield m.EXPORTER_TESTS_EXPORTED, (), len(host.lives)
    yield m.RUNNERS, (), bool(host.running)
    yield m.HOST_CPUS, (), 64
    yield m.HOST_MEMORY_CAPACITY_BYTES, ("host",), RAM_CAPACITY
    yield m.HOST_MEMORY_AVAILABLE_BYTES, ("host",), RAM_CAPACITY - ram
    yield m.HOST_MEMORY_DEMAND_BYTES, ("host",), ram * 1.1
    yield m.HOST_OVERSUBSCRIBED_SECONDS_TOTAL, ("host",), 0
    for resource, each in [("cpu", 0.5 if host.careless else 0.1), ("memory", 0), ("io", 0.05)]:
        yield m.HOST_PRESSURE_SECONDS_TOTAL, (resource,), runs * each
    for outcome, count in host.outcomes.items():
        yield m.RUNS_TOTAL, (outcome,), count
    for cause in (*CAUSE_KINDS, "none"):
        yield m.FAILURE_CAUSES_TOTAL, (cause,), host.causes[cause]
    if _faulty(host):
        leaker = (host.tests[0].project, host.tests[0].name)
        yield m.TEST_LEAKED_PROCESSES, leaker, 1
        yield m.TEST_LEAKED_MEMORY_BYTES, leaker, 2 * GIB
        yield m.TEST_LEAKED_GPU_MEMORY_BYTES, (*leaker, "0"), HELD_BY_NO_TEST


def _card(host, gpu):
    card = (gpu,)
    broke = bool(host.fault_at and host.now > host.fault_at and int(gpu) == len(host.cards) - 1)
    down = broke and _faulty(host)
    yield m.GPU_INFO, (gpu, f"GPU-{host.name}-{gpu}", "Simulated 80GB", "570.0"), 1
    yield m.GPU_UP, card, not down
    for kind, count in [("hardware", broke), ("application", 0), ("other", 0)]:
        yield m.GPU_XID_ERRORS_TOTAL, (gpu, kind), count
    if broke:
        yield m.GPU_XID_LAST_TIMESTAMP_SECONDS, (gpu, "hardware", "79"), host.fault_at
    if down:
        return
    worst = max(host.loads[gpu], key=lambda load: load.demand)
    if worst.demand > CARD_CAPACITY:
        for run in worst.runs:
            yield (
                m.GPU_OVERSUBSCRIBED_TEST_DEMAND_BYTES,
                (run.test.project, run.test.name, gpu),
                run.need,
            )
    busy = min(1, len(host.cards[gpu]) * host.dice.uniform(0.2, 0.4))
    for metric, value in [
        (m.GPU_MEMORY_CAPACITY_BYTES, CARD_CAPACITY),
        (m.GPU_MEMORY_USED_BYTES, host.used(gpu)),
        (m.GPU_MEMORY_UNATTRIBUTED_BYTES, HELD_BY_NO_TEST),
        (m.GPU_MEMORY_PEAK_BYTES, max(load.used for load in host.loads[gpu])),
        (m.GPU_MEMORY_DEMAND_BYTES, worst.demand),
        (m.GPU_OVERSUBSCRIBED_SECONDS_TOTAL, host.oversubscribed[gpu]),
        (m.GPU_TESTS, len(host.cards[gpu])),
        (m.GPU_UTILIZATION_RATIO, busy),
        (m.GPU_MEMORY_UTILIZATION_RATIO, busy / 2),
        (m.GPU_TEMPERATURE_CELSIUS, round(34 + 40 * busy)),
        (m.GPU_POWER_WATTS, round(80 + 620 * busy)),
        (m.GPU_POWER_LIMIT_WATTS, 700),
        (m.GPU_REMAP_PENDING, 0),
        (m.GPU_REMAP_FAILED, 0),
    ]:
        yield metric, card, value
    for clock in ("graphics", "sm", "memory"):
        yield m.GPU_CLOCK_HERTZ, (gpu, clock), 1.7e9 if busy == 1 else 1.98e9
    for reason in THROTTLE_REASONS:
        yield m.GPU_THROTTLED, (gpu, reason), reason == "power_cap" and busy == 1
    for kind in ("corrected", "uncorrected"):
        yield m.GPU_ECC_ERRORS_TOTAL, (gpu, kind), 0
    for kind in ("correctable", "uncorrectable"):
        yield m.GPU_REMAPPED_ROWS, (gpu, kind), 0
    for peer in host.cards:
        if peer != gpu:
            yield m.GPU_PEER_ACCESS, (gpu, peer), 1


def _test(host, test, life):
    run = life.latest
    name = (test.project, test.name)
    on_card = (*name, run.gpu)
    running = run.ends > host.now
    yield m.TEST_SERIES_START_TIMESTAMP_SECONDS, name, life.born
    yield m.TEST_RUNNING, name, running
    yield m.TEST_PROCESSES, name, running
    yield m.TEST_MEMORY_BYTES, name, test.ram * running
    yield m.TEST_MEMORY_PEAK_BYTES, name, test.ram
    yield m.TEST_MEMORY_NEED_BYTES, name, test.ram
    yield m.TEST_CPU_SECONDS_TOTAL, name, life.cpu_seconds
    yield m.TEST_CPU_WAIT_SECONDS_TOTAL, name, life.cpu_seconds * (0.2 if host.careless else 0.01)
    yield m.TEST_DISK_READ_BYTES_TOTAL, name, 0
    yield m.TEST_DISK_WRITTEN_BYTES_TOTAL, name, 0
    yield m.TEST_GPU_MEMORY_NEED_BYTES, name, run.need
    yield m.TEST_GPU_MEMORY_BYTES, on_card, run.peak * running
    yield m.TEST_GPU_MEMORY_PEAK_BYTES, on_card, run.peak
    yield m.TEST_GPU_BUSY_SECONDS_TOTAL, on_card, life.cpu_seconds / 3
    yield m.TEST_GPU_SHARED_SECONDS_TOTAL, on_card, life.cpu_seconds / 2
    for gpu in {run.gpu, *life.oversubscribed}:
        yield m.TEST_GPU_OVERSUBSCRIBED_SECONDS_TOTAL, (*name, gpu), life.oversubscribed[gpu]
    if life.duration is not None:
        yield m.TEST_DURATION_SECONDS, name, life.duration
    for outcome, count in life.outcomes.items():
        yield m.TEST_RUNS_TOTAL, (*name, outcome), count
    for cause, count in life.causes.items():
        yield m.TEST_FAILURE_CAUSES_TOTAL, (*name, cause), count

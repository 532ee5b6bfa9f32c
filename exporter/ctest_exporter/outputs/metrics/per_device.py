"""The metrics of cards and of the host."""

from typing import get_args

from ctest_exporter.model.gpu import CardVitals, XidClass
from ctest_exporter.outputs.metrics import catalog
from ctest_exporter.outputs.metrics.catalog import Metric
from ctest_exporter.outputs.metrics.samples import Samples
from ctest_exporter.tracking.cards import Cards, CardState
from ctest_exporter.tracking.pool import Pool
from ctest_exporter.tracking.surroundings import Surroundings


def add_cards(samples: Samples, cards: Cards, now: float, to_unix: float) -> None:
    for gpu, state in cards.by_label.items():
        card = state.card
        samples.add(catalog.GPU_INFO, 1, gpu, card.uuid, card.model, cards.listing.driver_version)
        samples.add(catalog.GPU_UP, state.up, gpu)
        samples.add(
            catalog.GPU_OVERSUBSCRIBED_SECONDS_TOTAL, state.pool.oversubscribed_seconds, gpu
        )
        for xid_class in get_args(XidClass):
            samples.add(catalog.GPU_XID_ERRORS_TOTAL, state.xid_counts[xid_class], gpu, xid_class)
        for code, xid in state.last_xids.items():
            when = round(xid.at + to_unix, 1)
            samples.add(catalog.GPU_XID_LAST_TIMESTAMP_SECONDS, when, gpu, xid.xid_class, str(code))
        if state.up:
            _add_memory(samples, state, now)
            _add_vitals(samples, state.vitals)
    for gpu, peer, reachable in cards.listing.peer_access:
        samples.add(catalog.GPU_PEER_ACCESS, reachable, gpu, peer)


def add_host(samples: Samples, around: Surroundings, now: float) -> None:
    for name, pool in around.ram.items():
        available = max(0, (pool.capacity_bytes or 0) - (pool.used_bytes or 0))
        samples.add(catalog.HOST_MEMORY_CAPACITY_BYTES, pool.capacity_bytes, name)
        samples.add(catalog.HOST_MEMORY_AVAILABLE_BYTES, available, name)
        samples.add(catalog.HOST_OVERSUBSCRIBED_SECONDS_TOTAL, pool.oversubscribed_seconds, name)
        metrics = catalog.HOST_MEMORY_DEMAND_BYTES, catalog.HOST_OVERSUBSCRIBED_TEST_DEMAND_BYTES
        _add_demand(samples, pool, name, now, *metrics)
    if around.host:
        samples.add(catalog.HOST_CPUS, around.host.cpus)
        for resource, seconds in around.host.pressure_seconds.items():
            samples.add(catalog.HOST_PRESSURE_SECONDS_TOTAL, seconds, resource)


def _add_memory(samples: Samples, state: CardState, now: float) -> None:
    pool, gpu = state.pool, state.card.gpu
    tests = {attempt: size for attempt, size in pool.held.items() if attempt.is_running}
    samples.add(catalog.GPU_TESTS, len(tests), gpu)
    samples.add(catalog.GPU_MEMORY_CAPACITY_BYTES, pool.capacity_bytes, gpu)
    if pool.used_bytes is None or not (peak := pool.use_peak.highest(now)):
        return
    named = sum(size for attempt, size in tests.items() if attempt.key)
    samples.add(catalog.GPU_MEMORY_USED_BYTES, pool.used_bytes, gpu)
    samples.add(catalog.GPU_MEMORY_UNATTRIBUTED_BYTES, max(0, pool.used_bytes - named), gpu)
    samples.add(catalog.GPU_MEMORY_PEAK_BYTES, peak[0], gpu)
    metrics = catalog.GPU_MEMORY_DEMAND_BYTES, catalog.GPU_OVERSUBSCRIBED_TEST_DEMAND_BYTES
    _add_demand(samples, pool, gpu, now, *metrics)


def _add_demand(
    samples: Samples, pool: Pool, label: str, now: float, whole: Metric, part: Metric
) -> None:
    if highest := pool.demand_peak.highest(now):
        demand, claims = highest
        samples.add(whole, demand, label)
        for attempt, size in claims.items():
            if attempt.key:
                samples.add(part, size, *attempt.key, label)


def _add_vitals(samples: Samples, vitals: CardVitals) -> None:
    for metric, value in (
        (catalog.GPU_UTILIZATION_RATIO, vitals.utilization_ratio),
        (catalog.GPU_MEMORY_UTILIZATION_RATIO, vitals.memory_utilization_ratio),
        (catalog.GPU_TEMPERATURE_CELSIUS, vitals.temperature_celsius),
        (catalog.GPU_POWER_WATTS, vitals.power_watts),
        (catalog.GPU_POWER_LIMIT_WATTS, vitals.power_limit_watts),
        (catalog.GPU_REMAP_PENDING, vitals.remap_pending),
        (catalog.GPU_REMAP_FAILED, vitals.remap_failed),
    ):
        samples.add(metric, value, vitals.gpu)
    for metric, values in (
        (catalog.GPU_CLOCK_HERTZ, vitals.clock_hertz),
        (catalog.GPU_THROTTLED, vitals.throttled),
        (catalog.GPU_ECC_ERRORS_TOTAL, vitals.ecc_errors),
        (catalog.GPU_REMAPPED_ROWS, vitals.remapped_rows),
    ):
        for label, value in values.items():
            samples.add(metric, value, vitals.gpu, label)

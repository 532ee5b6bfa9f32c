"""Copies the present state into samples. It changes nothing, so all scrapers see the same."""

from typing import NamedTuple, get_args

from ctest_exporter import __version__
from ctest_exporter.model.run import CAUSE_KINDS, OUTCOMES
from ctest_exporter.outputs.metrics import catalog
from ctest_exporter.outputs.metrics.ledger import NO_CAUSE, Ledger
from ctest_exporter.outputs.metrics.per_device import add_cards, add_host
from ctest_exporter.outputs.metrics.per_test import add_tests
from ctest_exporter.outputs.metrics.samples import Samples
from ctest_exporter.tracking.finishing import Naming
from ctest_exporter.tracking.present import count_unnamed
from ctest_exporter.tracking.tracker import Tracker


class AgentState(NamedTuple):
    mode: str
    last_tick: float
    gpus_released: bool
    unrecorded_runs: int


def take_snapshot(
    tracker: Tracker, ledger: Ledger, agent: AgentState, now: float, to_unix: float
) -> Samples:
    samples = Samples()
    add_tests(samples, tracker, ledger, now)
    add_cards(samples, tracker.around.cards, now, to_unix)
    add_host(samples, tracker.around, now)
    for outcome in OUTCOMES:
        samples.add(catalog.RUNS_TOTAL, ledger.outcomes[outcome], outcome)
    for cause in (*CAUSE_KINDS, NO_CAUSE):
        samples.add(catalog.FAILURE_CAUSES_TOTAL, ledger.causes[cause], cause)
    for how in get_args(Naming):
        samples.add(catalog.EXPORTER_NAMED_RUNS_TOTAL, ledger.namings[how], how)
    for source, health in tracker.around.health.items():
        samples.add(catalog.EXPORTER_SOURCE_UP, health.up, source)
    samples.add(catalog.RUNNERS, len(tracker.sessions))
    samples.add(catalog.UNATTRIBUTED_TESTS, count_unnamed(tracker))
    samples.add(catalog.EXPORTER_INFO, 1, __version__, agent.mode)
    samples.add(catalog.EXPORTER_GPUS_RELEASED, agent.gpus_released)
    samples.add(catalog.EXPORTER_LAST_SAMPLE_TIMESTAMP_SECONDS, round(agent.last_tick + to_unix, 3))
    samples.add(catalog.EXPORTER_EVENT_OVERFLOWS_TOTAL, tracker.event_overflows)
    samples.add(catalog.EXPORTER_TESTS_EXPORTED, len(ledger.tests))
    samples.add(catalog.EXPORTER_TESTS_DROPPED_TOTAL, ledger.dropped)
    samples.add(catalog.EXPORTER_UNRECORDED_RUNS_TOTAL, agent.unrecorded_runs)
    return samples

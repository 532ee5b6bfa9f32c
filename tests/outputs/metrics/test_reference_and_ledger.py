import re

from ctest_exporter.model.run import Run
from ctest_exporter.outputs.metrics import catalog
from ctest_exporter.outputs.metrics.ledger import Ledger
from ctest_exporter.outputs.metrics.reference import with_current_table
from ctest_exporter.tracking.finishing import Finished
from tests.support.tools import REPOSITORY


def finished(test, outcome="passed", session="s", peak=None):
    run = Run(
        id="",
        session=session,
        project="p",
        test=test,
        outcome=outcome,
        started=0,
        ended=1,
        coverage="events",
        memory_peak_bytes=peak,
    )
    return Finished(run, None, "live", False)


def test_the_reference_is_current():
    page = (REPOSITORY / "docs/metrics.md").read_text()
    assert page == with_current_table(page), "run `make generate`"


def test_the_docs_name_only_metrics_that_exist():
    known = {metric.name for metric in catalog.ALL}
    for page in (REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")):
        named = re.findall(
            r"(?<![\w:])ctest_(?:test|gpu|host|exporter)_\w+\b(?![*/])", page.read_text()
        )
        assert set(named) <= known, page


def test_thousands_of_names_leave_nothing_behind():
    ledger = Ledger(retention_seconds=60, max_tests=100)
    ledger.add(finished("broken", "crashed"), now=0, to_unix=0)
    for number in range(5000):
        ledger.add(finished(f"t{number}"), now=1, to_unix=0)
        ledger.advance([("p", "long")], now=1, to_unix=0)

    assert len(ledger.tests) == 100
    assert {("p", "broken"), ("p", "long"), ("p", "t4999")} <= ledger.tests.keys()
    assert ledger.dropped == 4902
    ledger.advance([], now=62, to_unix=0)
    assert ledger.tests == {}
    assert ledger.outcomes == {"passed": 5000, "crashed": 1}


def test_a_peak_outlasts_a_repeat_but_not_another_ctest():
    ledger, peaks = Ledger(60, 100), []
    for session, peak in (("one", 900), ("one", 100), ("two", 200)):
        ledger.add(finished("t", session=session, peak=peak), now=0, to_unix=0)
        peaks += ledger.tests["p", "t"].peaks.values()
    assert peaks == [900, 900, 200]

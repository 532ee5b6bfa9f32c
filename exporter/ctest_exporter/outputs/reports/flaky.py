"""Flaky tests, for a terminal."""

from collections.abc import Iterator, Sequence

from ctest_exporter.analysis.flaky import Flaky
from ctest_exporter.outputs.reports.terminal import counted, paragraph, table
from ctest_exporter.text import printable

NEIGHBOURS_SHOWN = 5


def flaky_report(tests: Sequence[Flaky]) -> str:
    figures = ("FAILED", "RUNS", "RATE", "95% INTERVAL", "CLEAN RERUNS")
    rows = [
        (
            str(flaky.failures),
            str(flaky.runs),
            _percent(flaky.failure_ratio),
            f"{_percent(flaky.failure_ratio_low)} to {_percent(flaky.failure_ratio_high)}",
            str(flaky.clean_reruns),
            flaky.project,
            flaky.test,
        )
        for flaky in tests
    ]
    suspects = ["\n".join(_neighbours(flaky)) for flaky in tests if flaky.neighbours]
    return "\n\n".join(
        [
            table((*figures, "PROJECT", "TEST"), rows, figures),
            "CLEAN RERUNS: the passes in a row that would show a fix with 95% confidence.",
            *(suspects or ["No neighbour's presence goes with failure more than chance explains."]),
        ]
    )


def _neighbours(flaky: Flaky) -> Iterator[str]:
    tested = counted(flaky.neighbours_tested, "neighbour")
    yield f"{printable(flaky.test)} fails more often in some company ({tested} tested):"
    for other in flaky.neighbours[:NEIGHBOURS_SHOWN]:
        name = other.test if other.project == flaky.project else f"{other.test} ({other.project})"
        yield (
            f"  beside {printable(name)}: {other.failures_with} of {other.runs_with} runs failed,"
            f" against {other.failures_without} of {other.runs_without} without it"
            f" (corrected p = {other.p_value:.2g})"
        )
    if len(flaky.neighbours) > NEIGHBOURS_SHOWN:
        yield f"  and {len(flaky.neighbours) - NEIGHBOURS_SHOWN} more; --json lists them"
    if flaky.failures_last_longer:
        caution = "Its failures last longer than its passes, and so meet more neighbours anyway."
        yield paragraph(caution, "  ")


def _percent(ratio: float) -> str:
    return f"{ratio:.1%}" if ratio >= 0.001 else f"{ratio:.3%}"

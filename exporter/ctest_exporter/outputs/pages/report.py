"""One self-contained page about the runs of one `profile`."""

import heapq
from collections.abc import Sequence

from ctest_exporter.model.run import FAILURES, CardLoad, Run
from ctest_exporter.outputs.pages.render import render
from ctest_exporter.outputs.pages.views import MAX_HEAVIEST, Heavy, overview_of, run_view_of
from ctest_exporter.outputs.pages.window import spanning

MAX_FAILURES_LISTED = 500
MAX_FAILURES_EXPLAINED = 30
# The sections for failures, their culprits, the heaviest tests and then the longest.
MAX_SECTIONS = 60


def render_report(runs: Sequence[Run], loads: Sequence[CardLoad]) -> str:
    loads = sorted(loads, key=lambda load: load.at)
    failures = [run for run in runs if run.outcome in FAILURES]
    failures.sort(key=lambda run: (not run.causes, run.ended))
    heaviest = _heaviest(runs)
    views = {run.id: run_view_of(run, runs, loads) for run in failures[:MAX_FAILURES_EXPLAINED]}
    blamed = [
        view.run_named(test)
        for view in views.values()
        for cause in view.run.causes
        for test in cause.tests
    ]
    longest = heapq.nlargest(MAX_SECTIONS, runs, key=lambda run: run.seconds)
    for run in [*(heavy.run for heavy in heaviest), *blamed, *longest]:
        if run and run.id not in views and len(views) < MAX_SECTIONS:
            views[run.id] = run_view_of(run, runs, loads)
    return render(
        "report.html",
        lambda run: f"#run-{run.id}" if run.id in views else None,
        overview=overview_of(spanning(runs), runs, loads) if runs else None,
        first=min((run.started for run in runs), default=0),
        last=max((run.ended for run in runs), default=0),
        projects=sorted({run.project for run in runs}),
        failures=failures[:MAX_FAILURES_LISTED],
        heaviest=heaviest,
        views=views,
        running_ids=(),
    )


def _heaviest(runs: Sequence[Run]) -> list[Heavy]:
    """Each test's heaviest run: by GPU memory, then by RAM."""
    rows: dict[tuple[str, str], Heavy] = {}
    measured = [run for run in runs if run.gpus or run.memory_peak_bytes is not None]
    for row in sorted(map(_row, measured), key=_weight, reverse=True):
        rows.setdefault((row.project, row.test), row)
    return list(rows.values())[:MAX_HEAVIEST]


def _row(run: Run) -> Heavy:
    sizes = [use.memory_peak_bytes for use in run.gpus if use.memory_peak_bytes is not None]
    known = sizes or (run.gpus_watched and not run.gpus)
    gpu_bytes = tuple(sorted(sizes, reverse=True)) if known else None
    return Heavy(run.project, run.test, gpu_bytes, run.memory_peak_bytes, run.seconds, run)


def _weight(row: Heavy) -> tuple[int, int]:
    return sum(row.gpu_bytes or ()), row.memory_bytes or 0

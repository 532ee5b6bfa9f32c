from pathlib import Path

import click

from ctest_exporter.analysis.flaky import assess, wilson_interval
from ctest_exporter.commands.history_options import (
    json_option,
    print_json,
    print_text,
    project_option,
    since_option,
)
from ctest_exporter.commands.state import state_dir_option
from ctest_exporter.history.store import History
from ctest_exporter.model.run import FAILURES
from ctest_exporter.outputs.reports.flaky import flaky_report
from ctest_exporter.outputs.reports.terminal import counted

RUNS_COMPARED = 2000  # a test's latest, in which neighbours are sought


@click.command()
@json_option
@click.option(
    "--limit", type=click.IntRange(min=1), default=50, metavar="N", help="At most this many tests."
)
@project_option
@since_option
@state_dir_option(writes=False)
def command(
    as_json: bool, limit: int, project: str | None, since: float | None, state_dir: Path
) -> None:
    """List tests that both pass and fail, and neighbours that go with failure."""
    with History.read(state_dir) as history:
        tallies = history.tallies(project=project, since=since)
        mixed = [
            (owner, test, tally["passed"], failures)
            for (owner, test), tally in sorted(tallies.items())
            if tally["passed"] and (failures := sum(tally[outcome] for outcome in FAILURES))
        ]
        # By the rate's lower bound, so that one failure in two runs does not lead the list.
        mixed.sort(key=lambda row: -wilson_interval(row[3], row[2] + row[3])[0])
        tests = []
        for owner, test, passes, failures in mixed[:limit]:
            recent = history.runs(project=owner, test=test, since=since, limit=RUNS_COMPARED)
            tests.append(assess(owner, test, passes, failures, recent))
    if as_json:
        print_json(tests)
    elif tests:
        print_text(flaky_report(tests))
    else:
        runs = counted(sum(tally.total() for tally in tallies.values()), "run")
        print_text(f"No test both passed and failed among {runs} in {state_dir}.")
    if len(mixed) > limit:
        click.echo(f"These are {limit} of {len(mixed):,}; --limit shows more.", err=True)

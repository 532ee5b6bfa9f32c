import sys
from pathlib import Path

import click

from ctest_exporter.commands.history_options import (
    NAME,
    Moment,
    json_option,
    print_bytes,
    print_text,
    project_option,
    since_option,
)
from ctest_exporter.commands.state import state_dir_option
from ctest_exporter.history.store import History
from ctest_exporter.model.run import OUTCOMES
from ctest_exporter.outputs.reports.runs import runs_csv, runs_json, runs_table

TABLE_ROWS = 50


@click.command()
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"At most this many.  [default: {TABLE_ROWS} in the table, all in JSON and CSV]",
)
@click.option("--test", type=NAME, help="Only the test with exactly this name.")
@project_option
@click.option(
    "--outcome",
    "outcomes",
    type=click.Choice(OUTCOMES, case_sensitive=False),
    multiple=True,
    help="Only this outcome. May be repeated.",
)
@since_option
@click.option("--until", type=Moment(end_of_day=True), help="Leave out runs that started later.")
@state_dir_option(writes=False)
def command(
    as_json: bool,
    as_csv: bool,
    limit: int | None,
    test: str | None,
    project: str | None,
    outcomes: tuple[str, ...],
    since: float | None,
    until: float | None,
    state_dir: Path,
) -> None:
    """List recorded runs, newest first."""
    if as_json and as_csv:
        raise click.UsageError("choose either --json or --csv")
    # One row more than the table holds shows whether any are left out.
    wanted = limit or (None if as_json or as_csv else TABLE_ROWS + 1)
    with History.read(state_dir) as history:
        runs = history.stream_runs(
            project=project,
            test=test,
            outcomes=outcomes,
            since=since,
            until=until,
            limit=wanted,
            with_overlaps=as_json,
        )
        if as_json:
            print_bytes(runs_json(runs))
        elif as_csv:
            print_bytes(runs_csv(runs, for_terminal=sys.stdout.isatty()))
        elif found := list(runs):
            print_text(runs_table(found[: limit or TABLE_ROWS]))
            if not limit and len(found) > TABLE_ROWS:
                click.echo(f"These are the newest {TABLE_ROWS}; --limit shows more.", err=True)
        elif history.runs(limit=1):
            print_text(f"No runs in {state_dir} match.")
        else:
            print_text(
                f"No runs are recorded in {state_dir} yet. `serve` and `profile` record them."
            )

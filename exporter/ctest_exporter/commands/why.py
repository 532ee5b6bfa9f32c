import difflib
import heapq
import re
from collections import Counter
from pathlib import Path

import click

from ctest_exporter.commands.history_options import (
    NAME,
    json_option,
    print_json,
    print_text,
    project_option,
)
from ctest_exporter.commands.state import state_dir_option
from ctest_exporter.errors import UserError
from ctest_exporter.history.activity import wait_for_ended_runs
from ctest_exporter.history.store import History
from ctest_exporter.model.run import FAILURES, Run
from ctest_exporter.outputs.reports.terminal import local_time
from ctest_exporter.outputs.reports.why import explanation, explanation_json, session_summary
from ctest_exporter.text import printable

RULE = "\n\n" + "-" * 60 + "\n\n"


@click.command()
@click.argument("test", type=NAME, required=False)
@click.option("--last", is_flag=True, help="Explain every failure of the latest ctest.")
@project_option
@json_option
@state_dir_option(writes=False)
def command(
    test: str | None, last: bool, project: str | None, as_json: bool, state_dir: Path
) -> None:
    """Explain a test's latest failure.

    TEST is the name that ctest prints, or a run's id from `runs`.
    """
    if last == (test is not None):
        raise click.UsageError("give either a test's name, a run's id or --last")
    wait_for_ended_runs(state_dir)
    with History.read(state_dir) as history:
        if test is None:
            _explain_last(history, project, as_json)
        else:
            _explain_one(history, test, project, as_json)


def _explain_last(history: History, project: str | None, as_json: bool) -> None:
    latest = _latest_run(history, project)
    failures = history.runs(session=latest.session, outcomes=FAILURES)[::-1]
    if as_json:
        print_json([explanation_json(run) for run in failures])
    else:
        counts = sum(history.tallies(session=latest.session).values(), Counter[str]())
        print_text(RULE.join([session_summary(latest, counts), *map(explanation, failures)]))


def _explain_one(history: History, test: str, project: str | None, as_json: bool) -> None:
    run = _find(history, test, project)
    if as_json:
        print_json(explanation_json(run))
        return
    text = explanation(run)
    for latest in history.runs(project=run.project, test=run.test, limit=1):
        if run.outcome in FAILURES and latest.outcome == "passed":
            text += f"\n\nIt has passed since, most recently at {local_time(latest.ended)}."
    print_text(text)


def _find(history: History, test: str, project: str | None) -> Run:
    if failures := history.runs(project=project, test=test, outcomes=FAILURES, limit=1):
        return failures[0]
    if others := history.runs(project=project, test=test, limit=1):
        raise UserError(
            f"'{printable(test)}' has no recorded failure; its latest outcome is"
            f" {others[0].outcome} ({local_time(others[0].ended)}, run {others[0].id})"
        )
    if re.fullmatch("[0-9a-f]{6,16}", test) and (run := history.run(test)):
        return run
    _latest_run(history, project)  # an empty store is the better explanation
    if elsewhere := history.runs(test=test, limit=1):
        hint = f"; project '{elsewhere[0].project}' has one"
    elif similar := _similar(test, history.test_names()):
        hint = "; did you mean " + " or ".join(f"'{name}'" for name in similar) + "?"
    else:
        hint = "; `ctest-exporter runs` lists them"
    where = f"project '{project}'" if project else history.path.parent
    raise UserError(printable(f"no test or run '{test}' is recorded in {where}{hint}"))


def _latest_run(history: History, project: str | None) -> Run:
    if runs := history.runs(project=project, limit=1):
        return runs[0]
    whose = f" of project '{printable(project)}'" if project else ""
    raise UserError(
        f"no runs{whose} are recorded in {history.path.parent};"
        " `serve` and `profile` record them, and --state-dir says where"
    )


def _similar(test: str, names: list[str]) -> list[str]:
    """Names that contain it, else ones spelt much like it."""
    if containing := [name for name in names if test.casefold() in name.casefold()]:
        return sorted(containing, key=len)[:3]
    # difflib is slow, so it sees only the names that share most pairs of letters.
    pairs = {test[start : start + 2] for start in range(len(test) - 1)}
    nearest = heapq.nlargest(200, names, key=lambda name: sum(pair in name for pair in pairs))
    return difflib.get_close_matches(test, nearest)

"""The agent's pages, from the present moment and a bounded part of history."""

import time
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctest_exporter.history.store import History, HistoryError
from ctest_exporter.model.live import Live
from ctest_exporter.model.run import FAILURES, CardLoad, Run
from ctest_exporter.outputs.pages.lanes import culprits
from ctest_exporter.outputs.pages.provisional import (
    SLACK_SECONDS,
    ProvisionalId,
    not_yet_recorded,
    with_provisional_id,
)
from ctest_exporter.outputs.pages.render import render
from ctest_exporter.outputs.pages.views import (
    MAX_HEAVIEST,
    Heavy,
    Overview,
    RunView,
    overview_of,
    run_view_of,
)
from ctest_exporter.outputs.pages.window import Window, around, latest_spell, padded

RANGES = {"15m": 900, "1h": 3600, "6h": 6 * 3600, "24h": 24 * 3600}
LONGEST_SPELL_SECONDS = 3600
# These two bound the time and the memory that one page takes.
MAX_RUNS = 4000
MAX_READINGS = 80_000
LOADS_SLICE_SECONDS = 900
MAX_FAILURES = 20
MAX_RUNNING = 128

Page = tuple[HTTPStatus, str]


class Home(Struct, frozen=True):
    overview: Overview | None  # None until a test has run
    cut: bool = False  # whether the period was shortened for holding too many runs
    failures: list[Run] = []
    more_failures: bool = False
    heaviest: list[Heavy] = []
    problem: str | None = None


def home_page(live: Live, state_dir: Path, chosen_range: str | None) -> Page:
    if chosen_range is not None and chosen_range not in RANGES:
        advice = f"Choose from {', '.join(RANGES)}."
        return _notice(HTTPStatus.BAD_REQUEST, "No such time range", advice, root="./")
    live = replace(live, running=tuple(map(with_provisional_id, live.running)))
    try:
        with History.read(state_dir) as history:
            home = _home(live, history, chosen_range)
    except HistoryError as error:
        window = _window(live, [], chosen_range)
        overview = overview_of(window, [], [], live.running, live.cards) if window else None
        home = Home(overview, problem=str(error))
    return HTTPStatus.OK, render(
        "home.html",
        lambda run: f"runs/{run.id}",
        home=home,
        live=live,
        running=sorted(live.running, key=lambda run: run.started)[:MAX_RUNNING],
        running_ids={run.id for run in live.running},
        ranges=RANGES,
        chosen_range=chosen_range,
    )


def run_page(live: Live, state_dir: Path, run_id: str) -> Page:
    running = [with_provisional_id(run) for run in live.running]
    provisional = ProvisionalId.parse(run_id)
    run = provisional.find(running) if provisional else None
    problem = None
    try:
        with History.read(state_dir) as history:
            run = (_recorded(provisional, history) if provisional else history.run(run_id)) or run
            view = _run_view(run, running, history) if run else None
    except HistoryError as error:
        view, problem = run_view_of(run, running, []) if run else None, str(error)
    if view:
        running_ids = {other.id for other in running}
        return HTTPStatus.OK, render(
            "run.html", lambda other: other.id, view=view, running_ids=running_ids, problem=problem
        )
    if problem:
        return _notice(HTTPStatus.SERVICE_UNAVAILABLE, "History cannot be read", problem)
    advice = "A run takes up to two seconds to be recorded, and is dropped when history is full."
    return _notice(HTTPStatus.NOT_FOUND, "No such run", advice)


def _notice(status: HTTPStatus, title: str, text: str, root: str = "../") -> Page:
    return status, render("notice.html", lambda run: None, title=title, text=text, root=root)


def _home(live: Live, history: History, chosen_range: str | None) -> Home:
    since = time.time() - (RANGES[chosen_range] if chosen_range else LONGEST_SPELL_SECONDS)
    if not chosen_range and not live.running:
        since = next((run.ended - LONGEST_SPELL_SECONDS for run in history.runs(limit=1)), since)
    runs, cut = _within_bounds(history.stream_runs(since=since))
    overview = None
    if window := _window(live, runs, chosen_range):
        cut = cut and runs[-1].ended >= window.since
        if cut:  # every run that ended later is here, so this much can be drawn in full
            window = Window(min(runs[-1].ended, window.until - 1), window.until)
        running = not_yet_recorded(live.running, runs)
        overview = overview_of(window, runs, _loads(history, window), running, live.cards)
    failures = history.runs(outcomes=FAILURES, limit=MAX_FAILURES + 1)
    heaviest = []
    for project, test, need in history.heaviest(MAX_HEAVIEST):
        run = next(iter(history.runs(project=project, test=test, limit=1)), None)
        heaviest.append(Heavy(project, test, need.gpu_bytes, need.memory_bytes, need.seconds, run))
    more_failures = len(failures) > MAX_FAILURES
    return Home(overview, cut, failures[:MAX_FAILURES], more_failures, heaviest)


def _window(live: Live, runs: list[Run], chosen_range: str | None) -> Window | None:
    if chosen_range:
        now = time.time()
        return Window(now - RANGES[chosen_range], now)
    spell = latest_spell([*runs, *live.running])
    if not spell:
        return None
    until = spell[0].ended
    since = max(min(run.started for run in spell), until - LONGEST_SPELL_SECONDS)
    window = padded(since, until, 0.02)
    return Window(window.since, until + 0.01) if live.running else window


def _recorded(provisional: ProvisionalId, history: History) -> Run | None:
    since, until = provisional.started - SLACK_SECONDS, provisional.started + SLACK_SECONDS
    return provisional.find(
        history.stream_runs(session=provisional.session, since=since, until=until)
    )


def _run_view(run: Run, running: list[Run], history: History) -> RunView:
    window = around(run)
    near = window.blurred
    others, cut = _within_bounds(history.stream_runs(since=near.since, until=near.until))
    # One that leaked a process ended long before, and others may have been cut.
    for test in culprits(run) - {other.test for other in others}:
        others += history.runs(test=test, until=run.ended, limit=1)
    others += not_yet_recorded(running, [run, *others])
    return run_view_of(run, others, _loads(history, window), cut)


def _within_bounds(runs: Iterable[Run]) -> tuple[list[Run], bool]:
    """The first runs, and whether more were left."""
    kept: list[Run] = []
    readings = 0
    for run in runs:
        if len(kept) == MAX_RUNS or readings > MAX_READINGS:
            return kept, True
        kept.append(replace(run, overlaps=()))
        readings += len(run.memory_timeline) + sum(len(use.timeline) for use in run.gpus)
    return kept, False


def _loads(history: History, window: Window) -> Iterator[CardLoad]:
    """A slice at a time, since a day of them would outweigh the whole agent."""
    since = window.since
    while since < window.until:
        until = min(since + LOADS_SLICE_SECONDS, window.until)
        loads = history.loads(since, until)
        yield from (load for load in loads if since == window.since or load.at > since)
        since = until

"""Loads a simulated fleet into Prometheus and VictoriaMetrics, and times every panel.

    .venv/bin/python -m tests.benchmarks.fleet

Exits with 1 if a panel takes longer than 2 s.
"""

import contextlib
import functools
import statistics
import tempfile
import time
from pathlib import Path

import click
import psutil
from tabulate import tabulate

from ctest_dashboards.generate import dashboards
from ctest_dashboards.rules import alerts, recording
from ctest_dashboards.settings import Settings
from ctest_exporter.text import format_bytes
from tests.support.dashboards import Viewer, panels, seconds
from tests.support.fleet import STRETCH, Fleet, backfill
from tests.support.prometheus import Prometheus, VictoriaMetrics
from tests.support.tools import wait_for

GOAL = 2.0
WEEK = 7 * 86400
BOARDS = dashboards(Settings())


def repeat_fleet_wide_series(fleet, servers, recorded, until):
    """Fills the time until then with copies of what the rules recorded in the last stretch.

    Only the series that the Fleet dashboard and the fleet-wide tables read.
    """
    queries = " ".join(
        target["expr"]
        for uid in ("ctest-fleet", "ctest-memory")
        for panel in panels(BOARDS[uid])
        for target in panel["targets"]
    )
    kept = {k: samples for k, samples in recorded.items() if dict(k)["__name__"] in queries}
    for shift in range(STRETCH, until - fleet.now + 1, STRETCH):
        copies = {k: [(t + shift * 1000, v) for t, v in samples] for k, samples in kept.items()}
        backfill.write(servers, copies)
    fleet.skip_to(until)


def own_metric(prometheus, name):
    lines = prometheus.request("/metrics").decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(name + " "))


def wait_until_settled(servers):
    servers[1].request("/internal/force_flush")
    processes = [psutil.Process(server.process.pid) for server in servers]

    def idle():
        return all(process.cpu_percent(interval=2) < 10 for process in processes)

    wait_for(idle, "compaction to end", timeout=600)


def timed(action, *arguments):
    def once():
        began = time.monotonic()
        action(*arguments)
        return time.monotonic() - began

    return statistics.median(once() for _ in range(3))


def time_dashboard(viewer, board):
    """Seconds for each variable, and for each panel with its queries sent one after another."""
    times = {
        f"${variable['name']}": timed(viewer.options, variable)
        for variable in board["templating"]["list"]
        if variable["type"] == "query"
    }
    for panel in panels(board):
        times[panel["title"]] = sum(timed(viewer.ask, panel, t) for t in panel["targets"])
    return times


def report(fleet, servers, start, detail):
    host = fleet.hosts[0]
    [(failing, _)] = host.failures.most_common(1)
    chosen = {"gpu": "0", "project": host.tests[0].project, "test": failing}
    rows, slowest = [], 0
    for uid, board in BOARDS.items():
        default = seconds(board["time"]["from"].removeprefix("now-"))
        for span in sorted({default, WEEK}):
            row = [uid, f"{span // 3600} h"]
            for server in servers:
                hosts = ".*" if uid == "ctest-test" else host.name
                begin = max(start, fleet.now - span)
                viewer = Viewer(server, begin, fleet.now, fleet.interval, host=hosts, **chosen)
                title, took = max(time_dashboard(viewer, board).items(), key=lambda item: item[1])
                row.append(f"{took:.2f} s  {title}")
                slowest = max(slowest, took)
            rows.append(row)
    print(
        tabulate(rows, ["Dashboard", "Range", *(f"Slowest: {type(s).__name__}" for s in servers)])
    )
    for server in servers:
        viewer = Viewer(server, detail, fleet.now, fleet.interval, host=host.name, **chosen)
        [(_, [shown])] = viewer.read(BOARDS["ctest-test"], "Failures")
        print(
            f"{type(server).__name__}: {shown:.0f} failures shown of {host.failures[failing]};"
            f" queries without data: {viewer.unanswered(BOARDS)}"
        )
    return slowest


def describe_load(fleet, servers):
    prometheus, hosts = servers[0], len(fleet.hosts)
    for kind, pattern in [("scraped", "ctest_.*"), ("recorded", ".*:ctest_.*")]:
        [(_, count)] = prometheus.query(f'count({{__name__=~"{pattern}"}})', time=fleet.now)
        print(f"Series {kind} at one moment, per host: {count / hosts:.0f}")
    head = own_metric(prometheus, "prometheus_tsdb_head_series")
    print(f"Series in Prometheus's head, per host: {head / hosts:.0f}")
    for group in recording.groups(Settings()) + alerts.groups(Settings()):
        ask = functools.partial(prometheus.query, time=fleet.now - 1)
        took = sum(timed(ask, f"count({rule['expr']})") for rule in group["rules"])
        print(f"Queries of {group['name']}: {took:.2f} s")
    for server in servers:
        memory = psutil.Process(server.process.pid).memory_info().rss
        disk = sum(path.stat().st_size for path in server.directory.rglob("*"))
        print(f"{type(server).__name__}: {format_bytes(memory)} RSS, {format_bytes(disk)} on disk")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--hosts", default=100)
@click.option("--cards", default=8)
@click.option("--tests", default=3000, help="Test names in the fleet.")
@click.option("--tests-per-host", default=300)
@click.option("--interval", default=60, help="Seconds between scrapes and between evaluations.")
@click.option("--minutes", default=10.0, help="How long to spend loading.")
@click.option("--week/--no-week", default=True, help="Put a week of fleet-wide series first.")
def main(minutes, week, **size):
    began = time.monotonic()
    start = int(time.time()) // STRETCH * STRETCH - 2 * WEEK
    detail = start + WEEK if week else start
    fleet = Fleet(start, detail + STRETCH + 600, jobs=2 * size["cards"], **size)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(kind(Path(scratch, kind.__name__)))
            for kind in (Prometheus, VictoriaMetrics)
        ]
        if week:
            repeat_fleet_wide_series(fleet, servers, fleet.load_stretch(servers), detail)
            print(f"A week of fleet-wide series took {time.monotonic() - began:.0f} s", flush=True)
        while time.monotonic() - began < minutes * 60 or fleet.now < detail + 2 * STRETCH:
            fleet.load_stretch(servers)
        runs = sum(host.outcomes.total() for host in fleet.hosts)
        print(
            f"Loaded {(fleet.now - detail) / 3600:g} h in full: {runs:,} runs,"
            f" {fleet.samples:,} scraped samples, in {time.monotonic() - began:.0f} s",
            flush=True,
        )
        wait_until_settled(servers)
        describe_load(fleet, servers)
        raise SystemExit(report(fleet, servers, start, detail) > GOAL)


if __name__ == "__main__":
    main()

"""How has this test behaved over time, and does it differ between hosts?"""

from ctest_dashboards.boards import panels as p
from ctest_dashboards.boards import shared as s
from ctest_dashboards.boards.board import (
    HOSTS,
    PROJECT,
    TEST,
    dashboard,
    host_variable,
    series_link,
    variable,
)
from ctest_dashboards.promql import Selector
from ctest_dashboards.rules import recording as r
from ctest_dashboards.settings import Settings
from ctest_exporter.model.run import Outcome
from ctest_exporter.outputs.metrics import catalog as m

OUTCOME_COLORS: dict[Outcome, str] = {
    "passed": "green",
    "failed": "red",
    "crashed": "purple",
    "timeout": "yellow",
    "skipped": "blue",
    "not_run": "orange",
    "unknown": "#8e8e99",
}
MOST_HOSTS_DRAWN = 8


def build(settings: Settings) -> p.Json:
    select = Selector(settings, PROJECT, TEST, HOSTS)
    gpu = _by_host(
        "GPU memory peak",
        "The most that a run held on one card. A failed run may stop far below what it needs.",
        "bytes",
        select(m.TEST_GPU_MEMORY_PEAK_BYTES),
        select(m.TEST_GPU_MEMORY_NEED_BYTES),
    )
    ram = _by_host(
        "RAM peak",
        "The most that a run held, over all its processes.",
        "bytes",
        select(m.TEST_MEMORY_PEAK_BYTES),
        select(m.TEST_MEMORY_NEED_BYTES),
    )
    length = _by_host(
        "Duration", "The longest run in each step.", "s", select(m.TEST_DURATION_SECONDS)
    )
    causes = s.failures_by_cause(select(r.TEST_FAILURE_CAUSES))
    return dashboard(
        "test",
        __doc__,
        "7d",
        [
            variable("project", Selector(settings)(m.TEST_RUNNING), "project"),
            variable("test", Selector(settings, PROJECT)(m.TEST_RUNNING), "test"),
            host_variable(settings, several=True),
        ],
        (3, [(4, panel) for panel in _figures(select)]),
        (8, [(12, _outcomes(select)), (12, causes)]),
        (9, [(8, gpu), (8, ram), (8, length)]),
        (9, [(24, _hosts(settings))]),
    )


def _figures(select: Selector) -> list[p.Panel]:
    runs = s.total(select(r.TEST_RUNS))
    failures = f"({s.total(select(r.TEST_RUNS, s.FAILED))} or 0 * {runs})"
    return [
        p.stat("Runs", "Runs that ended in this time range, whatever their outcome.", runs),
        p.stat(
            "Failures", "Runs that failed, crashed or timed out.", failures, colors=s.RED_IF_ANY
        ),
        p.stat(
            "Failure rate", "Failures over runs.", f"{failures} / {runs}", "percentunit", empty="-"
        ),
        p.stat(
            "Highest GPU peak",
            "The most that one run held on one card.",
            s.peak(select(m.TEST_GPU_MEMORY_PEAK_BYTES)),
            "bytes",
            empty="No GPU use",
        ),
        p.stat(
            "Highest RAM peak",
            "The most that one run held.",
            s.peak(select(m.TEST_MEMORY_PEAK_BYTES)),
            "bytes",
            empty="unknown",
        ),
        p.stat(
            "On an oversubscribed card",
            "Time spent on a card whose demand exceeded its capacity.",
            s.total(select(r.TEST_OVERSUBSCRIBED_SECONDS)),
            "s",
            colors=p.steps("green", (0.01, "orange")),
            empty="Never",
        ),
    ]


def _outcomes(select: Selector) -> p.Panel:
    return p.bars(
        "Outcomes",
        "Runs by ctest's verdict.",
        p.Series(s.total(select(r.TEST_RUNS), "outcome", "$__interval"), "{{outcome}}"),
        by_name={outcome: p.color(shade) for outcome, shade in OUTCOME_COLORS.items()},
        empty="No run ended",
    )


def _by_host(title: str, description: str, unit: str, series: str, need: str = "") -> p.Panel:
    drawn = s.leaders(MOST_HOSTS_DRAWN, series, "instance")
    lines = [
        p.Series(
            f"max by (instance) {s.highest(series)} and {drawn}",
            "{{instance}}",
            {"links": [series_link("hotspots", host="instance")]},
        )
    ]
    if need:
        style = {"custom.drawStyle": "line", "custom.showPoints": "never", "custom.spanNulls": True}
        lines.append(p.Series(f"max{s.highest(need)}", "Known need", style | p.color("text")))
    return p.chart(
        title,
        f"{description} Drawn for the {MOST_HOSTS_DRAWN} hosts where it was highest.",
        unit,
        *lines,
        custom={"drawStyle": "points", "showPoints": "always", "pointSize": 5},
        points=200,
    )


def _hosts(settings: Settings) -> p.Panel:
    select = Selector(settings, PROJECT, TEST)
    runs = s.total(select(r.TEST_RUNS), "instance")
    failures = f"({s.total(select(r.TEST_RUNS, s.FAILED), 'instance')} or 0 * {runs})"
    worst = f"topk({settings.top}, {failures})"

    def highest(title: str, metric: m.Metric, unit: str) -> p.Column:
        return p.Column(title, f"{s.peak(select(metric), 'instance')} and {worst}", unit)

    return p.table(
        "On every host",
        "The hosts where it failed most, whichever are chosen above. Failures that gather on "
        "one host point at that host.",
        [s.host_column()],
        p.Column("Failures", worst, style=p.bar_cell("red")),
        p.Column("Runs", f"{runs} and {worst}"),
        highest("GPU peak", m.TEST_GPU_MEMORY_PEAK_BYTES, "bytes"),
        highest("RAM peak", m.TEST_MEMORY_PEAK_BYTES, "bytes"),
        highest("Longest run", m.TEST_DURATION_SECONDS, "s"),
        empty="No run ended",
    )

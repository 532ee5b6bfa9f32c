"""Queries, columns, colours and panels that appear on more than one dashboard."""

from ctest_dashboards.boards import panels as p
from ctest_dashboards.boards.board import row_link
from ctest_dashboards.promql import Selector
from ctest_dashboards.rules import recording as r
from ctest_dashboards.settings import Settings
from ctest_exporter.model.run import FAILURES, CauseKind

FAILED = f'outcome=~"{"|".join(FAILURES)}"'

CAUSES: dict[CauseKind | str, tuple[str, str]] = {
    "gpu_memory": ("GPU memory", "red"),
    "host_memory": ("Host RAM", "orange"),
    "cpu_starvation": ("CPU starvation", "yellow"),
    "shared_path": ("Shared path", "blue"),
    "shared_port": ("Shared port", "super-light-blue"),
    "leaked_process": ("Leaked process", "purple"),
    "gpu_fault": ("GPU fault", "#ff73d0"),
    "none": ("No contention seen", "#8e8e99"),
}
DEMAND_BANDS = [
    (0, 0.05, "Idle", "#2c3640"),
    (0.05, 0.5, "Under half", "#2b5876"),
    (0.5, 0.8, "50 to 80%", "#4a90c2"),
    (0.8, 1, "80 to 100%", "#e0b84a"),
    (1, 1e9, "Oversubscribed", "red"),
]
RED_IF_ANY = p.steps("green", (1, "red"))
SHARE_OF_CAPACITY = {
    **p.steps("text", (1.0001, "red")),
    **p.COLORED_TEXT,
    **p.width(110),
    "decimals": 0,
}

_TEST = {"project": "project", "test": "test"}
TEST_COLUMNS = [
    p.Label("Test", "test", {"links": [row_link("test", **_TEST)]}),
    p.Label("Project", "project", p.width(130)),
]
CAUSE_COLUMN = p.Label(
    "Cause", "cause", {**p.named_values(CAUSES), **p.COLORED_TEXT, **p.width(160)}
)


def host_column(**labels: str) -> p.Label:
    links = [
        row_link(board, host="instance", **labels) for board in ("hotspots", "memory", "health")
    ]
    return p.Label("Host", "instance", {"links": links})


def gpu_column() -> p.Label:
    return p.Label("GPU", "gpu", p.width(55))


def highest(series: str) -> str:
    """The highest in each step, so that no zoom hides a peak. A step may hold no scrape."""
    return f"(max_over_time({series}[$__interval]) or {series})"


def total(series: str, by: str = "", span: str = "$__range") -> str:
    """Adds up one of the recorded `:new` series."""
    return f"sum by ({by}) (sum_over_time({series}[{span}]))"


def peak(series: str, by: str = "") -> str:
    return f"max by ({by}) (max_over_time({series}[$__range]))"


def leaders(count: int, series: str, by: str, function: str = "max_over_time") -> str:
    """Ranks once over the whole range. A plain topk would pick anew at every step."""
    return f"topk({count}, max by ({by}) ({function}({series}[$__range] @ end())))"


def failures_by_cause(series: str) -> p.Panel:
    return p.bars(
        "Failures by cause",
        "Failed, crashed and timed-out runs by their likeliest cause. Grey ones saw no "
        "contention: look in the test itself. `ctest-exporter why TEST` gives the evidence.",
        p.Series(total(series, "cause", "$__interval"), "{{cause}}"),
        by_name={
            cause: {"displayName": text, **p.color(shade)}
            for cause, (text, shade) in CAUSES.items()
        },
        empty="No failures",
    )


def failing_tests(settings: Settings, *matchers: str) -> p.Panel:
    causes = Selector(settings, *matchers)(r.TEST_FAILURE_CAUSES)
    return p.table(
        "Tests that failed most",
        "Failed runs in this time range, by test and likeliest cause.",
        [*TEST_COLUMNS, CAUSE_COLUMN],
        p.Column(
            "Failures",
            f"topk({settings.top}, {total(causes, 'project, test, cause')})",
            style={**p.bar_cell("red"), **p.width(130)},
        ),
        empty="No failures",
    )


def involved_tests(settings: Settings, *matchers: str) -> p.Panel:
    seconds = Selector(settings, *matchers)(r.TEST_OVERSUBSCRIBED_SECONDS)
    return p.table(
        "Tests most often on an oversubscribed card",
        "Time that each test spent on a card whose demand exceeded its capacity, whether it "
        "failed or made another fail. `ctest-exporter plan` keeps such tests apart.",
        TEST_COLUMNS,
        p.Column(
            "Time involved",
            f"topk({settings.top}, {total(seconds, 'project, test')})",
            "s",
            {**p.bar_cell("orange"), **p.width(190)},
        ),
        empty="No card was oversubscribed",
    )

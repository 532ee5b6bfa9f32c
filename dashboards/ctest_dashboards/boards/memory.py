"""Who held the memory, how close did it come to the limit, and which tests are growing?"""

from ctest_dashboards.boards import panels as p
from ctest_dashboards.boards import shared as s
from ctest_dashboards.boards.board import (
    GPU,
    HOST,
    dashboard,
    gpu_variable,
    host_variable,
    series_link,
)
from ctest_dashboards.promql import Selector, duration
from ctest_dashboards.rules import recording as r
from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.metrics import catalog as m

BY_TEST = "project, test"
# More layers than this cannot be told apart by colour.
MOST_LAYERS = 8
STACKED = {
    "stacking": {"mode": "normal"},
    "fillOpacity": 75,
    "lineWidth": 0,
    "lineInterpolation": "stepBefore",
}


def build(settings: Settings) -> p.Json:
    on_host = Selector(settings, HOST)
    return dashboard(
        "memory",
        __doc__,
        "1h",
        [host_variable(settings), gpu_variable(settings)],
        (11, [(24, _card(settings))]),
        (9, [(24, _ram(settings))]),
        "Heaviest tests on this host",
        (
            9,
            [
                (12, _heaviest(settings, "GPU", on_host(m.TEST_GPU_MEMORY_PEAK_BYTES))),
                (12, _heaviest(settings, "RAM", on_host(m.TEST_MEMORY_PEAK_BYTES))),
            ],
        ),
        "Across all hosts",
        (9, [(12, _heaviest_anywhere(settings, memory)) for memory in ("GPU", "RAM")]),
        (8, [(24, _grown(settings))]),
    )


def _line(
    series: str, legend: str, shade: str, *, width: int = 2, dashed: bool = False
) -> p.Series:
    style = {
        **p.color(shade),
        "custom.stacking": {"mode": "none"},
        "custom.fillOpacity": 0,
        "custom.lineWidth": width,
        "custom.lineStyle": {"fill": "dash", "dash": [8, 6]} if dashed else {"fill": "solid"},
    }
    return p.Series(f"max({s.highest(series)})", legend, style)


def _layers(settings: Settings, held: str) -> list[p.Series]:
    """What tests held at one instant: their peaks in a step need not have coincided."""
    largest = s.leaders(min(MOST_LAYERS, settings.top), held, BY_TEST, "sum_over_time")
    # Without a zero while nothing runs, the next layer would be drawn back across the gap.
    zero = f"0 * count({Selector(settings, HOST)(m.EXPORTER_INFO)})"
    return [
        p.Series(
            f"sum by ({BY_TEST}) ({held}) and {largest}",
            "{{test}}",
            {"links": [series_link("test", project="project", test="test")]},
        ),
        p.Series(
            f"sum({held} unless on ({BY_TEST}) {largest}) or {zero}",
            "Other tests",
            p.color("#6b7482"),
        ),
    ]


def _card(settings: Settings) -> p.Panel:
    select = Selector(settings, HOST, GPU)
    return p.chart(
        "Memory on GPU $gpu",
        "Layers are what each test held at that instant. The lines keep the highest value in "
        "each step, so even the shortest spike that the agent saw shows at any zoom. Where "
        "demand crosses capacity, a test can fail although the card never looks full.",
        "bytes",
        *_layers(settings, select(m.TEST_GPU_MEMORY_BYTES)),
        p.Series(
            f"sum({select(m.GPU_MEMORY_UNATTRIBUTED_BYTES)})", "Held by no test", p.color("#3d434d")
        ),
        _line(select(m.GPU_MEMORY_DEMAND_BYTES), "Demand", "orange", width=3),
        _line(select(m.GPU_MEMORY_PEAK_BYTES), "Peak use", "text", width=1),
        _line(select(m.GPU_MEMORY_CAPACITY_BYTES), "Capacity", "red", dashed=True),
        custom=STACKED,
        legend_at_right=True,
        empty="This host has no card",
    )


def _ram(settings: Settings) -> p.Panel:
    select = Selector(settings, HOST)
    pool = 'pool="host"'
    return p.chart(
        "RAM",
        "What each test held, against the host's capacity. Demand also counts what tests are "
        "known to need and what other processes hold.",
        "bytes",
        *_layers(settings, select(m.TEST_MEMORY_BYTES)),
        _line(select(m.HOST_MEMORY_DEMAND_BYTES, pool), "Demand", "orange"),
        _line(select(m.HOST_MEMORY_CAPACITY_BYTES, pool), "Capacity", "red", dashed=True),
        custom=STACKED,
        legend_at_right=True,
    )


def _heaviest(settings: Settings, memory: str, peaks: str, where: str = "") -> p.Panel:
    return p.table(
        f"Highest {memory} peaks{where}",
        "The most that one run held in this time range"
        + (", on one card." if memory == "GPU" else "."),
        s.TEST_COLUMNS,
        p.Column(
            "Peak",
            f"topk({settings.top}, {s.peak(peaks, BY_TEST)})",
            "bytes",
            {**p.bar_cell("blue" if memory == "GPU" else "green"), **p.width(200)},
        ),
        empty="No test yet",
    )


def _heaviest_anywhere(settings: Settings, memory: str) -> p.Panel:
    return _heaviest(settings, memory, f'{r.HEAVIEST_PEAKS}{{memory="{memory}"}}', ", anywhere")


def _grown(settings: Settings) -> p.Panel:
    def latest(series: str) -> str:
        return f"max by ({BY_TEST}, memory) (last_over_time({series}[$__range]))"

    grown = f"topk({settings.top}, {latest(r.TEST_GROWTH)})"
    return p.table(
        "Tests that grew",
        "Tests that ran in this time range and needed a tenth more than the least they did in the "
        f"{duration(settings.growth_baseline)} before. "
        f"Updated every {duration(settings.summary_interval)}.",
        [*s.TEST_COLUMNS, p.Label("Memory", "memory", p.width(80))],
        p.Column("Grew by", grown, "bytes", p.bar_cell("orange")),
        p.Column("To", f"{latest(r.TEST_GROWN_NEED)} and {grown}", "bytes", p.width(100)),
        empty="No test grew",
    )

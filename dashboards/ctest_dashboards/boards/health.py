"""Are this host's cards sound, and can its agent see everything?"""

from typing import Any

from ctest_dashboards.boards import panels as p
from ctest_dashboards.boards import shared as s
from ctest_dashboards.boards.board import HOST, dashboard, host_variable, row_link
from ctest_dashboards.promql import Selector
from ctest_dashboards.rules import recording as r
from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.metrics import catalog as m

FAULT_COUNT = {**p.steps("text", (1, "red")), **p.COLORED_TEXT, "decimals": 0}


def build(settings: Settings) -> p.Json:
    select = Selector(settings, HOST)
    return dashboard(
        "health",
        __doc__,
        "1h",
        [host_variable(settings)],
        "Cards",
        (8, [(24, _cards(select))]),
        (7, [(6, panel) for panel in _readings(select)]),
        (7, [(14, _states(select)), (10, _leaks(settings, select))]),
        "Agent",
        (3, [(4, panel) for panel in _agent_figures(select)]),
        (9, [(14, _sources(select)), (10, _naming(select))]),
    )


def _cards(select: Selector) -> p.Panel:
    def column(title: str, expression: str, **options: Any) -> p.Column:
        return p.Column(title, f"max by (gpu) ({expression})", **options)

    def xids(kind: str) -> str:
        counter = select(m.GPU_XID_ERRORS_TOTAL, f'class="{kind}"')
        return f"round(increase({counter}[$__range]))"

    state = p.named_values({1: ("Up", "green"), 0: ("Down", "red")})
    remap = p.named_values({0: ("Fine", "text"), 1: ("Reset due", "orange"), 2: ("Failed", "red")})
    remapping = f"2 * {select(m.GPU_REMAP_FAILED)} > 0 or {select(m.GPU_REMAP_PENDING)}"
    uncorrected = select(m.GPU_ECC_ERRORS_TOTAL, 'kind="uncorrected"')
    return p.table(
        "Cards now",
        "Xids are counted over the time range, ECC errors since the driver loaded. An "
        "application Xid is a test's own bug. Peers are cards whose memory this one can read.",
        [
            p.Label("GPU", "gpu", {"links": [row_link("memory", gpu="gpu")], **p.width(55)}),
            p.Label("Model", "model", p.width(230)),
            p.Label("Driver", "driver_version"),
        ],
        p.Column("", f"max by (gpu, model, driver_version) ({select(m.GPU_INFO)})"),
        column("State", select(m.GPU_UP), style=state | p.COLORED_TEXT),
        column("Capacity", select(m.GPU_MEMORY_CAPACITY_BYTES), unit="bytes"),
        column("Hardware Xids", xids("hardware"), style=FAULT_COUNT),
        column("Application Xids", xids("application")),
        column("Uncorrected ECC", uncorrected, style=FAULT_COUNT),
        column("Row remapping", remapping, style=remap | p.COLORED_TEXT),
        p.Column("Peers", f"sum by (gpu) ({select(m.GPU_PEER_ACCESS)})"),
        empty="This host has no card",
        ranked=False,
    )


def _readings(select: Selector) -> list[p.Panel]:
    def per_card(title: str, description: str, unit: str, series: str, **axis: Any) -> p.Panel:
        line = p.Series(f"avg_over_time({series}[$__rate_interval])", "GPU {{gpu}}")
        return p.chart(title, description, unit, line, points=120, empty="No card", **axis)

    return [
        per_card(
            "Core utilisation",
            "Share of time that a kernel ran.",
            "percentunit",
            select(m.GPU_UTILIZATION_RATIO),
            max=1,
        ),
        per_card("Temperature", "Of the core.", "celsius", select(m.GPU_TEMPERATURE_CELSIUS)),
        per_card("Power", "Mean draw in each step.", "watt", select(m.GPU_POWER_WATTS)),
        per_card(
            "SM clock",
            "A clock that falls under load means throttling.",
            "rothz",
            select(m.GPU_CLOCK_HERTZ, 'clock="sm"'),
        ),
    ]


def _states(select: Selector) -> p.Panel:
    up = select(m.GPU_UP)
    slowed = s.highest(select(m.GPU_THROTTLED, 'reason=~".*(slowdown|thermal|power).*"'))
    return p.timeline(
        "Down or throttled",
        "Throttled means slowed by heat or power, which can make tests time out.",
        p.named_values({0: ("Fine", "#2f6b45"), 1: ("Throttled", "yellow"), 2: ("Down", "red")}),
        p.Series(
            f"2 * group by (gpu) (min_over_time({up}[$__interval]) == 0 or {up} == 0)"
            f" or max by (gpu) {slowed} or 0 * group by (gpu) ({up})",
            "GPU {{gpu}}",
        ),
        empty="No card",
    )


def _leaks(settings: Settings, select: Selector) -> p.Panel:
    by = "project, test"
    leakers = f"topk({settings.top}, {s.peak(select(m.TEST_LEAKED_MEMORY_BYTES), by)})"
    on_cards = f"topk({settings.top}, {s.peak(select(m.TEST_LEAKED_GPU_MEMORY_BYTES), by)})"
    return p.table(
        "Memory held after a test ended",
        "The most that processes which outlived their test held in this time range.",
        s.TEST_COLUMNS,
        p.Column("GPU", on_cards, "bytes", p.width(90)),
        p.Column("RAM", leakers, "bytes", p.width(90)),
        empty="No process outlived its test",
    )


def _agent_figures(select: Selector) -> list[p.Panel]:
    def losses(title: str, description: str, counter: m.Metric) -> p.Panel:
        gained = f"round(sum(increase({select(counter)}[$__range])))"
        return p.stat(title, description, gained, colors=s.RED_IF_ANY, empty="unknown")

    return [
        p.stat(
            "Version and mode",
            "With kernel events the agent sees every process. Polling can miss short ones.",
            select(m.EXPORTER_INFO),
            text="{{version}}, {{mode}}",
            empty="Down",
        ),
        p.stat(
            "Runs seen", "Runs of all tests that ended in this range.", s.total(select(r.HOST_RUNS))
        ),
        p.stat(
            "Tests with series",
            "Running and just-ended tests. --metrics.max-tests caps their number.",
            select(m.EXPORTER_TESTS_EXPORTED),
            empty="unknown",
        ),
        losses(
            "Tests dropped at the cap",
            "Their series went early, so counts by test may be short. Counts by host are not.",
            m.EXPORTER_TESTS_DROPPED_TOTAL,
        ),
        losses(
            "Event overflows",
            "Times that the kernel dropped process events.",
            m.EXPORTER_EVENT_OVERFLOWS_TOTAL,
        ),
        losses(
            "Runs not recorded",
            "Runs that history could not store, as on a full disk.",
            m.EXPORTER_UNRECORDED_RUNS_TOTAL,
        ),
    ]


def _sources(select: Selector) -> p.Panel:
    def lowest(series: str) -> str:
        return f"min_over_time({series}[$__interval]) or {series}"

    return p.timeline(
        "Sources of data",
        "`ctest-exporter doctor` says why one is off. Some are by choice: gpu on a host with no "
        "card, process_events when polling.",
        p.named_values({1: ("Working", "#2f6b45"), 0: ("Off", "orange")}),
        p.Series(lowest(select(r.AGENT_UP)), "scrape"),
        p.Series(lowest(select(m.EXPORTER_SOURCE_UP)), "{{source}}"),
    )


def _naming(select: Selector) -> p.Panel:
    ways = {
        "live": ("While running", "green"),
        "late": ("Afterwards, from the log", "blue"),
        "corrected": ("Corrected by the log", "red"),
    }
    return p.chart(
        "How runs got their names",
        "Runs a minute. Very short tests are normally named afterwards. A correction means that "
        "live figures stood under the wrong name.",
        "none",
        p.Series(f"60 * rate({select(m.EXPORTER_NAMED_RUNS_TOTAL)}[$__rate_interval])", "{{how}}"),
        custom={"stacking": {"mode": "normal"}, "fillOpacity": 60, "lineWidth": 0},
        by_name={
            how: {"displayName": text, **p.color(shade)} for how, (text, shade) in ways.items()
        },
        points=120,
    )

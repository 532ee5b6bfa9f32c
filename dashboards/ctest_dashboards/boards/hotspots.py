"""When did this host's tests fight over a card or the CPUs, and which tests were they?"""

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
from ctest_dashboards.promql import Selector
from ctest_dashboards.rules import recording as r
from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.metrics import catalog as m

# States that share a timeline with ratios, which are never negative.
CARD_DOWN, FAILED_BY_CONTENTION, FAILED_OTHERWISE = -3, -2, -1


def build(settings: Settings) -> p.Json:
    causes = Selector(settings, HOST)(r.HOST_FAILURE_CAUSES)
    return dashboard(
        "hotspots",
        __doc__,
        "1h",
        [host_variable(settings), gpu_variable(settings)],
        (9, [(24, _cards(settings))]),
        (11, [(24, _tests_on_card(settings))]),
        (7, [(12, s.failures_by_cause(causes)), (12, _pressure(settings))]),
        (9, [(12, s.failing_tests(settings, HOST)), (12, s.involved_tests(settings, HOST))]),
        (8, [(24, _waiting_tests(settings))]),
    )


def _cards(settings: Settings) -> p.Panel:
    select = Selector(settings, HOST)

    def ratio(demand: m.Metric, capacity: m.Metric) -> str:
        return f"{s.highest(select(demand))} / {s.highest(select(capacity))}"

    def failed(state: int, *matchers: str) -> str:
        causes = select(r.HOST_FAILURE_CAUSES, *matchers)
        return f"{state} * group(sum_over_time({causes}[$__interval]))"

    cards = ratio(m.GPU_MEMORY_DEMAND_BYTES, m.GPU_MEMORY_CAPACITY_BYTES)
    blamed = failed(FAILED_BY_CONTENTION, 'cause!="none"')
    return p.timeline(
        "Demand over capacity, and failures",
        "Red means that the tests together needed more memory than there is. Each step shows its "
        "worst moment, which lingers for the agent's peak window. Click a card to see its tests.",
        p.named_ranges(
            *s.DEMAND_BANDS,
            (CARD_DOWN, CARD_DOWN, "Card down", "purple"),
            (FAILED_BY_CONTENTION, FAILED_BY_CONTENTION, "Failed, cause found", "#ff73d0"),
            (FAILED_OTHERWISE, FAILED_OTHERWISE, "Failed, no contention seen", "#8e8e99"),
        ),
        p.Series(
            f"{cards} or {CARD_DOWN} + {r.card_down(settings, HOST)}",
            "GPU {{gpu}}",
            {"links": [series_link(board, gpu="gpu") for board in ("hotspots", "memory")]},
        ),
        p.Series(ratio(m.HOST_MEMORY_DEMAND_BYTES, m.HOST_MEMORY_CAPACITY_BYTES), "RAM ({{pool}})"),
        p.Series(f"{blamed} or {failed(FAILED_OTHERWISE)}", "Failures"),
    )


def _tests_on_card(settings: Settings) -> p.Panel:
    on_host, on_card = Selector(settings, HOST), Selector(settings, HOST, GPU)
    by = "project, test"
    overrun, peak = on_card(r.TEST_OVERSUBSCRIBED_SECONDS), on_card(m.TEST_GPU_MEMORY_PEAK_BYTES)
    failed = s.total(on_host(r.TEST_RUNS, s.FAILED), by, "$__interval")
    states = [
        f"3 * group by ({by}) ({s.highest(peak)} and on ({by}) {failed})",
        f"2 * group by ({by}) (sum_over_time({overrun}[$__interval]))",
        f"group by ({by}) ({s.highest(on_card(m.TEST_GPU_MEMORY_BYTES))} > 0)",
    ]
    # Any time on the oversubscribed card outranks any size.
    involved = s.leaders(settings.top, overrun, by, "sum_over_time")
    shown = f"topk({settings.top}, 1e15 * {involved} or {s.leaders(settings.top, peak, by)})"
    return p.timeline(
        "Tests that overlapped on GPU $gpu",
        f"Bars above one another ran together. Shows {settings.top} tests: those longest on the "
        "card while it was oversubscribed, then the largest. Zoom in to see the rest.",
        p.named_values(
            {
                1: ("On the card", "#4a90c2"),
                2: ("On it while oversubscribed", "orange"),
                3: ("Failed", "dark-red"),
            }
        ),
        p.Series(f"({' or '.join(states)}) and {shown}", "{{test}}"),
        links=[series_link("test", project="project", test="test")],
        empty="No test used this card",
    )


def _pressure(settings: Settings) -> p.Panel:
    stalled = Selector(settings, HOST)(m.HOST_PRESSURE_SECONDS_TOTAL)
    resources = {"cpu": ("CPU", "yellow"), "memory": ("RAM", "orange"), "io": ("Disk", "blue")}
    return p.chart(
        "Time spent waiting for a CPU, RAM or disk",
        "Share of time that some task on the host was stalled. CPU waits cause timeouts.",
        "percentunit",
        p.Series(f"clamp_max(rate({stalled}[$__rate_interval]), 1)", "{{resource}}"),
        custom={"fillOpacity": 15, "axisSoftMax": 0.1},
        by_name={
            name: {"displayName": text, **p.color(shade)}
            for name, (text, shade) in resources.items()
        },
        empty="This kernel reports no pressure",
    )


def _waiting_tests(settings: Settings) -> p.Panel:
    select = Selector(settings, HOST)
    by = "project, test"
    longest = f"topk({settings.top}, {s.total(select(r.TEST_CPU_WAIT_SECONDS), by)})"
    runs = s.total(select(r.TEST_RUNS), by)
    timeouts = s.total(select(r.TEST_RUNS, 'outcome="timeout"'), by)
    return p.table(
        "Tests that waited longest for a CPU",
        "Time that a test's threads were ready to run but had no CPU, added over its threads. "
        "If these tests time out, lower -j or set their PROCESSORS property.",
        s.TEST_COLUMNS,
        p.Column("Waited", longest, "s", p.bar_cell("yellow")),
        p.Column("Runs", f"{runs} and {longest}", style=p.width(100)),
        p.Column(
            "Timeouts",
            f"({timeouts} or 0 * {runs}) and {longest}",
            style={**p.steps("text", (1, "red")), **p.COLORED_TEXT, **p.width(100)},
        ),
        empty="No test waited as long as a second",
    )

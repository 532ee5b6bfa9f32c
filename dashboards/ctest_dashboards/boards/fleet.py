"""Which hosts and cards are in trouble now, and which were this week?"""

from ctest_dashboards.boards import panels as p
from ctest_dashboards.boards import shared as s
from ctest_dashboards.boards.board import dashboard, row_link, series_link
from ctest_dashboards.promql import Selector, duration
from ctest_dashboards.rules import alerts
from ctest_dashboards.rules import recording as r
from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.metrics import catalog as m

CARD = "instance, gpu"


def build(settings: Settings) -> p.Json:
    return dashboard(
        "fleet",
        __doc__,
        "7d",
        [],
        "Now",
        (3, [(4, panel) for panel in _figures(settings)]),
        (6, [(24, _trouble_now(settings))]),
        "Over the time range",
        (11, [(24, _worst_cards(settings))]),
        (9, [(8, _cards(settings)), (9, _hosts(settings)), (7, _faults(settings))]),
        (7, [(24, s.failures_by_cause(r.HOST_FAILURE_CAUSES))]),
        (9, [(13, s.failing_tests(settings)), (11, s.involved_tests(settings))]),
    )


def _figures(settings: Settings) -> list[p.Panel]:
    select = Selector(settings)

    def overrun(demand: m.Metric, capacity: m.Metric) -> str:
        return f"({select(demand)} > bool {select(capacity)})"

    ram = overrun(m.HOST_MEMORY_DEMAND_BYTES, m.HOST_MEMORY_CAPACITY_BYTES)
    return [
        p.stat(
            "Cards oversubscribed",
            "Cards whose tests needed more memory than there is, within the agent's peak window.",
            f"sum{overrun(m.GPU_MEMORY_DEMAND_BYTES, m.GPU_MEMORY_CAPACITY_BYTES)}",
            colors=s.RED_IF_ANY,
        ),
        p.stat(
            "Hosts short of RAM",
            "Hosts whose tests needed more RAM than the host or their container has.",
            f"sum(max by (instance) {ram})",
            colors=s.RED_IF_ANY,
        ),
        p.stat(
            "Cards down",
            "Cards that do not answer, except those that an administrator released.",
            f"count{r.card_down(settings)} or vector(0)",
            colors=s.RED_IF_ANY,
        ),
        p.stat(
            "Agents down",
            "Agents that Prometheus cannot scrape.",
            f"sum(1 - {r.AGENT_UP})",
            colors=s.RED_IF_ANY,
            empty="unknown",
        ),
        p.stat("Agents up", "Hosts that report.", f"count({select(m.EXPORTER_INFO)})"),
        p.stat("Suites running", "ctest processes on all hosts.", f"sum({select(m.RUNNERS)})"),
    ]


def _trouble_now(settings: Settings) -> p.Panel:
    names = "|".join(rule["alert"] for rule in alerts.groups(settings)[0]["rules"])
    firing = f'ALERTS{{alertstate="firing", alertname=~"{names}"}}'
    severities = {"critical": "red", "warning": "orange", "info": "blue"}
    severity = p.named_values({name: (name, shade) for name, shade in severities.items()})
    ranked = " or ".join(
        f'{rank} * {firing[:-1]}, severity="{name}"}}'
        for rank, name in enumerate(reversed(severities), 1)
    )
    return p.table(
        "Alerts firing",
        "The gravest first. Click a host to see what is happening on it.",
        [
            p.Label("Severity", "severity", {**severity, **p.COLORED_TEXT, **p.width(100)}),
            p.Label("Alert", "alertname"),
            s.host_column(gpu="gpu"),
            s.gpu_column(),
            p.Label("Test", "test", {"links": [row_link("test", project="project", test="test")]}),
            p.Label("Project", "project"),
        ],
        p.Column("", f"topk(100, {ranked})"),
        empty="Nothing is in trouble",
    )


def _worst_cards(settings: Settings) -> p.Panel:
    interval = duration(settings.summary_interval)
    worst = (
        f"max_over_time({r.GPU_DEMAND_RATIO}[$__interval])"
        f" and on ({CARD}) {s.leaders(settings.top, r.GPU_DEMAND_RATIO, CARD)}"
    )
    return p.timeline(
        "Demand over capacity on the worst cards",
        f"The {settings.top} cards whose demand rose highest. Each step shows its worst moment. "
        "Demand counts what tests are known to need, so it can exceed what they managed to take.",
        p.named_ranges(*s.DEMAND_BANDS),
        # Series come sorted by their first label. `card` makes that host by host.
        p.Series(f'label_join({worst}, "card", " GPU ", "instance", "gpu")', "{{card}}"),
        links=[series_link("hotspots", host="instance", gpu="gpu")],
        shortest_step=interval,
        empty=f"No card yet. This panel gains a point every {interval}.",
    )


def _cards(settings: Settings) -> p.Panel:
    worst = f"topk({settings.top}, {s.total(r.GPU_OVERSUBSCRIBED_SECONDS, CARD)})"
    return p.table(
        "Cards that were oversubscribed",
        "For how long demand exceeded capacity, and its highest as a share of capacity.",
        [s.host_column(gpu="gpu"), s.gpu_column()],
        p.Column("For", worst, "s", {**p.bar_cell("red"), **p.width(160)}),
        p.Column(
            "Top demand",
            f"{s.peak(r.GPU_DEMAND_RATIO, CARD)} and {worst}",
            "percentunit",
            s.SHARE_OF_CAPACITY,
        ),
        empty="None",
    )


def _hosts(settings: Settings) -> p.Panel:
    blamed = s.total(f'{r.HOST_FAILURE_CAUSES}{{cause!="none"}}', "instance")
    failures = s.total(f"{r.HOST_RUNS}{{{s.FAILED}}}", "instance")
    worst = f"topk({settings.top}, {blamed} or 0 * {failures})"
    pressure = f"max by (instance) (avg_over_time({r.HOST_CPU_PRESSURE_RATIO}[$__range]))"
    return p.table(
        "Hosts where tests failed",
        "Ranked by failures that contention or a card's fault explains. RAM is the highest "
        "demand over capacity; CPU wait is the mean share of time that some task waited for one.",
        [s.host_column()],
        p.Column("By contention", worst, style={**p.bar_cell("red"), **p.width(130)}),
        p.Column("In all", f"{failures} and {worst}", style=p.width(70)),
        p.Column(
            "RAM",
            f"{s.peak(r.HOST_DEMAND_RATIO, 'instance')} and {worst}",
            "percentunit",
            {**s.SHARE_OF_CAPACITY, **p.width(70)},
        ),
        p.Column(
            "CPU wait", f"{pressure} and {worst}", "percentunit", {"decimals": 0, **p.width(90)}
        ),
        empty="None",
    )


def _faults(settings: Settings) -> p.Panel:
    xids = Selector(settings)(m.GPU_XID_LAST_TIMESTAMP_SECONDS, 'class="hardware"')
    return p.table(
        "Cards with faults",
        "For about how long a card did not answer, and when it last raised a hardware Xid.",
        [s.host_column(gpu="gpu"), s.gpu_column()],
        p.Column(
            "Down",
            f"topk({settings.top}, {settings.summary_interval:g} * {s.total(r.GPU_DOWN, CARD)})",
            "s",
            p.width(85),
        ),
        p.Column(
            "Hardware Xid",
            f"1000 * topk({settings.top}, {s.peak(xids, CARD)} > time() - $__range_s)",
            "dateTimeFromNow",
            p.width(120),
        ),
        empty="None",
    )

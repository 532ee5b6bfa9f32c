"""Alert rules. Each has a section in docs/alerts.md."""

from typing import Any, Literal

from ctest_dashboards.promql import Selector, duration, labelled, quoted
from ctest_dashboards.rules import recording as r
from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.metrics import catalog as m

HOST = "{{ $labels.instance }}"
CARD = f"GPU {{{{ $labels.gpu }}}} on {HOST}"
TEST = "{{ $labels.test }} ({{ $labels.project }})"
BYTES = "{{ $value | humanize1024 }}B"
MOST_TESTS_NAMED = 32


def groups(settings: Settings) -> list[dict[str, Any]]:
    # No interval: an alert comes as soon as Prometheus's own evaluation allows.
    rules = [*_contention(settings), *_tests(settings), *_cards(settings), *_agents(settings)]
    return [{"name": "ctest-exporter-alerts", "rules": rules}]


def _alert(
    settings: Settings,
    name: str,
    severity: Literal["critical", "warning", "info"],
    expression: str,
    *,
    lasting: float = 0,
    summary: str,
    description: str,
) -> r.Rule:
    return {
        "alert": name,
        "expr": expression,
        **({"for": duration(lasting)} if lasting else {}),
        "labels": {"severity": severity},
        "annotations": {
            "summary": summary,
            "description": description,
            "runbook_url": f"{settings.runbook_url}#{name.lower()}",
        },
    }


def _lookup(metric: m.Metric | str, *labels: str, within: str = "%s") -> str:
    """A template's query for the series that have the alert's values of these labels."""
    selector = f"{metric}{{{','.join(f'{label}=%q' for label in labels)}}}"
    values = " ".join(f"$labels.{label}" for label in labels)
    return f"query (printf {quoted(within % selector)} {values})"


def _amount(lookup: str) -> str:
    return "{{ with " + lookup + " }}{{ . | first | value | humanize1024 }}B{{ end }}"


def _overrun(capacity: m.Metric, parts: m.Metric, place: str) -> str:
    labels = ("job", "instance", place)
    tests = _lookup(parts, *labels, within=f"sort_desc(topk({MOST_TESTS_NAMED}, %s))")
    return (
        f"Demand reached {BYTES} against a capacity of {_amount(_lookup(capacity, *labels))}. "
        "Tests: {{ range $i, $part := " + tests + " }}{{ if $i }}, {{ end }}"
        "{{ $part.Labels.test }} ({{ $part.Value | humanize1024 }}B){{ else }}none{{ end }}."
    )


def _contention(settings: Settings) -> list[r.Rule]:
    select = Selector(settings)
    capacity = select(m.GPU_MEMORY_CAPACITY_BYTES)
    unattributed = _lookup(m.GPU_MEMORY_UNATTRIBUTED_BYTES, "job", "instance", "gpu")
    return [
        _alert(
            settings,
            "GpuMemoryOversubscribed",
            "warning",
            f"{select(m.GPU_MEMORY_DEMAND_BYTES)} > {capacity}",
            summary=f"Tests need more memory than {CARD} has",
            description=_overrun(
                m.GPU_MEMORY_CAPACITY_BYTES, m.GPU_OVERSUBSCRIBED_TEST_DEMAND_BYTES, "gpu"
            ),
        ),
        _alert(
            settings,
            "GpuMemoryNearlyFull",
            "info",
            f"{select(m.GPU_MEMORY_USED_BYTES)} / {capacity} > {settings.nearly_full}",
            lasting=settings.nearly_full_for,
            summary=f"{CARD} is nearly full",
            description="{{ $value | humanizePercentage }} of its memory is in use. "
            f"{_amount(unattributed)} is held by no running test.",
        ),
        _alert(
            settings,
            "HostMemoryOversubscribed",
            "warning",
            f"{select(m.HOST_MEMORY_DEMAND_BYTES)} > {select(m.HOST_MEMORY_CAPACITY_BYTES)}",
            summary='Tests need more RAM than {{ if ne $labels.pool "host" }}'
            f"{{{{ $labels.pool }}}} on {{{{ end }}}}{HOST} has",
            description=_overrun(
                m.HOST_MEMORY_CAPACITY_BYTES, m.HOST_OVERSUBSCRIBED_TEST_DEMAND_BYTES, "pool"
            ),
        ),
    ]


def _tests(settings: Settings) -> list[r.Rule]:
    select = Selector(settings)
    need = f"max_over_time({r.TEST_NEED}[{r.GROWTH_IS_NEWS_FOR}])"
    recent = f"[{duration(2 * settings.summary_interval)}]"
    baseline = f"last_over_time({r.TEST_NEED_BASELINE}{recent})"
    earlier = _lookup(
        r.TEST_NEED_BASELINE, "project", "test", "memory", within=f"last_over_time(%s{recent})"
    )
    return [
        _alert(
            settings,
            "MemoryHeldByFinishedTest",
            "warning",
            f"{select(m.TEST_LEAKED_GPU_MEMORY_BYTES)} > {settings.leaked_gpu_memory:.0f}"
            f" or {select(m.TEST_LEAKED_MEMORY_BYTES)} > {settings.leaked_ram:.0f}",
            lasting=settings.leaked_for,
            summary=f"A finished test still holds memory on {HOST}",
            description=f"Processes that outlived {TEST} hold {BYTES} "
            "{{ with $labels.gpu }}on GPU {{ . }}{{ else }}of RAM{{ end }}.",
        ),
        _alert(
            settings,
            "TestMemoryPeakGrown",
            "info",
            f"{need} > {1 + settings.growth:g} * {baseline}"
            f" and {need} - {baseline} > {settings.growth_floor:.0f}",
            summary=f"{TEST} needs more memory than it did",
            description=f"Its passing runs now peak at {BYTES} ({{{{ $labels.memory }}}}), against "
            f"at most {_amount(earlier)} in the {duration(settings.growth_baseline)} before.",
        ),
    ]


def _cards(settings: Settings) -> list[r.Rule]:
    # Not the counter: this names the code, and sees an Xid that came before the first scrape.
    last_xid = Selector(settings)(m.GPU_XID_LAST_TIMESTAMP_SECONDS, 'class="hardware"')
    return [
        _alert(
            settings,
            "GpuHardwareXid",
            "critical",
            f"time() - last_over_time({last_xid}[15m]) < 15 * 60",
            summary=f"{CARD} reported a hardware fault",
            description="The driver raised Xid {{ $labels.xid }}. "
            "Results of tests on this card are in doubt.",
        ),
        _alert(
            settings,
            "GpuDown",
            "critical",
            r.card_down(settings),
            lasting=settings.gpu_down_for,
            summary=f"{CARD} does not answer",
            description="The card is lost or its driver hangs. Tests that use it will fail.",
        ),
    ]


def _agents(settings: Settings) -> list[r.Rule]:
    last_sample = Selector(settings)(m.EXPORTER_LAST_SAMPLE_TIMESTAMP_SECONDS)
    return [
        _alert(
            settings,
            "CtestAgentDown",
            "warning",
            f"{r.AGENT_UP} == 0",
            lasting=settings.agent_down_for,
            summary=f"The agent on {HOST} cannot be scraped",
            description="No other alert can fire for this host until it is back.",
        ),
        _alert(
            settings,
            "CtestAgentStalled",
            "warning",
            f"{last_sample} == {last_sample} offset 2m",
            lasting=settings.agent_down_for,
            summary=f"The agent on {HOST} has stopped sampling",
            description="It answers scrapes, but its figures no longer change.",
        ),
        _alert(
            settings,
            "CtestAttributionDegraded",
            "warning",
            attribution_degraded(settings),
            lasting=settings.degraded_for,
            summary=f"The agent on {HOST} cannot tell what every test uses",
            description="Reason: {{ $labels.reason }}. "
            "Run `ctest-exporter doctor` on the host for the remedy.",
        ),
    ]


def attribution_degraded(settings: Settings) -> str:
    """One series for each host and `reason`."""
    select = Selector(settings)

    def source(matcher: str) -> str:
        return select(m.EXPORTER_SOURCE_UP, f"source{matcher}")

    def named(*matchers: str) -> str:
        runs = select(m.EXPORTER_NAMED_RUNS_TOTAL, *matchers)
        return f"sum without (how) (increase({runs}[30m]))"

    blind = source('=~"process_access|test_files"')
    gpu_pids, gpu = source('="gpu_pids"'), source('="gpu"')
    down = f"{blind} == 0 or ({gpu_pids} == 0 and ignoring (source) {gpu} == 1)"
    overflows = f"increase({select(m.EXPORTER_EVENT_OVERFLOWS_TOTAL)}[15m]) > 0"
    corrected = named('how="corrected"')
    # On a quiet host, one or two corrections are a large share and mean little.
    often_corrected = f"{corrected} > {settings.corrected_share} * {named()} and {corrected} >= 3"
    return " or ".join(
        [
            f'label_replace({down}, "reason", "$1", "source", "(.*)")',
            labelled(overflows, "reason", "event_overflow"),
            labelled(often_corrected, "reason", "corrected_names"),
        ]
    )

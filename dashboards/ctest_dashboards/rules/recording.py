"""Recording rules: exact counts, and summaries that keep a week of a fleet quick to read."""

from typing import Any

from ctest_dashboards.promql import Selector, duration, labelled, quoted
from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.metrics import catalog as m

Rule = dict[str, Any]

# What a counter gained since the previous evaluation, absent if nothing. Read with sum_over_time.
TEST_RUNS = "instance_test:ctest_runs:new"
TEST_FAILURE_CAUSES = "instance_test:ctest_failure_causes:new"
TEST_OVERSUBSCRIBED_SECONDS = "instance_test:ctest_gpu_oversubscribed_seconds:new"
TEST_CPU_WAIT_SECONDS = "instance_test:ctest_cpu_wait_seconds:new"
HOST_RUNS = "instance:ctest_runs:new"
HOST_FAILURE_CAUSES = "instance:ctest_failure_causes:new"
GPU_OVERSUBSCRIBED_SECONDS = "instance_gpu:ctest_gpu_oversubscribed_seconds:new"

AGENT_UP = "instance:ctest_agent:up"

# One sample each summary interval. Those by test span the fleet and have a `memory` label.
GPU_DEMAND_RATIO = "instance_gpu:ctest_gpu_memory_demand_ratio:max"
HOST_DEMAND_RATIO = "instance:ctest_host_memory_demand_ratio:max"
HOST_CPU_PRESSURE_RATIO = "instance:ctest_host_cpu_pressure_ratio:avg"
GPU_DOWN = "instance_gpu:ctest_gpu_down:max"
HEAVIEST_PEAKS = "test:ctest_memory_peak_bytes:top"
TEST_NEED = "test:ctest_memory_need_bytes:max"
TEST_NEED_BASELINE = "test:ctest_memory_need_bytes:baseline"
# Only for tests that need a tenth more than the least they did: by how much, and what they need.
TEST_GROWTH = "test:ctest_memory_need_bytes:growth"
TEST_GROWN_NEED = "test:ctest_memory_need_bytes:grown"

# A need becomes part of the baseline after this long, which is also how long its alert lasts.
GROWTH_IS_NEWS_FOR = "1h"


def groups(settings: Settings) -> list[dict[str, Any]]:
    return [
        {"name": "ctest-exporter-counts", "rules": _counts(settings)},
        {
            "name": "ctest-exporter-summaries",
            "interval": duration(settings.summary_interval),
            "rules": _summaries(settings),
        },
    ]


def _record(name: str, expression: str) -> Rule:
    return {"record": name, "expr": expression}


def _counts(settings: Settings) -> list[Rule]:
    select = Selector(settings)
    oversubscribed = select(m.TEST_GPU_OVERSUBSCRIBED_SECONDS_TOTAL)
    cpu_wait = select(m.TEST_CPU_WAIT_SECONDS_TOTAL)
    return [
        *_test_gain(settings, TEST_RUNS, select(m.TEST_RUNS_TOTAL), "outcome"),
        *_test_gain(settings, TEST_FAILURE_CAUSES, select(m.TEST_FAILURE_CAUSES_TOTAL), "cause"),
        *_test_gain(
            settings, TEST_OVERSUBSCRIBED_SECONDS, f"ceil(10 * ({oversubscribed} > 0))", "gpu", 10
        ),
        *_test_gain(settings, TEST_CPU_WAIT_SECONDS, f"floor({cpu_wait} >= 1)"),
        *_host_gain(settings, HOST_RUNS, m.RUNS_TOTAL),
        *_host_gain(settings, HOST_FAILURE_CAUSES, m.FAILURE_CAUSES_TOTAL),
        *_host_gain(settings, GPU_OVERSUBSCRIBED_SECONDS, m.GPU_OVERSUBSCRIBED_SECONDS_TOTAL),
        _agent_up(settings),
    ]


def _copy_and_previous(settings: Settings, name: str) -> tuple[str, str]:
    """A gain is taken between two recorded copies of a counter, never from the counter itself:
    a scrape that lands between two rules would be copied without having been counted."""
    copy = name.replace(":new", ":seen")
    return copy, f"last_over_time({copy}[{duration(settings.longest_outage)}] offset 1ms)"


def _test_gain(
    settings: Settings, name: str, count: str, own_label: str = "", per_unit: int = 1
) -> list[Rule]:
    """The copy holds the count in its last six digits and the series' start time before them,
    so two copies differ by more than the count exactly when the series was reborn between."""
    start = Selector(settings)(m.TEST_SERIES_START_TIMESTAMP_SECONDS)
    copy, previous = _copy_and_previous(settings, name)
    gain = f"(abs({copy} - {previous}) <= {copy} % 1e6 or {copy} % 1e6)"
    return [
        _record(copy, f"{count} + ignoring ({own_label}) group_left () (floor({start}) * 1e6)"),
        _record(name, f"{gain} > 0" if per_unit == 1 else f"{gain} / {per_unit} > 0"),
    ]


def _host_gain(settings: Settings, name: str, counter: m.Metric) -> list[Rule]:
    """If one series of the counter fell, the agent restarted, and all began again from zero."""
    copy, previous = _copy_and_previous(settings, name)
    restarted = f"ignoring ({', '.join(counter.labels)}) ({copy} < {previous})"
    return [
        _record(copy, Selector(settings)(counter)),
        _record(name, f"(({copy} and {restarted}) or ({copy} - {previous})) > 0"),
    ]


def _agent_up(settings: Settings) -> Rule:
    """`up` of each target that has ever been an agent, for as long as it stays a target."""
    select = Selector(settings)
    known = f"{select(m.EXPORTER_INFO)} or last_over_time({AGENT_UP}[1h])"
    in_our_job = select("up", f"job={quoted(settings.job)}")
    return _record(AGENT_UP, f"({select('up')} and on (job, instance) ({known})) or {in_our_job}")


def card_down(settings: Settings, *matchers: str) -> str:
    select = Selector(settings, *matchers)
    released = select(m.EXPORTER_GPUS_RELEASED)
    return f"({select(m.GPU_UP)} == 0 unless ignoring (gpu) {released} == 1)"


def _summaries(settings: Settings) -> list[Rule]:
    select = Selector(settings)
    interval = settings.summary_interval
    # Windows overlap a little, so that a scrape still under way is in the next one.
    window = duration(interval * 1.2)

    def highest(metric: m.Metric) -> str:
        return f"max_over_time({select(metric)}[{window}])"

    def by_test(gpu: m.Metric, ram: m.Metric) -> str:
        return " or ".join(
            labelled(f"max by (project, test) ({highest(metric)})", "memory", memory)
            for memory, metric in [("GPU", gpu), ("RAM", ram)]
        )

    peaks = by_test(m.TEST_GPU_MEMORY_PEAK_BYTES, m.TEST_MEMORY_PEAK_BYTES)
    past_needs = f"{TEST_NEED}[{duration(settings.growth_baseline)}]"
    cpu_pressure = select(m.HOST_PRESSURE_SECONDS_TOTAL, 'resource="cpu"')
    return [
        _record(
            GPU_DEMAND_RATIO,
            f"{highest(m.GPU_MEMORY_DEMAND_BYTES)} / {highest(m.GPU_MEMORY_CAPACITY_BYTES)}",
        ),
        _record(
            HOST_DEMAND_RATIO,
            f"max without (pool) ({highest(m.HOST_MEMORY_DEMAND_BYTES)}"
            f" / {highest(m.HOST_MEMORY_CAPACITY_BYTES)})",
        ),
        _record(HOST_CPU_PRESSURE_RATIO, f"clamp_max(rate({cpu_pressure}[{window}]), 1)"),
        _record(
            GPU_DOWN,
            f"1 - min_over_time({select(m.GPU_UP)}[{window}]) > 0"
            f" unless ignoring (gpu) {highest(m.EXPORTER_GPUS_RELEASED)} == 1",
        ),
        # The heaviest over any range were among the heaviest in the interval of their peak.
        _record(HEAVIEST_PEAKS, f"topk by (memory) ({settings.top}, {peaks})"),
        _record(TEST_NEED, by_test(m.TEST_GPU_MEMORY_NEED_BYTES, m.TEST_MEMORY_NEED_BYTES)),
        _record(TEST_NEED_BASELINE, f"max_over_time({past_needs} offset {GROWTH_IS_NEWS_FOR})"),
        _record(TEST_GROWTH, f"{TEST_NEED} - min_over_time({past_needs}) > {TEST_NEED} / 11"),
        _record(TEST_GROWN_NEED, f"{TEST_NEED} and {TEST_GROWTH}"),
    ]

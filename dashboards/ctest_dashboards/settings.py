"""Everything that can be tuned in the dashboards and rules."""

from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["matchers", "text", "share", "growth", "size", "duration", "count"]
MINUTE, HOUR, DAY = 60, 3600, 86400
MIB, GIB = 2**20, 2**30


def _setting(default: Any, kind: Kind, meaning: str) -> Any:
    return field(default=default, metadata={"kind": kind, "help": meaning})


@dataclass(frozen=True)
class Settings:
    """Sizes are bytes and durations are seconds. Each field is also a flag of `generate`."""

    selector: str = _setting(
        "", "matchers", 'Label matchers added wherever a metric is read, such as site="lab".'
    )
    job: str = _setting(
        "ctest-exporter",
        "text",
        "A scrape job whose targets count as agents even if they never answered. "
        "Agents in other jobs are known once they have.",
    )
    runbook_url: str = _setting("docs/alerts.md", "text", "Where your copy of the runbook is.")

    nearly_full: float = _setting(0.95, "share", "Share of a card's memory that is nearly full.")
    nearly_full_for: float = _setting(10 * MINUTE, "duration", "How long it may stay so.")
    leaked_gpu_memory: float = _setting(
        128 * MIB, "size", "GPU memory that a finished test may leave held on a card."
    )
    leaked_ram: float = _setting(GIB, "size", "RAM that a finished test may leave held.")
    leaked_for: float = _setting(5 * MINUTE, "duration", "How long more than that may be held.")
    growth: float = _setting(
        0.25, "growth", "Growth of a test's need that raises an alert; 0.25 is a quarter more."
    )
    growth_floor: float = _setting(512 * MIB, "size", "Growth below this raises none.")
    growth_baseline: float = _setting(7 * DAY, "duration", "How far back growth is judged.")
    gpu_down_for: float = _setting(MINUTE, "duration", "How long a card may be silent.")
    agent_down_for: float = _setting(5 * MINUTE, "duration", "How long an agent may be silent.")
    corrected_share: float = _setting(
        0.05, "share", "Share of runs whose name ctest's log may have to correct."
    )
    degraded_for: float = _setting(10 * MINUTE, "duration", "How long attribution may be degraded.")

    summary_interval: float = _setting(
        5 * MINUTE, "duration", "Resolution of the recorded series behind fleet-wide panels."
    )
    longest_outage: float = _setting(
        15 * MINUTE, "duration", "Longest gap in scrapes or rules across which counts stay exact."
    )
    top: int = _setting(15, "count", "Rows or lines in a ranked panel.")

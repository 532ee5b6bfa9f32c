"""Small pieces of PromQL."""

import json

from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.metrics.catalog import Metric

_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def duration(seconds: float) -> str:
    milliseconds = max(1, round(seconds * 1000))
    unit = next(unit for unit, size in _UNITS.items() if milliseconds % size == 0)
    return f"{milliseconds // _UNITS[unit]}{unit}"


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def labelled(expression: str, label: str, value: str) -> str:
    return f'label_replace({expression}, "{label}", {quoted(value)}, "", "")'


class Selector:
    """Writes series selectors that share some matchers.

    The user's selector applies to the agent's metrics only. A recorded series is made from what
    it selected, and may have lost the labels that it names.
    """

    def __init__(self, settings: Settings, *matchers: str) -> None:
        self._users = settings.selector
        self._shared = matchers

    def __call__(self, metric: Metric | str, *matchers: str) -> str:
        users = "" if ":" in str(metric) else self._users
        inside = ", ".join(filter(None, [users, *self._shared, *matchers]))
        return f"{metric}{{{inside}}}" if inside else str(metric)

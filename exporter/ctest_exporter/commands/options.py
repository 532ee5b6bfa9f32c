"""Options that several verbs share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


def setting(flag: str, name: str, **attributes: Any) -> Callable[[Decorated], Decorated]:
    """An option that the environment can also give: --a.b-c is CTEST_EXPORTER_A_B_C."""
    variable = "CTEST_EXPORTER_" + re.sub(r"\W", "_", flag.removeprefix("--")).upper()
    return click.option(flag, name, envvar=variable, show_envvar=True, **attributes)


class Quantity(click.ParamType[float]):
    """A number with an optional unit."""

    def __init__(self, name: str, units: dict[str, float], example: str) -> None:
        self.name = name
        self._units = units
        self._example = example

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]*)", str(value).strip().lower())
        if not found or found[2] not in self._units or not float(found[1]):
            self.fail(f"{value!r} is not a {self.name} above zero, such as {self._example}")
        return float(found[1]) * self._units[found[2]]


DURATION = Quantity(
    "duration",
    {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800},
    "10ms, 90s, 2h or 30d",
)
SIZE = Quantity(
    "size",
    {"": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30, "kb": 1e3, "mb": 1e6, "gb": 1e9},
    "512MiB or 2GiB",
)

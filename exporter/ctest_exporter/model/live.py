"""The present moment, as the page shows it."""

from msgspec import Struct

from ctest_exporter.model.health import Health
from ctest_exporter.model.run import Run


class LiveCard(Struct, frozen=True):
    gpu: str
    model: str
    up: bool
    capacity_bytes: int | None
    used_bytes: int | None
    demand_bytes: int | None


class Live(Struct, frozen=True):
    cards: tuple[LiveCard, ...] = ()
    # Runs so far: `ended` is now, the outcome unknown, and each timeline ends on the present use.
    running: tuple[Run, ...] = ()
    unnamed: int = 0  # running tests that have no name yet
    health: tuple[Health, ...] = ()

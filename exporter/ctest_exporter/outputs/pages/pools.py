"""Sorts runs and loads by the memory that they drew on: each card's, and the host's."""

import math
import os
from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from ctest_exporter.model.live import LiveCard
from ctest_exporter.model.run import CardLoad, Run, Timeline
from ctest_exporter.outputs.pages.columns import COLUMNS
from ctest_exporter.outputs.pages.window import Window


class Use(Struct, frozen=True):
    run: Run
    peak_bytes: int | None
    timeline: Timeline


class Pool(Struct):
    gpu: str | None  # None is the host's RAM
    model: str = ""
    capacity_bytes: int | None = None
    now: LiveCard | None = None
    uses: list[Use] = []
    near_uses: list[Use] = []  # just outside the window, yet part of its loads
    # The highest figures in each column, where they are known.
    used: list[int] = field(default_factory=lambda: [0] * COLUMNS)
    demand: list[int] = field(default_factory=lambda: [0] * COLUMNS)

    @property
    def title(self) -> str:
        return "Host RAM" if self.gpu is None else f"GPU {self.gpu}"

    @property
    def oversubscribed(self) -> bool:
        return bool(self.capacity_bytes and max(self.demand) > self.capacity_bytes)

    def hold(self, load: CardLoad, until: float, window: Window) -> None:
        if load.at > window.until or until < window.since:
            return
        self.model, self.capacity_bytes = load.model, load.capacity_bytes
        scale = COLUMNS / window.seconds
        first = int((load.at - window.since) * scale) if load.at > window.since else 0
        for column in range(first, min(math.ceil((until - window.since) * scale), COLUMNS)):
            if load.used_bytes > self.used[column]:
                self.used[column] = load.used_bytes
            if load.demand_bytes > self.demand[column]:
                self.demand[column] = load.demand_bytes


def pools_of(
    runs: Iterable[Run], loads: Iterable[CardLoad], window: Window, cards: Sequence[LiveCard] = ()
) -> list[Pool]:
    """The cards in order, then the host. `loads` come oldest first, and are not kept."""
    pools = {card.gpu: Pool(card.gpu, card.model, card.capacity_bytes, card) for card in cards}
    host = Pool(None, capacity_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))

    def card(gpu: str) -> Pool:
        return pools.get(gpu) or pools.setdefault(gpu, Pool(gpu))

    latest: dict[str, CardLoad] = {}
    for load in loads:
        if load.gpu in latest:
            card(load.gpu).hold(latest[load.gpu], load.at, window)
        latest[load.gpu] = load
    for load in latest.values():
        card(load.gpu).hold(load, window.until, window)
    for run in filter(window.blurred.shows, runs):
        uses = [(card(use.gpu), Use(run, use.memory_peak_bytes, use.timeline)) for use in run.gpus]
        for pool, use in [*uses, (host, Use(run, run.memory_peak_bytes, run.memory_timeline))]:
            (pool.uses if window.shows(run) else pool.near_uses).append(use)
    order = sorted(pools, key=lambda gpu: [part.zfill(4) for part in gpu.split(":")])
    return [*(pools[gpu] for gpu in order), host]

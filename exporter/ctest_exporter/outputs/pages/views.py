"""What the templates are given, whether the agent serves it or `profile` writes it."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from ctest_exporter.model.live import LiveCard
from ctest_exporter.model.run import FAILURES, CardLoad, Overlap, Run
from ctest_exporter.outputs.pages.chart import Chart, charts_of
from ctest_exporter.outputs.pages.pools import Pool, pools_of
from ctest_exporter.outputs.pages.window import Window, around

MAX_HEAVIEST = 15


class Heavy(Struct, frozen=True):
    project: str
    test: str
    gpu_bytes: tuple[int, ...] | None  # one per card, largest first
    memory_bytes: int | None
    seconds: float | None
    run: Run | None  # one to link to


class Overview(Struct, frozen=True):
    window: Window
    ended: list[Run]
    charts: list[Chart]
    idle: list[Pool]  # cards with nothing to draw

    @property
    def failed(self) -> list[Run]:
        return [run for run in self.ended if run.outcome in FAILURES]

    @property
    def oversubscribed(self) -> int | None:
        """How many cards were, or None if no card's capacity is known."""
        pools = [*(chart.pool for chart in self.charts), *self.idle]
        cards = [pool for pool in pools if pool.gpu is not None and pool.capacity_bytes]
        return sum(card.oversubscribed for card in cards) if cards else None


class RunView(Struct, frozen=True):
    run: Run
    charts: list[Chart]
    others: list[Run]  # to link to; none started after `run` ended
    cut: bool  # whether there were more neighbours than are drawn

    def run_named(self, test: str) -> Run | None:
        """The one that a cause most likely means: a cause gives only the name."""

        def nearness(other: Run) -> tuple[float, bool]:
            return min(other.ended, self.run.ended), other.project == self.run.project

        return max((run for run in self.others if run.test == test), key=nearness, default=None)

    def run_of(self, overlap: Overlap) -> Run | None:
        def mismatch(other: Run) -> float:
            shared = min(other.ended, self.run.ended) - max(other.started, self.run.started)
            return abs(shared - overlap.seconds)

        repeats = [
            run
            for run in self.others
            if (run.project, run.test) == (overlap.project, overlap.test)
            and run.ended >= self.run.started
        ]
        return min(repeats, key=mismatch, default=None)


def overview_of(
    window: Window,
    ended: Sequence[Run],
    loads: Iterable[CardLoad],
    running: Sequence[Run] = (),
    cards: Sequence[LiveCard] = (),
) -> Overview:
    pools = pools_of([*ended, *running], loads, window, cards)
    charts = charts_of(filter(_worth_drawing, pools), window)
    idle = [pool for pool in pools if pool.gpu is not None and not _worth_drawing(pool)]
    return Overview(window, [run for run in ended if window.shows(run)], charts, idle)


def run_view_of(
    run: Run, others: Iterable[Run], loads: Iterable[CardLoad], cut: bool = False
) -> RunView:
    """`others` may hold any runs, and should hold those that are blamed."""
    window = around(run)
    others = [other for other in others if other.id != run.id]
    # A test that was refused its first byte was never on the card that is to blame.
    cards = {cause.resource.removeprefix("GPU ") for cause in run.causes}
    cards.update(use.gpu for use in run.gpus)
    pools = pools_of([run, *others], (load for load in loads if load.gpu in cards), window)
    charts = charts_of((pool for pool in pools if pool.gpu in (*cards, None)), window, run)
    return RunView(run, charts, [other for other in others if other.started <= run.ended], cut)


def _worth_drawing(pool: Pool) -> bool:
    return bool(pool.uses) or pool.oversubscribed or max(pool.used) > min(pool.used)

"""What the templates are given, whether the agent serves it or `profile` writes it."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from ctest_exporter.model.live import LiveCard
from ctest_exporter.model.run import FAILURES, CardLoad, Overlap, Run
from ctest_exporter.outputs.pages.chart import Chart, chart_of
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
    def oversubscribed(self) -> list[str]:
        return [chart.pool.title for chart in self.charts if chart.pool.oversubscribed]


class RunView(Struct, frozen=True):
    run: Run
    charts: list[Chart]
    # Other runs to link to, by test name alone, which is how causes name them.
    neighbours: dict[str, Run]
    cut: bool = False  # whether there were more neighbours than are drawn

    def run_of(self, overlap: Overlap) -> Run | None:
        run = self.neighbours.get(overlap.test)
        return run if run and run.project == overlap.project else None


def overview_of(
    window: Window,
    ended: Sequence[Run],
    loads: Iterable[CardLoad],
    running: Sequence[Run] = (),
    cards: Sequence[LiveCard] = (),
) -> Overview:
    pools = pools_of([*ended, *running], loads, window, cards)
    charts = [chart_of(pool, window) for pool in pools if _worth_drawing(pool)]
    idle = [pool for pool in pools if pool.gpu is not None and not _worth_drawing(pool)]
    return Overview(window, [run for run in ended if window.shows(run)], charts, idle)


def run_view_of(
    run: Run, others: Iterable[Run], loads: Iterable[CardLoad], cut: bool = False
) -> RunView:
    """`others` may hold any runs, and should hold those that are blamed."""
    window = around(run)
    others = [other for other in others if other.id != run.id]
    # A test that was refused its first byte was never on the card that is to blame.
    titles = {f"GPU {use.gpu}" for use in run.gpus} | {cause.resource for cause in run.causes}
    pools = pools_of([run, *others], loads, window)
    cards = [pool for pool in pools[:-1] if pool.title in titles]
    if not cards or any(cause.kind != "gpu_memory" for cause in run.causes):
        cards.append(pools[-1])

    def closeness(other: Run) -> tuple[float, bool]:
        shared = min(run.ended, other.ended) - max(run.started, other.started)
        return shared, other.project == run.project

    earlier = sorted((other for other in others if other.started <= run.ended), key=closeness)
    charts = [chart_of(pool, window, run) for pool in cards]
    return RunView(run, charts, {other.test: other for other in earlier}, cut)


def _worth_drawing(pool: Pool) -> bool:
    return bool(pool.uses) or pool.oversubscribed or max(pool.used) > min(pool.used)

"""Fits any number of readings into a chart's columns. Each column keeps its highest moment."""

import math
from collections.abc import Iterable, Iterator

from ctest_exporter.model.run import Run, Timeline
from ctest_exporter.outputs.pages.window import Window

COLUMNS = 500
# The least time that a reading lasts, so that one at a run's last instant is drawn too.
INSTANT = 1e-5

# From this time on, this band holds so many bytes more.
Change = tuple[float, int, int]


def changes_of(run: Run, timeline: Timeline, band: int) -> Iterator[Change]:
    at, held = -math.inf, 0
    for offset, size in (*timeline, (run.seconds, 0)):
        if size != held:
            at = max(run.started + offset, at + INSTANT)
            yield at, band, size - held
            held = size


def highest_moments(changes: Iterable[Change], bands: int, window: Window) -> list[list[int]]:
    """For each column, what every band held when their sum was highest. `changes` are sorted.

    Adding up each band's own peak would pile up tests that only followed one another.
    """
    moments = [[0] * bands] * COLUMNS
    totals = [0] * COLUMNS
    held, total, since = [0] * bands, 0, window.since
    scale = COLUMNS / window.seconds
    for at, band, growth in changes:
        if at > since:
            first = int((since - window.since) * scale)
            for column in range(first, min(math.ceil((at - window.since) * scale), COLUMNS)):
                if total > totals[column]:
                    totals[column], moments[column] = total, held.copy()
            since = at
        held[band] += growth
        total += growth
    return moments


def highest_nearby(changes: Iterable[Change], bands: int, window: Window) -> list[int]:
    """For each column, the highest sum that a card's load there could stem from."""
    wide = window.blurred
    totals = [sum(held) for held in highest_moments(changes, bands, wide)]
    step = window.seconds / wide.seconds
    reach = COLUMNS * (1 - step) + step
    return [max(totals[int(n * step) : math.ceil(n * step + reach)]) for n in range(COLUMNS)]


def step_path(heights: Iterable[int], floor: int) -> str:
    """An SVG outline that starts and ends on the floor."""
    parts, level = [f"M0 {floor}"], 0
    for column, height in enumerate(heights):
        if height != level:
            parts.append(f"H{column}V{floor - height}")
            level = height
    return "".join(parts) + f"H{COLUMNS}V{floor}"


def stretches(marked: Iterable[bool]) -> list[tuple[int, int]]:
    """The first column and the width of each unbroken stretch of marked columns."""
    found: list[tuple[int, int]] = []
    for column, mark in enumerate(marked):
        if mark and found and sum(found[-1]) == column:
            found[-1] = (found[-1][0], found[-1][1] + 1)
        elif mark:
            found.append((column, 1))
    return found

import re
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctest_exporter.outputs.pages.chart import HEIGHT, charts_of
from ctest_exporter.outputs.pages.columns import COLUMNS, changes_of, highest_moments
from ctest_exporter.outputs.pages.lanes import MAX_BARS
from ctest_exporter.outputs.pages.pools import pools_of
from ctest_exporter.outputs.pages.window import Window, latest_spell
from tests.outputs.pages.scenes import make_load, make_run, out_of_memory
from tests.support.tools import GIB

START = 1_800_000_000
DAY = Window(START, START + 86400)


def card_chart(runs, window, loads=(), focus=None):
    return charts_of(pools_of(runs, loads, window), window, focus)[0]


def top_of(path):
    return min(map(int, re.findall(r"V(\d+)", path)))


@st.composite
def whole_second_runs(draw):
    sizes = draw(st.lists(st.integers(0, 100), min_size=1, max_size=6))
    return make_run("a", START + draw(st.integers(-5, 15)), len(sizes), list(enumerate(sizes)))


@settings(max_examples=40)
@given(st.lists(whole_second_runs(), max_size=6), st.sampled_from([1, 2, 4, 16]))
def test_each_column_shows_its_highest_real_moment(runs, column_seconds):
    def held_at(second):
        return [dict(run.gpus[0].timeline).get(second - (run.started - START), 0) for run in runs]

    window = Window(START, START + COLUMNS * column_seconds)
    changes = [c for n, run in enumerate(runs) for c in changes_of(run, run.gpus[0].timeline, n)]
    for column, shown in enumerate(highest_moments(sorted(changes), len(runs), window)[:25]):
        moments = [held_at(column * column_seconds + n) for n in range(column_seconds)]
        assert shown == max(moments, key=sum)


@pytest.mark.parametrize("spike", [[(5, 80 * GIB), (5.02, GIB)], [(10, 80 * GIB)]])
def test_a_spike_still_reaches_capacity_in_a_day(spike):
    run = make_run("spiky", START + 5000, 10, [(0, GIB), *spike])
    chart = card_chart([run], DAY, [make_load(START, 0, 0)])
    assert chart.peak_bytes == 80 * GIB
    assert top_of(chart.bands[0].path) == chart.capacity_y


def test_tests_that_follow_one_another_are_not_piled_up():
    runs = [make_run(f"t{n}", START + n, 1, [(0, 50 * GIB)]) for n in range(30)]
    chart = card_chart(runs, DAY)
    assert chart.peak_bytes == 50 * GIB
    assert [band.test for band in chart.bands][-1] is None
    assert len({band.colour for band in chart.bands}) == len(chart.bands)


def test_one_oversubscribed_second_shows_in_a_day():
    at = START + 43210
    loads = [make_load(START - 99, 0, 0), make_load(at, GIB, 90 * GIB), make_load(at + 1, 0, 0)]
    chart = card_chart([], DAY, loads)
    assert chart.oversubscribed == [(COLUMNS // 2, 1)]
    assert top_of(chart.demand_path) < chart.capacity_y


def test_loads_outside_the_window_are_not_drawn():
    loads = [(-9, 99), (-5, 1), (86401, 99)]
    chart = card_chart([], DAY, [make_load(START + t, GIB, size * GIB) for t, size in loads])
    assert set(chart.pool.demand) == {GIB}


@pytest.mark.parametrize("outside", [0, 10 * GIB])
@pytest.mark.parametrize("since", [-5, 1.5])
def test_only_memory_that_no_nearby_test_explains_is_outside(outside, since):
    run = make_run("brief", START + 0.9, 0.3, [(0, 40 * GIB)])
    steps = [(-9, outside), (0, 40 * GIB + outside), (2, outside)]
    loads = [make_load(START + at, size, size) for at, size in steps]
    chart = card_chart([run], Window(START + since, START + since + 10), loads)
    assert bool(chart.outside_path) == bool(outside)


def test_a_test_has_one_colour_on_a_page():
    runs = [
        make_run(f"t{n}", START, 9, [(0, n * GIB)], memory_peak_bytes=99 - n) for n in range(1, 9)
    ]
    card, host = charts_of(pools_of(runs, [], DAY), DAY)
    assert card.colours == host.colours


def test_small_tests_on_a_large_card_are_zoomed_in():
    chart = card_chart([make_run("a", START, 9, [(0, GIB)])], DAY, [make_load(START, GIB, GIB)])
    assert chart.capacity_y is None
    assert top_of(chart.bands[0].path) < HEIGHT / 4


def test_in_a_crowd_the_run_and_its_culprit_keep_their_bars_and_colours():
    hog, victim, _ = out_of_memory(START + 40)
    crowd = [make_run(f"t{n}", START + n / 10, 20, [(0, 70 * GIB)]) for n in range(800)]
    chart = card_chart([*crowd, hog, victim], Window(START, START + 100), focus=victim)
    assert [band.test for band in chart.bands[:2]] == ["victim", "hog"]
    assert {"victim", "hog"} <= {bar.use.run.test for bar in chart.bars}
    assert len(chart.bars) <= MAX_BARS
    for first, second in combinations(sorted(chart.bars, key=lambda bar: bar.left), 2):
        assert first.lane != second.lane or first.left + first.width <= second.left + 1e-9


def test_cards_and_slices_come_in_order():
    loads = [make_load(START, 0, 0, gpu) for gpu in ("10", "2", "0:10", "0:2")]
    assert [pool.gpu for pool in pools_of([], loads, DAY)] == ["0:2", "0:10", "2", "10", None]


def test_the_latest_spell_ends_at_a_pause():
    times = {"yesterday": (0, 5), "long": (100, 200), "early": (110, 1), "last": (310, 1)}
    runs = [make_run(test, START + at, seconds) for test, (at, seconds) in times.items()]
    assert {run.test for run in latest_spell(runs)} == {"long", "early", "last"}


@pytest.mark.parametrize("seconds", [0.1, 0.7, 13, 400, 86400, 86400 * 40])
@pytest.mark.parametrize("origin", [None, START + 0.013])
def test_any_span_has_a_few_distinct_ticks(seconds, origin):
    labels = [tick.label for tick in Window(START + 0.003, START + seconds).ticks(origin)]
    assert 2 <= len(labels) == len(set(labels)) <= 9

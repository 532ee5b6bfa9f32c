from hypothesis import given
from hypothesis import strategies as st

from ctest_exporter.tracking.series import SlidingPeak, Steps

CHANGES = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 1000)), min_size=1, max_size=300)


def timed(changes):
    at = 0
    for gap, value in changes:
        at += gap
        yield at, value


@given(CHANGES, st.integers(0, 100))
def test_the_sliding_peak_is_the_highest_value_that_held_in_the_window(changes, later):
    points, peak = list(timed(changes)), SlidingPeak(50)
    for at, value in points:
        peak.add(at, value, None)
    now = points[-1][0] + later
    ends = [at for at, _ in points[1:]] + [now]
    held = [value for (_, value), end in zip(points, ends, strict=True) if end >= now - 50]
    assert peak.highest(now) == (max(held), None)


def test_a_long_timeline_stays_short_and_keeps_a_brief_spike_in_its_place():
    steps = Steps()
    for tick in range(100_000):
        steps.add(tick / 100, 9000 if tick == 61_234 else 100 + tick % 2 * 100)
    timeline = steps.timeline(0)
    assert len(timeline) <= 64
    [(at, _)] = [step for step in timeline if step[1] == 9000]
    assert 550 < at <= 612.34

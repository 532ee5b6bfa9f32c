import random

import pytest
from msgspec.structs import replace

from ctest_exporter.analysis import flaky
from ctest_exporter.model.run import Overlap
from tests.history.samples import make_run

NEIGHBOURS = [Overlap("demo", f"n{number}", 1.0) for number in range(40)]
RUN = make_run()


def simulate(seed, failure_ratio_beside_n0):
    """100 runs beside 8 of 40 neighbours, which otherwise fail one time in five."""
    chance = random.Random(seed)
    runs = []
    for _ in range(100):
        company = tuple(chance.sample(NEIGHBOURS, 8))
        failed = chance.random() < (failure_ratio_beside_n0 if NEIGHBOURS[0] in company else 0.2)
        runs.append(replace(RUN, outcome="failed" if failed else "passed", overlaps=company))
    return runs


def suspects(runs):
    return [neighbour.test for neighbour in flaky.assess("demo", "a", 1, 1, runs).neighbours]


def test_textbook_values():
    assert flaky.wilson_interval(1, 100) == pytest.approx((0.00177, 0.05449), abs=1e-5)
    assert flaky.fisher_p_value(4, 4, 4, 8) == pytest.approx(1 / 70)
    assert flaky.fisher_p_value(3, 4, 4, 8) == pytest.approx(17 / 70)
    assert [flaky.clean_reruns(ratio) for ratio in (0.01, 0.5, 0.95)] == [299, 5, 1]


def test_innocent_neighbours_are_named_in_at_most_one_history_in_twenty():
    assert sum(bool(suspects(simulate(seed, 0.2))) for seed in range(400)) <= 20


def test_a_real_culprit_is_found_and_alone():
    assert sum(suspects(simulate(seed, 0.95)) == ["n0"] for seed in range(50)) >= 45


def test_runs_whose_company_is_unknown_are_no_evidence():
    failed = [replace(RUN, outcome="failed", overlaps=(NEIGHBOURS[0],))] * 10
    assert suspects(failed + [RUN] * 10) == ["n0"]
    for unknown in ({"coverage": "log"}, {"overlaps_omitted": 1}, {"outcome": "skipped"}):
        assert suspects(failed + [replace(RUN, **unknown)] * 10) == []


def test_long_failures_are_flagged():
    runs = [RUN, make_run(outcome="timeout", seconds=60)]
    assert flaky.assess("demo", "a", 1, 1, runs).failures_last_longer
    assert not flaky.assess("demo", "a", 1, 1, simulate(0, 0.2)).failures_last_longer

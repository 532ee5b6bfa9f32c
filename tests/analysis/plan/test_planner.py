import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctest_exporter.analysis.plan.budget import given_cards
from ctest_exporter.analysis.plan.claims import Inputs, make_claims
from ctest_exporter.analysis.plan.declared import chooses_own_cards
from ctest_exporter.analysis.plan.jobs import make_jobs
from ctest_exporter.analysis.plan.model import Alone, Host
from ctest_exporter.analysis.plan.planner import make_plan
from ctest_exporter.analysis.plan.simulation import Simulator
from ctest_exporter.errors import UserError
from ctest_exporter.model.gpu import Card
from ctest_exporter.model.need import Need, Peaks
from ctest_exporter.model.testfiles import DeclaredTest
from tests.support.plans import peaks
from tests.support.tools import GIB

CARDS = [Card(str(index), index, f"GPU-{letter * 4}", "X") for index, letter in enumerate("abcd")]


def inputs(known, cards=(80,), properties=None, collisions=(), margin=0.0, **options):
    tests = [
        DeclaredTest(number, name.encode(), (b"x",), b"/", (properties or {}).get(name, {}))
        for number, name in enumerate(known, 1)
    ]
    needs = {name: Need((each,)) for name, each in known.items()}
    host = Host({card: gib * 1024 for card, gib in zip(CARDS, cards, strict=False)}, 64 * 1024)
    return Inputs(tests, needs, collisions, host, margin, **options)


def test_long_tests_start_first():
    plan = make_plan(inputs({f"t{s}": peaks(1, seconds=s) for s in (1, 9, 3, 5)}), 2)
    assert plan.order == [b"t9", b"t5", b"t3", b"t1"]
    assert (plan.seconds, plan.serial_seconds) == (9, 18)


def test_large_tests_do_not_starve_until_the_end():
    known = {f"small{n}": peaks(10, seconds=4 + n / 10) for n in range(18)}
    known |= {f"large{n}": peaks(50, seconds=3.5) for n in range(8)}
    plan = make_plan(inputs(known), 16)
    jobs = make_jobs(plan.inputs.tests, plan.claims)
    longest_first = sorted(range(len(jobs)), key=lambda at: -jobs[at].seconds)
    naive = Simulator(jobs, plan.claims.pools, 16).run(longest_first, [j.seconds for j in jobs])
    assert plan.bottleneck.what == "GPU memory"
    assert plan.seconds < 1.15 * plan.bottleneck.seconds < naive


@pytest.mark.parametrize(("count", "cards"), [(40, (80,)), (1500, (80, 80, 40))])
def test_a_random_mix_ends_near_the_lower_bound(count, cards):
    chance = random.Random(count)
    known = {
        f"t{n}": peaks(0.5 * 90 ** chance.random(), seconds=chance.uniform(1, 8))
        for n in range(count)
    }
    plan = make_plan(inputs(known, cards), 64)
    assert plan.bottleneck.seconds <= plan.seconds < 1.15 * plan.bottleneck.seconds


@settings(max_examples=200)
@given(
    st.lists(st.integers(0, 80), min_size=2, max_size=4),
    st.lists(st.integers(1, 80), min_size=2, max_size=4),
)
def test_a_test_of_several_cards_can_never_get_one_card_twice(cards, sizes):
    claim = make_claims(inputs({"t": peaks(*sizes)}, cards)).by_name[b"t"]
    room = sorted((gib * 1024 for gib in cards), reverse=True)
    if claim.alone:
        assert list(claim.card_mib) == room[: len(claim.card_mib)]
    else:
        assert len(claim.card_mib) == len(sizes)
        assert max(sizes) * 1024 <= min(claim.card_mib) <= room[len(sizes) - 1]
        assert 2 * min(claim.card_mib) > room[0]


@pytest.mark.parametrize(
    ("known", "cards", "alone"),
    [
        (Peaks((GIB,)), (80,), None),  # as imported from UT_resource.log
        (Peaks(None, GIB), (80,), Alone.UNMEASURED),
        (Peaks(None, GIB), (), None),
        (Peaks(()), (), Alone.UNMEASURED),
        (peaks(1), (), Alone.TOO_FEW_CARDS),
        (peaks(1, 1), (80,), Alone.TOO_FEW_CARDS),
        (peaks(1, 1), (80, 24), Alone.UNEVEN_CARDS),
        (peaks(72), (24, 80), None),
        (peaks(73), (24, 80), Alone.TOO_LARGE),
    ],
)
def test_who_runs_alone(known, cards, alone):
    assert make_claims(inputs({"t": known}, cards, margin=0.1)).by_name[b"t"].alone is alone


def test_tests_that_all_choose_their_cards_share_the_smallest():
    own = {name: {"RESOURCE_GROUPS": b"gpus:10"} for name in "abc"}
    pools = {"gpus": {"0": 100, "1": 100}}
    plan = make_plan(inputs(dict.fromkeys(own, peaks(15)), (80, 40), own, own_pools=pools), 8)
    assert (plan.claims.assigns_cards, plan.seconds) == (False, 2)


@pytest.mark.parametrize(
    ("command", "chooses"),
    [
        ("env|CUDA_VISIBLE_DEVICES=0,1|x", True),
        ("cmake|-E|env|--unset=CUDA_VISIBLE_DEVICES|x", True),
        ("sh|-c|export CUDA_VISIBLE_DEVICES=$CARD; x", True),
        ('sh|-c|echo "CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES}"; x', False),
        ("printenv|CUDA_VISIBLE_DEVICES", False),
    ],
)
def test_commands_that_choose_their_own_cards(command, chooses):
    test = DeclaredTest(1, b"t", tuple(command.encode().split(b"|")), b"/", {})
    assert chooses_own_cards(test, has_own_spec=False) == chooses


def test_only_the_pairs_that_collided_are_kept_apart():
    collisions = {("a", "b"), ("b", "c"), ("c", "gone")}
    plan = make_plan(inputs(dict.fromkeys("abc", peaks()), collisions=collisions), 8)
    a, b, c = (set(claim.locks) for claim in plan.claims.by_name.values())
    assert (len(a & b), len(b & c), len(a & c), plan.seconds) == (1, 1, 0, 2)


@pytest.mark.parametrize(
    ("a", "b", "seconds", "limit"),
    [
        ({}, {}, 1, "the longest test"),
        ({}, {"DEPENDS": b"a"}, 2, "a chain of dependent tests"),
        ({"FIXTURES_CLEANUP": b"f"}, {"FIXTURES_REQUIRED": b"f"}, 2, "a chain of dependent tests"),
        ({"RESOURCE_LOCK": b"db"}, {"RESOURCE_LOCK": b"db"}, 2, "the lock db"),
        ({"PROCESSORS": b"9"}, {"PROCESSORS": b"3"}, 2, "-j4"),
        ({"RUN_SERIAL": b"1"}, {}, 2, "the tests that run alone"),
    ],
)
def test_the_prediction_heeds_what_tests_declare(a, b, seconds, limit):
    plan = make_plan(inputs(dict.fromkeys("ab", peaks(1)), properties={"a": a, "b": b}), 4)
    assert (plan.seconds, plan.bottleneck.what) == (seconds, limit)


def test_a_dependency_cycle_is_named():
    cycle = {"a": {"DEPENDS": b"b"}, "b": {"DEPENDS": b"a"}}
    with pytest.raises(UserError, match="depends on itself"):
        make_plan(inputs(dict.fromkeys("ab", peaks()), properties=cycle), 4)


@pytest.mark.parametrize(
    ("visible", "expected"),
    [(None, "0123"), ("", ""), ("2, 0", "20"), ("GPU-bb,3", "13"), ("1,-1,2", "1")],
)
def test_given_cards(visible, expected):
    assert "".join(card.gpu for card in given_cards(CARDS, visible)) == expected


@pytest.mark.parametrize("visible", ["7", "GPU-"])
def test_a_card_that_is_not_there_is_an_error(visible):
    with pytest.raises(UserError, match="CUDA_VISIBLE_DEVICES names"):
        given_cards(CARDS, visible)

import pytest

from ctest_exporter.analysis.causes.explain import explain
from ctest_exporter.model.run import Run
from ctest_exporter.model.scene import MemoryScene, Scene, Tenant

FAILED = Run(
    id="",
    session="",
    project="p",
    test="t",
    outcome="failed",
    started=0,
    ended=1,
    coverage="events",
)


@pytest.mark.parametrize(
    ("tenants", "outside", "need", "peak", "complained", "expected"),
    [
        ({"a": 30, "b": 30, "small": 2}, 0, 30, 1, False, [("a", "b")]),
        ({"a": 30, "b": 30}, 0, 30, 30, False, []),  # it got all that it needs
        ({"a": 30}, 0, 30, 1, False, []),  # there was room
        ({"a": 30}, 0, 30, 1, True, []),
        ({"a": 60}, 0, None, 1, False, []),  # sharing a card is no cause
        ({"a": 60, "small": 4}, 0, None, 1, True, [("a",)]),
        ({"a": 5}, 0, None, 1, True, []),  # it asked for more than any card has
        ({"small": 1}, 60, 30, 1, True, [()]),
        (dict.fromkeys("abcdefgh", 8), 0, 30, 1, True, [tuple("abcdefgh")]),
    ],
)
def test_who_is_blamed_on_a_card_of_80(tenants, outside, need, peak, complained, expected):
    card = MemoryScene(
        pool="0",
        capacity_bytes=80,
        own_bytes=peak,
        others_bytes=sum(tenants.values()) + outside,
        tenants=tuple(Tenant((name,), size, False) for name, size in tenants.items()),
        need_bytes=need,
        peak_bytes=peak,
    )
    symptoms = frozenset(["gpu_out_of_memory"] if complained else [])
    run = explain(FAILED, Scene(symptoms=symptoms, cards=(card,)))
    assert [cause.tests for cause in run.causes] == expected

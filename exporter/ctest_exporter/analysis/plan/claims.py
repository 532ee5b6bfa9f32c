"""Decides how much of each resource every test takes, and which tests run alone."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ctest_exporter.analysis.plan import declared
from ctest_exporter.analysis.plan.model import (
    GPU_MEMORY,
    GPU_TURNS,
    HOST_MEMORY,
    MIB,
    Alone,
    Claim,
    Claims,
    Host,
    Pools,
)
from ctest_exporter.model.gpu import Card
from ctest_exporter.model.names import as_text
from ctest_exporter.model.need import RUNS_REMEMBERED, Need
from ctest_exporter.model.testfiles import DeclaredTest

PLENTY = 1_000_000


@dataclass(frozen=True)
class Inputs:
    tests: Sequence[DeclaredTest]
    needs: Mapping[str, Need]
    collisions: Iterable[tuple[str, str]]
    host: Host
    margin: float  # 0.1 adds a tenth to every peak
    own_pools: Pools | None = None  # the project's resource spec
    unlaunchable: Collection[bytes] = ()
    alone: re.Pattern[str] | None = None


def card_id(card: Card) -> str:
    return card.gpu.replace(":", "_")


def make_claims(inputs: Inputs) -> Claims:
    sizer = _Sizer(inputs)
    by_name = {name: sizer.claim(name) for name in sizer.needs}
    _add_locks(by_name, sizer.needs, inputs.collisions)
    pools = {HOST_MEMORY: {"host": inputs.host.memory_mib}}
    if sizer.cards:
        pools |= {GPU_MEMORY: sizer.cards, GPU_TURNS: {"host": PLENTY}}
    if inputs.own_pools is None:
        # Without a spec the project's requests had no effect, so none may now keep a test back.
        kinds = {kind for test in inputs.tests for kind, _ in declared.requests(test)}
        pools = {kind: {"0": 2**31 - 1} for kind in sorted(kinds)} | pools
    else:
        pools = inputs.own_pools | pools
    guessed = [n for n, need in sizer.needs.items() if need.memory_bytes is None]
    guessed = [name for name in guessed if not by_name[name].alone]
    return Claims(by_name, pools, sizer.assigns_cards, len(guessed))


class _Sizer:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._namesakes: dict[bytes, list[DeclaredTest]] = defaultdict(list)
        for test in inputs.tests:
            self._namesakes[test.name].append(test)
        self.needs = {name: inputs.needs.get(as_text(name), Need()) for name in self._namesakes}
        on_gpu = {name for name, need in self.needs.items() if need.gpu_bytes}
        self._choosing = {
            test.name
            for test in inputs.tests
            if test.name in on_gpu
            and declared.chooses_own_cards(test, inputs.own_pools is not None)
        }
        self.cards = {card_id(card): mib for card, mib in inputs.host.cards.items()}
        self.assigns_cards = len(self.cards) > 1 and (not on_gpu or on_gpu != self._choosing)
        if len(self.cards) > 1 and not self.assigns_cards:
            # What fits the smallest card together is safe however the tests spread themselves.
            self.cards = {"any": min(self.cards.values())}
        self._sizes = sorted(filter(None, self.cards.values()), reverse=True)
        known = [need.memory_bytes for need in self.needs.values() if need.memory_bytes]
        self._usual_memory = statistics.median_low(known or [0])

    def claim(self, name: bytes) -> Claim:
        need = self.needs[name]
        if reason := self._obstacle(name, need):
            return Claim(need.seconds, alone=reason)
        memory = self._with_margin(need.memory_bytes or self._usual_memory)
        card_mib, alone = self._cards_for(need.gpu_bytes or ())
        if memory > self._inputs.host.memory_mib:
            memory, alone = 0, Alone.TOO_LARGE
        if alone:
            # Taking the largest cards whole is what makes ctest choose them.
            return Claim(need.seconds, tuple(self._sizes[: len(card_mib)]), alone=alone)
        return Claim(need.seconds, card_mib, memory)

    def _obstacle(self, name: bytes, need: Need) -> Alone | None:
        inputs = self._inputs
        cards_needed = len(need.gpu_bytes or ())
        if inputs.alone and inputs.alone.search(as_text(name)):
            return Alone.ASKED
        if cards_needed > len(inputs.host.cards):
            return Alone.TOO_FEW_CARDS
        if (need.gpu_bytes if self.cards else need.memory_bytes) is None:
            return Alone.UNMEASURED
        if len(self._namesakes[name]) > RUNS_REMEMBERED:  # the largest may have been forgotten
            return Alone.SHARED_NAME
        if cards_needed and self.assigns_cards:
            if name in self._choosing:
                return Alone.OWN_CARDS
            if name in inputs.unlaunchable:
                return Alone.NOT_LAUNCHABLE
            if cards_needed > len(self._sizes):
                return Alone.TOO_FEW_CARDS
        return None

    def _cards_for(self, peaks: tuple[int, ...]) -> tuple[tuple[int, ...], Alone | None]:
        if not peaks:
            return (), None
        count = len(peaks) if self.assigns_cards else 1
        # Which card gets which part of a test is not known, so each must hold the largest.
        mib = max(self._with_margin(max(peaks)), 1)
        if count > len(self._sizes) or mib > self._sizes[count - 1]:
            return (mib,) * count, Alone.TOO_LARGE
        if count > 1:
            # ctest would put two groups on one card, unless no card can hold both.
            mib = max(mib, self._sizes[0] // 2 + 1)
        return (mib,) * count, Alone.UNEVEN_CARDS if mib > self._sizes[count - 1] else None

    def _with_margin(self, size: int) -> int:
        return math.ceil(size * (1 + self._inputs.margin) / MIB)


def _add_locks(
    claims: dict[bytes, Claim], needs: dict[bytes, Need], collisions: Iterable[tuple[str, str]]
) -> None:
    """A lock for each port that several tests listen on, and for each other pair that collided."""
    listeners = defaultdict(list)
    for name, need in needs.items():
        for port in need.ports:
            listeners[port].append(claims[name])
    for port, sharing in sorted(listeners.items()):
        for claim in sharing if len(sharing) > 1 else ():
            claim.locks.append(f"plan_port_{port}")
    by_text = {as_text(name): claim for name, claim in claims.items()}
    for number, pair in enumerate(sorted(collisions), 1):
        first, second = map(by_text.get, pair)
        if first and second and set(first.locks).isdisjoint(second.locks):
            first.locks.append(f"plan_pair_{number}")
            second.locks.append(f"plan_pair_{number}")

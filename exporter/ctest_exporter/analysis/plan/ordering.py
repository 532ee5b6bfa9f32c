"""Finds the order of starting under which ctest's greedy scheduler ends soonest."""

import random
import statistics
from collections.abc import Sequence

from ctest_exporter.analysis.plan.jobs import Job
from ctest_exporter.analysis.plan.model import GPU_MEMORY, HOST_MEMORY, Pools
from ctest_exporter.analysis.plan.simulation import Simulator

# Work is counted rather than timed, so that the same inputs always give the same plan.
_SEARCH_STEPS = 20_000_000
# An order must do well when tests run a little longer or shorter than they did,
# and when those that start together queue in the driver for this long each.
_WOBBLE = 0.1
_CONTEXT_SECONDS = (0.3, 0.0, 0.2, 0.3)
_MANY = 1000  # so many tests even out by themselves
_TOLERANCE = 0.04
_WORTHWHILE = 0.98
# How much size counts beside length. At 0 the longest go first.
_SIZE_WEIGHTS = (1, 3, 10)


def best_order(jobs: Sequence[Job], pools: Pools, parallel: int) -> tuple[list[int], float]:
    """Positions in `jobs`, and the time predicted.

    Longest first is the rule. But it lets small tests take each gap that a large one waits for,
    until the large ones run one by one at the end, so other orders may prove clearly better.
    """
    chance = random.Random(0)
    simulator = Simulator(jobs, pools, parallel)
    shares = [_share(job, pools) for job in jobs]
    seconds = [job.seconds for job in jobs]
    scenarios = [
        ([each * chance.uniform(1 - _WOBBLE, 1 + _WOBBLE) for each in seconds], context)
        for context in (_CONTEXT_SECONDS if len(jobs) < _MANY else [0.0])
    ]

    def by_weight(weight: float) -> list[int]:
        def key(at: int) -> tuple[bool, float, float]:
            return jobs[at].serial, -seconds[at] * shares[at] ** weight, -seconds[at]

        return sorted(range(len(jobs)), key=key)

    def score(order: list[int]) -> float:
        return statistics.fmean(simulator.run(order, *scenario) for scenario in scenarios)

    longest_first = by_weight(0)
    baseline = score(longest_first)
    least, best = min(
        (baseline, longest_first), *((score(o), o) for o in map(by_weight, _SIZE_WEIGHTS))
    )
    # Moves one test at a time, a heavy one more often. At first it accepts slightly worse orders.
    weights = [
        (length * share) ** 0.5 + 1e-6 for length, share in zip(seconds, shares, strict=True)
    ]
    current, time = best, least
    rounds = 2 * len(jobs) ** 2
    for attempt in range(rounds):
        if (left := 1 - max(attempt / rounds, simulator.steps / _SEARCH_STEPS)) <= 0:
            break
        (moved,) = chance.choices(range(len(jobs)), weights)
        order = [position for position in current if position != moved]
        order.insert(chance.randrange(len(jobs)), moved)
        if (scored := score(order)) <= time * (1 + _TOLERANCE * left * chance.random()):
            current, time = order, scored
        if time < least:
            best, least = current, time
    chosen = best if least < baseline * _WORTHWHILE else longest_first
    return chosen, simulator.run(chosen, seconds)


def _share(job: Job, pools: Pools) -> float:
    """The larger of its shares of all GPU memory and of RAM."""
    return max(
        sum(slots for wanted, slots in job.requests if wanted == kind)
        / (sum(pools.get(kind, {}).values()) or 1)
        for kind in (GPU_MEMORY, HOST_MEMORY)
    )

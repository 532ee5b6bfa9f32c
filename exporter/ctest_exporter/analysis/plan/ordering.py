"""Finds the order of starting under which ctest's greedy scheduler ends soonest."""

import random
import statistics
from collections.abc import Sequence

from ctest_exporter.analysis.plan.jobs import Job
from ctest_exporter.analysis.plan.model import GPU_MEMORY, HOST_MEMORY, Pools
from ctest_exporter.analysis.plan.simulation import Simulator

# Work is counted rather than timed, so that the same inputs always give the same plan.
_SEARCH_STEPS = 10_000_000
_SEARCH_ROUNDS = 600
# An order must do well when tests run a little longer or shorter than they did.
_WOBBLE = 0.1
_SCENARIOS = 4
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
    scenarios = [seconds] + [
        [each * chance.uniform(1 - _WOBBLE, 1 + _WOBBLE) for each in seconds]
        for _ in range(_SCENARIOS - 1 if len(jobs) < 1000 else 0)  # many tests even out
    ]

    def by_weight(weight: float) -> list[int]:
        def key(at: int) -> tuple[bool, float, float]:
            return jobs[at].serial, -seconds[at] * shares[at] ** weight, -seconds[at]

        return sorted(range(len(jobs)), key=key)

    def score(order: list[int]) -> float:
        return statistics.fmean(simulator.run(order, scenario) for scenario in scenarios)

    longest_first = by_weight(0)
    best, least = longest_first, (baseline := score(longest_first))
    for attempt in range(_SEARCH_ROUNDS):
        if attempt and simulator.steps > _SEARCH_STEPS:
            break
        if attempt < len(_SIZE_WEIGHTS):
            order = by_weight(_SIZE_WEIGHTS[attempt])
        else:
            order = best.copy()
            order.insert(chance.randrange(len(order)), order.pop(chance.randrange(len(order))))
        if (time := score(order)) < least:
            best, least = order, time
    chosen = best if least < baseline * _WORTHWHILE else longest_first
    return chosen, simulator.run(chosen, seconds)


def _share(job: Job, pools: Pools) -> float:
    """The larger of its shares of all GPU memory and of RAM."""
    return max(
        sum(slots for wanted, slots in job.requests if wanted == kind)
        / (sum(pools.get(kind, {}).values()) or 1)
        for kind in (GPU_MEMORY, HOST_MEMORY)
    )

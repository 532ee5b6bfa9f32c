"""What keeps a planned run from being shorter."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ctest_exporter.analysis.plan.jobs import Job, in_dependency_order
from ctest_exporter.analysis.plan.model import GPU_MEMORY, HOST_MEMORY, Pools
from ctest_exporter.model.names import as_text

_POOL_NAMES = {GPU_MEMORY: "GPU memory", HOST_MEMORY: "RAM"}


@dataclass(frozen=True)
class Bottleneck:
    what: str
    shares: list[tuple[bytes, float]]  # the seconds for which each test answers, most first

    @property
    def seconds(self) -> float:
        return sum(seconds for _, seconds in self.shares)


def find_bottleneck(jobs: Sequence[Job], pools: Pools, parallel: int) -> Bottleneck:
    """The highest of the lower bounds that each resource sets."""
    bounds: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    chain = _longest_chain(jobs)
    what = "the longest test" if len(chain) == 1 else "a chain of dependent tests"
    bounds[what].update({position: jobs[position].seconds for position in chain})
    for position, job in enumerate(jobs):
        if job.serial:
            continue
        bounds[f"-j{parallel}"][position] = job.seconds * min(job.processors / parallel, 1)
        for lock in job.locks:
            bounds[f"the lock {as_text(lock)}"][position] = job.seconds
        for kind, slots in job.requests:
            if total := sum(pools.get(kind, {}).values()):
                what = _POOL_NAMES.get(kind, f"the resource {kind}")
                bounds[what][position] += job.seconds * slots / total
    what, shares = max(bounds.items(), key=lambda bound: sum(bound[1].values()))
    serial = {position: job.seconds for position, job in enumerate(jobs) if job.serial}
    if sum(serial.values()) >= sum(shares.values()):
        what, shares = "the tests that run alone", serial
    ranked = sorted(shares.items(), key=lambda share: -share[1])
    return Bottleneck(what, [(jobs[position].name, seconds) for position, seconds in ranked])


def _longest_chain(jobs: Sequence[Job]) -> list[int]:
    ends: dict[int, float] = {}
    previous: dict[int, int | None] = {}
    for position in in_dependency_order(jobs):
        last = previous[position] = max(jobs[position].after, key=ends.__getitem__, default=None)
        ends[position] = jobs[position].seconds + (0 if last is None else ends[last])
    chain = [max(ends, key=ends.__getitem__)]
    while (last := previous[chain[-1]]) is not None:
        chain.append(last)
    return chain

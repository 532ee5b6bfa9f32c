"""A model of ctest's scheduler: whenever a test ends, it starts each one that fits, in order."""

import heapq
import math
from collections.abc import Iterator, Sequence

from ctest_exporter.analysis.plan.jobs import Job
from ctest_exporter.analysis.plan.model import GPU_MEMORY, HOST_MEMORY, Pools

_BATCH = 64
_Grant = tuple[list[int], int, int]  # a pool's free slots, the instance, the slots taken


class _Batch:
    """Neighbours in the queue, which can all be passed over when the least of them does not fit."""

    def __init__(self, positions: list[int], sizes: list[tuple[int, int]]) -> None:
        self.positions = positions
        self._sizes = sizes
        self._measure()

    def remove(self, position: int) -> None:
        self.positions.remove(position)
        self._measure()

    def _measure(self) -> None:
        self.card_mib = min((self._sizes[at][0] for at in self.positions), default=0)
        self.memory_mib = min((self._sizes[at][1] for at in self.positions), default=0)


class Simulator:
    def __init__(self, jobs: Sequence[Job], pools: Pools, parallel: int) -> None:
        self._jobs = jobs
        self._parallel = parallel
        self._free = {kind: list(instances.values()) for kind, instances in pools.items()}
        # ctest fails at once a test that asks for more than exists.
        self._requests = [job.requests if self._is_possible(job) else [] for job in jobs]
        self._sizes = [
            (dict(wanted).get(GPU_MEMORY, 0), dict(wanted).get(HOST_MEMORY, 0))
            for wanted in self._requests
        ]
        self.steps = 0  # the work done so far, by which a search paces itself

    def run(
        self, order: Sequence[int], seconds: Sequence[float], context_seconds: float = 0
    ) -> float:
        """The time that all jobs take. `order` is by falling COST.

        The driver sets up one test at a time, which takes the first `context_seconds` of each.
        """
        jobs = self._jobs
        ranked = sorted(order, key=lambda position: -jobs[position].level)
        size = max(math.isqrt(len(jobs)), _BATCH)
        queue = [_Batch(ranked[at : at + size], self._sizes) for at in range(0, len(jobs), size)]
        running: list[tuple[float, int, int, list[_Grant]]] = []
        ended: set[int] = set()
        locked: set[bytes] = set()
        now, driver_free, idle = 0.0, 0.0, self._parallel
        while True:
            for batch, position in self._candidates(queue):
                job = jobs[position]
                processors = min(job.processors, self._parallel)
                if processors > idle or (job.serial and running):
                    continue
                if not (job.after <= ended and locked.isdisjoint(job.locks)):
                    continue
                if (grants := self._allocate(self._requests[position])) is None:
                    continue
                taken = idle if job.serial else processors
                idle -= taken
                locked |= job.locks
                batch.remove(position)
                start = now
                if self._sizes[position][0]:
                    start = max(now, driver_free)
                    driver_free = start + min(context_seconds, seconds[position])
                heapq.heappush(running, (start + seconds[position], position, taken, grants))
                if not idle:
                    break
            if not running:
                return now
            now, position, taken, grants = heapq.heappop(running)
            idle += taken
            ended.add(position)
            locked -= jobs[position].locks
            _release(grants)
            queue = [batch for batch in queue if batch.positions]

    def _candidates(self, queue: list[_Batch]) -> Iterator[tuple[_Batch, int]]:
        cards, host = self._free.get(GPU_MEMORY, [0]), self._free[HOST_MEMORY]
        card_mib = max(cards)
        self.steps += _BATCH + len(queue)
        for batch in queue:
            if batch.card_mib <= card_mib and batch.memory_mib <= host[0]:
                self.steps += len(batch.positions)
                for position in list(batch.positions):
                    wanted = self._sizes[position]
                    if wanted[0] <= card_mib and wanted[1] <= host[0]:
                        yield batch, position
                        card_mib = max(cards)

    def _is_possible(self, job: Job) -> bool:
        grants = self._allocate(job.requests)
        _release(grants or [])
        return grants is not None

    def _allocate(self, requests: list[tuple[str, int]]) -> list[_Grant] | None:
        """Each request goes to the instance with most room, as in ctest."""
        grants: list[_Grant] = []
        for kind, slots in requests:
            free = self._free.get(kind) or [-1]
            if (most := max(free)) < slots:
                _release(grants)
                return None
            instance = free.index(most)
            free[instance] -= slots
            grants.append((free, instance, slots))
        return grants


def _release(grants: list[_Grant]) -> None:
    for free, instance, slots in grants:
        free[instance] += slots

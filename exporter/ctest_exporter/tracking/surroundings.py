"""What tests share on a host: its cards and its RAM, and how well these can be seen."""

from collections import deque
from collections.abc import Iterable

from ctest_exporter.model.health import Health, Source
from ctest_exporter.model.host import HOST_POOL, HostObservation, HostRead, OomKilled, PoolRead
from ctest_exporter.model.sharing import FilesUnwatched
from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.cards import AttemptOf, Cards
from ctest_exporter.tracking.pool import Pool


class Surroundings:
    def __init__(self, window_seconds: float, attempt_of: AttemptOf) -> None:
        self.cards = Cards(window_seconds, attempt_of)
        self.ram: dict[str, Pool] = {}
        self.host: HostRead | None = None
        self.health: dict[Source, Health] = {}
        self.oom_kills: deque[OomKilled] = deque(maxlen=64)
        self.file_gap: FilesUnwatched | None = None
        self._window_seconds = window_seconds
        self._read_at: dict[str, float] = {}

    def observe(self, seen: HostObservation, attempts: Iterable[Attempt]) -> None:
        if isinstance(seen, PoolRead):
            self._read_pool(seen, attempts)
        elif isinstance(seen, OomKilled):
            self.oom_kills.append(seen)
        else:
            self.host = seen

    def saw_all_gpu_use(self, attempt: Attempt) -> bool:
        gpu, pids = self.health.get("gpu"), self.health.get("gpu_pids")
        if not self.cards.by_label:
            return bool(gpu and gpu.absent)
        untraceable = pids and not pids.up and not attempt.stays
        return not untraceable and self.cards.all_watched_since(attempt.started)

    def ram_of(self, attempt: Attempt) -> dict[str, Pool]:
        return {name: self.ram[name] for name in (attempt.pool, HOST_POOL) if name in self.ram}

    def retire_pools(self, now: float) -> None:
        """A container's peak stays for a window after it has gone, for alerts to see."""
        for name, read_at in list(self._read_at.items()):
            if now - read_at > self._window_seconds + 2:
                del self.ram[name], self._read_at[name]
            elif now - read_at > 2:
                pool = self.ram[name]
                pool.pass_time(now)
                pool.used_bytes, pool.held = 0, {}
                pool.evaluate(now)

    def _read_pool(self, read: PoolRead, attempts: Iterable[Attempt]) -> None:
        pool = self.ram.get(read.pool)
        # Under a new limit the name belongs to another container.
        if not pool or pool.capacity_bytes != read.capacity_bytes:
            pool = Pool(self._window_seconds, lambda attempt: attempt.need.memory_bytes)
            self.ram[read.pool] = pool
        self._read_at[read.pool] = read.at
        pool.pass_time(read.at)
        pool.capacity_bytes, pool.used_bytes = read.capacity_bytes, read.used_bytes
        pool.held = {
            attempt: attempt.usage.unreclaimable_bytes
            for attempt in attempts
            if attempt.processes and read.pool in (HOST_POOL, attempt.pool)
        }
        pool.evaluate(read.at)

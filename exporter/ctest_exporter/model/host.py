"""The host's RAM and CPUs."""

from msgspec import Struct

HOST_POOL = "host"


class PoolRead(Struct, frozen=True):
    """The host's RAM, or a container's under its limit."""

    at: float
    pool: str
    capacity_bytes: int
    used_bytes: int


class OomKilled(Struct, frozen=True):
    """The kernel killed some process for want of memory between `since` and `at`."""

    since: float
    at: float


class HostRead(Struct, frozen=True):
    cpus: int
    pressure_seconds: dict[str, float]


HostObservation = PoolRead | OomKilled | HostRead

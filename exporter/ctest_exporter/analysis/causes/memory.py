"""GPU memory and RAM. Sharing a card is no cause: the others must have left too little."""

from collections import Counter
from collections.abc import Iterator

from ctest_exporter.model.host import HOST_POOL
from ctest_exporter.model.run import Cause, CauseKind, Holder, Run
from ctest_exporter.model.scene import MemoryScene, Scene, Tenant
from ctest_exporter.text import format_bytes

_PLAN = "Run fewer large tests at once: `ctest-exporter plan` writes a schedule that fits."
_MAX_HOLDERS = 12


def findings(run: Run, scene: Scene) -> Iterator[Cause | str]:
    said_gpu = "gpu_out_of_memory" in scene.symptoms
    said_ram = "host_out_of_memory" in scene.symptoms
    causes: list[Cause] = []
    for card in scene.cards:
        # A bare "out of memory" from a test with no known use of a GPU is about RAM.
        complained = said_gpu and bool(run.gpus or card.need_bytes or not said_ram)
        fell_short = card.need_bytes is not None and card.peak_bytes < 0.9 * card.need_bytes
        if (complained and _was_crowded(card)) or (fell_short and _had_no_room(card)):
            event = "It reported running out of GPU memory." if complained else ""
            causes += _blame("gpu_memory", f"GPU {card.pool}", card, event)
    oom_killed = scene.oom_killed and run.outcome != "timeout"  # ctest sends SIGKILL too
    if scene.ram and (oom_killed or said_ram):
        pool = min(scene.ram, key=lambda pool: pool.capacity_bytes - pool.others_bytes)
        where = "the host's RAM" if pool.pool == HOST_POOL else "its container's RAM"
        if oom_killed:
            causes += _blame("host_memory", where, pool, "The kernel's OOM killer ended it.")
        elif not causes and (_had_no_room(pool) or _was_nearly_full(pool)):
            causes += _blame("host_memory", where, pool, "It reported running out of memory.")
    yield from causes
    if not causes and (said_gpu or said_ram):
        yield (
            "It reported running out of memory, but other tests were not seen to leave it short. "
            "It may ask for more than the machine has, or have a limit of its own."
        )


def _had_no_room(pool: MemoryScene) -> bool:
    if not pool.need_bytes or pool.others_bytes < 0.02 * pool.capacity_bytes:
        return False
    return pool.need_bytes + pool.others_bytes > 0.99 * pool.capacity_bytes


def _was_nearly_full(pool: MemoryScene) -> bool:
    in_use = max(pool.own_bytes, pool.peak_bytes) + pool.others_bytes
    return in_use >= 0.9 * pool.capacity_bytes and pool.others_bytes >= 0.05 * pool.capacity_bytes


def _was_crowded(pool: MemoryScene) -> bool:
    """A refused request leaves no trace, so its size is unknown, and may exceed the known need."""
    share = 0.25 if pool.need_bytes is None else 0.5
    crowded = pool.others_bytes >= share * pool.capacity_bytes
    return crowded or _had_no_room(pool) or _was_nearly_full(pool)


def _culprits(pool: MemoryScene, outside_bytes: int) -> list[Tenant]:
    """The largest holders that together make the difference, and any of like size."""
    if pool.others_bytes < 0.05 * pool.capacity_bytes and not _had_no_room(pool):
        return []
    sizes = sorted([outside_bytes, *(tenant.held_bytes for tenant in pool.tenants)], reverse=True)
    shortfall = (pool.need_bytes or 0) + pool.others_bytes - pool.capacity_bytes
    for decisive in sizes:
        shortfall -= decisive
        if shortfall <= 0:
            break
    return [tenant for tenant in pool.tenants if tenant.held_bytes >= max(1, decisive / 3)]


def _blame(kind: CauseKind, where: str, pool: MemoryScene, event: str) -> Iterator[Cause]:
    outside = max(0, pool.others_bytes - sum(tenant.held_bytes for tenant in pool.tenants))
    culprits = _culprits(pool, outside)
    holders = [Holder(_label(tenant), tenant.held_bytes) for tenant in pool.tenants[:_MAX_HOLDERS]]
    need = (
        f"It needs {format_bytes(pool.need_bytes)}, by its recent passing runs"
        if pool.need_bytes
        else "What it needs is not known yet"
    )
    room = format_bytes(max(0, pool.capacity_bytes - pool.others_bytes))
    situation = (
        f"{event} {need}; it got {format_bytes(pool.peak_bytes)}. Of "
        f"{format_bytes(pool.capacity_bytes)} in {where}, others left {room}:"
    ).strip()

    def cause(kind: CauseKind, tenants: list[Tenant], who: str, remedy: str) -> Cause:
        return Cause(
            kind,
            _certain_names(tenants),
            f"{situation} {who}.",
            remedy,
            where,
            pool.capacity_bytes,
            pool.need_bytes,
            (*holders, Holder(None, outside)),
        )

    if leaks := [tenant for tenant in culprits if tenant.leaked]:
        who = f"processes left behind by {_holdings(leaks)}"
        yield cause("leaked_process", leaks, who, "Make the earlier test end all that it starts.")
    if running := [tenant for tenant in culprits if not tenant.leaked]:
        yield cause(kind, running, _holdings(running), _PLAN)
    if not culprits:
        who = f"no test held much, and {format_bytes(outside)} was held outside the tests"
        yield cause(kind, [], who, "Free what is held outside the tests, or give it more memory.")


def _certain_names(tenants: list[Tenant]) -> tuple[str, ...]:
    """Two processes that are each either `a` or `b` are, together, both."""
    counts = Counter(tenant.names for tenant in tenants)
    names = (name for group, count in counts.items() if count >= len(group) for name in group)
    return tuple(dict.fromkeys(names))


def _label(tenant: Tenant) -> str:
    return " or ".join(tenant.names) or "a test with no name yet"


def _holdings(tenants: list[Tenant]) -> str:
    return ", ".join(
        f"{_label(t)} held {format_bytes(t.held_bytes)}" for t in tenants[:_MAX_HOLDERS]
    )

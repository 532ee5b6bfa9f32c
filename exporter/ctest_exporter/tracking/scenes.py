"""Gathers the circumstances of a failure while they are still known."""

import signal
from collections.abc import Iterator
from itertools import combinations

from ctest_exporter.model.health import Source
from ctest_exporter.model.log import Block
from ctest_exporter.model.scene import MemoryScene, Rival, Scene, Tenant
from ctest_exporter.model.testfiles import DeclaredTest
from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.cards import CardState
from ctest_exporter.tracking.pool import Pool
from ctest_exporter.tracking.properties import declared_numbers
from ctest_exporter.tracking.surroundings import Surroundings

# Sources that are polled report a change up to this long after it happened.
_REPORTING_LAG = 1.0
_BLIND_SPOTS: dict[Source, str] = {
    "file_events": "Brief uses of files were not watched",
    "ports": "Listening ports were not watched",
    "gpu_pids": "Some GPU memory could not be traced to a process",
}


def gather_scene(
    attempt: Attempt, block: Block, test: DeclaredTest | None, around: Surroundings
) -> Scene:
    cards = suspect_cards(attempt, block, around)
    card_scenes = (
        _memory_scene(state.card.gpu, state.pool, attempt, _peak_on(state, attempt))
        for state in cards
    )
    ram_scenes = (
        _memory_scene(name, pool, attempt, attempt.usage.memory_peak_bytes or 0)
        for name, pool in around.ram_of(attempt).items()
    )
    known = attempt.neighbours
    # A test that never reached a card can still have failed because it was gone.
    exposed = attempt.stays.keys() or (around.cards.by_label if attempt.need.gpu_bytes else ())
    return Scene(
        symptoms=block.symptoms,
        cards=tuple(filter(None, card_scenes)),
        ram=tuple(filter(None, ram_scenes)),
        oom_killed=_was_oom_killed(attempt, around),
        rivals=tuple(Rival(*pair) for pair in known.cpu_seconds.items()),
        path_conflicts=tuple(known.path_conflicts),
        port_holders=tuple(
            holder
            for holder, (since, until) in known.port_holders.items()
            if since < attempt.ended + _REPORTING_LAG and until > attempt.started
        ),
        printed_ports=block.ports,
        usual_ports=attempt.need.ports,
        declared_numbers=declared_numbers(test) if test else frozenset(),
        gpu_faults=tuple(
            fault
            for fault in around.cards.faults
            if fault.gpu in exposed
            and attempt.started <= fault.at <= attempt.ended + _REPORTING_LAG
        ),
        cards_without_peer_access=tuple(
            (one, other)
            for one, other in combinations(sorted(attempt.stays), 2)
            if (one, other, False) in around.cards.listing.peer_access
        ),
        blind_spots=tuple(_blind_spots(attempt, around)),
    )


def suspect_cards(attempt: Attempt, block: Block, around: Surroundings) -> list[CardState]:
    """The cards that it was on. If it was refused before it showed on any, the fullest."""
    states = around.cards.by_label
    if attempt.stays or "gpu_out_of_memory" not in block.symptoms:
        return [states[gpu] for gpu in attempt.stays if gpu in states]
    rooms = {
        state: state.pool.capacity_bytes - moment.others_bytes(attempt)
        for state in states.values()
        if state.pool.capacity_bytes and (moment := state.pool.tightest_for(attempt))
    }
    return [min(rooms, key=rooms.__getitem__)] if rooms else []


def _peak_on(state: CardState, attempt: Attempt) -> int:
    stay = attempt.stays.get(state.card.gpu)
    return stay.memory.peak if stay else 0


def _memory_scene(name: str, pool: Pool, attempt: Attempt, peak: int) -> MemoryScene | None:
    moment = pool.tightest_for(attempt)
    if not moment or not pool.capacity_bytes:
        return None
    tenants = [
        Tenant(
            other.key[1:] if other.key else other.possible_names(),
            size,
            leaked=other.lingered and other.ended < attempt.started,
        )
        for other, size in moment.held.items()
        if other is not attempt and (other.key or other.looks_like_test)
    ]
    return MemoryScene(
        pool=name,
        capacity_bytes=pool.capacity_bytes,
        own_bytes=moment.held.get(attempt, 0),
        others_bytes=max(0, moment.others_bytes(attempt)),
        tenants=tuple(sorted(tenants, key=lambda tenant: -tenant.held_bytes)),
        need_bytes=pool.need_of(attempt),
        peak_bytes=peak,
    )


def _was_oom_killed(attempt: Attempt, around: Surroundings) -> bool:
    deaths = [(attempt.ended, attempt.status)]
    if attempt.child_death:
        deaths.append((attempt.child_death.at, attempt.child_death.status))
    return any(
        status == signal.SIGKILL and kill.since - _REPORTING_LAG <= at <= kill.at + _REPORTING_LAG
        for at, status in deaths
        for kill in around.oom_kills
    )


def _blind_spots(attempt: Attempt, around: Surroundings) -> Iterator[str]:
    for source, consequence in _BLIND_SPOTS.items():
        health = around.health.get(source)
        if health and not health.up:
            yield f"{consequence}: {health.detail}."
    files = around.health.get("file_events")
    if attempt.files.gap and files and files.up:
        yield f"Some of its uses of files were not watched: {attempt.files.gap}."
    if around.file_gap and around.file_gap.at >= attempt.started:
        yield f"Some uses of files were not watched: {around.file_gap.reason}."

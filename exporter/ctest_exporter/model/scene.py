"""The circumstances of a failed run, from which its causes are worked out."""

from msgspec import Struct

from ctest_exporter.model.gpu import CardDown, XidSeen
from ctest_exporter.model.log import Symptom
from ctest_exporter.model.sharing import FileAction, Listener


class Tenant(Struct, frozen=True):
    names: tuple[str, ...]  # one, unless it cannot be told from other tests yet
    held_bytes: int
    leaked: bool  # the test had ended, and its survivors held this


class MemoryScene(Struct, frozen=True):
    """A card or a RAM pool, at the moment when the others left this run least room."""

    pool: str  # a card's label, or a RAM pool's
    capacity_bytes: int
    own_bytes: int
    others_bytes: int  # all the rest, in tests or not
    tenants: tuple[Tenant, ...]  # largest first
    need_bytes: int | None
    peak_bytes: int  # this run's


class Rival(Struct, frozen=True):
    test: str
    cpu_seconds: float  # used while both ran, on CPUs open to both


class PathConflict(Struct, frozen=True):
    test: str
    path: str
    their_action: FileAction
    own_action: FileAction


class PortHolder(Struct, frozen=True):
    test: str
    listener: Listener
    leaked: bool


class Scene(Struct, frozen=True, kw_only=True):
    symptoms: frozenset[Symptom] = frozenset()
    cards: tuple[MemoryScene, ...] = ()
    ram: tuple[MemoryScene, ...] = ()
    oom_killed: bool = False
    rivals: tuple[Rival, ...] = ()
    path_conflicts: tuple[PathConflict, ...] = ()
    port_holders: tuple[PortHolder, ...] = ()
    # Ports that its error message named, and those that it listened on when it passed.
    printed_ports: frozenset[int] = frozenset()
    usual_ports: frozenset[int] = frozenset()
    declared_numbers: frozenset[int] = frozenset()  # in its command and ENVIRONMENT
    gpu_faults: tuple[XidSeen | CardDown, ...] = ()
    cards_without_peer_access: tuple[tuple[str, str], ...] = ()
    blind_spots: tuple[str, ...] = ()

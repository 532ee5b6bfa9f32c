"""The terms of a plan. Memory is counted in slots of one MiB."""

import enum
from dataclasses import dataclass, field

from ctest_exporter.model.gpu import Card

MIB = 2**20

# The resource types that a plan adds. The launcher knows them by their prefix.
GPU_MEMORY = "plan_gpu_mib"
HOST_MEMORY = "plan_ram_mib"
# Never scarce, unless ctest is given other cards than were planned: then there is just one.
GPU_TURNS = "plan_gpu_turns"

# As in a resource spec: for each type, the slots of each instance by its id.
Pools = dict[str, dict[str, int]]
# A type, and how many slots of a single instance.
Request = tuple[str, int]


class Alone(enum.Enum):
    """Why a test runs with no other beside it."""

    UNMEASURED = "never measured"
    TOO_LARGE = "too large for the margin"
    TOO_FEW_CARDS = "in need of more cards than there are"
    UNEVEN_CARDS = "in need of several cards, which differ too much in free memory"
    OWN_CARDS = "choosing their own cards"
    NOT_LAUNCHABLE = "impossible to hand a card, as their program cannot be started here"
    SHARED_NAME = "sharing one name with too many others"
    ASKED = "matched by --alone"


@dataclass(frozen=True)
class Host:
    """What the plan may use."""

    cards: dict[Card, int]  # free MiB, in the job's order
    memory_mib: int


@dataclass
class Claim:
    """What the plan asks of ctest for the tests of one name."""

    seconds: float | None
    card_mib: tuple[int, ...] = ()  # one for each card that it gets
    memory_mib: int = 0
    alone: Alone | None = None
    locks: list[str] = field(default_factory=list)

    @property
    def groups(self) -> list[list[Request]]:
        """Its RESOURCE_GROUPS. Each card has a group of its own."""
        on_host = [(HOST_MEMORY, self.memory_mib), (GPU_TURNS, min(len(self.card_mib), 1))]
        groups = [*([(GPU_MEMORY, mib)] for mib in self.card_mib), [r for r in on_host if r[1]]]
        return [group for group in groups if group]


@dataclass(frozen=True)
class Claims:
    by_name: dict[bytes, Claim]
    pools: Pools
    assigns_cards: bool  # False when all tests draw on one pool, wherever they land
    memory_guessed: int  # how many tests have a GPU figure but none for RAM

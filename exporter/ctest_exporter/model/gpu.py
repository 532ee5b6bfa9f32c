"""What NVML reports. `at` is CLOCK_MONOTONIC seconds; None means that the driver does not say."""

from typing import Literal

from msgspec import Struct

XidClass = Literal["application", "hardware", "other"]


class Card(Struct, frozen=True):
    """A GPU, or one MIG slice of it."""

    gpu: str  # the metric label: "0", or "0:1" for slice 1 of card 0
    index: int  # the physical card's NVML index
    uuid: str
    model: str


class CardsListed(Struct, frozen=True, tag=True):
    """Replaces the list of cards. A card is up from its next CardMemory until a CardDown."""

    driver_version: str
    cards: tuple[Card, ...]
    peer_access: tuple[tuple[str, str, bool], ...] = ()  # for each ordered pair of whole cards


class CardMemory(Struct, frozen=True, tag=True):
    """Sent when a figure changes, and holds until the next one."""

    at: float
    gpu: str
    capacity_bytes: int | None
    used_bytes: int | None
    processes: dict[int, int | None]  # bytes by PID: compute, graphics and MPS


class CardActivity(Struct, frozen=True, tag=True):
    """How busy each process kept the card during the `seconds` before `at`."""

    at: float
    gpu: str
    seconds: float
    processes: dict[int, tuple[float, float]]  # ratios for cores and memory bus, by PID


class CardVitals(Struct, frozen=True, tag=True):
    gpu: str
    utilization_ratio: float | None = None
    memory_utilization_ratio: float | None = None
    temperature_celsius: float | None = None
    power_watts: float | None = None
    power_limit_watts: float | None = None
    clock_hertz: dict[str, int] = {}  # "graphics", "sm", "memory"
    throttled: dict[str, bool] = {}  # by reason
    ecc_errors: dict[str, int] = {}  # "corrected", "uncorrected"
    remapped_rows: dict[str, int] = {}  # "correctable", "uncorrectable"
    remap_pending: bool | None = None
    remap_failed: bool | None = None


class CardDown(Struct, frozen=True, tag=True):
    at: float
    gpu: str
    reason: str
    released: bool = False  # an administrator asked for it, so it is no fault


class XidSeen(Struct, frozen=True, tag=True):
    at: float
    gpu: str
    code: int
    xid_class: XidClass


GpuObservation = CardsListed | CardMemory | CardActivity | CardVitals | CardDown | XidSeen

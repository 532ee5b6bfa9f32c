"""What passes between the agent and its sampler: a byte down, a line of JSON up."""

from collections.abc import Callable

from msgspec import Struct

from ctest_exporter.model.gpu import GpuObservation

BUSY = b"b"
IDLE = b"i"


class Heartbeat(Struct, frozen=True, tag=True):
    """Every card has been read. Sent after the first pass and then about once a second."""


class NoCards(Struct, frozen=True, tag=True):
    """The sampler's last message when it finds nothing to sample."""

    reason: str
    absent: bool  # there is no driver or no card, as opposed to one that fails


Message = GpuObservation | Heartbeat | NoCards
Send = Callable[[Message], None]

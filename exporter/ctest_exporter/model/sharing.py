"""Files and ports that tests use.

A family is one direct child of ctest with all its descendants, known by a serial number.
"""

from typing import Literal

from msgspec import Struct

FileAction = Literal["read", "wrote", "replaced", "deleted"]


class FileUse(Struct, frozen=True, gc=False):
    identity: bytes  # equal for one file, whichever path or container reached it
    path: str  # for people to read
    action: FileAction


class FilesUsed(Struct, frozen=True):
    """Uses that happened between `since` and `at`."""

    since: float
    at: float
    family: int
    uses: tuple[FileUse, ...]


class FilesUnwatched(Struct, frozen=True):
    """Some uses went unseen: those of one family, or of any if `family` is None."""

    at: float
    family: int | None
    reason: str


class Listener(Struct, frozen=True):
    network: int  # the network namespace's inode
    protocol: Literal["tcp", "udp"]
    port: int


class PortsHeld(Struct, frozen=True):
    """All that a family listens on from now on."""

    at: float
    family: int
    listeners: frozenset[Listener]


SharingObservation = FilesUsed | FilesUnwatched | PortsHeld

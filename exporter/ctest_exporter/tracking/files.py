"""The files that one attempt used, and which of them another changed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ctest_exporter.model.scene import PathConflict
from ctest_exporter.model.sharing import FileAction, FilesUsed

_MAX_FILES = 5_000


class Change(NamedTuple):
    path: str
    action: FileAction
    since: float
    until: float


@dataclass(slots=True)
class FileLog:
    read: set[bytes] = field(default_factory=set)
    changed: dict[bytes, Change] = field(default_factory=dict)
    gap: str | None = None  # why some uses are missing

    def add(self, used: FilesUsed) -> None:
        for use in used.uses:
            kept = self.read if use.action == "read" else self.changed
            if len(kept) >= _MAX_FILES and use.identity not in kept:
                self.gap = f"it used more than {_MAX_FILES:,} files"
            elif use.action == "read":
                self.read.add(use.identity)
            else:
                earlier = self.changed.get(use.identity)
                since = earlier.since if earlier else used.since
                self.changed[use.identity] = Change(use.path, use.action, since, used.at)

    def changed_by(
        self, other: "FileLog", test: str, started: float, ended: float
    ) -> Iterator[PathConflict]:
        """The files of ours that the other test changed between these times."""
        theirs = other.changed.keys()
        for identity in (theirs & self.read) | (theirs & self.changed.keys()):
            change, own = other.changed[identity], self.changed.get(identity)
            if change.since < ended and change.until > started:
                yield PathConflict(test, change.path, change.action, own.action if own else "read")

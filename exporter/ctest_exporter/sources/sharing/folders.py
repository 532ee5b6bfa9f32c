"""Turns one folder's events into file uses, and has the kernel mute folders that cost too much."""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from ctest_exporter.model.names import as_text
from ctest_exporter.model.sharing import FileAction, FileUse
from ctest_exporter.sources.sharing import fanotify, harmless
from ctest_exporter.sources.sharing.budget import FOLDER_COST, Budget
from ctest_exporter.sources.sharing.channels import ALL_EVENTS, Channel, FilesystemChannel

_MAX_FOLDERS = 4096
_MUTE_SECONDS = 10.0
# Events in one second that make a folder worth a look, busy, and hammered.
_NOTICED, _BUSY, _HAMMERED = 20, 100, 1000

_ACTIONS: tuple[tuple[int, FileAction], ...] = (
    (fanotify.MODIFY | fanotify.CREATE, "wrote"),
    (fanotify.MOVED_TO, "replaced"),
    (fanotify.DELETE | fanotify.MOVED_FROM, "deleted"),
)

FolderKey = tuple[Channel, bytes]


@dataclass(slots=True)
class _Folder:
    identity: bytes
    path: bytes = b"(a removed folder)"
    wanted: int = ALL_EVENTS
    silenced: int = 0  # the unwanted events that the kernel was told to drop
    public: bool = False  # such as /tmp, where tests are likeliest to collide
    families: set[int] = field(default_factory=set)
    special: set[bytes] = field(default_factory=set)  # so that their deletion is no news either


@dataclass(slots=True)
class _Mute:
    events: int
    until: float
    families: set[int]


class Folders:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._known: dict[FolderKey, _Folder] = {}
        self._mutes: dict[FolderKey, _Mute] = {}
        self._traffic: Counter[FolderKey] = Counter()
        self._counted_since = 0.0

    @property
    def full(self) -> bool:
        return len(self._known) > _MAX_FOLDERS

    @property
    def any_muted(self) -> bool:
        return bool(self._mutes)

    def uses(
        self, key: FolderKey, files: dict[tuple[int, bytes], int]
    ) -> list[tuple[int, FileUse]]:
        """`files` holds the events by family and name."""
        found = []
        with self._visit(key) as (folder, fd):
            for (family, padded_name), events in files.items():
                name = padded_name.rstrip(b"\0")
                if not events & folder.wanted or harmless.is_shared_name(name):
                    continue
                folder.families.add(family)
                identity, path = folder.identity + b"/" + name, as_text(folder.path + b"/" + name)
                for action in _actions(folder, fd, name, events & folder.wanted):
                    found.append((family, FileUse(identity, path, action)))
        return found

    def count(self, now: float, key: FolderKey, count: int, events: int, live: set[int]) -> None:
        """Takes note of a folder's traffic, from tests or not, and mutes it if need be."""
        total = self._traffic[key] = self._traffic[key] + count
        if total < _NOTICED or key in self._mutes:
            return
        if key not in self._known:
            with self._visit(key):
                pass
        folder = self._known[key]
        folder.families &= live
        private = not folder.public and len(folder.families) <= 1
        if (private and total >= _HAMMERED) or (self._budget.tight and total >= _BUSY):
            with suppress(OSError), self._visit(key) as (_, fd):
                events &= folder.wanted
                if fd is not None and events:
                    key[0].group.mute(fd, events)
                    self._mutes[key] = _Mute(events, now + _MUTE_SECONDS, set(folder.families))

    def expire(self, now: float, live: set[int]) -> None:
        if now >= self._counted_since + 1:
            self._counted_since = now
            self._traffic.clear()
        for key, mute in list(self._mutes.items()):
            if now >= mute.until or (mute.families and mute.families.isdisjoint(live)):
                del self._mutes[key]
                with suppress(OSError), self._visit(key) as (_, fd):
                    if fd is not None:
                        key[0].group.unmute(fd, mute.events)

    def forget(self, channels: list[Channel]) -> None:
        for channel in channels:
            channel.group.unmute_all()
        self._known.clear()
        self._mutes.clear()
        self._traffic.clear()

    @contextmanager
    def _visit(self, key: FolderKey) -> Iterator[tuple[_Folder, int | None]]:
        """Looks the folder up afresh, as it may have moved. Once removed, its last path stands."""
        channel, handle = key
        self._budget.charge(FOLDER_COST)
        folder = self._known.setdefault(key, _Folder(handle))
        location = channel.locate(handle)
        fd = location.fd if location else None
        try:
            if location:
                folder.path, folder.identity = location.path, location.identity
                folder.wanted = _wanted(location.path, location.events)
            if fd is not None:
                folder.public = bool(os.fstat(fd).st_mode & stat.S_ISVTX)
                _silence_unwanted(channel, folder, fd)
            yield folder, fd
        finally:
            if fd is not None:
                os.close(fd)


def _wanted(path: bytes, events: int) -> int:
    if harmless.is_shared_folder(path):
        return 0
    return events & ~fanotify.OPEN if harmless.is_installed_folder(path) else events


def _silence_unwanted(channel: Channel, folder: _Folder, fd: int) -> None:
    heard = ALL_EVENTS if isinstance(channel, FilesystemChannel) else fanotify.CONTENT_EVENTS
    unwanted = heard & ~folder.wanted
    if unwanted != folder.silenced:
        with suppress(OSError):
            if folder.silenced:
                channel.group.unmute(fd, folder.silenced)
            if unwanted:
                channel.group.mute(fd, unwanted)
        folder.silenced = unwanted


def _actions(folder: _Folder, fd: int | None, name: bytes, events: int) -> list[FileAction]:
    try:
        file = os.lstat(name, dir_fd=fd) if fd is not None else None
    except OSError:
        file = None
    if file and stat.S_ISCHR(file.st_mode) and not file.st_rdev:
        return ["deleted"]  # an overlay's whiteout
    if file and not (stat.S_ISREG(file.st_mode) or stat.S_ISLNK(file.st_mode)):
        if len(folder.special) < 64:
            folder.special.add(name)
        return []
    if not file and name in folder.special:
        return []
    return [action for mask, action in _ACTIONS if events & mask] or ["read"]

"""Two ways to hear of file events, each with its own way to tell which folder they were in.

A channel yields (events, PID, folder key, name), and opens the folder behind a key on request.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ctest_exporter.sources import procfs
from ctest_exporter.sources.sharing import fanotify
from ctest_exporter.sources.sharing.mounts import Mount, View, below

Event = tuple[int, int, bytes, bytes]
ALL_EVENTS = fanotify.CONTENT_EVENTS | fanotify.NAME_EVENTS
# An overlay also creates a file in its upper layer when one is merely opened for writing. There a
# creation only serves to learn a folder's path before the folder is removed.
_UPPER_EVENTS = fanotify.NAME_EVENTS & ~fanotify.CREATE


class Place(NamedTuple):
    """A folder tree that is watched: a mount, or the upper layer of an overlay mount."""

    view: View
    path: bytes
    mount: Mount
    upper: bool = False

    @property
    def events(self) -> int:
        return fanotify.NAME_EVENTS if self.upper else ALL_EVENTS


class Location(NamedTuple):
    path: bytes  # as tests see it
    identity: bytes
    events: int  # those that mean something here
    fd: int | None  # for the caller to close; None if the folder is gone


class FilesystemChannel:
    """The cheap and complete way: whole filesystems, with folders known by their handles."""

    def __init__(self) -> None:
        self.group = fanotify.NameGroup()
        self._places: dict[bytes, list[Place]] = {}

    def add(self, place: Place) -> None:
        with place.view.folder(place.path) as fd:
            self.group.add(fd, place.events)
            places = self._places.setdefault(fanotify.filesystem_id(fd), [])
        places.insert(0, place)
        # An upper layer also lies in a mount of the host, which must not claim its files.
        places.sort(key=lambda place: not place.upper)

    def remove(self, view: View) -> None:
        for filesystem, places in list(self._places.items()):
            leaving = [place for place in places if place.view is view]
            places[:] = [place for place in places if place.view is not view]
            needless = ALL_EVENTS
            for place in places:
                needless &= ~place.events
            for place in leaving if needless else ():
                with suppress(OSError), view.folder(place.path) as fd:
                    self.group.remove(fd, needless)
            if not places:
                del self._places[filesystem]

    def resume(self) -> None:
        for places in self._places.values():
            for place in places:
                with suppress(OSError), place.view.folder(place.path) as fd:
                    self.group.add(fd, place.events)

    def read(self) -> list[Event]:
        return list(self.group.read())

    def locate(self, key: bytes) -> Location | None:
        """None if the folder can no longer be found. One outside every place has no events."""
        places = self._places.get(fanotify.filesystem_of(key), [])
        outside = None
        for place in places:
            with suppress(OSError), place.view.folder(place.path) as top:
                fd = fanotify.open_folder(top, key)
                if outside is not None:
                    os.close(outside)
                outside = fd
                if not os.fstat(fd).st_nlink:
                    os.close(fd)
                    return None
                rest = below(procfs.path_of(fd), procfs.path_of(top))
                # A folder that this mount does not reach also reads as its top.
                if rest or (rest is not None and os.path.sameopenfile(fd, top)):
                    path = place.mount.point.rstrip(b"/") + rest
                    if place.upper:
                        return Location(path, place.mount.identity(rest), _UPPER_EVENTS, fd)
                    return Location(path, key, ALL_EVENTS, fd)
        return None if outside is None else Location(b"", key, 0, outside)


class MountChannel:
    """For a mount that has no handles, such as an overlay. Folders are known by their paths."""

    def __init__(self, group: fanotify.DescriptorGroup, place: Place) -> None:
        self.group = group
        self.place = place
        with place.view.folder(place.path) as fd:
            self._top = procfs.path_of(fd)
            group.add(fd, fanotify.CONTENT_EVENTS)

    def resume(self) -> None:
        with suppress(OSError), self.place.view.folder(self.place.path) as fd:
            self.group.add(fd, fanotify.CONTENT_EVENTS)

    def read(self) -> list[Event]:
        return list(_named(self.group.read()))

    def locate(self, key: bytes) -> Location | None:
        rest = below(key, self._top)
        if rest is None:
            return None
        path = self.place.path.rstrip(b"/") + rest
        fd = None
        with suppress(OSError), self.place.view.folder(path) as folder:
            fd = os.dup(folder)
        return Location(path, self.place.mount.identity(rest), fanotify.CONTENT_EVENTS, fd)


Channel = FilesystemChannel | MountChannel


def _named(batch: Iterable[tuple[int, int, int]]) -> Iterator[Event]:
    for events, fd, pid in batch:
        path = b""
        if fd >= 0:
            try:
                path = procfs.path_of(fd).removesuffix(b" (deleted)")
            except OSError:  # longer than a path may be
                continue
            finally:
                os.close(fd)
        folder, _, name = path.rpartition(b"/")
        yield events, pid, folder, name

"""Which filesystems the kernel reports on: those that some running ctest can write to."""

import errno
from contextlib import suppress
from dataclasses import dataclass, field

from ctest_exporter.model.names import as_text
from ctest_exporter.sources import procfs
from ctest_exporter.sources.sharing import fanotify
from ctest_exporter.sources.sharing.channels import (
    Channel,
    FilesystemChannel,
    MountChannel,
    Place,
)
from ctest_exporter.sources.sharing.mounts import Mount, View, view_holding

_MAX_PLACES = 128


@dataclass
class _Watch:
    """Shared by every ctest that sees the same mounts."""

    view: View
    keys: set[int] = field(default_factory=set)
    upper_views: list[View] = field(default_factory=list)
    channels: list[MountChannel] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


class Marks:
    def __init__(self) -> None:
        # Closing a group can stall the loop, so groups are emptied and kept instead.
        self._spare = [fanotify.DescriptorGroup()]
        self._filesystems: FilesystemChannel | None = None
        if procfs.has_capability(procfs.Capability.DAC_READ_SEARCH):
            with suppress(OSError):
                self._filesystems = FilesystemChannel()
        self._watches: list[_Watch] = []

    @property
    def sees_names(self) -> bool:
        return self._filesystems is not None

    @property
    def channels(self) -> list[Channel]:
        shared = [self._filesystems] if self._filesystems and self._watches else []
        return [*shared, *(channel for watch in self._watches for channel in watch.channels)]

    def gaps(self, pid: int) -> list[str]:
        """What goes unseen in the mount namespace of this process."""
        if not any(watch.gaps for watch in self._watches):
            return []
        namespace = procfs.namespace(pid, "mnt")
        return [gap for w in self._watches if w.view.namespace == namespace for gap in w.gaps]

    def add(self, key: int, pid: int) -> bool:
        """Returns whether this ctest brought new mounts."""
        view = View(pid)
        for watch in self._watches:
            if watch.view.namespace == view.namespace and watch.view.mounts == view.mounts:
                watch.keys.add(key)
                view.close()
                return False
        watch = _Watch(view, {key})
        self._watches.append(watch)
        mounts = [m for m in view.mounts if m.for_tests and (m.local or m.served)]
        for mount in mounts[:_MAX_PLACES]:
            if gap := self._add_mount(watch, mount):
                watch.gaps.append(f"{gap} under {as_text(mount.point)} were not watched")
        if len(mounts) > _MAX_PLACES:
            watch.gaps.append(f"only the first {_MAX_PLACES} filesystems were watched")
        if all(mount.point != b"/" for mount in view.mounts):
            watch.gaps.append("files in its chroot were not watched")
        return True

    def remove(self, key: int) -> bool:
        """Returns whether any mounts went with it."""
        watch = next((watch for watch in self._watches if key in watch.keys), None)
        if watch:
            watch.keys.remove(key)
        if not watch or watch.keys:
            return False
        self._watches.remove(watch)
        for view in [watch.view, *watch.upper_views]:
            if self._filesystems:
                self._filesystems.remove(view)
            view.close()
        for channel in watch.channels:
            _empty(channel)
            self._spare.append(channel.group)
        if self._filesystems and not self._watches:
            _empty(self._filesystems)
        return True

    def close(self) -> None:
        for key in [key for watch in self._watches for key in watch.keys]:
            self.remove(key)
        for group in self._spare:
            group.close()
        if self._filesystems:
            self._filesystems.group.close()

    def _add_mount(self, watch: _Watch, mount: Mount) -> str | None:
        """Returns what cannot be watched there, if anything."""
        if not watch.view.is_local(mount.point):
            return "files"
        place = Place(watch.view, mount.point, mount)
        if self._filesystems:
            with suppress(OSError):
                self._filesystems.add(place)
                return None
        try:
            self._spare = self._spare or [fanotify.DescriptorGroup()]
            watch.channels.append(MountChannel(self._spare[-1], place))
        except OSError as error:
            # Either a single mounted file, or a mount that a later one covers.
            return None if error.errno in (errno.ENOTDIR, errno.ENOENT) else "files"
        self._spare.pop()
        if self._filesystems and mount.upper and (view := view_holding(mount.upper)):
            watch.upper_views.append(view)
            upper = mount.upper.rstrip(b"/") + mount.root.rstrip(b"/")
            with suppress(OSError):
                self._filesystems.add(Place(view, upper, mount, upper=True))
                return None
        return "renames and deletions"


def _empty(channel: Channel) -> None:
    """A queued event pins its mount as a mark does."""
    channel.group.clear()
    with suppress(OSError):
        while channel.read():
            pass

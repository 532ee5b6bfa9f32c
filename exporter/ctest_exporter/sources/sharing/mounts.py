"""The filesystems that a process sees, in its own mount namespace."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice

from msgspec import Struct

_MAX_MOUNTS = 4096
# Any call on the others can hang for as long as their server does, so they are never touched.
_LOCAL = re.compile(rb"ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|tmpfs|ramfs|overlay")
_PASSABLE = re.compile(_LOCAL.pattern + rb"|devtmpfs|rootfs|squashfs|erofs")
_SERVED = re.compile(
    rb"nfs4?|cifs|smb3|ceph|lustre|gpfs|beegfs|9p|virtiofs|fuseblk|fuse\.(sshfs|fuse-overlayfs)"
)
# What the system and container engines mount for themselves. Each container has its own view.
_NOT_FOR_TESTS = re.compile(
    rb"/(proc|sys|dev(?!/shm)|run/(credentials|docker|containerd|k3s|netns|snapd|systemd))(/|\Z)"
    rb"|/var/lib/(docker|containerd|containers|kubelet|rancher)/"
)


class Mount(Struct, frozen=True):
    id: int
    device: bytes
    root: bytes  # the folder of the filesystem that is mounted
    point: bytes
    kind: bytes
    writable: bool
    upper: bytes | None  # where an overlay keeps its changes, as its maker spelt it

    @property
    def local(self) -> bool:
        return bool(_LOCAL.fullmatch(self.kind))

    @property
    def served(self) -> bool:
        return bool(_SERVED.fullmatch(self.kind))

    @property
    def for_tests(self) -> bool:
        return self.writable and not _NOT_FOR_TESTS.match(self.point)

    def identity(self, below: bytes) -> bytes:
        """Of a path below the mount point; the same through every mount of the filesystem."""
        return self.device + self.root.rstrip(b"/") + below


def parse_mount(line: bytes) -> Mount:
    front, _, back = line.rstrip(b"\n").partition(b" - ")
    number, _, device, root, point, flags, *_ = front.split(b" ")
    kind, _, options = back.split(b" ", 2)
    upper = re.search(rb"(?:^|,)upperdir=([^,]*)", options)
    return Mount(
        int(number),
        device,
        _unescaped(root),
        _unescaped(point),
        kind,
        flags.startswith(b"rw") and options.startswith(b"rw"),
        _unescaped(upper[1]) if upper else None,
    )


def _unescaped(field: bytes) -> bytes:
    return re.sub(rb"\\([0-3][0-7]{2})", lambda found: bytes([int(found[1], 8)]), field)


def below(path: bytes, folder: bytes) -> bytes | None:
    """What follows `folder` in `path`: empty or with a leading slash. None if it lies outside."""
    path, folder = path.rstrip(b"/"), folder.rstrip(b"/")
    return path[len(folder) :] if (path + b"/").startswith(folder + b"/") else None


class View:
    """Keeps a process's mounts within reach, also once it has exited, without making them busy."""

    def __init__(self, pid: int) -> None:
        with ExitStack() as held:
            self._root = os.open(f"/proc/{pid}/root", os.O_PATH | os.O_DIRECTORY)
            held.callback(os.close, self._root)
            namespace = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
            held.callback(os.close, namespace)
            self.namespace = os.fstat(namespace).st_ino
            with open(f"/proc/{pid}/mountinfo", "rb") as lines:
                # Of two mounts on one point, the later hides the earlier.
                by_point = {m.point: m for m in map(parse_mount, islice(lines, _MAX_MOUNTS))}
            self.mounts = list(by_point.values())
            self._held = held.pop_all()

    def is_local(self, path: bytes) -> bool:
        """Whether every filesystem on the way to `path` is one that cannot hang."""
        on_the_way = (mount for mount in self.mounts if below(path, mount.point) is not None)
        return path.startswith(b"/") and all(_PASSABLE.fullmatch(m.kind) for m in on_the_way)

    @contextmanager
    def folder(self, path: bytes) -> Iterator[int]:
        """Follows no symbolic link, so nothing can lead it out of this root."""
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        steps = [step for step in path.split(b"/") if step not in (b"", b"..")] or [b"."]
        fd = os.open(steps[0], flags, dir_fd=self._root)
        try:
            for step in steps[1:]:
                fd, parent = os.open(step, flags, dir_fd=fd), fd
                os.close(parent)
            yield fd
        finally:
            os.close(fd)

    def close(self) -> None:
        self._held.close()


def view_holding(path: bytes) -> View | None:
    """Our own view or else the host's, whichever has this folder."""
    for pid in (os.getpid(), 1):
        with suppress(OSError), ExitStack() as unless_found:
            view = View(pid)
            unless_found.callback(view.close)
            if view.is_local(path):
                with view.folder(path):
                    unless_found.pop_all()
                    return view
    return None

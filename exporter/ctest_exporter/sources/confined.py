"""Reads files as another process sees them, and nothing outside its root."""

import ctypes
import errno
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_OPENAT2 = 437
_RESOLVE_NO_MAGICLINKS = 0x02
_RESOLVE_IN_ROOT = 0x10
_PATH_ONLY = os.O_PATH | os.O_CLOEXEC
_OPEN_HOW = struct.pack("QQQ", _PATH_ONLY, 0, _RESOLVE_IN_ROOT | _RESOLVE_NO_MAGICLINKS)
# An old kernel, a seccomp filter, or a rename that raced with "..".
_WALK_INSTEAD = (errno.ENOSYS, errno.EPERM, errno.EAGAIN)
_MAX_SYMLINKS = 40
# proc, sysfs, debugfs and tracefs: their files look regular, but a read can block or have effects.
_KERNEL_FILESYSTEMS = (0x9FA0, 0x62656572, 0x64626720, 0x74726163)

_libc = ctypes.CDLL(None, use_errno=True)


class NotRegularFileError(OSError):
    """A folder, FIFO, socket, device or kernel interface."""


class FileTooLargeError(OSError):
    pass


class Root:
    """Owns a descriptor of a root folder. Paths, ".." and symlinks all resolve inside it."""

    def __init__(self, fd: int) -> None:
        self.fd = fd

    @classmethod
    def of_process(cls, pid: int) -> "Root":
        return cls(os.open(f"/proc/{pid}/root", _PATH_ONLY | os.O_DIRECTORY))

    def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)

    def __enter__(self) -> "Root":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, path: bytes, limit: int, *, truncate: bool = False) -> bytes:
        """A regular file's content. One over `limit` bytes is refused, or cut if `truncate`."""
        with self._locate(path) as fd:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode) or _is_kernel_interface(fd):
                raise NotRegularFileError(errno.EINVAL, "Not a regular file", path)
            if status.st_size > limit and not truncate:
                raise FileTooLargeError(errno.EFBIG, f"Larger than {limit:,} bytes", path)
            # Reopening the descriptor reaches the file just checked, even if the path has moved on.
            reopened = os.open(f"/proc/self/fd/{fd}", os.O_RDONLY | os.O_NONBLOCK)
            with open(reopened, "rb") as file:
                return file.read(min(status.st_size, limit))

    def stat(self, path: bytes) -> os.stat_result:
        with self._locate(path) as fd:
            return os.fstat(fd)

    def physical_path(self, path: bytes) -> bytes:
        """The path as links such as /proc/PID/cwd spell it."""
        with self._locate(path) as fd:
            return os.readlink(b"/proc/self/fd/%d" % fd)

    @contextmanager
    def _locate(self, path: bytes) -> Iterator[int]:
        """An O_PATH descriptor, which opens nothing for I/O."""
        if b"\0" in path:
            raise _error(errno.ENOENT, path)
        try:
            fd = _openat2(self.fd, path)
        except OSError as error:
            if error.errno not in _WALK_INSTEAD:
                raise
            fd = _walk(self.fd, path)
        try:
            yield fd
        finally:
            os.close(fd)


def _error(number: int, path: bytes) -> OSError:
    return OSError(number, os.strerror(number), path)


def _is_kernel_interface(fd: int) -> bool:
    statfs = (ctypes.c_long * 32)()  # f_type comes first
    return _libc.fstatfs(fd, statfs) == 0 and statfs[0] in _KERNEL_FILESYSTEMS


def _openat2(root: int, path: bytes) -> int:
    size = ctypes.c_size_t(len(_OPEN_HOW))
    fd: int = _libc.syscall(ctypes.c_long(_OPENAT2), ctypes.c_long(root), path, _OPEN_HOW, size)
    if fd < 0:
        raise _error(ctypes.get_errno(), path)
    return fd


def _walk(root: int, path: bytes) -> int:
    """Resolves one name at a time, and never lets the kernel follow a symlink or ".."."""
    pending = path.split(b"/")[::-1]
    trail = [root]
    symlinks = 0
    with ExitStack() as opened:
        while pending:
            name = pending.pop()
            if not stat.S_ISDIR(os.fstat(trail[-1]).st_mode):
                raise _error(errno.ENOTDIR, path)
            if name == b"..":
                trail = trail[:-1] or trail
            elif name not in (b"", b"."):
                fd = os.open(name, _PATH_ONLY | os.O_NOFOLLOW, dir_fd=trail[-1])
                opened.callback(os.close, fd)
                if not stat.S_ISLNK(os.fstat(fd).st_mode):
                    trail.append(fd)
                    continue
                symlinks += 1
                if symlinks > _MAX_SYMLINKS:
                    raise _error(errno.ELOOP, path)
                target = os.readlink(b"", dir_fd=fd)
                if target.startswith(b"/"):
                    trail = [root]
                pending += target.split(b"/")[::-1]
        return os.dup(trail[-1])

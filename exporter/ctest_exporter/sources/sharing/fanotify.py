"""The kernel's file notifications. Only the notification class, which never holds a process up."""

import ctypes
import fcntl
import os
import struct
import sys
import termios
from collections.abc import Iterator

MODIFY = 0x2
OPEN = 0x20
MOVED_FROM = 0x40
MOVED_TO = 0x80
CREATE = 0x100
DELETE = 0x200
OVERFLOW = 0x4000
CONTENT_EVENTS = OPEN | MODIFY
NAME_EVENTS = MOVED_FROM | MOVED_TO | CREATE | DELETE

_ON_CHILD = 0x08000000
_CLOEXEC_NONBLOCK = 0x3
_REPORT_FOLDER_AND_NAME = 0xC00
_ADD, _REMOVE, _FLUSH = 0x1, 0x2, 0x80
_INODE, _MOUNT, _FILESYSTEM = 0x0, 0x10, 0x100
_IGNORE_FOR_GOOD = 0x60

_FSID_BYTES = 8
_DESCRIPTOR_EVENT = struct.Struct("=8xQii")
# The event's header, then the length of the handle in its one information record.
_NAME_EVENT = struct.Struct("=I4xQ4xi12xI")
_FOLDER_OFFSET, _HANDLE_OFFSET = 28, 44

_libc = ctypes.CDLL(None, use_errno=True)
_libc.fanotify_mark.argtypes = [
    ctypes.c_int,
    ctypes.c_uint,
    ctypes.c_uint64,
    ctypes.c_int,
    ctypes.c_char_p,
]


def _checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


class Group:
    """A queue of events and the marks that feed it. Without marks it costs nothing."""

    def __init__(self, flags: int, scope: int) -> None:
        opened_as = os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC | os.O_NOATIME
        self._fd = _checked(_libc.fanotify_init(_CLOEXEC_NONBLOCK | flags, opened_as))
        self._scope = scope

    def add(self, folder_fd: int, events: int) -> None:
        self._mark(_ADD | self._scope, events, folder_fd)

    def remove(self, folder_fd: int, events: int) -> None:
        self._mark(_REMOVE | self._scope, events, folder_fd)

    def mute(self, folder_fd: int, events: int) -> None:
        """Has the kernel drop these events for the files directly in a folder."""
        # Kernels before 6.0 heed a folder's ignore mask only if it also watches its children.
        self._mark(_ADD | _IGNORE_FOR_GOOD, events, folder_fd)
        self._mark(_ADD, events | _ON_CHILD, folder_fd)

    def unmute(self, folder_fd: int, events: int) -> None:
        self._mark(_REMOVE, events, folder_fd)
        self._mark(_REMOVE | _IGNORE_FOR_GOOD, events, folder_fd)

    def unmute_all(self) -> None:
        self._mark(_FLUSH | _INODE, 0, -1)

    def clear(self) -> None:
        self._mark(_FLUSH | self._scope, 0, -1)
        self.unmute_all()

    def queued(self) -> int:
        """The kernel answers in bytes, counting each event as a bare header."""
        size = int.from_bytes(fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4)), sys.byteorder)
        return size // _DESCRIPTOR_EVENT.size

    def close(self) -> None:
        """Can take tens of milliseconds, unlike `clear`."""
        os.close(self._fd)

    def _mark(self, flags: int, events: int, folder_fd: int) -> None:
        _checked(_libc.fanotify_mark(self._fd, flags, events, folder_fd, None))

    def _read(self, size: int) -> bytes:
        try:
            return os.read(self._fd, size)
        except BlockingIOError:
            return b""


class NameGroup(Group):
    """Watches whole filesystems, and reports a folder's handle and a name. Needs Linux 5.9."""

    def __init__(self) -> None:
        super().__init__(_REPORT_FOLDER_AND_NAME, _FILESYSTEM)

    def read(self) -> Iterator[tuple[int, int, bytes, bytes]]:
        """One batch of (events, PID, folder, name padded with NULs)."""
        data = self._read(32768)
        size, start = len(data), 0
        data += bytes(_NAME_EVENT.size)  # an overflow event has no information record
        unpack = _NAME_EVENT.unpack_from
        while start < size:
            length, events, pid, handle_bytes = unpack(data, start)
            name = start + _HANDLE_OFFSET + handle_bytes
            yield events, pid, data[start + _FOLDER_OFFSET : name], data[name : start + length]
            start += length


class DescriptorGroup(Group):
    """Watches any mount, but sees no renames or deletions, and opens the file of each event."""

    def __init__(self) -> None:
        super().__init__(0, _MOUNT)

    def read(self) -> list[tuple[int, int, int]]:
        """One batch of (events, descriptor, PID). The caller closes the descriptors."""
        return list(_DESCRIPTOR_EVENT.iter_unpack(self._read(64 * _DESCRIPTOR_EVENT.size)))


def filesystem_id(fd: int) -> bytes:
    return struct.pack("=Q", os.fstatvfs(fd).f_fsid % 2**64)


def filesystem_of(folder: bytes) -> bytes:
    return folder[:_FSID_BYTES]


def open_folder(mount_fd: int, folder: bytes) -> int:
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC
    return _checked(_libc.open_by_handle_at(mount_fd, folder[_FSID_BYTES:], flags))

"""Rings when a known ctest binary is opened, which is how its exec begins.

A ctest with one quick test is gone in 10 ms. The watcher dozes for longer than that when it polls,
or when a compile makes events too many to wake for each.
"""

import contextlib
import ctypes
import os
import shutil
from collections import OrderedDict

from ctest_exporter.sources import procfs

_IN_OPEN = 0x20
_MAX_BINARIES = 128

_libc = ctypes.CDLL(None)


class CtestBell:
    """It never rings where inotify is not to be had."""

    def __init__(self) -> None:
        descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.descriptor: int | None = descriptor if descriptor >= 0 else None
        self._watches: OrderedDict[int, None] = OrderedDict()
        if on_path := shutil.which(b"ctest"):
            self._watch(on_path)

    def learn_from(self, pid: int) -> None:
        """The process is a ctest, or a cmake, which has one beside it."""
        if executable := procfs.link(f"/proc/{pid}/exe"):
            self._watch(b"/proc/%d/root%s/ctest" % (pid, os.path.dirname(executable)))

    def silence(self) -> None:
        if self.descriptor is not None:
            with contextlib.suppress(BlockingIOError):
                os.read(self.descriptor, 2**16)

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)

    def _watch(self, path: bytes) -> None:
        if self.descriptor is None:
            return
        if (watch := _libc.inotify_add_watch(self.descriptor, path, _IN_OPEN)) >= 0:
            self._watches[watch] = None
            self._watches.move_to_end(watch)
        if len(self._watches) > _MAX_BINARIES:
            _libc.inotify_rm_watch(self.descriptor, self._watches.popitem(last=False)[0])

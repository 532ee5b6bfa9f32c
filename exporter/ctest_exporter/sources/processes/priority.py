"""Gets the watching thread onto a CPU soon after it wakes, also on a saturated host."""

import ctypes
import os
import struct

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274, "ppc64le": 355}
_RESET_ON_FORK = 1
_NICE = -10
_SLICE_NANOSECONDS = 100_000


def wake_promptly() -> None:
    """A test's command line can be gone in a millisecond.

    Since Linux 6.12 any thread may ask for short time slices, which come sooner. A higher priority
    takes CAP_SYS_NICE. Neither passes to children, and both are only hints.
    """
    number = _SCHED_SETATTR.get(os.uname().machine)
    if number is None or os.sched_getscheduler(0) != os.SCHED_OTHER:
        return
    current = os.getpriority(os.PRIO_PROCESS, 0)
    # An administrator who chose a priority keeps it.
    for nice in (current or _NICE, current):
        attributes = struct.pack(
            "=IIQiIQQQ", 48, os.SCHED_OTHER, _RESET_ON_FORK, nice, 0, _SLICE_NANOSECONDS, 0, 0
        )
        if ctypes.CDLL(None).syscall(number, 0, attributes, 0) == 0:
            return

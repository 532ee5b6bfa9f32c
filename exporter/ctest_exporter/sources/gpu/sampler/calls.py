"""NVML calls, across the generations of driver."""

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import pynvml

Handle = Any

NOT_AVAILABLE = 2**64 - 1
# The call is not for this card, driver or user. Any other error means that the card is failing.
UNSUPPORTED = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
)


def optional(name: str, *arguments: object) -> Any:
    """The answer of a pynvml function, or None if it fails or this pynvml lacks it."""
    function = getattr(pynvml, name, None)
    try:
        return function(*arguments) if function else None
    except pynvml.NVMLError:
        return None


def memory_reader(handle: Handle) -> Callable[[], tuple[int | None, int | None]]:
    """Gives capacity and use. Only the newer call tells what the driver reserves from use."""
    version = pynvml.nvmlMemory_v2

    def read() -> tuple[int | None, int | None]:
        nonlocal version
        try:
            info = pynvml.nvmlDeviceGetMemoryInfo(handle, version)
        except pynvml.NVMLError as error:
            if version and (older := optional("nvmlDeviceGetMemoryInfo", handle)):
                version, info = None, older
            elif error.value in UNSUPPORTED:
                return None, None
            else:
                raise
        capacity = info.total - (info.reserved if version else 0)
        return (capacity, info.used) if capacity > 0 else (None, None)

    return read


@cache
def _list_call(kind: str) -> tuple[Any, struct.Struct] | None:
    """The newest form of a process list, and the layout of its PID and memory fields."""
    library = ctypes.CDLL("libnvidia-ml.so.1")
    # Early 535 drivers lengthened the record without renaming the call.
    lengthened = hasattr(library, "nvmlDeviceGetConfComputeMemSizeInfo") and not hasattr(
        library, "nvmlDeviceGetRunningProcessDetailList"
    )
    for suffix, layout in (("_v3", "IQ16x" if lengthened else "IQ8x"), ("_v2", "IQ8x"), ("", "IQ")):
        if call := getattr(library, f"nvmlDeviceGet{kind}RunningProcesses{suffix}", None):
            return call, struct.Struct(layout)
    return None


class ProcessList:
    """Asks the library directly: pynvml asks twice, first for the size, and fails if that grew."""

    LONGEST_RECORD = 32

    def __init__(self, handle: Handle, kind: str) -> None:
        self._handle = handle
        self._call = _list_call(kind)
        self._make_room(64)

    def read(self) -> dict[int, int | None]:
        if self._call is None:
            return {}
        call, record = self._call
        count = ctypes.c_uint(self._room)
        status = call(self._handle, ctypes.byref(count), self._buffer)
        if status == pynvml.NVML_ERROR_INSUFFICIENT_SIZE and count.value > self._room:
            self._make_room(2 * count.value)
            return self.read()
        if status in UNSUPPORTED:
            return {}
        if status:
            raise pynvml.NVMLError(status)
        rows = record.iter_unpack(memoryview(self._buffer).cast("B")[: count.value * record.size])
        return {pid: None if size == NOT_AVAILABLE else size for pid, size in rows if pid}

    def _make_room(self, records: int) -> None:
        self._room = records
        self._buffer = (ctypes.c_uint64 * (records * self.LONGEST_RECORD // 8))()

from typing import Literal

from msgspec import Struct

Source = Literal[
    "process_events",
    "process_access",
    "exit_accounting",
    "test_files",
    "gpu",
    "gpu_pids",
    "file_events",
    "ports",
    "history",
]


class Health(Struct, frozen=True, tag=True):
    """Whether a source works. It holds until that source's next report."""

    source: Source
    up: bool
    detail: str = ""
    absent: bool = False  # it is down because the host has no such thing, which is no fault

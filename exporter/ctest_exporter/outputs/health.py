"""What each source gives, what is missed without it, and how to get it back."""

from typing import NamedTuple

from ctest_exporter.model.health import Health, Source
from ctest_exporter.text import printable


class Explanation(NamedTuple):
    title: str
    missed: str
    remedy: str


_AS_ROOT = "Run as root or with {}, in the host's namespaces."

EXPLANATIONS: dict[Source, Explanation] = {
    "process_events": Explanation(
        "kernel process events",
        "Polling instead: tests under about 20 ms get a name and verdict but no figures, and "
        "a crash that a wrapper hides, or a daemon that detaches at once, can be missed.",
        _AS_ROOT.format("CAP_NET_ADMIN"),
    ),
    "exit_accounting": Explanation(
        "exit accounting",
        "CPU time, disk I/O and RAM peaks lack each test's last 100 ms.",
        _AS_ROOT.format("CAP_NET_ADMIN"),
    ),
    "process_access": Explanation(
        "access to ctest processes",
        "Other users' tests are not seen; their memory counts as unattributed.",
        _AS_ROOT.format("CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"),
    ),
    "test_files": Explanation(
        "test files",
        "Some of that tree's tests get their name only when they end.",
        "See docs/test-files.md.",
    ),
    "gpu": Explanation(
        "GPUs",
        "There are no GPU figures for now; CPU and RAM are still measured.",
        "If this host has a card, check that nvidia-smi works. The agent keeps trying.",
    ),
    "gpu_pids": Explanation(
        "GPU process IDs",
        "Those processes' memory counts as unattributed.",
        "Run the agent in the host's PID namespace.",
    ),
    "file_events": Explanation(
        "file events",
        "A file that two tests share only briefly is not noticed.",
        _AS_ROOT.format("CAP_SYS_ADMIN"),
    ),
    "ports": Explanation(
        "listening ports",
        "A clash over a port is not traced to the other test.",
        _AS_ROOT.format("CAP_SYS_PTRACE"),
    ),
    "history": Explanation(
        "history",
        "Runs are not being stored; metrics go on.",
        "Mend the state folder, or choose another with --state-dir.",
    ),
}


def describe(health: Health) -> str:
    explanation = EXPLANATIONS[health.source]
    if health.up:
        return f"{explanation.title}: ok"
    return f"{explanation.title}: {printable(health.detail).rstrip('.')}. {explanation.missed}"

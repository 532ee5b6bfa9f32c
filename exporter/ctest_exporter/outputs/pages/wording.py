"""The model's terms in plain words."""

from ctest_exporter.model.health import Source
from ctest_exporter.model.run import CauseKind, Coverage, Run

CAUSES: dict[CauseKind, str] = {
    "gpu_memory": "Not enough GPU memory",
    "host_memory": "Not enough RAM",
    "cpu_starvation": "Kept waiting for a CPU",
    "shared_path": "A file shared with another test",
    "shared_port": "A port already in use",
    "leaked_process": "A process left by an earlier test",
    "gpu_fault": "A GPU fault",
}

COVERAGES: dict[Coverage, str] = {
    "log": "only in ctest's log",
    "partial": "only its later part",
    "polling": "throughout, by polling",
    "events": "throughout, by kernel events",
}

SOURCES: dict[Source, str] = {
    "process_events": "Process events",
    "process_access": "Other users' processes",
    "exit_accounting": "Accounting of ended processes",
    "test_files": "Test files",
    "gpu": "GPU driver",
    "gpu_pids": "GPU processes",
    "file_events": "File events",
    "ports": "Ports",
    "history": "History",
}


def without_cause(run: Run) -> tuple[str, str]:
    """A heading and its reason. What went unwatched cannot be declared free of contention."""
    if run.coverage == "log":
        return (
            "Not watched",
            "This run is known only from ctest's log, so contention can be neither shown nor "
            "ruled out.",
        )
    if run.coverage == "partial":
        return (
            "No contention was seen in the part watched",
            "The start of this run was missed, and may have held some.",
        )
    if not run.gpus_watched:
        return (
            "No contention was seen, but a GPU was out of sight",
            "GPU memory and faults can be neither blamed nor ruled out.",
        )
    return (
        "No contention was seen",
        "Nothing that was watched points to another test. Look first at this test and its output.",
    )

"""The model's terms in plain words."""

import re

from ctest_exporter.model.run import Coverage, Run

COVERAGES: dict[Coverage, str] = {
    "log": "only in ctest's log",
    "partial": "only its later part",
    "polling": "throughout, by polling",
    "events": "throughout, by kernel events",
}


def split_commands(text: str) -> list[str]:
    """Prose and quoted commands in turn. Other backticks may be part of a name, and stay."""
    return re.split(r"`(ctest[^`]*)`", text)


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

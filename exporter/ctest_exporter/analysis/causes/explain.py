"""Adds causes and notes to a failed run."""

from collections.abc import Iterator

from msgspec.structs import replace

from ctest_exporter.analysis.causes import cpu, gpu_faults, memory, paths, ports
from ctest_exporter.model.run import FAILURES, Cause, Run
from ctest_exporter.model.scene import Scene

# From the strongest evidence to the weakest: a shared file may well be harmless.
_RULES = (gpu_faults.findings, memory.findings, ports.findings, cpu.findings, paths.findings)
_COVERAGE_NOTES = {
    "log": "Only ctest's log was seen for this run, so contention could not be judged.",
    "partial": "Part of this run was not watched.",
    "polling": "Processes were polled, so short-lived children and their signals may be missing.",
}


def explain(run: Run, scene: Scene | None) -> Run:
    if run.outcome not in FAILURES:
        return run
    found = [finding for rule in _RULES for finding in rule(run, scene)] if scene else []
    return replace(
        run,
        causes=tuple(finding for finding in found if isinstance(finding, Cause)),
        notes=(*(finding for finding in found if isinstance(finding, str)), *_context(run, scene)),
    )


def _context(run: Run, scene: Scene | None) -> Iterator[str]:
    if run.signal and run.outcome == "failed" and run.exit_code is not None:
        yield (
            f"One of its processes died of {run.signal}. A wrapper turned that into exit code "
            f"{run.exit_code}, so ctest did not report a crash."
        )
    elif run.outcome == "crashed":
        yield f"It died of {run.signal}."
    if scene and not run.overlaps and not run.overlaps_omitted:
        yield "No other test ran at the same time."
    for one, other in scene.cards_without_peer_access if scene else ():
        yield f"It used GPUs {one} and {other}, which have no peer-to-peer access to each other."
    if not run.gpus_watched:
        yield "A card was out of sight for some of this run."
    if run.coverage in _COVERAGE_NOTES:
        yield _COVERAGE_NOTES[run.coverage]
    yield from scene.blind_spots if scene else ()

"""A run's stored causes and notes, for a terminal or as JSON."""

from collections import Counter
from collections.abc import Iterator

from ctest_exporter.model.run import FAILURES, OUTCOMES, Cause, CauseKind, Outcome, Run
from ctest_exporter.outputs.reports.terminal import counted, local_time, paragraph
from ctest_exporter.text import format_bytes, format_seconds, printable

HOLDERS_SHOWN = 8
TITLES: dict[CauseKind, str] = {
    "gpu_memory": "Not enough GPU memory",
    "host_memory": "Not enough RAM",
    "cpu_starvation": "Starved of CPU",
    "shared_path": "A file shared with another test",
    "shared_port": "A port taken by another test",
    "leaked_process": "A process left by an earlier test",
    "gpu_fault": "A GPU fault",
}
ENDINGS: dict[Outcome, str] = {
    "timeout": "timed out",
    "skipped": "was skipped",
    "not_run": "was not run",
    "unknown": "ended with no known verdict",
}


def explanation_json(run: Run) -> dict[str, object]:
    return {"run": run, "causes": run.causes, "notes": run.notes}


def explanation(run: Run) -> str:
    blocks = ["\n".join(_heading(run))]
    blocks += ["\n".join(_cause(rank, cause)) for rank, cause in enumerate(run.causes, 1)]
    if not run.causes:
        blocks.append(paragraph(_without_causes(run)))
    if run.notes:
        blocks.append("\n".join(["Notes", *(paragraph(note, "  - ") for note in run.notes)]))
    return "\n\n".join(blocks)


def session_summary(latest: Run, counts: Counter[str]) -> str:
    tally = ", ".join(f"{counts[o]:,} {o.replace('_', ' ')}" for o in OUTCOMES if counts[o])
    return (
        f"The latest ctest ({printable(latest.project)}, {local_time(latest.ended)})"
        f" had {counted(counts.total(), 'run')}: {tally}."
    )


def _heading(run: Run) -> Iterator[str]:
    how = run.signal or (f"exit code {run.exit_code}" if run.exit_code else "")
    ending = f"{ENDINGS.get(run.outcome, run.outcome)} after {format_seconds(run.seconds)}"
    yield f"{printable(run.test)} {ending}" + (f" ({how})" if how else "")
    yield f"  project {printable(run.project)}, run {run.id}, {local_time(run.ended)}"
    peaks = [("RAM", run.memory_peak_bytes)]
    peaks += [(f"GPU {use.gpu}", use.memory_peak_bytes) for use in run.gpus]
    if known := [f"{name} {format_bytes(size)}" for name, size in peaks if size is not None]:
        yield f"  peaks: {', '.join(known)}"


def _cause(rank: int, cause: Cause) -> Iterator[str]:
    where = f": {printable(cause.resource)}" if cause.resource else ""
    yield f"{rank}. {TITLES[cause.kind]}{where} [{cause.kind}]"
    yield paragraph(cause.evidence, "   Evidence  ")
    if cause.tests:
        yield paragraph(", ".join(cause.tests), "   Tests     ")
    held = [
        (format_bytes(holder.held_bytes), holder.test or "(outside named tests)")
        for holder in cause.holders[:HOLDERS_SHOWN]
    ]
    if rest := cause.holders[HOLDERS_SHOWN:]:
        held.append((format_bytes(sum(h.held_bytes for h in rest)), f"({len(rest)} more)"))
    for line, (size, holder) in enumerate(held):
        yield f"   {'' if line else 'Held':10}{size:>9}  {printable(holder)}"
    yield paragraph(cause.remedy, "   Remedy    ")


def _without_causes(run: Run) -> str:
    if run.outcome not in FAILURES:
        return "Causes are sought only for runs that failed, crashed or timed out."
    if run.coverage == "log":
        return (
            "Whether anything was contending is unknown: this run is known only from ctest's log,"
            " and its processes were not watched."
        )
    if run.coverage == "partial":
        return "No contention was seen, but only the later part of this run was watched."
    if not run.gpus_watched:
        return "No contention was seen, but a GPU was out of sight during this run."
    others = len(run.overlaps) + run.overlaps_omitted
    if others and any("not watched" in note for note in run.notes):
        return "No contention was seen, but not everything could be watched: see the notes."
    company = (
        f"It ran beside {counted(others, 'other test')}, and no" if others else "It ran alone. No"
    )
    return (
        f"Nothing was contending. {company} contention was seen, so look for the fault in the test"
        " or the code that it runs."
    )

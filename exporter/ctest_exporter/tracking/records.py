"""Writes an attempt down as a Run."""

import os

from ctest_exporter.model.run import GpuUse, Outcome, Run
from ctest_exporter.tracking.attempt import Attempt, Stay, TestKey
from ctest_exporter.tracking.outcome import exit_code, signal_name
from ctest_exporter.tracking.usage import Usage

# A wrapper exits soon after its child is killed. An earlier death was likely on purpose.
_WRAPPER_SECONDS = 5.0


def record(
    attempt: Attempt,
    key: TestKey,
    *,
    run_id: str,
    session: str,
    outcome: Outcome,
    now: float,
    to_unix: float,
    gpus_watched: bool = True,
) -> Run:
    """`to_unix` is what to add to a monotonic time. An attempt that still runs ends `now`."""
    usage, stays = (Usage(), {}) if attempt.coverage == "log" else (attempt.usage, attempt.stays)
    totals = usage.totals
    overlaps = attempt.neighbours.longest()
    return Run(
        id=run_id,
        session=session,
        project=key[0],
        test=key[1],
        outcome=outcome,
        started=round(attempt.started + to_unix, 4),
        ended=round(min(attempt.ended, now) + to_unix, 4),
        coverage=attempt.coverage,
        exit_code=exit_code(attempt.status),
        signal=signal_name(attempt.status) or _hidden_signal(attempt, outcome),
        cpu_seconds=_rounded(totals.cpu_seconds) if totals else None,
        cpu_wait_seconds=_rounded(usage.wait_seconds),
        memory_peak_bytes=usage.memory_peak_bytes,
        memory_mapped_bytes=usage.file_bytes_peak,
        disk_read_bytes=totals.read_bytes if totals else None,
        disk_written_bytes=totals.written_bytes if totals else None,
        processes_peak=None if attempt.coverage == "log" else usage.processes_peak,
        leaked_processes=attempt.processes if attempt.settled and attempt.lingered else 0,
        ports=tuple(sorted({listener.port for listener in attempt.listeners})[:32]),
        gpus=tuple(_gpu_use(stay, attempt.started) for _, stay in sorted(stays.items())),
        gpus_watched=gpus_watched,
        memory_timeline=usage.memory.timeline(attempt.started),
        overlaps=overlaps,
        overlaps_omitted=(
            attempt.neighbours.omitted + len(attempt.neighbours.overlaps) - len(overlaps)
        ),
    )


def _hidden_signal(attempt: Attempt, outcome: Outcome) -> str | None:
    """The signal that a wrapper such as `cmake -E env` turned into an exit code."""
    death = attempt.child_death
    if not (death and death.status and attempt.status) or outcome not in ("failed", "passed"):
        return None
    passes_it_on = exit_code(attempt.status) == 128 + os.WTERMSIG(death.status)
    # A death test forks a copy of itself to die. A wrapper starts another program.
    wrapped = death.executed and attempt.ended - death.at <= _WRAPPER_SECONDS
    return signal_name(death.status) if passes_it_on or wrapped else None


def _gpu_use(stay: Stay, started: float) -> GpuUse:
    return GpuUse(
        index=stay.card.index,
        gpu=stay.card.gpu,
        uuid=stay.card.uuid,
        memory_peak_bytes=stay.memory.peak if stay.memory_known else None,
        need_bytes=stay.need_bytes,
        busy_seconds=_rounded(stay.busy_seconds),
        shared_seconds=round(stay.shared_seconds, 4),
        oversubscribed_seconds=round(stay.oversubscribed_seconds, 4),
        utilization_peak_ratio=stay.utilization_peak,
        memory_utilization_peak_ratio=stay.memory_utilization_peak,
        timeline=stay.memory.timeline(started) if stay.memory_known else (),
    )


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 4)

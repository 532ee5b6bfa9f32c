"""Runs as a table, JSON or CSV."""

import csv
import io
from collections.abc import Iterable, Iterator

import msgspec

from ctest_exporter.model.run import Run
from ctest_exporter.outputs.reports.terminal import local_time, table
from ctest_exporter.sources.peak_files.cells import to_cell
from ctest_exporter.text import format_bytes, format_seconds, printable

CSV_COLUMNS = (
    "id",
    "session",
    "project",
    "test",
    "outcome",
    "started",
    "ended",
    "seconds",
    "coverage",
    "exit_code",
    "signal",
    "cpu_seconds",
    "cpu_wait_seconds",
    "memory_peak_bytes",
    "memory_mapped_bytes",
    "gpu_memory_peak_bytes",
    "gpus",
    "ports",
    "causes",
)


def gpu_peak_bytes(run: Run) -> int | None:
    """On the card where it used most; 0 if it is known to have used none."""
    sizes = [use.memory_peak_bytes for use in run.gpus if use.memory_peak_bytes is not None]
    if sizes:
        return max(sizes)
    return 0 if run.gpus_watched and not run.gpus and run.coverage != "log" else None


def runs_table(runs: Iterable[Run]) -> str:
    rows = [
        (
            run.id,
            local_time(run.ended),
            f"{run.outcome} ({run.signal})" if run.signal else run.outcome,
            format_seconds(run.seconds),
            format_seconds(run.cpu_seconds),
            format_bytes(run.memory_peak_bytes),
            " + ".join(format_bytes(use.memory_peak_bytes) for use in run.gpus)
            or ("none" if gpu_peak_bytes(run) == 0 else "unknown"),
            run.project,
            run.test,
        )
        for run in runs
    ]
    figures = ("TIME", "CPU", "RAM", "GPU MEMORY")
    headers = ("RUN", "ENDED", "OUTCOME", *figures, "PROJECT", "TEST")
    return table(headers, rows, figures) if rows else ""


def runs_json(runs: Iterable[Run]) -> Iterator[bytes]:
    """An array with a run on each line."""
    lead = b"["
    for run in runs:
        yield lead + b"\n" + msgspec.json.encode(run)
        lead = b","
    yield b"[]\n" if lead == b"[" else b"\n]\n"


def runs_csv(runs: Iterable[Run], for_terminal: bool) -> Iterator[bytes]:
    yield _csv_line(CSV_COLUMNS)
    for run in runs:
        project, test = (printable(n) if for_terminal else n for n in (run.project, run.test))
        cells = {
            "project": to_cell(project),
            "test": to_cell(test),
            "gpu_memory_peak_bytes": gpu_peak_bytes(run) if run.gpus_watched else None,
            "gpus": " ".join(
                f"{use.gpu}={'' if use.memory_peak_bytes is None else use.memory_peak_bytes}"
                for use in run.gpus
            ),
            "ports": " ".join(map(str, run.ports)),
            "causes": " ".join(cause.kind for cause in run.causes),
        }
        yield _csv_line(cells[c] if c in cells else getattr(run, c) for c in CSV_COLUMNS)


def _csv_line(values: Iterable[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(round(v, 6) if isinstance(v, float) else v for v in values)
    return line.getvalue().encode()

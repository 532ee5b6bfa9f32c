"""What `profile` leaves behind: JSON, the files of Paddle's statistics_UT_resource.sh, a table."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from ctest_exporter.errors import UserError
from ctest_exporter.model.run import Run
from ctest_exporter.outputs.reports.runs import gpu_peak_bytes
from ctest_exporter.outputs.reports.terminal import counted, paragraph, table
from ctest_exporter.text import format_bytes, format_seconds, printable

HEAVIEST_SHOWN = 10
Figure = TypeVar("Figure", int, float)


class Highest(msgspec.Struct, frozen=True):
    """A test's highest figures over its repeats and cards. None is unknown."""

    project: str
    test: str
    runs: int
    seconds: float
    cpu_seconds: float | None
    memory_peak_bytes: int | None
    gpu_memory_peak_bytes: int | None
    gpu_utilization_peak_ratio: float | None
    gpu_memory_utilization_peak_ratio: float | None
    utilization_is_estimate: bool  # it shared a card


def write_profile(out: Path, runs: Sequence[Run]) -> None:
    tests = _highest_by_test(runs)
    largest_first = sorted(tests, key=_weight, reverse=True)
    profile = {"tests": largest_first, "runs": sorted(runs, key=lambda run: -run.ended)}
    brief = "{}:{}:{}:{}\n"
    detail = "[{}]: \n use_memory:{} \n memory_utilization:{} \n gpu_utilization:{}\n\n"
    files = {
        "profile.json": msgspec.json.format(msgspec.json.encode(profile)) + b"\n",
        "UT_resource.log": _paddle_lines(brief, tests),
        "UT_resource_sort.log": _paddle_lines(brief, largest_first),
        "while_list.log": _paddle_lines("{}\n", largest_first),
        "run_detail.log": _paddle_lines(detail, tests),
    }
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            _replace(out / name, content)
    except OSError as error:
        raise UserError(f"cannot write the profile to {out}: {error.strerror}") from error


def heaviest_table(runs: Sequence[Run]) -> str:
    tests = sorted(_highest_by_test(runs), key=_weight, reverse=True)
    if not tests:
        return "No tests were seen."
    shown = tests[:HEAVIEST_SHOWN]
    columns = {
        "GPU MEMORY": [format_bytes(test.gpu_memory_peak_bytes) for test in shown],
        "GPU CORES": [_utilization(test, test.gpu_utilization_peak_ratio) for test in shown],
        "GPU BUS": [_utilization(test, test.gpu_memory_utilization_peak_ratio) for test in shown],
    }
    if not any(run.gpus for run in runs):
        columns.clear()
    columns["RAM"] = [format_bytes(test.memory_peak_bytes) for test in shown]
    columns["CPU"] = [format_seconds(test.cpu_seconds) for test in shown]
    columns["TIME"] = [format_seconds(test.seconds) for test in shown]
    rows = zip(*columns.values(), [test.test for test in shown], strict=True)
    blocks = [
        f"Heaviest tests ({len(shown)} of {len(tests):,}):\n"
        + table([*columns, "TEST"], rows, figures=columns)
    ]
    if any(test.utilization_is_estimate for test in tests):
        remark = "~ Utilisation on a shared card is an estimate. Profile at -j1 to measure it."
        blocks.append(paragraph(remark))
    if unknown := sum(test.gpu_memory_peak_bytes is None for test in tests):
        remark = f"GPU memory was not measured for {counted(unknown, 'test')}:"
        blocks.append(paragraph(f"{remark} null in profile.json, 0 in the .log files."))
    return "\n\n".join(blocks)


def _highest_by_test(runs: Sequence[Run]) -> list[Highest]:
    """In the order in which they first started."""
    repeats = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.started):
        repeats[run.project, run.test].append(run)
    return [_highest(group) for group in repeats.values()]


def _highest(runs: Sequence[Run]) -> Highest:
    uses = [use for run in runs for use in run.gpus]
    gpu_bytes = _peak(map(gpu_peak_bytes, runs))
    idle = [0.0] if gpu_bytes == 0 and not uses else []
    return Highest(
        runs[0].project,
        runs[0].test,
        len(runs),
        max(run.seconds for run in runs),
        _peak(run.cpu_seconds for run in runs),
        _peak(run.memory_peak_bytes for run in runs),
        gpu_bytes,
        _peak(idle or [use.utilization_peak_ratio for use in uses]),
        _peak(idle or [use.memory_utilization_peak_ratio for use in uses]),
        any(use.shared_seconds for use in uses),
    )


def _peak(figures: Iterable[Figure | None]) -> Figure | None:
    return max((figure for figure in figures if figure is not None), default=None)


def _weight(test: Highest) -> tuple[int, int]:
    return test.gpu_memory_peak_bytes or 0, test.memory_peak_bytes or 0


def _utilization(test: Highest, ratio: float | None) -> str:
    mark = "~" if test.utilization_is_estimate else ""
    return "unknown" if ratio is None else f"{mark}{ratio:.0%}"


def _paddle_lines(template: str, tests: Iterable[Highest]) -> bytes:
    return "".join(
        template.format(
            printable(test.test),
            math.ceil((test.gpu_memory_peak_bytes or 0) / 2**20),
            round((test.gpu_memory_utilization_peak_ratio or 0) * 100),
            round((test.gpu_utilization_peak_ratio or 0) * 100),
        )
        for test in tests
    ).encode()


def _replace(path: Path, content: bytes) -> None:
    """Never leaves half a file, nor writes through a link that a test left in its place."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("xb") as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

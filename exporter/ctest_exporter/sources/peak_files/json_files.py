"""Our own JSON, and Paddle's ut_mem_map.json."""

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec

from ctest_exporter.sources.peak_files.entries import MIB, BadFile, Entry, size
from ctest_exporter.sources.peak_files.run_records import CardRecord, RunRecord


class _PaddleTest(msgspec.Struct):
    mem_nvidia: float | None = None  # MiB, by nvidia-smi
    mem_reserved: float | None = None  # MiB, by Paddle's allocator
    time: float | None = None


def looks_like_json(text: str) -> bool:
    """A test's name may start with a bracket too."""
    return bool(re.match(r'\s*(\{\s*(["\'}]|$)|\[\s*([\[{\]]|$))', text))


def json_entries(text: str) -> list[Entry]:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise BadFile(f"line {error.lineno}: not valid JSON ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise BadFile(f"not valid JSON ({error})") from error
    if isinstance(document, dict) and isinstance(document.get("runs"), list):
        document = document["runs"]
    if isinstance(document, list):
        return [_entry(f"run {n}", _run, item) for n, item in enumerate(document, 1)]
    return [_entry(f"test '{item[0][:80]}'", _paddle_test, item) for item in document.items()]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value and fields[key] != value:
            raise ValueError(f"'{key[:80]}' is given twice")
    return fields


def _entry(place: str, read: Callable[[Any], RunRecord], item: object) -> Entry:
    try:
        return read(item).as_entry(place)
    except (ValueError, msgspec.ValidationError) as error:
        raise BadFile(f"{place}: {error}") from error


def _run(item: object) -> RunRecord:
    return msgspec.convert(item, RunRecord, strict=False)


def _paddle_test(item: tuple[str, object]) -> RunRecord:
    test, fields = item
    figures = msgspec.convert(fields, _PaddleTest, strict=False)
    # Polling may have missed a peak that the allocator saw.
    sizes = [
        size(mib, MIB) or 0 for mib in (figures.mem_nvidia, figures.mem_reserved) if mib is not None
    ]
    gpus = [CardRecord(max(sizes))] if any(sizes) else [] if sizes else None
    return RunRecord(test, seconds=figures.time, gpus=gpus)

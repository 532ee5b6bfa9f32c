"""Our own CSV, and UT_resource.log, with whichever separator they were saved."""

import csv
import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import msgspec

from ctest_exporter.model.need import Peaks
from ctest_exporter.sources.peak_files.cells import from_cell
from ctest_exporter.sources.peak_files.entries import (
    MIB,
    BadFile,
    Entry,
    name,
    number,
    on_one_card,
    size,
)
from ctest_exporter.sources.peak_files.run_records import RunRecord

SEPARATORS = ":,;\t| "
HEAD_ROWS = 50  # in which the separator and the header are sought
PEAK_COLUMNS = {"memory_peak_bytes", "gpu_memory_peak_bytes"}
PADDLE_FORM = "name:memory:memory_utilization:gpu_utilization"


def table_entries(text: str) -> list[Entry]:
    for separator in SEPARATORS:
        for line, cells in _head(text, separator):
            header = list(map(_column, cells))
            if "test" in header and PEAK_COLUMNS.intersection(header):
                return _our_entries(text, separator, line, header)
    return _paddle_entries(text)


def _rows(text: str, separator: str, trim: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and cells, for the rows that hold anything."""
    lines = io.StringIO(text, newline="")
    if separator in ": ":
        # No spreadsheet wrote this, so a quotation mark is part of a name.
        split = (line.strip().split(separator) for line in lines)
        yield from (row for row in enumerate(split, 1) if any(row[1]))
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=trim)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadFile(f"line {line}: {error}") from error


def _head(text: str, separator: str) -> list[tuple[int, list[str]]]:
    return list(islice(_rows(text[: 2**16], separator), HEAD_ROWS))


def _column(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def _our_entries(text: str, separator: str, header_line: int, header: list[str]) -> list[Entry]:
    if repeated := [column for column in header if column and header.count(column) > 1]:
        raise BadFile(f"line {header_line}: the column {repeated[0]} is given twice")
    needed = 1 + max(header.index(column) for column in {"test", *PEAK_COLUMNS} if column in header)
    rows = [row for row in _rows(text, separator, trim=True) if row[0] > header_line]
    decimal_comma = separator != "," and any(
        re.fullmatch(r"[\d.]+,(\d{1,2}|\d{4,})", cell) for _, cells in rows for cell in cells
    )
    entries = []
    for line, cells in rows:
        if (len(cells) == 1 and cells[0].startswith("#")) or (
            "test" in cells[header.index("test") :][:1] and list(map(_column, cells)) == header
        ):
            continue
        try:
            cut_short = line == rows[-1][0] and len(cells) < len(header) and text[-1] not in "\r\n"
            if cut_short or len(cells) < needed or any(map(str.strip, cells[len(header) :])):
                raise ValueError(f"it has {len(cells)} cells, and the header {len(header)}")
            record = _our_record(dict(zip(header, cells, strict=False)), decimal_comma)
            entries.append(record.as_entry(f"line {line}"))
        except (ValueError, msgspec.ValidationError) as error:
            raise BadFile(f"line {line}: {error}") from error
    return entries


def _our_record(row: dict[str, str], decimal_comma: bool) -> RunRecord:
    def figure(column: str) -> float | None:
        try:
            whole = column.endswith("_bytes")
            return number(row.get(column, ""), whole=whole, decimal_comma=decimal_comma)
        except ValueError as error:
            raise ValueError(f"{column}: {error}") from error

    largest = figure("gpu_memory_peak_bytes")
    cards = [number(peak) for peak in re.findall(r"=(\d*)", row.get("gpus", ""))]
    # The list of cards adds detail, unless the plain figure has been edited.
    if "gpu_memory_peak_bytes" in row and not (
        largest and math.isclose(max(filter(None, cards), default=0), largest, rel_tol=0.01)
    ):
        cards = [] if largest == 0 else [largest]
    fields: dict[str, object] = {
        "project": from_cell(row.get("project", "")),
        "test": name(from_cell(row["test"])),
        "outcome": _column(row.get("outcome", "passed")),
        "coverage": _column(row.get("coverage", "events")),
        **{c: figure(c) for c in ("started", "ended", "seconds", "memory_peak_bytes")},
        "memory_mapped_bytes": figure("memory_mapped_bytes"),
        "gpus": [{"memory_peak_bytes": peak} for peak in cards],
        "gpus_watched": "gpus" in row or "gpu_memory_peak_bytes" in row,
        "ports": row.get("ports", "").replace(",", "").split(),
    }
    return msgspec.convert(fields, RunRecord, strict=False)


def _paddle_entries(text: str) -> list[Entry]:
    def rows_that_fit(separator: str) -> int:
        fitting = 0
        for _, cells in _head(text, separator):
            with suppress(ValueError):
                _paddle_entry("", cells, separator)
                fitting += 1
        return fitting

    separator = max(SEPARATORS, key=rows_that_fit)
    entries = []
    for line, cells in _rows(text, separator):
        try:
            entries.append(_paddle_entry(f"line {line}", cells, separator))
        except ValueError as error:
            is_header = sum("util" in cell.lower() for cell in cells[1:]) == 2
            if not is_header and not cells[0].startswith("#"):
                raise BadFile(f"line {line}: {error}") from error
    return entries


def _paddle_entry(place: str, cells: list[str], separator: str) -> Entry:
    """Read from the right, since a name may hold the separator."""
    if separator == " ":
        cells = " ".join(cells).rsplit(None, 3)
    elif separator != ":":
        # A spreadsheet may add empty columns, whereas between colons they are part of a name.
        filled = [index for index, cell in enumerate(cells) if cell.strip()]
        name_cells = cells[filled[0] : filled[-4] + 1] if len(filled) > 3 else []
        cells = name_cells + [cells[index] for index in filled[-3:]]
    if len(cells) < 4:
        raise ValueError(f"expected {PADDLE_FORM}")
    *parts, memory, bus, cores = cells
    if separator != ":" and len(parts) > 1 and parts[-1].strip().isdecimal():
        raise ValueError(f"it has more figures than {PADDLE_FORM}")
    mib = number(re.sub(r"(?i)mib\s*$", "", memory), whole=True, decimal_comma=separator == ";")
    if mib is None:
        raise ValueError("the memory figure is missing")
    for cell in (bus, cores):
        percent = number(cell.strip().removesuffix("%"))
        if percent is None or not 0 <= percent <= 100:
            raise ValueError(f"{cell[:40]!r} is not a percentage")
    # The script subtracts the idle card's use, and so goes below zero when it saw nothing.
    peaks = Peaks(on_one_card(size(mib, MIB))) if mib >= 0 else None
    return Entry(place, "", name(separator.join(parts).strip()), peaks)

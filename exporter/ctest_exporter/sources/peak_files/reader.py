"""Tells the format from the content, and keeps one set of peaks for each test."""

import codecs
import re
from collections import defaultdict
from typing import BinaryIO

from ctest_exporter.errors import UserError
from ctest_exporter.model.need import Need, Peaks
from ctest_exporter.sources.peak_files.entries import MIB, BadFile, Entry
from ctest_exporter.sources.peak_files.json_files import json_entries, looks_like_json
from ctest_exporter.sources.peak_files.tables import table_entries
from ctest_exporter.text import printable

MAX_FILE_BYTES = 128 * MIB


def read_peaks(
    file: BinaryIO, project: str | None = None
) -> tuple[dict[tuple[str, str], Peaks], list[str]]:
    """Peaks by project and test, and the places in the file that taught nothing."""
    try:
        text = _unwrap(_decode(file.read(MAX_FILE_BYTES + 1)))
        entries = json_entries(text) if looks_like_json(text) else table_entries(text)
        if not (known := _combine(entries, project)):
            raise BadFile("it holds no measurement of a passing run")
    except (BadFile, OSError) as error:
        name = getattr(file, "name", "the file")
        raise UserError(printable(f"{name}: {error}; nothing was imported")) from error
    return known, [printable(entry.place) for entry in entries if not _teaches(entry)]


def _decode(raw: bytes) -> str:
    if len(raw) > MAX_FILE_BYTES:
        raise BadFile(f"it is larger than {MAX_FILE_BYTES // MIB} MiB (try `runs --csv --since`)")
    if raw.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise BadFile("it is a workbook or an archive: save the table as CSV")
    encodings = ["utf-8", "cp1252"]
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in raw[:2]:
        encodings = ["utf-16-le" if raw[0] else "utf-16-be"]
    for encoding in encodings:
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if (nul := text.find("\0")) >= 0:
            line = text.count("\n", 0, nul) + 1
            raise BadFile(f"line {line}: a NUL byte, so this is damaged or not text")
        # Files that were joined together have a mark at each seam.
        return text.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").removesuffix("\x1a")
    raise BadFile("it is not text in UTF-8, UTF-16 or Windows-1252")


def _unwrap(text: str) -> str:
    """Blanks a Markdown fence, a leading comment and Excel's `sep=`. Lines keep their numbers."""
    text = re.sub(r"(?m)^```\w*(?=\r?$)", "", text)
    return re.sub(r'\A(// [^\r\n]*|"?sep=."?(?=[\r\n]))', "", text)


def _teaches(entry: Entry) -> bool:
    return entry.peaks not in (None, Peaks())


def _combine(entries: list[Entry], project: str | None) -> dict[tuple[str, str], Peaks]:
    """Dated runs count as they would have here: only the latest. Of others, the highest."""
    needs: dict[tuple[str, str], Need] = defaultdict(Need)
    for entry in sorted(entries, key=lambda entry: entry.ended):
        if entry.peaks and _teaches(entry):
            key = (project or entry.project, entry.test)
            need = needs[key].after(entry.peaks)
            needs[key] = need if entry.ended else Need((_highest(need),))
    return {key: _highest(need) for key, need in needs.items()}


def _highest(need: Need) -> Peaks:
    return Peaks(need.gpu_bytes, need.memory_bytes, need.seconds, tuple(sorted(need.ports)))

"""What every format boils down to."""

import math
import re

from msgspec import Struct

from ctest_exporter.model.names import as_text
from ctest_exporter.model.need import Peaks

MIB = 2**20
MAX_BYTES = 2**50  # more memory than this is a mistake of units
_BLANKS = ("", "-", "null", "none", "nan", "na", "n/a", "#n/a", "unknown")


class BadFile(ValueError):
    """The message says where in the file."""


class Entry(Struct, frozen=True):
    place: str  # such as "line 3"
    project: str
    test: str
    peaks: Peaks | None  # None if it teaches nothing
    ended: float = 0.0


def name(text: str) -> str:
    if not text:
        raise ValueError("the test has no name")
    return as_text(text.encode(errors="backslashreplace"))


def size(amount: float | None, unit: int = 1) -> int | None:
    if amount is None:
        return None
    if not 0 <= amount * unit <= MAX_BYTES:
        raise ValueError(f"{amount:g} {'bytes' if unit == 1 else 'MiB'} is not a possible peak")
    return math.ceil(amount * unit)


def on_one_card(peak_bytes: int | None) -> tuple[int, ...] | None:
    return None if peak_bytes is None else (peak_bytes,) if peak_bytes else ()


def number(cell: str, *, whole: bool = False, decimal_comma: bool = False) -> float | None:
    """As a spreadsheet may have saved it. `whole` and `decimal_comma` settle what 1,234 means."""
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if text.lower() in _BLANKS:
        return None
    text = re.sub(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))", "", text)
    for group, point in (",.", ".,"):
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{point}]\d*)?", text):
            lone = text.count(group) == 1 and point not in text
            if lone and whole and group == "." and not decimal_comma:
                raise ValueError(f"{cell!r} is ambiguous: write a whole number with no separator")
            if not lone or whole or (group == ",") != decimal_comma:
                text = text.replace(group, "")
            break
    text = text.replace(",", ".")
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", text) or len(text) > 40:
        raise ValueError(f"{cell[:40]!r} is not a number")
    return float(text)

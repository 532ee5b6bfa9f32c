"""Keeps a name as text in a CSV cell, by the apostrophe that spreadsheets use for that."""

import re

_NOT_PLAIN_TEXT = re.compile(
    r"""[-=+@'\s].* | .*\s        # a formula, or space that would be trimmed
    | \.?\d[-+\d.,:/%e]* | true | false""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def to_cell(name: str) -> str:
    return f"'{name}" if _NOT_PLAIN_TEXT.fullmatch(name) else name


def from_cell(cell: str) -> str:
    return cell[1:] if to_cell(cell[1:]) == cell else cell.strip()

"""What the terminal reports have in common."""

import shutil
import textwrap
import time
from collections.abc import Collection, Iterable, Sequence

from ctest_exporter.text import printable


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], figures: Collection[str]) -> str:
    """The columns named in `figures` align to the right."""
    from tabulate import tabulate

    return tabulate(
        [[printable(cell) for cell in row] for row in rows],
        headers,
        tablefmt="plain",
        disable_numparse=True,
        colalign=["right" if header in figures else "left" for header in headers],
    )


def paragraph(text: str, lead: str = "") -> str:
    """Wrapped under `lead`. Names and paths are never split, so that they can be searched for."""
    return textwrap.fill(
        printable(text),
        max(min(shutil.get_terminal_size((100, 0)).columns, 100), 40),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def local_time(unix_seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_seconds))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

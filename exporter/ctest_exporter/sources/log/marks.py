"""Finds what looks like a block's header or footer in ctest's log, in bounded memory.

Test output is copied into the log unescaped, so any mark may be an imitation.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ctest_exporter.model.log import Symptom, Verdict
from ctest_exporter.model.names import as_text
from ctest_exporter.sources.log.symptoms import find_symptoms

# The longest name or command line that can span two reads, and the tail searched for symptoms.
WINDOW_BYTES = 2**20

_RULE = b"-" * 58 + b"\n"
# Each begins with a literal and has no open-ended part, so scanning stays fast and linear.
_LINES = {
    "testing": re.compile(rb" Testing: "),
    "test": re.compile(rb" Test: "),
    "start": re.compile(rb'" start time: ([^\n]{0,64})\nOutput:\n' + _RULE),
    "verdict": re.compile(
        rb"<end of output>\nTest time = {0,8}(\d{1,9}\.\d{1,9}) sec\n"
        + _RULE
        + rb"Test (Pass|Fail)(?:ed\.\n| (Reason):\n(Skip regular expression found)?)"
    ),
    "end": re.compile(rb'" end time: [^\n]{0,64}\n"'),
    "elapsed": re.compile(rb'" time elapsed: [\d:]{1,16}\n' + _RULE),
}
_NUMBERS = re.compile(rb"(\d{1,9})/\d{1,9}\Z")


class Header(NamedTuple):
    test: str
    number: int
    started: bool


class Footer(NamedTuple):
    test: str
    seconds: float
    verdict: Verdict
    by_regex: bool
    symptoms: frozenset[Symptom]
    ports: frozenset[int]


Mark = Header | Footer


class MarkScanner:
    def __init__(self) -> None:
        self._rest = b""
        self._ended_on_footer = True

    @property
    def between_blocks(self) -> bool:
        return self._ended_on_footer and not self._rest.strip()

    def feed(self, chunk: bytes) -> list[Mark]:
        data = self._rest + chunk
        marks: list[Mark] = []
        consumed = 0
        # Every mark ends in a rule, and most of a long output has none.
        may_hold_marks = data.find(_RULE, max(0, len(self._rest) - len(_RULE))) >= 0
        for mark, end in _scan(data) if may_hold_marks else ():
            marks.append(mark)
            consumed = end
        self._rest = data[max(consumed, len(data) - WINDOW_BYTES) :]
        if marks:
            self._ended_on_footer = isinstance(marks[-1], Footer)
        return marks


def _scan(data: bytes) -> Iterator[tuple[Mark, int]]:
    lines = sorted(
        (found.start(), kind, found)
        for kind, pattern in _LINES.items()
        for found in pattern.finditer(data)
    )
    latest: dict[str, re.Match[bytes]] = {}
    heading: tuple[str, int] | None = None
    output_start = 0
    for _, kind, found in lines:
        mark: Mark | None = None
        if kind == "testing" and not _numbers_before(data, found):
            continue
        if kind == "test" and "testing" in latest and not heading:
            heading = _heading(data, latest["testing"], found)
        elif kind == "start" and heading:
            mark = Header(*heading, started=bool(found[1]))
        elif kind == "elapsed" and "verdict" in latest and "end" in latest:
            name = data[latest["end"].end() : found.start()]
            mark = _footer(name, latest["verdict"], output_start)
        if kind == "verdict":
            heading = None
        latest[kind] = found
        if mark:
            yield mark, found.end()
            latest, heading, output_start = {}, None, found.end()


def _numbers_before(data: bytes, line: re.Match[bytes]) -> re.Match[bytes] | None:
    return _NUMBERS.search(data, max(0, line.start() - 19), line.start())


def _heading(
    data: bytes, first: re.Match[bytes], second: re.Match[bytes]
) -> tuple[str, int] | None:
    """From `3/9 Testing: NAME` and `3/9 Test: NAME`. A name may hold anything, newlines too."""
    numbers, again = _numbers_before(data, first), _numbers_before(data, second)
    if not numbers or not again or numbers[0] != again[0]:
        return None
    return as_text(data[first.end() : again.start() - 1]), int(numbers[1])


def _footer(name: bytes, line: re.Match[bytes], output_start: int) -> Footer:
    seconds, word, reason, skip = line.groups()
    verdict: Verdict = "skipped" if skip else "passed" if word == b"Pass" else "failed"
    tail_start = max(output_start, line.start() - WINDOW_BYTES)
    output = line.string[tail_start : line.start()] if verdict == "failed" else b""
    symptoms, ports = find_symptoms(output) if output else (frozenset(), frozenset())
    return Footer(as_text(name), float(seconds), verdict, bool(reason), symptoms, ports)

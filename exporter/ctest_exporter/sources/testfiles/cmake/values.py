"""CMake's strings, lists, numbers and regular expressions."""

import functools
import re

from ctest_exporter.sources.testfiles.cmake.errors import Undecided

_LIST_SYNTAX = re.compile(r"\\;|[][;]")
_REGEX_PIECE = re.compile(r"\\(.)|\[(\^?)(.[^]]*)\]|.", re.DOTALL)
_ON = {"1", "ON", "YES", "TRUE", "Y"}
_OFF = {"", "0", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND"}


def decode(raw: bytes) -> str:
    """One character per byte, because CMake counts, compares and matches bytes."""
    return raw.decode("ascii", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("ascii", "surrogateescape")


def is_on(value: str) -> bool:
    return value.upper() in _ON


def is_off(value: str) -> bool:
    return value.upper() in _OFF or value.endswith("-NOTFOUND")


def split_list(value: str, *, keep_empty: bool = False) -> list[str]:
    """Splits at each semicolon that is neither escaped nor inside square brackets."""
    if "[" in value or "]" in value or "\\;" in value:
        items, start, depth = [], 0, 0
        for mark in _LIST_SYNTAX.finditer(value):
            depth += (mark[0] == "[") - (mark[0] == "]")
            if mark[0] == ";" and not depth:
                items.append(value[start : mark.start()])
                start = mark.end()
        items = [item.replace("\\;", ";") for item in (*items, value[start:])]
    else:
        items = value.split(";")
    return items if keep_empty and value else [item for item in items if item]


def integer(text: str) -> int:
    if not re.fullmatch(r"[-+]?\d{1,18}", text):
        raise Undecided("it needs a whole number")
    return int(text)


@functools.lru_cache(maxsize=256)
def regex(pattern: str) -> re.Pattern[str]:
    """CMake has no counted repeats, and a backslash only makes the next character literal."""

    def translate(piece: re.Match[str]) -> str:
        if piece[3]:
            members = re.sub(r"(?<!^)-(?!$)|(.)", _escape_member, piece[3], flags=re.DOTALL)
            return f"[{piece[2]}{members}]"
        if piece[1] or piece[0] not in "^$.*+?|()[":
            return re.escape(piece[1] or piece[0])
        return r"\Z" if piece[0] == "$" else piece[0]

    translated = _REGEX_PIECE.sub(translate, pattern)
    try:
        return re.compile(translated, re.DOTALL | re.ASCII)
    except re.error as error:
        raise Undecided("its regular expression is not valid") from error


def _escape_member(member: re.Match[str]) -> str:
    return re.escape(member[1]) if member[1] else "-"

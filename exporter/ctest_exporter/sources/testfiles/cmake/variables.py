"""Variables, some of whose values only ctest can know, and their expansion in arguments."""

import enum
import re

from ctest_exporter.sources.testfiles.cmake.errors import LimitExceeded, Undecided
from ctest_exporter.sources.testfiles.cmake.syntax import BRACKET, QUOTED, Argument
from ctest_exporter.sources.testfiles.cmake.values import split_list

MAX_VALUE_BYTES = 32 * 2**20

_REFERENCE_SYNTAX = re.compile(r"(\\.|\$(?:ENV|CACHE)?\{|\})", re.DOTALL)
_ONE_REFERENCE = re.compile(r"([^$\\]*)\$\{(\w+)\}")
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r", "\\;": "\\;", "\\\n": ""}


class Unknown(enum.Enum):
    VALUE = enum.auto()


Value = str | Unknown | None  # None is a variable that is not defined


class Scope(dict[str, Value]):
    # Whether code that was skipped may have set any variable that is not listed here.
    spoiled = False


class Variables:
    """The environment's variables are stored as `ENV{name}`, and are unknown until set."""

    def __init__(self, values: dict[str, Value]) -> None:
        self.scopes = [Scope(values)]

    def peek(self, name: str) -> Value:
        if name.startswith("ENV{"):
            return self.scopes[0].get(name, Unknown.VALUE)
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
            if scope.spoiled:
                return Unknown.VALUE
        return None

    def get(self, name: str) -> str | None:
        value = self.peek(name)
        if isinstance(value, Unknown):
            raise Undecided(f"the value of {name[:80]} is not in the files")
        return value

    def items_of(self, name: str) -> list[str]:
        return split_list(self.get(name) or "", keep_empty=True)

    def set(self, name: str, value: Value) -> None:
        if isinstance(value, str):
            _check_size(len(value))
        self.scopes[0 if name.startswith("ENV{") else -1][name] = value

    def set_in_parent(self, name: str, value: Value) -> None:
        if len(self.scopes) > 1:
            self.scopes[-1][name] = self.peek(name)  # this scope goes on seeing the old value
            self.scopes[-2][name] = value

    def forget_all(self, keep: tuple[str, ...]) -> None:
        for scope in self.scopes:
            for name in scope.keys() - keep:
                del scope[name]
        self.scopes[0].spoiled = True

    def set_match(self, match: re.Match[str] | None) -> None:
        groups = (match[0], *match.groups("")) if match else ()
        for number in range(10):
            name = f"CMAKE_MATCH_{number}"
            group = groups[number] if number < len(groups) else ""
            if group or self.peek(name):
                self.set(name, group)
        last = max((number for number, group in enumerate(groups) if group), default=0)
        self.set("CMAKE_MATCH_COUNT", str(last))

    def expand(self, arguments: list[Argument]) -> list[str]:
        words = []
        for kind, text in arguments:
            if kind != BRACKET and ("$" in text or "\\" in text):
                text = self._substitute(text)
            if kind in (QUOTED, BRACKET) or (text and ";" not in text):
                words.append(text)
            else:
                words += split_list(text)
        return words

    def _substitute(self, text: str) -> str:
        if simple := _ONE_REFERENCE.fullmatch(text):  # by far the commonest
            return simple[1] + (self.get(simple[2]) or "")
        pieces: list[str] = []
        openings: list[int] = []  # where in `pieces` each unclosed reference starts
        size = 0
        for position, piece in enumerate(_REFERENCE_SYNTAX.split(text)):
            if position % 2 == 0:
                pass
            elif piece[0] == "\\":
                piece = _ESCAPES.get(piece, piece[1])
            elif piece[0] == "$":
                openings.append(len(pieces))
            elif openings:
                start = openings.pop()
                opening, name = pieces[start], "".join(pieces[start + 1 :])
                del pieces[start:]
                piece = self.get(name if opening == "${" else f"{opening[1:]}{name}}}") or ""
                size += len(piece)
                _check_size(size)
            pieces.append(piece)
        if openings:
            raise Undecided("a variable reference is not closed")
        return "".join(pieces)


def _check_size(size: int) -> None:
    if size > MAX_VALUE_BYTES:
        raise LimitExceeded(f"a value grows beyond {MAX_VALUE_BYTES >> 20} MiB")

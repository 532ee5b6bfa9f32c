"""Turns CMake source into commands, with blocks nested."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# An argument is its kind and its text, still with escapes and variable references.
Argument = tuple[str, str]
BRACKET, QUOTED, UNQUOTED = "bracket", "quoted", "unquoted"

_MAKE_VARIABLE = r"\$\(\w*\)"
_PLAIN = r"""[^ \t\r\n()\#\\"$]"""
_WORD_PIECE = rf"{_MAKE_VARIABLE}|\$|\\[^\n]"
# As in -Dname="a b", where the quotes are part of the value.
_INNER_QUOTES = rf'"(?:{_PLAIN}|[ \t]|{_WORD_PIECE})*"'
_TOKEN = re.compile(
    rf"""[ \t\r\n]*(?:
        "(?P<quoted>[^"\\]*(?:\\.[^"\\]*)*)"
      | \[(?P<fence>=*)\[\n?(?P<bracket>.*?)\](?P=fence)\]
      | (?P<unquoted>(?!"|\[=*\[)(?:{_PLAIN}+|{_WORD_PIECE}|{_INNER_QUOTES})+)
      | (?P<open>\() | (?P<close>\))
      | (?P<comment>\#\[(?P<bars>=*)\[.*?\](?P=bars)\] | \#(?!\[=*\[)[^\n]* | \Z)
      | (?P<stray>.)
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_BYTE_ORDER_MARK = "\udcef\udcbb\udcbf"
_OPENERS = {"if", "foreach", "while", "function", "macro", "block"}
_CLOSERS = {f"end{name}" for name in _OPENERS}
_STRUCTURE = _OPENERS | _CLOSERS | {"elseif", "else"}


class Command(NamedTuple):
    name: str  # lower case
    arguments: list[Argument]
    line: int
    body: list["Command"] | None = None  # of a block
    branches: list["Command"] | None = None  # an if's elseif and else, each with its body


class ParseError(Exception):
    """Never quotes the source, which may be a file that the tree's author could not read."""

    def __init__(self, line: int) -> None:
        super().__init__(f"line {line} is not valid CMake")


def parse(source: str) -> Iterator[Command]:
    """Yields each top-level command once it is complete, so a large file is never held whole."""
    blocks: list[Command] = []
    bodies: list[list[Command]] = []
    for command in _commands(source.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n")):
        if command.name in _STRUCTURE:
            innermost = blocks[-1] if blocks else None
            if command.name in _OPENERS:
                bodies.append([])
                blocks.append(command._replace(body=bodies[-1], branches=[]))
                continue
            expected = command.name[3:] if command.name in _CLOSERS else "if"
            if not innermost or innermost.name != expected or innermost.branches is None:
                raise ParseError(command.line)
            if command.name not in _CLOSERS:
                bodies[-1] = []
                innermost.branches.append(command._replace(body=bodies[-1]))
                continue
            bodies.pop()
            command = blocks.pop()
        if bodies:
            bodies[-1].append(command)
        else:
            yield command
    if blocks:
        raise ParseError(blocks[-1].line)


def walk(commands: Iterable[Command]) -> Iterator[Command]:
    """Every command, at any depth."""
    for command in commands:
        yield command
        yield from walk(command.body or ())
        yield from walk(command.branches or ())


def _commands(source: str) -> Iterator[Command]:
    name, depth, line, counted = "", 0, 1, 0
    arguments: list[Argument] = []
    for token in _TOKEN.finditer(source):
        kind = token.lastgroup or ""
        if depth and kind in (QUOTED, UNQUOTED, BRACKET):
            arguments.append((kind, token[kind]))
        elif kind == "open" and name:
            if depth:
                arguments.append((UNQUOTED, "("))
            depth += 1
        elif kind == "close" and depth:
            depth -= 1
            if depth:
                arguments.append((UNQUOTED, ")"))
            else:
                yield Command(name, arguments, line)
                name, arguments = "", []
        elif kind != "comment":
            line += source.count("\n", counted, token.end())
            counted = token.end()
            if name or kind != UNQUOTED or not token[kind].isidentifier():
                raise ParseError(line)
            name = token[kind].lower()
    if name:
        raise ParseError(line)

"""How functions, macros and loops give values to their bodies."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ctest_exporter.sources.testfiles.cmake.errors import Undecided
from ctest_exporter.sources.testfiles.cmake.state import State
from ctest_exporter.sources.testfiles.cmake.syntax import BRACKET, Command
from ctest_exporter.sources.testfiles.cmake.values import integer

_REFERENCE = re.compile(r"\$\{([^${}]+)\}")


def bind(parameters: list[str], words: list[str]) -> dict[str, str]:
    if len(words) < len(parameters):
        raise Undecided("it has too few arguments")
    return {
        "ARGC": str(len(words)),
        **{f"ARGV{position}": word for position, word in enumerate(words)},
        **dict(zip(parameters, words, strict=False)),
        "ARGV": ";".join(words),
        "ARGN": ";".join(words[len(parameters) :]),
    }


def paste(body: list[Command], values: dict[str, str]) -> list[Command]:
    """A macro's arguments are no variables: they are pasted into its text."""

    def fill(text: str) -> str:
        return _REFERENCE.sub(lambda found: values.get(found[1], found[0]), text)

    return [
        Command(
            command.name,
            [(kind, text if kind == BRACKET else fill(text)) for kind, text in command.arguments],
            command.line,
            command.body and paste(command.body, values),
            command.branches and paste(command.branches, values),
        )
        for command in body
    ]


@contextmanager
def loop_passes(state: State, words: list[str]) -> Iterator[Iterator[None]]:
    """Sets a foreach's variable for each pass, and restores it afterwards."""
    name, *source = words
    if "ZIP_LISTS" in source:
        raise Undecided("ZIP_LISTS is not evaluated")

    def passes() -> Iterator[None]:
        for item in _loop_items(state, source):
            state.variables.set(name, item)
            yield

    outer = state.variables.peek(name)
    try:
        yield passes()
    finally:
        state.variables.set(name, outer)


def _loop_items(state: State, source: list[str]) -> Iterable[str]:
    if source[:1] == ["RANGE"]:
        bounds = [integer(word) for word in source[1:]]
        start, stop, *rest = [0, *bounds] if len(bounds) == 1 else bounds
        direction = 1 if stop >= start else -1
        return map(str, range(start, stop + direction, rest[0] if any(rest) else direction))
    if source[:1] != ["IN"]:
        return source
    items, mode = [], ""
    for word in source[1:]:
        if word in ("LISTS", "ITEMS"):
            mode = word
        else:
            items += state.variables.items_of(word) if mode == "LISTS" else [word]
    return items

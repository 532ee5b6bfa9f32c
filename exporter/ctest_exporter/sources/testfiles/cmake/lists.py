"""The list() command."""

from ctest_exporter.sources.testfiles.cmake.errors import Undecided
from ctest_exporter.sources.testfiles.cmake.state import State
from ctest_exporter.sources.testfiles.cmake.values import integer, regex


def list_command(state: State, words: list[str]) -> None:
    action, name, *rest = words
    variables = state.variables
    if action in ("APPEND", "PREPEND"):
        if rest:
            old = [value] if (value := variables.get(name)) else []
            variables.set(name, ";".join(old + rest if action == "APPEND" else rest + old))
        return
    items = variables.items_of(name)
    if "" in items:
        state.require_policy("CMP0007")
    if action in ("LENGTH", "GET", "JOIN", "FIND", "SUBLIST"):
        variables.set(rest[-1], _query(items, [action, *rest[:-1]]))
        return
    if action in ("POP_FRONT", "POP_BACK"):
        for result in rest or [""]:
            popped = items.pop(0 if action == "POP_FRONT" else -1) if items else None
            if result:
                variables.set(result, popped)
    else:
        items = _changed(items, [action, *rest])
    if items or variables.get(name) is not None:
        variables.set(name, ";".join(items))


def _query(items: list[str], words: list[str]) -> str:
    match words:
        case ["LENGTH"]:
            return str(len(items))
        case ["GET", *positions]:
            return ";".join(items[integer(position)] for position in positions)
        case ["JOIN", glue]:
            return glue.join(items)
        case ["FIND", item]:
            return str(items.index(item) if item in items else -1)
        case ["SUBLIST", start, length]:
            return ";".join(items[integer(start) :][: None if length == "-1" else integer(length)])
    raise ValueError(words)


def _changed(items: list[str], words: list[str]) -> list[str]:
    match words:
        case ["INSERT", position, *added]:
            return items[: integer(position)] + added + items[integer(position) :]
        case ["REMOVE_ITEM", *unwanted] if not any(";" in word for word in unwanted):
            return [item for item in items if item not in unwanted]
        case ["REMOVE_AT", *positions]:
            removed = {range(len(items))[integer(position)] for position in positions}
            return [item for position, item in enumerate(items) if position not in removed]
        case ["REMOVE_DUPLICATES"]:
            return list(dict.fromkeys(items))
        case ["REVERSE"]:
            return items[::-1]
        case ["SORT"]:
            return sorted(items)
        case ["FILTER", "INCLUDE" | "EXCLUDE" as mode, "REGEX", pattern]:
            wanted = mode == "INCLUDE"
            return [item for item in items if bool(regex(pattern).search(item)) == wanted]
        case ["TRANSFORM", "APPEND", suffix]:
            return [item + suffix for item in items]
        case ["TRANSFORM", "PREPEND", prefix]:
            return [prefix + item for item in items]
    raise Undecided("this form is not evaluated")

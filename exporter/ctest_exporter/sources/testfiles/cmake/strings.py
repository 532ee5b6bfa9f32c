"""The string() command."""

import re

from ctest_exporter.sources.testfiles.cmake.errors import Undecided
from ctest_exporter.sources.testfiles.cmake.state import State
from ctest_exporter.sources.testfiles.cmake.values import encode, integer, regex


def string_command(state: State, words: list[str]) -> None:
    variables = state.variables
    match words:
        case ["APPEND" | "PREPEND", _]:
            return
        case ["APPEND", result, *texts]:
            value = (variables.get(result) or "") + "".join(texts)
        case ["PREPEND", result, *texts]:
            value = "".join(texts) + (variables.get(result) or "")
        case ["CONCAT", result, *texts]:
            value = "".join(texts)
        case ["JOIN", glue, result, *texts]:
            value = glue.join(texts)
        case ["REPLACE", old, new, result, *texts]:
            value = "".join(texts).replace(old, new) if old else "".join(texts)
        case ["REGEX", "MATCH", pattern, result, *texts]:
            found = regex(pattern).search("".join(texts))
            variables.set_match(found)
            value = found[0] if found else ""
        case ["REGEX", "MATCHALL", pattern, result, *texts]:
            value = ";".join(found[0] for found in _find_all(state, pattern, "".join(texts)))
        case ["REGEX", "REPLACE", pattern, replacement, result, *texts]:
            value = _replace_all(state, pattern, replacement, "".join(texts))
        case ["FIND", text, part, result, *reverse]:
            value = str(text.rfind(part) if reverse else text.find(part))
        case [*query, result]:
            value = _derive(query)
        case _:
            raise ValueError(words)
    variables.set(result, value)


def _derive(query: list[str]) -> str:
    match query:
        case ["TOUPPER", text]:
            return text.upper()
        case ["TOLOWER", text]:
            return text.lower()
        case ["LENGTH", text]:
            return str(len(text))
        case ["STRIP", text]:
            return text.strip(" \t\n\v\f\r")
        case ["SUBSTRING", text, start, length]:
            return text[integer(start) :][: None if length == "-1" else integer(length)]
        case ["REPEAT", text, count]:
            return text * integer(count)
        case ["HEX", text]:
            return encode(text).hex()
        case ["MAKE_C_IDENTIFIER", text]:
            return re.sub(r"^(?=\d)|\W", "_", text, flags=re.ASCII)
        case ["COMPARE", "EQUAL" | "NOTEQUAL" as test, left, right]:
            return str(int((left == right) == (test == "EQUAL")))
    raise Undecided("this form is not evaluated")


def _find_all(state: State, pattern: str, text: str) -> list[re.Match[str]]:
    compiled = regex(pattern)
    matches = list(compiled.finditer(text))
    if any(not found[0] for found in matches):
        raise Undecided("CMake versions disagree on an empty match")
    # Before 4.1, ^ also matched where the previous match ended.
    if any(
        compiled.match(text[found.end() :]) and not compiled.match(text, found.end())
        for found in (matches if "^" in pattern.replace("[^", "") else ())
    ):
        raise Undecided("CMake versions disagree on a repeated ^")
    state.variables.set_match(matches[-1] if matches else None)
    return matches


def _replace_all(state: State, pattern: str, replacement: str, text: str) -> str:
    def fill(found: re.Match[str]) -> str:
        def unescape(escape: re.Match[str]) -> str:
            if escape[1].isdigit():
                return found[int(escape[1])] or ""
            return "\n" if escape[1] == "n" else escape[1]

        return re.sub(r"\\([\dn\\])", unescape, replacement)

    _find_all(state, pattern, text)
    return regex(pattern).sub(fill, text)

"""The conditions of if() and while()."""

import itertools
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ctest_exporter.sources.testfiles.cmake.errors import Undecided
from ctest_exporter.sources.testfiles.cmake.state import State
from ctest_exporter.sources.testfiles.cmake.syntax import UNQUOTED, Argument
from ctest_exporter.sources.testfiles.cmake.values import is_off, is_on, regex

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "EQUAL": operator.eq,
    "GREATER_EQUAL": operator.ge,
    "GREATER": operator.gt,
}
_UNARY = {"EXISTS", "IS_DIRECTORY", "IS_ABSOLUTE", "DEFINED", "COMMAND", "TARGET", "POLICY"}
_UNARY |= {"TEST", "IS_SYMLINK", "IS_READABLE", "IS_WRITABLE", "IS_EXECUTABLE"}
_BINARY = {prefix + order for prefix in ("", "STR", "VERSION_") for order in _ORDERS}
_BINARY |= {"MATCHES", "IN_LIST", "IS_NEWER_THAN"}


class Word(NamedTuple):
    text: str
    quoted: bool


# A part that is undecided may still not matter, as in `false AND unknown`.
Truth = bool | Undecided
Term = Word | Truth


def holds(state: State, arguments: list[Argument]) -> bool:
    groups: list[list[Term]] = [[]]
    for argument in arguments:
        for term in _terms(state, argument):
            if _keyword(term) == "(":
                groups.append([])
            elif _keyword(term) == ")" and len(groups) > 1:
                truth = _reduce(state, groups.pop())
                groups[-1].append(truth)
            else:
                groups[-1].append(term)
    truth = _reduce(state, groups[0]) if len(groups) == 1 else Undecided("a ( is not closed")
    if isinstance(truth, Undecided):
        raise truth
    return truth


def _terms(state: State, argument: Argument) -> list[Term]:
    quoted = argument[0] != UNQUOTED
    try:
        return [Word(text, quoted) for text in state.variables.expand([argument])]
    except Undecided as reason:
        if quoted:
            return [reason]
        raise


def _keyword(term: Term) -> str:
    return term.text if isinstance(term, Word) and not term.quoted else ""


def _reduce(state: State, terms: list[Term]) -> Truth:
    """Tests bind tightest, then NOT, then AND and OR, which rank alike."""
    terms = list(terms)
    for at, term in enumerate(terms):
        if _keyword(term) in _UNARY and at + 1 < len(terms):
            terms[at : at + 2] = [_attempt(_unary, state, _keyword(term), terms[at + 1])]
    at = 0
    while at < len(terms) - 1:
        if _keyword(terms[at]) == "MATCHES":  # its left side expanded to nothing
            terms[at : at + 2] = [False]
        elif at + 2 < len(terms) and (test := _keyword(terms[at + 1])) in _BINARY:
            terms[at : at + 3] = [_attempt(_binary, state, test, terms[at], terms[at + 2])]
        at += 1
    for at, term in enumerate(terms):
        if _keyword(term) == "NOT" and at + 1 < len(terms):
            truth = _attempt(_truth, state, terms[at + 1])
            terms[at : at + 2] = [truth if isinstance(truth, Undecided) else not truth]
    if len(terms) == 1:
        return _attempt(_truth, state, terms[0])
    old, new = _join_all(state, terms, ("AND",), ("OR",)), _join_all(state, terms, ("AND", "OR"))
    if old == new or isinstance(new, Undecided):
        return new
    return Undecided("CMake versions group its AND and OR differently")


def _join_all(state: State, terms: list[Term], *turns: tuple[str, ...]) -> Truth:
    """CMake joins neighbours pair by pair, trying `turns` at each place, and then starts again."""
    terms = list(terms)
    while len(terms) > 1:
        before = len(terms)
        for at, joints in itertools.product(range(before), turns):
            if at + 2 < len(terms) and (joint := _keyword(terms[at + 1])) in joints:
                sides = [_attempt(_truth, state, side) for side in (terms[at], terms[at + 2])]
                terms[at : at + 3] = [_join(joint == "OR", sides)]
        if len(terms) == before:
            return Undecided("its condition is not understood")
    return _attempt(_truth, state, terms[0]) if terms else False


def _join(decisive: bool, sides: list[Truth]) -> Truth:
    if decisive in sides:
        return decisive
    return next((side for side in sides if isinstance(side, Undecided)), not decisive)


def _attempt(test: Callable[..., bool], *operands: Any) -> Truth:
    try:
        return test(*operands)
    except Undecided as reason:
        return reason


def _text(term: Term) -> str:
    if isinstance(term, Undecided):
        raise term
    return term.text if isinstance(term, Word) else str(int(term))


def _variable(state: State, term: Term) -> str | None:
    """The value of the variable that a word names, if it may be taken as a name."""
    text = _text(term)
    if isinstance(term, Word) and not term.quoted:
        return None if text.startswith("ENV{") or _is_number(text) else state.variables.get(text)
    if any(scope.get(text) is not None for scope in state.variables.scopes):
        state.require_policy("CMP0054")
    return None


def _value(state: State, term: Term) -> str:
    value = _variable(state, term)
    return _text(term) if value is None else value


def _is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def _truth(state: State, term: Term) -> bool:
    text = _text(term)
    if is_off(text) or (_is_number(text) and not float(text)):
        return False
    if is_on(text) or _is_number(text):
        if text != "1":
            state.require_policy("CMP0012")
        return True
    return not is_off(_variable(state, term) or "")


def _unary(state: State, test: str, term: Term) -> bool:
    text = _text(term)
    match test:
        case "EXISTS":
            return state.files.status(text) is not None
        case "IS_DIRECTORY":
            return state.files.is_directory(text)
        case "IS_ABSOLUTE":
            return text.startswith(("/", "~"))
        case "DEFINED":
            return state.variables.get(text) is not None
        case "COMMAND" if text.lower() in state.definitions:
            return True
        case "TARGET":
            return False
    raise Undecided(f"{test} is not evaluated")


def _binary(state: State, test: str, left: Term, right: Term) -> bool:
    if test == "MATCHES":
        try:
            found = regex(_text(right)).search(_value(state, left))
        except Undecided:
            state.forget_match()
            raise
        state.variables.set_match(found)
        return found is not None
    if test == "IN_LIST":  # where its policy is not set, ctest stops with an error
        return _value(state, left) in state.variables.items_of(_text(right))
    if test == "IS_NEWER_THAN":
        first, second = state.files.status(_text(left)), state.files.status(_text(right))
        return not first or not second or first.st_mtime_ns >= second.st_mtime_ns
    sides = _value(state, left), _value(state, right)
    if test.startswith("STR"):
        return _ORDERS[test.removeprefix("STR")](*sides)
    if test.startswith("VERSION_"):
        return _ORDERS[test.removeprefix("VERSION_")](*map(_version, sides))
    numbers = [float(found[0]) for side in sides if (found := _NUMBER.match(side))]
    return len(numbers) == 2 and _ORDERS[test](*numbers)


def _version(text: str) -> list[int]:
    found = re.match(r"[\d.]{0,200}", text)
    parts = [int(part or 0) for part in found[0].split(".")] if found else []
    while parts and not parts[-1]:
        parts.pop()
    return parts

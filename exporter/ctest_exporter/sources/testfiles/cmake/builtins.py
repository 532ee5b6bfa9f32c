"""Commands that compute values. A ValueError or IndexError means that arguments are wrong."""

import posixpath
import re
from collections.abc import Callable

from ctest_exporter.sources.testfiles.cmake.arithmetic import calculate
from ctest_exporter.sources.testfiles.cmake.errors import Undecided
from ctest_exporter.sources.testfiles.cmake.lists import list_command
from ctest_exporter.sources.testfiles.cmake.state import POLICIES, State
from ctest_exporter.sources.testfiles.cmake.strings import string_command
from ctest_exporter.sources.testfiles.cmake.values import split_list


def _set(state: State, words: list[str]) -> None:
    name, *values = words
    if values[-1:] == ["PARENT_SCOPE"]:
        state.variables.set_in_parent(name, ";".join(values[:-1]) if values[:-1] else None)
    elif "CACHE" in values[-4:-2]:
        raise Undecided("the cache is not evaluated")
    else:
        state.variables.set(name, ";".join(values) if values else None)


def _unset(state: State, words: list[str]) -> None:
    if words[1:] != ["CACHE"]:
        _set(state, words)


def _math(state: State, words: list[str]) -> None:
    _, result, expression = words
    state.variables.set(result, str(calculate(expression)))


def _get_filename_component(state: State, words: list[str]) -> None:
    result, path, component, *options = words
    folder, name = posixpath.split(re.sub("/+", "/", path))
    first_dot, last_dot = (at if at >= 0 else len(name) for at in (name.find("."), name.rfind(".")))
    components = {
        "NAME": name,
        "NAME_WE": name[:first_dot],
        "EXT": name[first_dot:],
        "NAME_WLE": name[:last_dot],
        "LAST_EXT": name[last_dot:],
        **dict.fromkeys(("DIRECTORY", "PATH"), folder if name else posixpath.dirname(folder)),
    }
    if options[:1] == ["BASE_DIR"]:
        path = posixpath.join(options[1], path)
    if path.startswith("/"):
        components["ABSOLUTE"] = posixpath.normpath(path)
    if component not in components:
        raise Undecided(f"{component} is not evaluated")
    state.variables.set(result, components[component])


def _separate_arguments(state: State, words: list[str]) -> None:
    match words:
        case [name]:
            value = state.variables.get(name)
            state.variables.set(name, value and value.replace(" ", ";"))
        case [name, "UNIX_COMMAND" | "NATIVE_COMMAND", line] if not re.search(r"[\\\"';]", line):
            state.variables.set(name, ";".join(line.split()))
        case _:
            raise Undecided("this form is not evaluated")


def _cmake_parse_arguments(state: State, words: list[str]) -> None:
    variables = state.variables
    if words[0] == "PARSE_ARGV":
        prefix, *keywords = words[2:]
        positions = range(int(words[1]), int(variables.get("ARGC") or 0))
        given = [variables.get(f"ARGV{position}") or "" for position in positions]
    else:
        prefix, *keywords = words[:4]
        given = [item for word in words[4:] for item in split_list(word)]
    flags, singles, multiples = map(split_list, keywords)
    found: dict[str, list[str]] = {key: [] for key in (*singles, *multiples, "UNPARSED_ARGUMENTS")}
    current = "UNPARSED_ARGUMENTS"
    for word in given:
        if word in flags or word in singles or word in multiples:
            current = "UNPARSED_ARGUMENTS" if word in flags else word
        elif current in singles:
            found[current], current = [word] if word else [], "UNPARSED_ARGUMENTS"
        else:
            found[current].append(word.replace(";", "\\;") if words[0] == "PARSE_ARGV" else word)
    for flag in flags:
        variables.set(f"{prefix}_{flag}", "TRUE" if flag in given else "FALSE")
    for key, values in found.items():
        variables.set(f"{prefix}_{key}", ";".join(values) if values else None)


def _set_property(state: State, words: list[str]) -> None:
    match words:
        case ["GLOBAL", "PROPERTY", name, *values]:
            state.global_properties[name] = ";".join(values) if values else None
        case _:
            raise Undecided("this form is not evaluated")


def _get_property(state: State, words: list[str]) -> None:
    match words:
        case [result, "GLOBAL", "PROPERTY", name]:
            state.variables.set(result, state.global_properties.get(name))
        case _:
            raise Undecided("this form is not evaluated")


def _cmake_policy(state: State, words: list[str]) -> None:
    match words:
        case ["VERSION", versions, *_]:
            version = tuple(map(int, versions.split("...")[-1].split(".")))
            state.policies = frozenset(name for name, since in POLICIES.items() if since <= version)
        case ["SET", policy, "NEW"]:
            state.policies |= {policy}
        case ["SET", policy, _]:
            state.policies -= {policy}
        case ["PUSH"]:
            state.pushed_policies.append(state.policies)
        case ["POP"]:
            state.policies = state.pushed_policies.pop()


BUILTINS: dict[str, Callable[[State, list[str]], None]] = {
    "set": _set,
    "unset": _unset,
    "list": list_command,
    "string": string_command,
    "math": _math,
    "get_filename_component": _get_filename_component,
    "separate_arguments": _separate_arguments,
    "cmake_parse_arguments": _cmake_parse_arguments,
    "set_property": _set_property,
    "get_property": _get_property,
    "cmake_policy": _cmake_policy,
    "cmake_minimum_required": _cmake_policy,
}

"""What follows from not running some commands: whatever they might have changed is unknown."""

import itertools
from collections.abc import Iterable

from ctest_exporter.sources.testfiles.cmake.errors import Undecided
from ctest_exporter.sources.testfiles.cmake.state import Definition, State
from ctest_exporter.sources.testfiles.cmake.syntax import Argument, Command, walk
from ctest_exporter.sources.testfiles.cmake.variables import Unknown

JUMPS = {"return", "break", "continue"}
_HARMLESS = {"message", "cmake_policy", "cmake_minimum_required", "include_guard", "site_name"}
_HARMLESS |= {"else", "block", "mark_as_advanced", "variable_watch", "ctest_sleep"}
_CONDITIONS = {"if", "elseif", "while"}
_DECLARING = {"add_test", "set_tests_properties", "set_directory_properties", "discover_tests"}
# Commands that only set variables, and which of their arguments may name one.
_FIRST, _ALL = slice(1), slice(None)
_OUTPUTS = {
    **dict.fromkeys(("set", "unset", "foreach", "option", "separate_arguments"), _FIRST),
    **dict.fromkeys(("get_filename_component", "get_property", "get_cmake_property"), _FIRST),
    **dict.fromkeys(("find_program", "find_file", "find_path", "find_library"), _FIRST),
    **dict.fromkeys(("list", "string", "file", "cmake_path", "execute_process"), _ALL),
    **dict.fromkeys(("math", "cmake_host_system_information", "configure_file"), _ALL),
}
_WRITING = {"WRITE", "APPEND", "TOUCH", "REMOVE", "RENAME", "COPY_FILE", "OUTPUT_FILE"}
_NEVER_CHANGED = ("CTEST_CONFIGURATION_TYPE", "CMAKE_CURRENT_LIST_DIR", "CMAKE_CURRENT_LIST_FILE")


class Skipped:
    """Applies the doubt to `state`, and says what else the commands might have done."""

    def __init__(self, state: State, commands: Iterable[Command]) -> None:
        self.affects_tests = False
        self.jumps: set[str] = set()
        self._state = state
        self._called: set[str] = set()
        self._visit(commands, jumps_out=True)

    def _visit(self, commands: Iterable[Command], jumps_out: bool) -> None:
        for command in walk(commands):
            name = command.name
            definition = self._state.definitions.get(name)
            if isinstance(definition, Definition):
                if name not in self._called:
                    self._called.add(name)
                    self._forget([*definition.parameters, "ARGN", "ARGV", "ARGC"])
                    self._visit(definition.body, jumps_out and definition.is_macro)
            elif name in JUMPS:
                self.jumps |= {name} if jumps_out else set()
                self._forget(self._words(command.arguments))
            else:
                self._doubt(definition if isinstance(definition, str) else name, command.arguments)

    def _doubt(self, name: str, arguments: list[Argument]) -> None:
        state = self._state
        if name in _CONDITIONS:
            if any(text == "MATCHES" for _, text in arguments):
                state.forget_match()
        elif name in _DECLARING:
            self.affects_tests = True
        elif name in _OUTPUTS:
            self._doubt_outputs(name, arguments)
        elif name in ("function", "macro"):
            for defined in self._words(arguments[:1]):
                state.definitions[defined.lower()] = Unknown.VALUE
        elif name == "set_property":
            state.global_properties |= dict.fromkeys(self._words(arguments), Unknown.VALUE)
        elif name not in _HARMLESS:
            self.affects_tests = True
            state.variables.forget_all(_NEVER_CHANGED)

    def _doubt_outputs(self, name: str, arguments: list[Argument]) -> None:
        candidates = arguments[_OUTPUTS[name]]
        names = self._words(candidates)
        if _OUTPUTS[name] == _FIRST and not names:  # even the name is unknown
            self._state.variables.forget_all(_NEVER_CHANGED)
        if name == "string":
            self._state.forget_match()
        if name == "configure_file":
            self._state.files.unsettled.update(map(self._state.files.absolute, names[1:2]))
        for word, following in itertools.pairwise(names):
            if word in _WRITING and name in ("file", "execute_process"):
                self._state.files.unsettled.add(self._state.files.absolute(following))
        self._forget(names[1:] if name in ("list", "string", "file") else names)

    def _forget(self, names: list[str]) -> None:
        variables = self._state.variables
        for name in names:
            if name not in _NEVER_CHANGED:
                variables.set_in_parent(name, Unknown.VALUE)
                variables.set(name, Unknown.VALUE)

    def _words(self, arguments: list[Argument]) -> list[str]:
        """Those that are known."""
        words = []
        for argument in arguments:
            try:
                words += self._state.variables.expand([argument])
            except Undecided:
                continue
        return words

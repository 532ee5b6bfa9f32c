"""Runs commands: branches, loops, functions and included files."""

import functools
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from ctest_exporter.sources.testfiles.cmake import calls
from ctest_exporter.sources.testfiles.cmake.builtins import BUILTINS
from ctest_exporter.sources.testfiles.cmake.conditions import holds
from ctest_exporter.sources.testfiles.cmake.errors import LimitExceeded, Undecided
from ctest_exporter.sources.testfiles.cmake.skipping import JUMPS, Skipped
from ctest_exporter.sources.testfiles.cmake.state import Definition, State
from ctest_exporter.sources.testfiles.cmake.syntax import BRACKET, Command, ParseError, parse
from ctest_exporter.sources.testfiles.cmake.variables import Scope, Unknown

MAX_DEPTH = 100
MAX_PROBLEMS = 20
_LIST_VARIABLES = ("CMAKE_CURRENT_LIST_FILE", "CMAKE_CURRENT_LIST_DIR")


class Jump(Exception):
    """A return, break or continue. With `doubt`, one that may or may not have happened."""

    def __init__(self, name: str, doubt: str = "") -> None:
        self.name = name
        self.doubt = doubt


class Interpreter:
    def __init__(self, state: State) -> None:
        self.state = state
        self.problems: list[str] = []
        self.commands: dict[str, Callable[[list[str]], None]] = {
            **{name: functools.partial(builtin, state) for name, builtin in BUILTINS.items()},
            "include": self.include,
            "include_guard": self._include_guard,
            "cmake_language": self._cmake_language,
        }
        self._depth = 0
        self._guarded: set[str] = set()

    def report(self, problem: str) -> None:
        if len(self.problems) < MAX_PROBLEMS and problem not in self.problems:
            self.problems.append(problem)

    def run_file(self, name: str) -> None:
        path = self.state.files.absolute(name)
        source = self.state.files.read(path)
        variables = self.state.variables
        outer = {variable: variables.peek(variable) for variable in _LIST_VARIABLES}
        # Under ctest a relative name stays relative, so the top file's folder reads as empty.
        variables.set("CMAKE_CURRENT_LIST_FILE", name)
        variables.set("CMAKE_CURRENT_LIST_DIR", posixpath.dirname(name))
        try:
            with self._inside(path, self.state.policies), suppress(Jump):
                self._run(parse(source))
        except ParseError as error:
            self.report(f"{path}: {error}")
        finally:
            for variable, value in outer.items():
                variables.set(variable, value)

    def include(self, words: list[str]) -> None:
        name, *options = words
        path = posixpath.normpath(name)
        if not name.startswith("/") and "/" not in name and "." not in name:
            raise Undecided(f"the module {name} is not evaluated")
        found = "OPTIONAL" not in options or self.state.files.status(path)
        if found:
            self.run_file(path)
        if "RESULT_VARIABLE" in options:
            result = options[options.index("RESULT_VARIABLE") + 1]
            self.state.variables.set(result, path if found else "NOTFOUND")

    def _include_guard(self, _: list[str]) -> None:
        if self.state.file in self._guarded:
            raise Jump("return")
        self._guarded.add(self.state.file)

    def _cmake_language(self, words: list[str]) -> None:
        match words:
            case ["CALL", name, *rest]:
                self._execute(Command(name.lower(), [(BRACKET, word) for word in rest], 0))
            case ["EVAL", "CODE", *code]:
                with self._inside(self.state.file, self.state.policies):
                    self._run(_parse_code(" ".join(code)))
            case _:
                raise Undecided("only EVAL and CALL are evaluated")

    @contextmanager
    def _inside(self, file: str, policies: frozenset[str]) -> Iterator[None]:
        if self._depth >= MAX_DEPTH:
            raise LimitExceeded(f"includes or calls nest more than {MAX_DEPTH} deep at {file}")
        state = self.state
        outer = state.file, state.policies
        state.file, state.policies = file, policies
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            state.file, state.policies = outer

    def _run(self, commands: Iterable[Command]) -> None:
        remaining = iter(commands)
        try:
            for command in remaining:
                try:
                    self._execute(command)
                except Undecided as reason:
                    self._give_up([command], str(reason))
                except (ValueError, IndexError, ArithmeticError):
                    self._give_up([command], "its arguments are not understood")
        except Jump as jump:
            if jump.doubt and "return" in self._skip(remaining, jump.doubt):
                jump.name = "return"
            raise

    def _give_up(self, commands: list[Command], reason: str) -> None:
        first = commands[0]
        doubt = f"{self.state.file}:{first.line}: {first.name[:80]}() was skipped: {reason}"
        jumps = self._skip(commands, doubt)
        if first.name in ("foreach", "while"):
            jumps &= {"return"}
        if jumps:
            raise Jump("return" if "return" in jumps else "break", doubt)

    def _skip(self, commands: Iterable[Command], doubt: str) -> set[str]:
        skipped = Skipped(self.state, commands)
        if skipped.affects_tests:
            self.report(doubt)
        return skipped.jumps

    def _execute(self, command: Command) -> None:
        state = self.state
        target = state.definitions.get(command.name, command.name)
        if command.body is not None:
            self._enter(command, command.body)
        elif isinstance(target, Definition):
            self._call(target, state.variables.expand(command.arguments))
        elif isinstance(target, Unknown):
            raise Undecided("its definition is not known")
        elif target in self.commands:
            self.commands[target](state.variables.expand(command.arguments))
        elif target in JUMPS and not command.arguments:
            raise Jump(target)
        else:
            raise Undecided("this command is not evaluated")

    def _enter(self, block: Command, body: list[Command]) -> None:
        state = self.state
        match block.name:
            case "if":
                self._branch([block._replace(branches=None), *(block.branches or ())])
            case "while":
                self._loop(block, iter(lambda: holds(state, block.arguments), False))
            case "foreach":
                with calls.loop_passes(state, state.variables.expand(block.arguments)) as passes:
                    self._loop(block, passes)
            case "block" if not block.arguments:
                with self._scope(Scope()), self._inside(state.file, state.policies):
                    self._run(body)
            case "block":
                raise Undecided("its options are not evaluated")
            case _:
                name, *parameters = state.variables.expand(block.arguments)
                name = name.lower()
                if name in state.definitions or name in self.commands:
                    state.definitions[f"_{name}"] = state.definitions.get(name, name)
                state.definitions[name] = Definition(block, parameters, state)

    def _branch(self, branches: list[Command]) -> None:
        for position, branch in enumerate(branches):
            try:
                taken = branch.name == "else" or holds(self.state, branch.arguments)
            except Undecided as reason:
                self._give_up(branches[position:], str(reason))
                return
            if taken:
                self._run(branch.body or ())
                return

    def _loop(self, block: Command, passes: Iterator[object]) -> None:
        for _ in passes:
            try:
                self._run(block.body or ())
            except Jump as jump:
                if jump.doubt and "return" in self._skip([block], jump.doubt):
                    jump.name = "return"
                if jump.name == "return":
                    raise
                if jump.name == "break":
                    return

    def _call(self, definition: Definition, words: list[str]) -> None:
        values = calls.bind(definition.parameters, words)
        with self._inside(definition.file, definition.policies):
            if definition.is_macro:
                self._run(calls.paste(definition.body, values))
            else:
                with self._scope(Scope(values)), suppress(Jump):
                    self._run(definition.body)

    @contextmanager
    def _scope(self, scope: Scope) -> Iterator[None]:
        self.state.variables.scopes.append(scope)
        try:
            yield
        finally:
            self.state.variables.scopes.pop()


@functools.lru_cache(maxsize=64)
def _parse_code(code: str) -> list[Command]:
    try:
        return list(parse(code))
    except ParseError as error:
        raise Undecided("its code is not valid CMake") from error

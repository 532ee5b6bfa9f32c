"""The commands that ctest adds to CMake, which declare tests."""

import posixpath
from collections import defaultdict

from ctest_exporter.model.testfiles import DeclaredTest
from ctest_exporter.sources.confined import Root
from ctest_exporter.sources.testfiles.cmake.errors import LimitExceeded, Undecided
from ctest_exporter.sources.testfiles.cmake.files import Files
from ctest_exporter.sources.testfiles.cmake.interpreter import Interpreter
from ctest_exporter.sources.testfiles.cmake.state import State
from ctest_exporter.sources.testfiles.cmake.values import decode, encode
from ctest_exporter.sources.testfiles.cmake.variables import Unknown, Value

MAX_TESTS = 250_000
TEST_FILES = ("CTestTestfile.cmake", "DartTestfile.txt")
_SUBDIRECTORIES_KEPT = 100  # only to find the project of a folder that has no cache

_ACCUMULATING = {
    *("ENVIRONMENT", "ENVIRONMENT_MODIFICATION", "LABELS", "DEPENDS", "REQUIRED_FILES"),
    *("FIXTURES_SETUP", "FIXTURES_CLEANUP", "FIXTURES_REQUIRED"),
    *("RESOURCE_LOCK", "RESOURCE_GROUPS", "ATTACHED_FILES", "ATTACHED_FILES_ON_FAIL"),
    *("PASS_REGULAR_EXPRESSION", "FAIL_REGULAR_EXPRESSION", "SKIP_REGULAR_EXPRESSION"),
}
# Bulky, and without effect on a run.
_DROPPED = {"_BACKTRACE_TRIPLES", "_CMAKE_TEST_BUILD_DEPENDS", "DEF_SOURCE_LINE"}
# These scripts only define the functions that run a test program to list its cases.
_DISCOVERY_SCRIPTS = ("GoogleTestAddTests.cmake", "CatchAddTests.cmake")
_DISCOVERY_FUNCTIONS = ("gtest_discover_tests_impl", "catch_discover_tests_impl")
_PREDEFINED: dict[str, Value] = {
    "UNIX": "1",
    "CMAKE_HOST_UNIX": "1",
    "CMAKE_HOST_SYSTEM_NAME": "Linux",
    "CMAKE_FILES_DIRECTORY": "/CMakeFiles",
    **dict.fromkeys(("LINUX", "CMAKE_HOST_LINUX", "CMAKE_VERSION"), Unknown.VALUE),
    **{f"CMAKE_{part}_VERSION": Unknown.VALUE for part in ("MAJOR", "MINOR", "PATCH", "TWEAK")},
    **dict.fromkeys(("CMAKE_PARENT_LIST_FILE", "CMAKE_CURRENT_LIST_LINE"), Unknown.VALUE),
    **{f"CMAKE_CURRENT_FUNCTION{part}": Unknown.VALUE for part in ("", "_LIST_DIR", "_LIST_FILE")},
}


class Evaluator:
    """Reads one tree as ctest would."""

    def __init__(self, root: Root, directory: bytes, configuration: bytes) -> None:
        self.files = Files(root, decode(directory))
        self.subdirectories: list[bytes] = []
        self._top = directory
        self._tests: list[DeclaredTest] = []
        self._by_name: dict[str, list[DeclaredTest]] = defaultdict(list)
        self._by_folder: dict[str, list[DeclaredTest]] = defaultdict(list)
        variables = {**_PREDEFINED, "CTEST_CONFIGURATION_TYPE": decode(configuration)}
        self._state = State(self.files, variables)
        self._interpreter = Interpreter(self._state)
        self._interpreter.commands |= {
            "add_test": self._add_test,
            "set_tests_properties": self._set_tests_properties,
            "set_directory_properties": self._set_directory_properties,
            "subdirs": self._subdirs,
            "add_subdirectory": lambda words: self._subdirs([f"./{words[0]}"]),
            "include": self._include,
            "discover_tests": self._discover_in_memory,
            **dict.fromkeys(_DISCOVERY_FUNCTIONS, self._discover_into_file),
        }

    def evaluate(self) -> tuple[DeclaredTest, ...]:
        try:
            if not self._read_folder(""):
                self._interpreter.report(f"{self.files.directory} has no {TEST_FILES[0]}")
        except Undecided as reason:
            self._interpreter.report(str(reason))
        return tuple(
            DeclaredTest(
                test.index, test.name, test.command, self._directory_of(test), test.properties
            )
            for test in self._tests
        )

    @property
    def problems(self) -> list[bytes]:
        return [encode(problem) for problem in self._interpreter.problems]

    @property
    def resource_spec_file(self) -> bytes | None:
        path = self._state.variables.peek("CTEST_RESOURCE_SPEC_FILE")
        return posixpath.join(self._top, encode(path)) if path and isinstance(path, str) else None

    def _directory_of(self, test: DeclaredTest) -> bytes:
        directory = test.properties.get("WORKING_DIRECTORY", test.directory)
        return directory if directory.startswith(b"/") else posixpath.join(self._top, directory)

    def _read_folder(self, spelling: str) -> bool:
        for name in TEST_FILES:
            if self.files.status(name):
                self._interpreter.run_file(posixpath.join(spelling, name))
                return True
        return False

    def _subdirs(self, words: list[str]) -> None:
        outer = self.files.directory
        for word in words:
            self.files.directory = posixpath.normpath(posixpath.join(outer, word))
            if len(self.subdirectories) < _SUBDIRECTORIES_KEPT:
                self.subdirectories.append(encode(self.files.directory))
            try:
                self._read_folder(self.files.directory)
            except Undecided as reason:
                self._interpreter.report(str(reason))
            finally:
                self.files.directory = outer

    def _include(self, words: list[str]) -> None:
        if posixpath.basename(words[0]) not in _DISCOVERY_SCRIPTS:
            self._interpreter.include(words)

    def _discover_into_file(self, words: list[str]) -> None:
        """Reached only while the list is missing or stale: a ctest that has started renewed it."""
        program, listing = (
            words[words.index(key) + 1] for key in ("TEST_EXECUTABLE", "CTEST_FILE")
        )
        self._interpreter.report(f"ctest has yet to list the tests in {program}")
        if not self.files.status(listing):
            self.files.unsettled.add(listing)

    def _discover_in_memory(self, _: list[str]) -> None:
        raise Undecided("only ctest learns the tests that it finds")

    def _add_test(self, words: list[str]) -> None:
        if len(words) < 2:
            raise Undecided("it has no command")
        if len(self._tests) >= MAX_TESTS:
            raise LimitExceeded(f"there are more than {MAX_TESTS:,} tests")
        name, *command = map(encode, words)
        folder = self.files.directory
        test = DeclaredTest(len(self._tests) + 1, name, tuple(command), encode(folder), {})
        self._tests.append(test)
        self._by_name[words[0]].append(test)
        self._by_folder[folder].append(test)

    def _set_tests_properties(self, words: list[str]) -> None:
        names, properties = _split_at_properties(words)
        for name in names:
            for test in self._by_name.get(name, ()):
                for key, value in properties:
                    _set_property(test, key, value)
                    if key == "WORKING_DIRECTORY" and encode(value) != test.directory:
                        self._by_folder[value].append(test)

    def _set_directory_properties(self, words: list[str]) -> None:
        """Labels go to the tests that so far run in this folder, wherever they were declared."""
        here = self.files.directory
        tests = {test.index: test for test in self._by_folder[here]}.values()
        for key, value in _split_at_properties(words)[1]:
            for test in tests if key == "LABELS" else ():
                if test.properties.get("WORKING_DIRECTORY", test.directory) == encode(here):
                    _set_property(test, key, value)


def _split_at_properties(words: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    at = words.index("PROPERTIES")
    pairs = zip(words[at + 1 :: 2], words[at + 2 :: 2], strict=False)
    # ctest acts on upper-case names alone.
    kept = [pair for pair in pairs if pair[0] not in _DROPPED and pair[0].isupper()]
    return words[:at], [pair for pair in kept if pair[0].isascii()]


def _set_property(test: DeclaredTest, key: str, value: str) -> None:
    old = test.properties.get(key) if key in _ACCUMULATING else None
    test.properties[key] = old + b";" + encode(value) if old else encode(value)

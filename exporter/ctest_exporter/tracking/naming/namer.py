"""Narrows the declared tests down to those that a process can be. It never picks among equals."""

import os.path
import re
from collections.abc import Callable, Sequence

from ctest_exporter.model.invocation import Invocation
from ctest_exporter.model.processes import Image
from ctest_exporter.model.testfiles import DeclaredTest, TestTree
from ctest_exporter.tracking.naming.index import CommandIndex, Match

_MAX_CANDIDATES = 512


class Namer:
    def __init__(self, tree: TestTree, invocation: Invocation, runner_environment: bytes) -> None:
        self._tree = tree
        self._index = CommandIndex(tree)
        self._invocation = invocation
        self._inherited = _parse_environment(runner_environment)
        self._include = _harmless_regex(invocation.include)
        self._exclude = _harmless_regex(invocation.exclude)
        self._has_opaque_wrapper = any(
            b"$" in line for lines in tree.programs.values() for line in lines or ()
        )

    def candidates(
        self, images: Sequence[Image | None], every_exec_seen: bool
    ) -> list[DeclaredTest]:
        """`images` has one entry per exec that was noticed. Empty if nothing can be said."""
        command_lines = {image.argv for image in images if image}
        # An image that is read late may be the next one's, and then two are equal.
        saw_original = every_exec_seen and len(command_lines) == len(images)
        missed_original = every_exec_seen and not saw_original
        fewest: list[DeclaredTest] = []
        for image in filter(None, images):
            environment = _parse_environment(image.environment)
            matches = self._find(image.argv, environment)
            if saw_original:
                matches = [match for match in matches if not match.disguised]
                saw_original = False
            elif missed_original and self._has_opaque_wrapper:
                # Such a wrapper may have exec'd the very command that another test declares.
                is_binary = self._index.is_binary
                matches = [m for m in matches if m.disguised or not is_binary(m.program)]
            tests = self._narrow(matches, image, environment)
            # A later image can only choose among the tests that an earlier one allowed.
            allowed = {test.index for test in fewest or tests}
            fewest = [test for test in tests if test.index in allowed] or fewest
            if len(fewest) == 1:
                break
        return fewest

    def _find(self, argv: tuple[bytes, ...], environment: dict[bytes, bytes]) -> list[Match]:
        extra = self._invocation.extra_arguments
        if extra and len(argv) > len(extra) and argv[-len(extra) :] == extra:
            argv = argv[: -len(extra)]
        return list(self._index.find(argv, environment))

    def _narrow(
        self, matches: list[Match], image: Image, environment: dict[bytes, bytes]
    ) -> list[DeclaredTest]:
        def keep(fits: Callable[[Match], bool]) -> None:
            """A test may change its own directory or environment, so keep all if none fits."""
            if len(matches) > 1:
                matches[:] = [match for match in matches if fits(match)] or matches

        keep(lambda match: match.through_shell or self._runs_in(match.test, image.directory))
        if len(matches) > _MAX_CANDIDATES:
            return []
        if environment:
            keep(lambda match: all(environment.get(k) == v for k, v in match.environment().items()))
        if environment and not self._invocation.scripted and len(matches) > 1:
            added = {
                name
                for match in matches
                for name, value in match.environment().items()
                if environment.get(name) == value != self._inherited.get(name)
            }
            keep(lambda match: added <= match.environment().keys())
        keep(lambda match: self._is_selected(match.test))
        return list({match.test.index: match.test for match in matches}.values())

    def _runs_in(self, test: DeclaredTest, directory: bytes | None) -> bool:
        physical = self._tree.physical_directories.get(test.directory, test.directory)
        return os.path.normpath(physical) == directory

    def _is_selected(self, test: DeclaredTest) -> bool:
        if "FIXTURES_SETUP" in test.properties or "FIXTURES_CLEANUP" in test.properties:
            return True  # ctest adds these whatever the filters say
        if self._include and not self._include.search(test.name):
            return False
        return not (self._exclude and self._exclude.search(test.name))


def _parse_environment(raw: bytes) -> dict[bytes, bytes]:
    pairs = (entry.partition(b"=") for entry in raw.split(b"\0") if entry)
    return {name: value for name, _, value in pairs}


def _harmless_regex(pattern: bytes | None) -> re.Pattern[bytes] | None:
    """Only lists of names and the like, which mean the same to CMake and cannot backtrack far."""
    if not pattern or pattern.count(b"(") > 1:
        return None
    if re.search(rb"[*+?{\\\[]", pattern.replace(b"\\.", b"").replace(b".*", b"", 1)):
        return None
    try:
        return re.compile(pattern)
    except re.error:
        return None

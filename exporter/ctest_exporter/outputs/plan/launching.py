"""Which tests start through launch.sh, and whether they can."""

import os
import re
import shutil
from collections.abc import Sequence

from ctest_exporter.analysis.plan import declared
from ctest_exporter.analysis.plan.model import Claims
from ctest_exporter.model.testfiles import DeclaredTest
from ctest_exporter.sources.testfiles.surroundings import program_candidates

_SHELL_NAME = re.compile(rb"[A-Za-z_]\w*(=|\Z)")


class Launching:
    def __init__(self, tests: Sequence[DeclaredTest], configuration: bytes) -> None:
        self._tests = tests
        places = {(test.command[0], test.directory) for test in tests}
        self._found = {place: _find_program(*place, configuration) for place in places}
        # dash drops variables whose names it could not use itself, and bash passes them on.
        self._bash = shutil.which("bash", path="/bin:/usr/bin")
        self._odd_inheritance = not all(map(_SHELL_NAME.match, os.environb))

    def program(self, test: DeclaredTest) -> bytes | None:
        return self._found[test.command[0], test.directory]

    def unlaunchable(self) -> set[bytes]:
        return {test.name for test in self._tests if not (self.program(test) and self._shell(test))}

    def shells(self, claims: Claims) -> dict[bytes, str | None]:
        """For each name, the shell that runs the launcher, or None if its tests start directly."""
        # Tests of a project that has resource groups may read them, and must not find ours.
        hides_groups = any("RESOURCE_GROUPS" in test.properties for test in self._tests)
        unlaunchable = self.unlaunchable()
        shells: dict[bytes, str | None] = dict.fromkeys(claims.by_name)
        for test in self._tests:
            gets_card = claims.assigns_cards and claims.by_name[test.name].card_mib
            if (gets_card or hides_groups) and test.name not in unlaunchable:
                namesake_needs_bash = self._bash and shells[test.name] == self._bash
                shells[test.name] = self._bash if namesake_needs_bash else self._shell(test)
        return shells

    def _shell(self, test: DeclaredTest) -> str | None:
        if not all(map(_SHELL_NAME.match, declared.environment(test))):
            return self._bash
        return self._bash if self._odd_inheritance and self._bash else "/bin/sh"


def _find_program(program: bytes, directory: bytes, configuration: bytes) -> bytes | None:
    """ctest settles on the first file that exists, whether or not it can run it."""
    try:
        path = next(filter(os.path.isfile, program_candidates(program, directory, configuration)))
    except StopIteration:
        on_path = b"/" not in program and b"\0" not in program and shutil.which(program)
        return os.path.abspath(on_path) if on_path else None
    return path if os.access(path, os.X_OK) else None

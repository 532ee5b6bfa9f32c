"""All that commands read and change."""

from ctest_exporter.sources.testfiles.cmake.errors import Undecided
from ctest_exporter.sources.testfiles.cmake.files import Files
from ctest_exporter.sources.testfiles.cmake.syntax import Command
from ctest_exporter.sources.testfiles.cmake.variables import Unknown, Value, Variables

# The policies that change how a test file reads, and the CMake version that brought each.
POLICIES = {"CMP0007": (2, 6), "CMP0012": (2, 8), "CMP0054": (3, 1)}


class Definition:
    """A function or macro."""

    def __init__(self, block: Command, parameters: list[str], state: "State") -> None:
        self.is_macro = block.name == "macro"
        self.body = block.body or []
        self.parameters = parameters
        self.policies = state.policies
        self.file = state.file


class State:
    def __init__(self, files: Files, variables: dict[str, Value]) -> None:
        self.files = files
        self.variables = Variables(variables)
        self.global_properties: dict[str, Value] = {}
        # A string is the name of a built-in command that a definition has pushed aside.
        self.definitions: dict[str, Definition | str | Unknown] = {}
        self.policies: frozenset[str] = frozenset()  # those set to NEW
        self.pushed_policies: list[frozenset[str]] = []
        self.file = ""

    def require_policy(self, policy: str) -> None:
        """Where a policy is not set, ctest 3 and ctest 4 read the same text differently."""
        if policy not in self.policies:
            raise Undecided(f"its meaning depends on policy {policy}, which is not set")

    def forget_match(self) -> None:
        for suffix in (*range(10), "COUNT"):
            self.variables.set(f"CMAKE_MATCH_{suffix}", Unknown.VALUE)

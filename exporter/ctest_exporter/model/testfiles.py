"""What a build tree's test files declare. Values stay bytes, as ctest and /proc have them."""

from msgspec import Struct


class DeclaredTest(Struct, frozen=True, array_like=True):
    index: int  # ctest's 1-based number
    name: bytes
    command: tuple[bytes, ...]
    directory: bytes  # WORKING_DIRECTORY, else the test file's folder; absolute
    # By upper-case name, as CMake lists; the ones that accumulate are already joined.
    properties: dict[str, bytes]


class TestTree(Struct, frozen=True):
    __test__ = False

    project: str
    tests: tuple[DeclaredTest, ...] = ()
    # Why the list may lack tests, a sentence each. Empty when it is complete.
    problems: tuple[str, ...] = ()
    # Working directories that pass through a symlink, mapped to how /proc spells them.
    physical_directories: dict[bytes, bytes] = {}
    # For each command[0] found on disk: None for a binary, else the script's `exec` lines.
    programs: dict[bytes, tuple[bytes, ...] | None] = {}
    dashboard_timeout: float | None = None  # TimeOut in DartConfiguration.tcl
    resource_spec_file: bytes | None = None  # CTEST_RESOURCE_SPEC_FILE

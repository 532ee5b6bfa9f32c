"""What a build tree's test files declare. Values stay bytes, as ctest and /proc have them."""

from msgspec import Struct

SHELLS = (b"sh", b"bash", b"dash", b"zsh", b"ksh")


class DeclaredTest(Struct, frozen=True, array_like=True):
    index: int  # ctest's 1-based number
    name: bytes
    command: tuple[bytes, ...]
    directory: bytes  # WORKING_DIRECTORY, else the test file's folder; absolute
    # By upper-case name, as CMake lists; the ones that accumulate are already joined.
    properties: dict[str, bytes]

    def program_positions(self) -> list[int]:
        """Its first word, and after a shell or `env` the next few paths: scripts that may exec."""
        if self.command[0].rpartition(b"/")[2] not in (*SHELLS, b"env"):
            return [0]
        return [0, *(n for n, word in enumerate(self.command[1:4], 1) if word.startswith(b"/"))]


class TestTree(Struct, frozen=True):
    __test__ = False

    project: str
    tests: tuple[DeclaredTest, ...] = ()
    # Why the list may lack tests, a sentence each. Empty when it is complete.
    problems: tuple[str, ...] = ()
    # Working directories that pass through a symlink, mapped to how /proc spells them.
    physical_directories: dict[bytes, bytes] = {}
    # For each of those programs found on disk: None for a binary, else the script's `exec` lines.
    programs: dict[bytes, tuple[bytes, ...] | None] = {}
    dashboard_timeout: float | None = None  # TimeOut in DartConfiguration.tcl
    resource_spec_file: bytes | None = None  # CTEST_RESOURCE_SPEC_FILE

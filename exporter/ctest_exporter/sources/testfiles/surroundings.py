"""What lies around the test files: the project's name, its settings and the tests' programs."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ctest_exporter.model.names import as_text
from ctest_exporter.model.testfiles import DeclaredTest
from ctest_exporter.sources.confined import Root

_SETTINGS_BYTES = 16 * 2**20
_SCRIPT_BYTES = 256 * 2**10
_MAX_EXEC_LINES = 16
_MAX_LINE_BYTES = 1024
_EXEC = re.compile(rb"(?<![\w./$-])exec\s")
CONFIGURATIONS = b"Release Debug MinSizeRel RelWithDebInfo Deployment Development".split()


def project_of(root: Root, directory: bytes) -> str | None:
    """From the nearest CMakeCache.txt at or above the directory."""
    name = _cache_entry(root, directory, b"CMAKE_PROJECT_NAME")
    return as_text(name) if name else None


def configurations_of(root: Root, directory: bytes) -> list[str]:
    """Those of a multi-config tree."""
    if b"Multi-Config" not in _cache_entry(root, directory, b"CMAKE_GENERATOR"):
        return []
    return as_text(_cache_entry(root, directory, b"CMAKE_CONFIGURATION_TYPES")).split(";")


def dashboard_timeout(root: Root, directory: bytes) -> float | None:
    settings = _settings(root, directory, b"CTestConfiguration.ini")
    settings = settings or _settings(root, directory, b"DartConfiguration.tcl")
    found = re.findall(rb"^TimeOut:[ \t]*(\d{1,12})", settings, re.MULTILINE)
    return float(found[-1]) or None if found else None


def physical_directories(root: Root, tests: Iterable[DeclaredTest]) -> dict[bytes, bytes]:
    spellings = {}
    for directory in {test.directory for test in tests}:
        with suppress(OSError):
            if (physical := root.physical_path(directory)) != directory:
                spellings[directory] = physical
    return spellings


def program_candidates(program: bytes, directory: bytes, configuration: bytes) -> Iterator[bytes]:
    """Where ctest looks for a test's program, in order, before it tries its PATH."""
    folder, name = posixpath.split(program)
    for subfolder in (b"", *([configuration] if configuration else CONFIGURATIONS)):
        yield posixpath.join(directory, folder, subfolder, name)


def programs(
    root: Root, tests: Iterable[DeclaredTest], configuration: bytes
) -> dict[bytes, tuple[bytes, ...] | None]:
    found: dict[bytes, tuple[bytes, ...] | None] = {}
    places = ((t.command[n], t.directory) for t in tests for n in t.program_positions())
    for program, directory in dict.fromkeys(places):
        if program in found and program.startswith(b"/"):
            continue
        for path in program_candidates(program, directory, configuration):
            with suppress(OSError):
                lines = _exec_lines(root, path)
                # One relative name can mean another file in each folder: keep all that may apply.
                if lines is not None:
                    merged = dict.fromkeys((*(found.get(program) or ()), *lines))
                    found[program] = tuple(merged)[:_MAX_EXEC_LINES]
                found.setdefault(program, None)
                break
    return found


def _exec_lines(root: Root, path: bytes) -> list[bytes] | None:
    if root.read(path, 4, truncate=True) == b"\x7fELF":
        return None
    script = root.read(path, _SCRIPT_BYTES, truncate=True).replace(b"\\\n", b" ")
    lines = (line.strip() for line in script.splitlines())
    return [line[:_MAX_LINE_BYTES] for line in lines if line[:1] != b"#" and _EXEC.search(line)]


def _cache_entry(root: Root, directory: bytes, key: bytes) -> bytes:
    while True:
        cache = _settings(root, directory, b"CMakeCache.txt")
        if found := re.search(rb"^%s:\w+=([^\r\n]+)" % key, cache, re.MULTILINE):
            return found[1]
        directory, child = posixpath.dirname(directory), directory
        if directory == child:
            return b""


def _settings(root: Root, directory: bytes, name: bytes) -> bytes:
    try:
        return root.read(posixpath.join(directory, name), _SETTINGS_BYTES, truncate=True)
    except OSError:
        return b""

"""Scratch build trees for a real ctest to run."""

import os
import re
import subprocess
import uuid

from tests.support.tools import cmake_tool

RESULT_LINE = re.compile(
    r"Test +#\d+: (.*?) \.+(?: +|[\w ]*\*\*\*)(Passed|Failed|Exception|Timeout|Skipped|Not Run)"
)
OUTCOMES = {"Exception": "crashed", "Not Run": "not_run"}


def quoted(value):
    return f"[====[{value}]====]"


def verdicts(ctest_output):
    """Sorted (name, outcome) pairs, as ctest printed them."""
    return sorted(
        (name, OUTCOMES.get(word, word.lower())) for name, word in RESULT_LINE.findall(ctest_output)
    )


def outcomes(runs):
    """The same pairs from recorded runs."""
    return sorted((run["test"], run["outcome"]) for run in runs)


class Suite:
    """Its project name is unique, because an agent sees every ctest on the host."""

    def __init__(self, directory):
        self.directory = directory
        self.project = f"suite_{uuid.uuid4().hex[:8]}"
        self.test_file = directory / "CTestTestfile.cmake"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "CMakeCache.txt").write_text(f"CMAKE_PROJECT_NAME:STATIC={self.project}\n")
        self.test_file.write_text("")
        self.gate = directory.parent / f"{self.project}.gate"
        # A shell command that keeps a test running until open_gate().
        self.wait = f"until [ -e {self.gate} ]; do sleep 0.05; done"

    def open_gate(self):
        self.gate.touch()

    def script(self, name, text):
        path = self.directory / name
        path.write_text(text)
        path.chmod(0o755)
        return path

    def add(self, name, *command, **properties):
        lines = f"add_test({' '.join(map(quoted, [name, *command]))})\n"
        for key, value in properties.items():
            lines += f"set_tests_properties({quoted(name)} PROPERTIES {key} {quoted(value)})\n"
        with self.test_file.open("a", errors="surrogateescape") as file:
            file.write(lines)
        return self

    def start(self, *arguments, ctest=None, env=None, prefix=()):
        return subprocess.Popen(
            [*prefix, ctest or cmake_tool("ctest"), *map(str, arguments)],
            cwd=self.directory,
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="backslashreplace",
        )

    def run(self, *arguments, **options):
        """Runs ctest to its end and returns its verdicts."""
        return verdicts(self.start(*arguments, **options).communicate()[0])

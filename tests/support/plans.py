"""Plans made from known peaks, and a real ctest run in them."""

import os
import subprocess

from ctest_exporter.history.store import History
from ctest_exporter.model.need import Peaks
from tests.support.suite import verdicts
from tests.support.tools import GIB, MIB, cmake_tool, exporter


def peaks(*gpu_gib, memory_bytes=MIB, seconds=1.0, ports=()):
    return Peaks(tuple(round(size * GIB) for size in gpu_gib), memory_bytes, seconds, ports)


class PlanFolder:
    def __init__(self, folder, suite, env=None):
        self.directory = folder / 'the "plan" $x;[y'
        self.state_dir = folder / "state"
        self.suite = suite
        self.env = env or {}

    def know(self, known):
        with History.write(self.state_dir) as history:
            history.add_imported({(self.suite.project, name): each for name, each in known.items()})

    def make(self, *flags, env=None, check=True):
        folders = [self.suite.directory, "--out", self.directory, "--state-dir", self.state_dir]
        return exporter("plan", *folders, *flags, env=self.env | (env or {}), check=check)

    def run(self, *arguments, ctest=None, env=None):
        """Returns ctest's verdicts, and keeps all that it printed in `output`."""
        self.output = subprocess.run(
            [ctest or cmake_tool("ctest"), *arguments],
            cwd=self.directory,
            env={**os.environ, **self.env, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="backslashreplace",
        ).stdout
        return verdicts(self.output)

import subprocess
import sys
import time

import pytest

from ctest_exporter.model.sharing import FilesUnwatched, FilesUsed
from ctest_exporter.sources.sharing.files import FileWatcher
from tests.support.tools import require_root

# Runs each line of its input as Python, so that one known PID makes every call.
ACTOR = """
import os, socket, sys
def write(path, text="x"):
    with open(path, "w") as file: file.write(text)
def read(path):
    with open(path) as file: file.read()
for line in sys.stdin:
    print(repr(eval(line)), flush=True)
"""


class Actor:
    def __init__(self, prefix, cwd, **options):
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-S", "-c", ACTOR],
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **options,
        )
        self.pid = self.do("os.getpid()")

    def do(self, expression):
        print(f"({expression})", file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"{expression} failed"
        return int(answer) if answer.strip().isdigit() else None

    def stop(self):
        if self.process.poll() is None:
            self.process.communicate()


@pytest.fixture
def actor(tmp_path):
    """Starts a process that stands for a test; after `setup`, in a mount namespace of its own."""
    actors = []

    def start(setup=None, prefix=(), **options):
        if setup:
            require_root()
            prefix = ["unshare", "--mount", "sh", "-ec", f'{setup}; exec "$@"', "sh"]
        actors.append(Actor(prefix, tmp_path, **options))
        return actors[-1]

    yield start
    for started in actors:
        started.stop()


class Watching:
    """A watcher for which each actor is a ctest, and a family numbered by its PID."""

    def __init__(self):
        self.families = {}
        self.watcher = FileWatcher(self.families.get)
        self.skipped = 0.0

    def add(self, *actors):
        for actor in actors:
            self.families[actor.pid] = actor.pid
            self.watcher.watch(actor.pid, actor.pid)

    def poll(self, skip=0.0):
        """Reads all that is queued, `skip` seconds later by the watcher's clock."""
        self.skipped += skip
        self.found, now = [], time.monotonic() + self.skipped
        for _ in range(12):
            self.found += self.watcher.poll(now, self.families)
        self.unwatched = [found for found in self.found if isinstance(found, FilesUnwatched)]
        return self

    def uses(self, actor, under=""):
        batches = [f for f in self.found if isinstance(f, FilesUsed) and f.family == actor.pid]
        return {use for batch in batches for use in batch.uses if use.path.startswith(str(under))}

    def actions(self, actor, under):
        return {(use.path.rpartition("/")[2], use.action) for use in self.uses(actor, under)}

    def identities(self, actor, under):
        return {use.identity for use in self.uses(actor, under)}


@pytest.fixture
def watching():
    require_root()
    watching = Watching()
    yield watching
    watching.watcher.close()

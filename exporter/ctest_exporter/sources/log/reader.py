"""Reads one session's test files and log.

Each session has a thread, so that a stalled or enormous build tree holds up no other job.
"""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable

from ctest_exporter.model.log import LogObservation, LogRead, TreeLoaded
from ctest_exporter.model.names import UNKNOWN_PROJECT
from ctest_exporter.model.testfiles import TestTree
from ctest_exporter.sources.confined import Root
from ctest_exporter.sources.log.blocks import split_blocks
from ctest_exporter.sources.log.marks import WINDOW_BYTES, Mark, MarkScanner
from ctest_exporter.sources.processes.runner import OpenLog, Runner
from ctest_exporter.sources.testfiles.loader import load_tree

_INTERVAL = 0.1
_CALM_INTERVAL, _CALM_SECONDS = 0.4, 1.0
_MAX_MARKS = 80_000
# A child that redirects its output does not look like a test, but may be one.
_PATIENCE = 0.5
# A test can be refused memory or a port, and end, before a sample has shown who holds it.
_EVIDENCE_SECONDS = 0.2
_CONFIGURATION = re.compile(rb"(?:^|\0)CMAKE_CONFIG_TYPE=([^\0]*)")


class SessionReader(threading.Thread):
    def __init__(
        self, session: int, runner: Runner, log: OpenLog, emit: Callable[[LogObservation], None]
    ) -> None:
        super().__init__(name=f"session-{session}", daemon=True)
        self._session = session
        self._log = log
        self._emit = emit
        self._configuration = runner.invocation.configuration
        self._root: Root | None = None
        with contextlib.suppress(OSError):
            self._root = Root.of_process(runner.pid)
        self._wake = threading.Event()
        self._abandoned = threading.Event()
        self._tests_began = self._finishing = False
        self._load_by: float | None = None
        self._scanner = MarkScanner()
        self._marks: list[Mark] = []
        self._offset = 0

    def child_seen(self, environment: bytes, is_test: bool) -> None:
        """Discovery can still write test files until the first test starts."""
        if self._tests_began:
            return
        if found := _CONFIGURATION.search(environment):
            self._configuration = found[1]
        if is_test:
            self._tests_began = True
            self._wake.set()
        elif self._load_by is None:
            self._load_by = time.monotonic() + _PATIENCE

    def finish(self) -> None:
        self._finishing = True
        self._wake.set()

    def abandon(self) -> None:
        self._abandoned.set()
        self.finish()

    def run(self) -> None:
        try:
            self._follow()
        finally:
            self._report(time.monotonic(), final=True)
            # These two pin the container's filesystem.
            os.close(self._log.descriptor)
            if self._root:
                self._root.close()

    def _follow(self) -> None:
        loaded, grew_at = False, time.monotonic()
        while not self._abandoned.is_set():
            is_calm = loaded and time.monotonic() - grew_at > _CALM_SECONDS
            self._wake.wait(_CALM_INTERVAL if is_calm else _INTERVAL)
            self._wake.clear()
            now, finishing = time.monotonic(), self._finishing
            if grew := self._read_to_end():
                grew_at = now
            if not loaded and (self._tests_began or self._marks):
                loaded = self._tests_began = True
                self._load_tree()
            elif not loaded and self._load_by and now > self._load_by:
                self._load_by = None
                self._load_tree()
            if finishing:
                return
            if self._scanner.between_blocks or not grew:
                self._report(now, final=False)

    def _load_tree(self) -> None:
        if self._root:
            tree = load_tree(self._root, self._log.directory, self._configuration, self._abandoned)
        else:
            tree = TestTree(UNKNOWN_PROJECT, problems=("ctest ended before its files were read",))
        self._emit(TreeLoaded(self._session, tree))

    def _read_to_end(self) -> bool:
        start = self._offset
        with contextlib.suppress(OSError):
            size = os.fstat(self._log.descriptor).st_size
            while self._offset < size and not self._abandoned.is_set():
                wanted = min(WINDOW_BYTES, size - self._offset)
                if not (chunk := os.pread(self._log.descriptor, wanted, self._offset)):
                    break
                self._offset += len(chunk)
                self._marks += self._scanner.feed(chunk)
                # A flood of imitations lies between a true header and its footer.
                del self._marks[_MAX_MARKS // 2 : -_MAX_MARKS // 2]
        return self._offset > start

    def _report(self, at: float, final: bool) -> None:
        blocks, used = split_blocks(self._marks, final or self._scanner.between_blocks)
        del self._marks[:used]
        if any(block.symptoms for block in blocks):
            self._abandoned.wait(_EVIDENCE_SECONDS)
        self._emit(LogRead(at, self._session, tuple(blocks), final))

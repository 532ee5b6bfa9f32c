"""The fallback without privilege: the files that tests hold open, sampled."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Mapping

from ctest_exporter.model.names import as_text
from ctest_exporter.model.sharing import FileAction, FilesUnwatched, FilesUsed, FileUse
from ctest_exporter.sources import procfs
from ctest_exporter.sources.sharing import harmless

_SAMPLE_SECONDS = 1.0
_DESCRIPTORS_PER_POLL = 500
_REASON = "only files held open for a second or more were seen, as file events are not permitted"


class OpenFiles:
    def __init__(self) -> None:
        self._runners: dict[int, int] = {}
        self._due = 0.0
        self._waiting: list[int] = []
        self._inherited: set[bytes] = set()
        self._families: set[int] = set()

    def watch(self, key: int, pid: int) -> None:
        self._runners[key] = pid

    def unwatch(self, key: int) -> None:
        self._runners.pop(key, None)

    def poll(self, now: float, processes: Mapping[int, int]) -> list[FilesUsed | FilesUnwatched]:
        known, self._families = self._families, set(processes.values())
        found: list[FilesUsed | FilesUnwatched] = [
            FilesUnwatched(now, family, _REASON) for family in self._families - known
        ]
        if now >= self._due and not self._waiting:
            self._due = now + _SAMPLE_SECONDS
            self._waiting = list(processes)
            self._inherited = {
                path for pid in self._runners.values() for path in procfs.descriptors(pid).values()
            }
        uses: dict[int, set[FileUse]] = defaultdict(set)
        allowance = _DESCRIPTORS_PER_POLL
        while self._waiting and allowance > 0:
            pid = self._waiting.pop()
            targets = procfs.descriptors(pid) if pid in processes else {}
            allowance -= len(targets) + 5
            for number, path in targets.items():
                if path not in self._inherited and (use := _use(pid, number, path)):
                    uses[processes[pid]].add(use)
        return found + [FilesUsed(now, now, family, tuple(used)) for family, used in uses.items()]

    def close(self) -> None:
        self._runners.clear()


def _use(pid: int, number: str, path: bytes) -> FileUse | None:
    folder, name = os.path.split(path)
    if not folder.startswith(b"/") or harmless.is_shared_folder(folder):
        return None
    link = f"/proc/{pid}/fd/{number}"
    try:
        file = os.stat(link)
        if not stat.S_ISREG(file.st_mode) or not file.st_nlink or harmless.is_shared_name(name):
            return None
        write_only = not os.lstat(link).st_mode & stat.S_IRUSR
        parent = os.stat(b"/proc/%d/root%s" % (pid, folder))
    except OSError:
        return None
    # Who changed a file cannot be told from here, so one that is also open for reading is "read".
    changed = time.time() - file.st_mtime < 2 * _SAMPLE_SECONDS
    action: FileAction = "wrote" if write_only and changed else "read"
    if action == "read" and harmless.is_installed_folder(folder):
        return None
    return FileUse(b"%d:%d/%s" % (parent.st_dev, parent.st_ino, name), as_text(path), action)

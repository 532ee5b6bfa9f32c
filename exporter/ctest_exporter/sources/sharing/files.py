"""Which files each family of test processes reads, writes, replaces and deletes."""

from collections.abc import Callable, Mapping

from ctest_exporter.model.health import Health
from ctest_exporter.model.sharing import FilesUnwatched, FilesUsed
from ctest_exporter.sources.sharing.file_events import FileEvents
from ctest_exporter.sources.sharing.open_files import OpenFiles


class FileWatcher:
    """Uses the kernel's file events where permitted, and samples open files where not.

    `family_of` must still answer for a few seconds after a process has exited.
    """

    def __init__(self, family_of: Callable[[int], int | None]) -> None:
        self._source: FileEvents | OpenFiles
        try:
            self._source = FileEvents(family_of)
        except OSError as error:
            self._source = OpenFiles()
            need = "CAP_SYS_ADMIN" if isinstance(error, PermissionError) else "fanotify"
            detail = f"only files held open are seen; file events need {need} ({error.strerror})"
        else:
            need = "Linux 5.9 and CAP_DAC_READ_SEARCH"
            detail = "" if self._source.marks.sees_names else f"renames and deletions need {need}"
        self.health = Health("file_events", isinstance(self._source, FileEvents), detail)
        self._unreported = [self.health]

    def watch(self, key: int, pid: int) -> None:
        """Starts on the filesystems that the ctest with this PID can write to."""
        self._source.watch(key, pid)

    def unwatch(self, key: int) -> None:
        """Poll first: events that are still queued may go with it."""
        self._source.unwatch(key)

    def poll(
        self, now: float, processes: Mapping[int, int]
    ) -> list[FilesUsed | FilesUnwatched | Health]:
        """`now` is `time.monotonic()`, and `processes` maps live test PIDs to families."""
        # Stays set if the poll raises, so that the next good one says that all is well again.
        health, self._unreported = self._unreported, [self.health]
        found = self._source.poll(now, processes)
        self._unreported = []
        return [*health, *found]

    def close(self) -> None:
        self._source.close()


def probe() -> Health:
    """What this process would be able to see."""
    watcher = FileWatcher(lambda pid: None)
    watcher.close()
    return watcher.health

"""The file system as a test file sees it."""

import os
import posixpath
import stat

from ctest_exporter.sources.confined import Root
from ctest_exporter.sources.testfiles.cmake.errors import Undecided
from ctest_exporter.sources.testfiles.cmake.values import decode, encode

MAX_FILE_BYTES = 128 * 2**20


class Files:
    def __init__(self, root: Root, directory: str) -> None:
        self.root = root
        self.directory = directory  # ctest's working directory, which follows subdirs()
        self.bytes_read = 0
        self.unsettled: set[str] = set()  # what ctest would have written or removed by now

    def absolute(self, path: str) -> str:
        return posixpath.join(self.directory, path)

    def status(self, path: str) -> os.stat_result | None:
        if self.absolute(path) in self.unsettled:
            raise Undecided(f"{path} is written while ctest starts")
        try:
            return self.root.stat(encode(self.absolute(path))) if path else None
        except PermissionError as error:
            raise Undecided(f"{path}: {error.strerror}") from error
        except OSError:
            return None

    def is_directory(self, path: str) -> bool:
        status = self.status(path)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def read(self, path: str) -> str:
        if self.absolute(path) in self.unsettled:
            raise Undecided(f"{path} is written while ctest starts")
        try:
            content = self.root.read(encode(self.absolute(path)), MAX_FILE_BYTES)
        except OSError as error:
            raise Undecided(f"{path}: {error.strerror}") from error
        self.bytes_read += len(content)
        return decode(content)

"""The fallback for a user who may not have file events."""

import errno
import os

import pytest

from ctest_exporter.model.sharing import FilesUnwatched, FilesUsed
from ctest_exporter.sources.sharing import fanotify
from ctest_exporter.sources.sharing.files import FileWatcher


@pytest.fixture
def watcher(monkeypatch):
    def refuse():
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(fanotify, "DescriptorGroup", refuse)
    return FileWatcher({}.get)


def uses(found):
    return {f.family: set(f.uses) for f in found if isinstance(f, FilesUsed)}


def test_open_files_are_sampled_and_the_gap_is_named(watcher, actor, tmp_path):
    writer, reader = actor(), actor()
    writer.do("file := open('model', 'w'), file.write('x'), file.flush()")
    reader.do("file := open('model', 'r+')")
    processes = {writer.pid: 1, reader.pid: 2}
    health, *found = watcher.poll(100, processes)

    assert not health.up
    assert "CAP_SYS_ADMIN" in health.detail
    assert {gap.family for gap in found if isinstance(gap, FilesUnwatched)} == {1, 2}
    (wrote,), (read,) = (
        [use for use in uses(found)[family] if use.path == f"{tmp_path}/model"] for family in (1, 2)
    )
    assert (wrote.action, read.action) == ("wrote", "read")
    assert wrote.identity == read.identity
    assert watcher.poll(100.1, processes) == []
    assert read in uses(watcher.poll(101, processes))[2]


def test_inherited_and_harmless_files_are_left_out(watcher, actor, tmp_path):
    with (tmp_path / "ctest.log").open("w") as log:
        test = actor(pass_fds=[log.fileno()])
        watcher.watch(1, os.getpid())
        test.do("os.mkfifo('fifo'), os.open('fifo', os.O_RDWR), os.open('.', os.O_RDONLY)")
        test.do("held := [open(path, 'w') for path in ('/dev/null', 'a.gcda', 'real', 'gone')]")
        test.do("os.remove('gone'), os.open('/proc/stat', 0), os.open('/etc/passwd', 0)")
        found = watcher.poll(100, {test.pid: 1})
    assert [use.path for use in uses(found)[1]] == [f"{tmp_path}/real"]

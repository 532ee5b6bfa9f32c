import os
import time
from pathlib import Path

import pytest

from ctest_exporter.model.health import Health
from ctest_exporter.model.sharing import FilesUsed
from ctest_exporter.sources import procfs
from ctest_exporter.sources.sharing import budget
from ctest_exporter.sources.sharing.files import FileWatcher, probe
from tests.support.tools import require_root

# Hides the host's filesystems, so that nothing but a test's own doings spends the budget.
ALONE = """
for point in $(findmnt -rno TARGET -O rw -t ext4,xfs,btrfs,tmpfs,overlay); do
  mount -o remount,bind,ro "$point" || true
done"""


def scratch(*steps):
    return "; ".join([ALONE, "mount -t tmpfs scratch /media", "cd /media", *steps])


def overlay(folder):
    """As Docker has it: the layers are on the host, and the mount is in the container."""
    for layer in ("lower", "upper", "work"):
        (folder / layer).mkdir(parents=True)
    for name in ("old", "other"):
        (folder / "lower" / name).write_text("x")
    layers = f"lowerdir={folder}/lower,upperdir={folder}/upper,workdir={folder}/work"
    return (
        f"mount -t overlay -o {layers} overlay /media; {ALONE.replace('overlay', 'zfs')}; cd /media"
    )


@pytest.fixture(params=["tmpfs", "disk", "overlay"])
def filesystem(request, tmp_path):
    """Commands that put a filesystem with the files `old` and `other` on /media."""
    if request.param == "overlay":
        return overlay(tmp_path)
    files = "echo x > old; echo x > other"
    if request.param == "tmpfs":
        return scratch(files)
    bind = f"mount --bind {tmp_path} /media; mount -o remount,bind,rw /media"
    return f"{ALONE}; {bind}; cd /media; {files}"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("read('old')", {("old", "read")}),
        ("open('old', 'r+').close()", {("old", "read")}),
        ("write('old')", {("old", "wrote")}),
        ("open('old', 'a').close()", {("old", "read")}),
        ("os.remove('old')", {("old", "deleted")}),
        ("os.rename('other', 'old')", {("old", "replaced"), ("other", "deleted")}),
        ("write('brief'), os.remove('brief')", {("brief", "wrote"), ("brief", "deleted")}),
    ],
)
def test_each_action_is_seen_on_each_filesystem(watching, actor, filesystem, call, expected):
    test = actor(filesystem)
    watching.add(test)
    test.do(call)
    assert watching.poll().actions(test, "/media/") == expected
    assert not [gap for gap in watching.unwatched if gap.family]


def test_a_file_keeps_its_identity_through_every_action(watching, actor, filesystem):
    test = actor(filesystem)
    watching.add(test)
    test.do("read('old')")
    identity = watching.poll().identities(test, "/media/old")
    assert len(identity) == 1
    for call in ["write('old')", "os.rename('other', 'old')", "os.remove('old')", "write('old')"]:
        test.do(call)
        assert watching.poll().identities(test, "/media/old") == identity, call


def test_a_file_keeps_its_identity_when_its_folder_is_removed(watching, actor, filesystem):
    test = actor(filesystem)
    watching.add(test)
    test.do("os.mkdir('ckpt'), write('ckpt/model')")
    identity = watching.poll().identities(test, "/media/ckpt/model")
    test.do("os.remove('ckpt/model'), os.rmdir('ckpt')")
    deleted = watching.poll().uses(test, "/media/ckpt/model")
    assert [({use.identity}, use.action) for use in deleted] == [(identity, "deleted")]


def test_a_bind_mount_leads_to_the_same_identity(watching, actor, filesystem):
    test = actor(f"{filesystem}; mkdir a b; mount --bind a b")
    watching.add(test)
    test.do("write('a/file')")
    identity = watching.poll().identities(test, "/media/")
    test.do("read('b/file')")
    assert len(identity) == 1
    assert watching.poll().identities(test, "/media/") == identity


def test_a_folder_shared_by_two_containers_is_the_same(watching, actor, tmp_path):
    first = actor(f"mount --bind {tmp_path} /media")
    second = actor(f"mount --bind {tmp_path} /srv")
    watching.add(first, second)
    first.do("write('/media/model')")
    second.do("read('/srv/model')")
    watching.poll()
    assert watching.identities(first, "") == watching.identities(second, "") != set()


@pytest.mark.parametrize("kind", ["tmpfs", "overlay"])
def test_equal_paths_in_two_containers_differ(watching, actor, tmp_path, kind):
    tests = [actor(scratch() if kind == "tmpfs" else overlay(tmp_path / name)) for name in "ab"]
    watching.add(*tests)
    for test in tests:
        test.do("write('old')")
    watching.poll()
    first, second = (watching.identities(test, "/media/old") for test in tests)
    assert len(first) == len(second) == 1
    assert first != second


def test_a_mount_point_may_have_an_odd_name(watching, actor):
    test = actor(scratch("mkdir 'a - b'", "mount -t tmpfs 'c - d' 'a - b'"))
    watching.add(test)
    test.do("write('a - b/file')")
    assert watching.poll().actions(test, "/media/a - b/") == {("file", "wrote")}


def test_tmp_and_shared_memory_are_watched(watching, actor, tmp_path):
    test = actor()
    watching.add(test)
    shared = f"/dev/shm/ctest-exporter-{test.pid}"
    test.do(f"write('file'), write('{shared}'), os.remove('{shared}')")
    written = {use.path for use in watching.poll().uses(test) if use.action == "wrote"}
    assert written == {shared, f"{tmp_path}/file"}


def test_what_is_made_for_sharing_is_not_reported(watching, actor, filesystem):
    test = actor(f"{filesystem}; mkdir -p Testing/Temporary __pycache__; mkfifo fifo")
    watching.add(test)
    for path in ["/dev/null", "Testing/Temporary/log", "__pycache__/m", "m.pyc", "a.gcda", "real"]:
        test.do(f"write({path!r})")
    test.do("os.write(os.open('fifo', os.O_RDWR), b'x'), read('/proc/stat'), read('/etc/passwd')")
    test.do("os.write(os.open('/dev/zero', os.O_RDWR), b'x'), os.mkfifo('new')")
    assert watching.poll().actions(test, "") == {("real", "wrote")}


def test_a_write_among_installed_files_is_seen_though_reads_are_not(watching, actor, filesystem):
    test = actor(f"{filesystem}; mkdir site-packages; echo x > site-packages/m.py")
    watching.add(test)
    test.do("read('site-packages/m.py')")
    assert not watching.poll().uses(test)
    test.do("write('site-packages/m.py')")
    assert watching.poll().actions(test, "") == {("m.py", "wrote")}


def test_other_processes_are_not_reported(watching, actor, tmp_path):
    test, stranger = actor(), actor()
    watching.add(test)
    stranger.do("write('theirs')")
    test.do("write('ours')")
    batches = [found for found in watching.poll().found if isinstance(found, FilesUsed)]
    assert [use.path for batch in batches for use in batch.uses] == [f"{tmp_path}/ours"]


def test_a_process_that_is_recognised_one_poll_late_is_still_reported(watching, actor):
    test = actor(scratch())
    watching.watcher.watch(1, test.pid)
    test.do("write('early')")
    written = time.monotonic()
    watching.watcher.poll(written, {})
    watching.families[test.pid] = test.pid
    assert watching.poll().actions(test, "") == {("early", "wrote")}
    assert watching.found[0].since < written


def test_a_use_lies_within_its_span_and_outlives_the_process(watching, actor):
    test = actor(scratch())
    watching.add(test)
    before = time.monotonic()
    test.do(r"write(b'odd \xff\n')")
    after = time.monotonic()
    test.stop()
    (batch,) = [found for found in watching.poll().found if isinstance(found, FilesUsed)]
    assert batch.since <= before < after <= batch.at
    assert [use.path for use in batch.uses] == ["/media/odd \\xff\n"]


def test_a_folder_that_one_test_hammers_is_muted_for_a_while(watching, actor, filesystem):
    test = actor(f"{filesystem}; mkdir busy")
    watching.add(test)
    test.do("[write(f'busy/{n}') for n in range(1500)] and 0")
    watching.poll()
    test.do("write('busy/0'), write('old')")
    assert watching.poll().actions(test, "/media/") == {("old", "wrote")}
    assert any("busy folder" in gap.reason for gap in watching.unwatched)
    watching.poll(skip=60)
    test.do("write('busy/0')")
    assert watching.poll().actions(test, "/media/") == {("0", "wrote")}


def test_a_storm_pauses_watching_and_says_so(watching, actor, monkeypatch):
    monkeypatch.setattr(budget, "_BURST", 10_000)
    test = actor(scratch())
    watching.add(test)
    test.do("[(os.mkdir(str(n)), write(f'{n}/file')) for n in range(1000)] and 0")
    watching.poll()
    test.do("write('during')")
    assert not watching.poll().uses(test, "/media/during")
    assert any("storm" in gap.reason for gap in watching.unwatched)
    watching.poll(skip=60)
    test.do("write('after')")
    assert watching.poll().actions(test, "/media/") == {("after", "wrote")}
    assert not watching.unwatched


def test_a_torrent_of_writes_to_one_file_counts_as_a_storm(watching, actor):
    test = actor(scratch())
    watching.add(test)
    test.do("log := os.open('log', os.O_WRONLY | os.O_CREAT), os.write(log, b'x')")
    assert not watching.poll().unwatched
    test.do("sum(os.write(log, b'x') for _ in range(200_000))")
    assert any("storm" in gap.reason for gap in watching.poll(skip=0.3).unwatched)


def test_a_flood_pauses_watching_at_once_and_its_loss_is_reported(watching, actor):
    test = actor(scratch())
    watching.add(test)
    limit = int(Path("/proc/sys/fs/fanotify/max_queued_events").read_text())
    test.do(f"[os.close(os.open(str(n), os.O_CREAT)) for n in range({limit + 100})] and 0")
    watching.watcher.poll(time.monotonic(), watching.families)
    assert marks_and_descriptors()[0] == 0
    assert any("lost" in gap.reason for gap in watching.poll().unwatched)


def marks_and_descriptors():
    texts = [path.read_text() for path in Path("/proc/self/fdinfo").iterdir() if path.exists()]
    marks = [line for text in texts for line in text.splitlines() if "ignored_mask" in line]
    held = procfs.descriptors(os.getpid()).values()
    return len(marks), sorted(path for path in held if not path.startswith((b"anon", b"/proc")))


def test_nothing_is_held_once_the_last_ctest_has_gone(watching, actor, filesystem):
    test = actor(f"{filesystem}; mkdir __pycache__")
    before = marks_and_descriptors()
    watching.watcher.watch(1, test.pid)
    watching.add(test)
    test.do("write('__pycache__/m')")
    watching.poll()
    watching.watcher.unwatch(1)
    test.do("write('old')")
    assert watching.poll().actions(test, "/media/") == {("old", "wrote")}
    test.do("write('queued')")
    watching.watcher.unwatch(test.pid)
    assert marks_and_descriptors() == before


def test_a_watched_filesystem_can_still_be_unmounted(watching, actor):
    test = actor(scratch("mkdir inner", "mount -t tmpfs inner inner"))
    watching.add(test)
    test.do("write('inner/file')")
    assert watching.poll().uses(test, "/media/inner/file")
    assert test.do("os.system('umount -n inner')") == 0


def test_without_handles_writes_are_seen_and_the_gap_is_named(actor, monkeypatch):
    monkeypatch.setattr(procfs, "has_capability", lambda capability: False)
    test = actor(scratch())
    watcher = FileWatcher({test.pid: 7}.get)
    watcher.watch(1, test.pid)
    test.do("write('file')")
    health, gap, used = watcher.poll(time.monotonic(), {test.pid: 7})
    watcher.close()
    assert "CAP_DAC_READ_SEARCH" in health.detail
    assert (gap.family, gap.reason) == (7, "renames and deletions under /media were not watched")
    assert [(use.path, use.action) for use in used.uses] == [("/media/file", "wrote")]


def test_a_ctest_that_has_already_gone_is_no_error(watching, actor):
    test = actor()
    test.stop()
    watching.add(test)
    assert not watching.poll().unwatched


def test_root_has_file_events():
    require_root()
    assert probe() == Health("file_events", True)

import errno
import os
import stat

import pytest

from ctest_exporter.sources import confined
from ctest_exporter.sources.confined import FileTooLargeError, NotRegularFileError, Root
from tests.support.tools import require_root


@pytest.fixture(params=["openat2", "old kernel"], autouse=True)
def _kernel(request, monkeypatch):
    def missing(_root, _path):
        raise OSError(errno.ENOSYS, "Function not implemented")

    if request.param == "old kernel":
        monkeypatch.setattr(confined, "_openat2", missing)


@pytest.fixture
def inside(tmp_path):
    (tmp_path / "root/deep/deeper").mkdir(parents=True)
    (tmp_path / "root/file").write_text("inside")
    (tmp_path / "file").write_text("outside")
    return tmp_path / "root"


@pytest.fixture
def root(inside):
    descriptors = len(os.listdir("/proc/self/fd"))
    with Root(os.open(inside, os.O_PATH)) as root:
        yield root
    assert len(os.listdir("/proc/self/fd")) == descriptors


@pytest.mark.parametrize("target", ["/file", "../file", "../../../../file", "deeper/../../file"])
def test_symlinks_resolve_inside_the_root(root, inside, target):
    (inside / "deep/link").symlink_to(target)
    assert root.read(b"/deep/link", 100) == b"inside"


def test_a_file_outside_is_out_of_reach(root, inside):
    (inside / "link").symlink_to(inside.parent / "file")
    with pytest.raises(FileNotFoundError):
        root.read(b"/link", 100)
    assert root.read(b"/../file", 100) == b"inside"


def test_dot_dot_follows_the_symlink_before_it(root, inside):
    (inside / "short").symlink_to("deep/deeper")
    (inside / "deep/file").write_text("deep")
    assert root.read(b"/short/../file", 100) == b"deep"
    assert root.physical_path(b"/short/") == bytes(inside / "deep/deeper")


@pytest.mark.parametrize(
    ("path", "number"),
    [(b"/loop", errno.ELOOP), (b"/file/", errno.ENOTDIR), (b"/file\0x", errno.ENOENT)],
)
def test_bad_paths(root, inside, path, number):
    (inside / "loop").symlink_to("loop")
    with pytest.raises(OSError, match=os.strerror(number)):
        root.read(path, 100)


@pytest.mark.parametrize("kind", [stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFCHR])
def test_only_regular_files_are_read(root, inside, kind):
    if kind == stat.S_IFCHR:
        require_root()
    os.mknod(inside / "special", kind | 0o600, os.makedev(1, 5))
    with pytest.raises(NotRegularFileError):
        root.read(b"/special", 100)


def test_a_large_file_is_refused_or_cut(root):
    assert root.read(b"/file", 6) == b"inside"
    assert root.read(b"/file", 2, truncate=True) == b"in"
    with pytest.raises(FileTooLargeError, match="Larger than 5 bytes"):
        root.read(b"/file", 5)


def test_kernel_files_are_not_read():
    with Root.of_process(os.getpid()) as root, pytest.raises(NotRegularFileError):
        root.read(b"/proc/self/status", 10_000)


def test_a_magic_link_does_not_lead_out(inside):
    with (inside / "file").open() as held, Root(os.open("/proc", os.O_PATH)) as root:  # noqa: SIM117
        with pytest.raises(OSError, match=r"symbolic links|No such file"):
            root.read(b"/self/fd/%d" % held.fileno(), 100)

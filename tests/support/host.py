"""Containers, users and limits, imitated with what the kernel offers directly."""

import contextlib
import os
import sys
import uuid
from pathlib import Path

from tests.support.tools import require, require_root, unavailable, wait_for

NOBODY = 65534


def in_container(tree, at="/mnt"):
    """A prefix that runs a command in new PID and mount namespaces, in `tree` mounted at `at`."""
    require_root()
    enter = f'mount --bind {tree} {at} && cd {at} && exec "$@"'
    return [require("unshare"), "--pid", "--fork", "--mount-proc", "sh", "-c", enter, "sh"]


def as_nobody(*paths):
    """A prefix that drops every privilege. Python, our code and `paths` stay reachable.

    They may lie below a folder that only root can enter. Such a folder is replaced by an open one
    with the same entries, in a mount namespace that nothing else sees.
    """
    require_root()
    needed = [Path(path).resolve() for path in (sys.executable, __file__, *paths)]
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    script = ""
    for folder in sorted(closed):
        children = {
            path.relative_to(folder).parts[0] for path in needed if path.is_relative_to(folder)
        }
        script += f"exec 9<{folder}; mount -t tmpfs -o mode=755 none {folder}; "
        for child in children:
            script += f"mkdir {folder}/{child}; "
            script += f"mount --no-canonicalize --rbind /proc/$$/fd/9/{child} {folder}/{child}; "
    drop = f"{require('setpriv')} --reuid {NOBODY} --regid {NOBODY} --clear-groups"
    script += f'exec 9<&-; cd "$PWD"; exec {drop} "$@"'
    return [require("unshare"), "--mount", "sh", "-ec", script, "sh"]


def give_to_nobody(folder):
    for path in (folder, *folder.rglob("*")):
        os.chown(path, NOBODY, NOBODY)


@contextlib.contextmanager
def memory_limit(limit_bytes):
    """Yields a prefix that runs a command in a new cgroup with this limit."""
    require_root()
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {controllers: path for _, controllers, path in lines}
    name = f"ctest-exporter-{uuid.uuid4().hex[:8]}"
    if "memory" in paths:
        cgroup, setting = Path("/sys/fs/cgroup/memory" + paths["memory"], name), "limit_in_bytes"
    else:
        cgroup, setting = Path("/sys/fs/cgroup", name), "max"
    try:
        cgroup.mkdir()
        (cgroup / f"memory.{setting}").write_text(str(limit_bytes))
    except OSError as error:
        unavailable(f"cannot make a memory cgroup: {error}")
    try:
        yield ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh"]
    finally:
        wait_for(lambda: not (cgroup / "cgroup.procs").read_text(), "the cgroup to empty")
        cgroup.rmdir()

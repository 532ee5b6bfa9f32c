"""The systemd unit's settings, and a command that imposes them where no systemd runs.

As a script: unit.py SYSCALL,SYSCALL,... COMMAND... runs the command with only those calls allowed.
"""

import ctypes
import errno
import os
import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

UNIT = Path(__file__).resolve().parents[2] / "deploy/systemd/ctest-exporter.service"


def settings():
    found = defaultdict(list)
    for line in UNIT.read_text().splitlines():
        if line[:1].isalpha():
            key, _, value = line.partition("=")
            found[key].append(value)
    return dict(found)


def capabilities(key="AmbientCapabilities"):
    return {name.removeprefix("CAP_") for line in settings()[key] for name in line.split()}


@cache
def _expanded(name):
    if not name.startswith("@"):
        return {name}
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
    members = [line.strip() for line in listing.splitlines()[1:] if "#" not in line]
    return {call for member in members if member for call in _expanded(member)}


def allowed_calls():
    allowed = set()
    for line in settings()["SystemCallFilter"]:
        calls = {call for name in line.lstrip("~").split() for call in _expanded(name)}
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    return allowed


def sandbox(uid, state_dir, without=()):
    """The unit's capabilities, system calls and priority, on a read-only disk."""

    def granted(key):
        return ",".join(["-all", *(f"+{n.lower()}" for n in capabilities(key) - set(without))])

    read_only = """
        for point in $(findmnt -rno TARGET -O rw -t ext4,xfs,btrfs,overlay); do
            mount -o remount,bind,ro "$point"
        done
        mount -t tmpfs private /var/tmp  # PrivateTmp, which SQLite needs for a large batch
        mount --bind "$0" "$0"; mount -o remount,bind,rw "$0"; umask $1; shift; exec "$@"
    """
    return [
        *("unshare", "--mount", "--ipc", "sh", "-ec", read_only, state_dir, *settings()["UMask"]),
        *("nice", "-n", *settings()["Nice"]),
        *(sys.executable, "-I", __file__, ",".join(sorted(allowed_calls()))),
        *("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "--no-new-privs"),
        f"--bounding-set={granted('CapabilityBoundingSet')}",
        f"--inh-caps={granted('AmbientCapabilities')}",
        f"--ambient-caps={granted('AmbientCapabilities')}",
    ]


def _allow_only(calls):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    refuse, allow = 0x50000 | errno.EPERM, 0x7FFF0000
    rules = ctypes.c_void_p(seccomp.seccomp_init(refuse))
    for call in calls:
        number = seccomp.seccomp_syscall_resolve_name(call.encode())
        if number >= 0:
            assert seccomp.seccomp_rule_add(rules, allow, number, 0) == 0
    assert seccomp.seccomp_load(rules) == 0


if __name__ == "__main__":
    _allow_only(sys.argv[1].split(","))
    os.execvp(sys.argv[2], sys.argv[2:])

"""Reads a build tree's tests in a child process, under limits on memory and time."""

import os
import select
import subprocess
import sys
import threading
import time

import msgspec
from msgspec.structs import force_setattr

import ctest_exporter
from ctest_exporter.model.names import UNKNOWN_PROJECT
from ctest_exporter.model.testfiles import TestTree
from ctest_exporter.sources.confined import Root
from ctest_exporter.sources.testfiles import limits

# The child is isolated from the current folder and the environment, and is told where we live.
_START = f"""
import sys
sys.path += sys.argv[1:3]
from {__package__}.worker import main
main(*sys.argv[3:])
"""
_PACKAGE_FOLDERS = [
    os.path.dirname(os.path.abspath(package.__path__[0])) for package in (ctest_exporter, msgspec)
]
_CHECK_SECONDS = 0.05


def load_tree(
    root: Root,
    directory: bytes,
    configuration: bytes = b"",
    cancelled: threading.Event | None = None,
) -> TestTree:
    """Blocks, and never raises: whatever goes wrong is among the tree's problems."""
    arguments = [*_PACKAGE_FOLDERS, str(root.fd), *map(os.fsdecode, (directory, configuration))]
    try:
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _START, *arguments],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[root.fd],
            start_new_session=True,  # a Ctrl-C meant for `profile` must not cut it short
        )
    except (OSError, ValueError) as error:
        return limits.refusal(UNKNOWN_PROJECT, f"the reader did not start ({error})")
    assert child.stdout
    reply = bytearray()
    with child.stdout as pipe:
        failure = _collect(pipe.fileno(), reply, cancelled)
    _end(child)
    return _decode(reply, failure)


def _collect(pipe: int, reply: bytearray, cancelled: threading.Event | None) -> str | None:
    """Reads to the end, or says why not."""
    deadline = time.monotonic() + limits.WALL_SECONDS
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    while not (cancelled and cancelled.is_set()):
        if time.monotonic() > deadline:
            return f"it takes over {limits.WALL_SECONDS} s"
        if len(reply) > limits.REPLY_BYTES:
            return f"the list of tests is larger than {limits.REPLY_BYTES >> 20} MiB"
        if poller.poll(_CHECK_SECONDS * 1000):
            if not (chunk := os.read(pipe, 2**16)):
                return None
            reply += chunk
    return "reading was cancelled"


def _end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    try:
        child.wait(0.5)
    except subprocess.TimeoutExpired:  # stuck in a file system that does not answer
        threading.Thread(target=child.wait, daemon=True).start()


def _decode(reply: bytearray, failure: str | None) -> TestTree:
    project = UNKNOWN_PROJECT
    body = reply.find(b"\n") + 1
    try:
        project = msgspec.json.decode(reply[:body], type=str)
        if not failure:
            return _compact(msgspec.msgpack.decode(memoryview(reply)[body:], type=TestTree))
    except msgspec.DecodeError:
        failure = failure or "the reader ran out of memory or time, or was killed"
    return limits.refusal(project, failure)


def _compact(tree: TestTree) -> TestTree:
    """Tests mostly repeat one another's words, and a tree stays for as long as its ctest runs."""
    words: dict[bytes, bytes] = {}
    for test in tree.tests:
        force_setattr(test, "command", tuple(words.setdefault(w, w) for w in test.command))
        force_setattr(test, "directory", words.setdefault(test.directory, test.directory))
        test.properties.update({k: words.setdefault(v, v) for k, v in test.properties.items()})
    return tree

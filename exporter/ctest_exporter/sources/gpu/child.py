"""The agent's end of one sampler process."""

import contextlib
import fcntl
import importlib.util
import os
import select
import subprocess
import sys
from pathlib import Path

import msgspec

from ctest_exporter.sources.gpu.messages import BUSY, IDLE, Message

PIPE_BYTES = 2**20
# The search path is given outright, so that nothing comes from the folder the agent started in.
BOOTSTRAP = """\
import sys
sys.path[:] = [path for path in sys.path if path] + sys.argv[3:]
from ctest_exporter.sources.gpu.sampler.main import main
main(float(sys.argv[2]))
"""

_decoder: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


def _import_roots() -> list[str]:
    roots = []
    for name in ("ctest_exporter", "msgspec", "pynvml"):
        spec = importlib.util.find_spec(name)
        if spec and spec.origin:
            origin = Path(spec.origin).absolute()
            roots.append(str(origin.parents[1 if spec.submodule_search_locations else 0]))
    return list(dict.fromkeys(roots))


class Child:
    """The sampler holds `lock` open for as long as it lives, and exits when its stdin closes."""

    def __init__(self, interval: float, lock: int | None = None) -> None:
        arguments = ["gpu-sampler", str(interval), *_import_roots()]
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-c", BOOTSTRAP, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            cwd="/",
            pass_fds=() if lock is None else (lock,),
            start_new_session=True,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._orders, self._reports = self._process.stdin, self._process.stdout
        os.set_blocking(self._orders.fileno(), False)
        os.set_blocking(self._reports.fileno(), False)
        with contextlib.suppress(OSError):  # a smaller pipe only makes the sampler wait
            fcntl.fcntl(self._reports, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._partial_line = b""
        self.ended = False
        self.last_words = ""  # from Python or the driver's library, for when it ends unasked

    def set_busy(self, busy: bool) -> None:
        with contextlib.suppress(OSError):  # read() finds out that it has gone
            self._orders.write(BUSY if busy else IDLE)

    def read(self, timeout: float = 0) -> list[Message]:
        if timeout > 0:
            waiter = select.poll()
            waiter.register(self._reports, select.POLLIN)
            waiter.poll(timeout * 1000)
        received = [self._partial_line]
        while chunk := self._reports.read(2**16):
            received.append(chunk)
        self.ended = chunk is not None
        *lines, self._partial_line = b"".join(received).split(b"\n")
        messages = []
        for line in filter(None, lines):
            try:
                messages.append(_decoder.decode(line))
            except ValueError:
                self.last_words = line[:200].decode(errors="replace")
        return messages

    def kill(self) -> None:
        """Does not wait: a process that is stuck in the driver may never die."""
        self._process.kill()
        self._orders.close()
        self._reports.close()

    def reap(self, timeout: float = 0) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self._process.returncode is not None

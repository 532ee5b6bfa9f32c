"""Starts the stack's programs, and leaves none behind."""

import ctypes
import http.client
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ctest_exporter.errors import UserError
from ctest_exporter.text import printable

LOOPBACK = "127.0.0.1"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STOP_SECONDS = 15
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Service:
    name: str
    command: list[str]
    port: int
    ready_path: str
    log: Path
    optional: bool = False
    note: str = ""

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def answers(self) -> bool:
        connection = http.client.HTTPConnection(LOOPBACK, self.port, timeout=1)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("GET", self.ready_path)
            return connection.getresponse().status == 200
        return False


class Supervisor:
    def __init__(self) -> None:
        self._running: list[tuple[Service, subprocess.Popen[bytes]]] = []
        self._stopping = False

    @contextmanager
    def running(self, services: list[Service]) -> Iterator[None]:
        for number in _STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._on_signal)
        try:
            for service in services:
                self._running.append((service, _start(service)))
            yield
        finally:
            self._stop()

    def news(self) -> Iterator[str]:
        """A line for each service once it answers. Ends when a signal asks for a stop."""
        announced = set()
        while not self._stopping:
            for service, process in list(self._running):
                if process.poll() is not None:
                    self._running.remove((service, process))
                    if not service.optional:
                        raise UserError(_obituary(service, process.returncode))
                    yield _obituary(service, process.returncode)
                elif service.name not in announced and service.answers():
                    announced.add(service.name)
                    yield f"{service.name:<13} {service.url}  {service.note}".rstrip()
            time.sleep(0.2)

    def _on_signal(self, *_: object) -> None:
        self._stopping = True

    def _stop(self) -> None:
        for _, process in self._running:
            process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for _, process in self._running:
            try:
                process.wait(deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _start(service: Service) -> subprocess.Popen[bytes]:
    prctl = ctypes.CDLL(None).prctl
    with service.log.open("wb") as log:
        return subprocess.Popen(
            service.command,
            cwd=service.log.parent,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            # Ctrl-C reaches only us, and the kernel stops the child even if we are killed.
            start_new_session=True,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
        )


def _obituary(service: Service, status: int) -> str:
    with service.log.open("rb") as log:
        log.seek(max(0, service.log.stat().st_size - 400))
        last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
    return f"{service.name} {how}; {service.log} ends: {printable(last)}"

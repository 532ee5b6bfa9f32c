"""Accepts connections and gives each a thread."""

import logging
import socket
import threading
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ctest_exporter.outputs.web.address import listen_on, url_of
from ctest_exporter.outputs.web.connections import Connections, hang_up
from ctest_exporter.outputs.web.handler import Handler
from ctest_exporter.outputs.web.policy import Policy, PolicyFile
from ctest_exporter.outputs.web.response import BUSY, Response, plain
from ctest_exporter.outputs.web.site import Site
from ctest_exporter.outputs.web.turnstile import QueueFull

log = logging.getLogger(__name__)

HANDSHAKE_SECONDS = 10
# Longer than a usual scrape interval, so that Prometheus keeps its connection.
IDLE_SECONDS = 150
RETRY_ACCEPT_SECONDS = 0.1


class WebServer:
    """It listens once constructed, and answers once started."""

    def __init__(self, address: str, config_file: Path | None, site: Site) -> None:
        self._policy = PolicyFile(config_file).current if config_file else Policy
        self._site = site
        self._connections = Connections()
        self._closed = threading.Event()
        self._listener = listen_on(address)
        self.url = url_of(self._listener, "https" if self._policy().tls else "http")

    def start(self) -> None:
        threading.Thread(target=self._accept, name="web-accept", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        hang_up(self._listener)
        self._listener.close()
        self._connections.close()

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                self._hand_over(self._listener.accept()[0])
            except (OSError, RuntimeError):  # closed, or out of descriptors or threads for now
                self._closed.wait(RETRY_ACCEPT_SECONDS)

    def _hand_over(self, connection: socket.socket) -> None:
        if not self._connections.admit(connection):
            connection.close()
            return
        try:
            threading.Thread(target=self._serve, args=[connection], name="web", daemon=True).start()
        except RuntimeError:
            self._connections.release(connection)
            raise

    def _serve(self, connection: socket.socket) -> None:
        try:
            with suppress(OSError):  # the client left, stalled or failed the handshake
                tls = self._policy().tls
                connection.settimeout(HANDSHAKE_SECONDS)
                # TLS takes over a duplicate, so that others can still hang up on the original.
                with tls.wrap(connection.dup()) if tls else connection.dup() as stream:
                    stream.settimeout(IDLE_SECONDS)
                    certificate = tls.client_certificate(stream) if tls else None
                    Handler(stream, partial(self._answer, connection, tls, certificate))
        finally:
            self._connections.release(connection)

    def _answer(
        self,
        connection: socket.socket,
        tls: object,
        certificate: dict[str, Any] | None,
        method: str,
        target: str,
        authorization: str,
    ) -> Response:
        with self._connections.working_for(connection):
            policy = self._policy()
            try:
                response = policy.refusal(authorization, certificate)
                response = response or self._site.respond(method, target)
            except QueueFull:
                response = BUSY
            except Exception:
                log.exception("cannot answer %r", target)
                response = plain(HTTPStatus.INTERNAL_SERVER_ERROR)
        headers = {**response.headers, **policy.headers}
        # No client keeps its place in a crowd, or a handshake made under older settings.
        if self._connections.crowded or tls is not policy.tls:
            headers["Connection"] = "close"
        return replace(response, headers=headers)

"""Speaks HTTP/1.1 on one connection."""

import gzip
import io
import re
import socket
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from ctest_exporter.outputs.web.response import Response, plain

# The standard library alone would buffer over 6 MiB of headers for each client.
MAX_HEAD_BYTES = 32 * 1024
MIN_COMPRESSED_BYTES = 256
DEFAULT_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

# From the method, the target and the Authorization header.
Answer = Callable[[str, str, str], Response]


class Handler(BaseHTTPRequestHandler):
    """Constructing one serves the connection to its end."""

    protocol_version = "HTTP/1.1"
    default_request_version = "HTTP/1.0"
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, answer: Answer) -> None:
        self._answer = answer
        super().__init__(connection, ("", 0), None)  # type: ignore[arg-type]

    def handle_one_request(self) -> None:
        self.close_connection = True
        self.command, self.requestline, self.request_version = "", "", self.protocol_version
        head = self._read_head()
        if head is None:
            return
        stream, self.rfile = self.rfile, io.BytesIO(head)
        self.raw_requestline = self.rfile.readline()
        understood = self.parse_request()
        self.rfile = stream
        if not understood:
            return
        # A body is never read, so what follows it cannot be taken for the next request.
        if self.headers.get("Content-Length", "0") != "0" or "Transfer-Encoding" in self.headers:
            self.close_connection = True
        response = self._answer(self.command, self.path, self.headers.get("Authorization", ""))
        self._send(response, accepts_gzip(self.headers.get("Accept-Encoding", "")))

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self.close_connection = True
        self.request_version = self.protocol_version
        self._send(plain(HTTPStatus(code)), compress=False)

    def _read_head(self) -> bytes | None:
        head = bytearray()
        if self.rfile.peek(1).startswith(b"\x16"):  # type: ignore[attr-defined]
            # A TLS handshake, which holds no line end to wait for.
            self.send_error(HTTPStatus.BAD_REQUEST)
            return None
        while line := self.rfile.readline(MAX_HEAD_BYTES + 1 - len(head)):
            head += line
            if len(head) > MAX_HEAD_BYTES:
                self.send_error(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)
                return None
            if line in (b"\r\n", b"\n"):
                return bytes(head)
        return None

    def _send(self, response: Response, compress: bool) -> None:
        body = response.body
        headers = {**DEFAULT_HEADERS, "Content-Type": response.content_type, **response.headers}
        if compress and len(body) >= MIN_COMPRESSED_BYTES:
            body = gzip.compress(body, compresslevel=1)
            headers["Content-Encoding"] = "gzip"
        if self.close_connection:
            headers["Connection"] = "close"
        self.send_response_only(response.status)
        self.send_header("Date", self.date_time_string())
        self.send_header("Content-Length", str(len(body)))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


def accepts_gzip(accept_encoding: str) -> bool:
    codings = accept_encoding.lower().replace(" ", "").split(",")
    return any(re.fullmatch(r"gzip(;q=(1|0\.0*[1-9]).*)?", coding) for coding in codings)

"""Turns HOST:PORT into a listening socket."""

import errno
import os
import re
import socket

from ctest_exporter.errors import UserError

BACKLOG = 512
ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\[\]\s]+)\]|(?P<host>[^:/\[\]\s]*)):(?P<port>[0-9]{1,5})")
HINTS = {
    errno.EADDRINUSE: "; is another agent running? --web.listen-address chooses another port",
    errno.EADDRNOTAVAIL: "; this host has no such address",
}


def listen_on(address: str) -> socket.socket:
    """With no host, it listens on every address of both IP versions."""
    found = ADDRESS.fullmatch(address.strip())
    if not found or int(found["port"]) > 65535:
        raise UserError(
            f"cannot listen on {address!r}: expected HOST:PORT, "
            "such as 127.0.0.1:21873, [::1]:21873 or :21873"
        )
    host = found["ipv6"] or found["host"] or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0")
    try:
        choices = socket.getaddrinfo(host, int(found["port"]), type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise UserError(f"cannot listen on {address!r}: no such host") from None
    # IPv4 first, which is what Go exporters make of "localhost".
    family, _, _, _, target = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
    try:
        return socket.create_server(
            target, family=family, backlog=BACKLOG, dualstack_ipv6=host == "::"
        )
    except ValueError:
        raise UserError(f"cannot listen on {address}: this host has no IPv6") from None
    except OSError as error:
        code = error.errno or 0
        reason = os.strerror(code).lower() + HINTS.get(code, "")
        raise UserError(f"cannot listen on {address}: {reason}") from None


def url_of(listener: socket.socket, scheme: str) -> str:
    """One that a browser on this host can open."""
    host, port = listener.getsockname()[:2]
    if host in ("::", "0.0.0.0"):
        host = "127.0.0.1"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"

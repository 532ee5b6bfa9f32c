"""Who is served and how, as the web configuration file says at this moment."""

import logging
import threading
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from ctest_exporter.errors import UserError
from ctest_exporter.outputs.web.config import HttpSettings, Settings, TlsSettings, read_settings
from ctest_exporter.outputs.web.rate import RateLimit
from ctest_exporter.outputs.web.response import Response, plain
from ctest_exporter.text import printable

if TYPE_CHECKING:
    from ctest_exporter.outputs.web.passwords import Passwords
    from ctest_exporter.outputs.web.tls import Tls

log = logging.getLogger(__name__)

# The headers that the toolkit lets one set, with their values where it restricts those.
HEADERS: dict[str, tuple[str, ...]] = {
    "Content-Security-Policy": (),
    "Strict-Transport-Security": (),
    "X-Content-Type-Options": ("nosniff",),
    "X-Frame-Options": ("deny", "sameorigin"),
    "X-XSS-Protection": (),
}
CHALLENGE = {"WWW-Authenticate": 'Basic realm="ctest-exporter", charset="UTF-8"'}


class Policy(Struct, frozen=True):
    tls: "Tls | None" = None
    passwords: "Passwords | None" = None
    rate: RateLimit | None = None
    headers: dict[str, str] = {}

    def refusal(self, authorization: str, certificate: dict[str, Any] | None) -> Response | None:
        if self.tls and not self.tls.admits(certificate):
            return plain(HTTPStatus.FORBIDDEN, "This client certificate is not allowed")
        if self.rate and not self.rate.allows():
            return plain(HTTPStatus.TOO_MANY_REQUESTS)
        if self.passwords and not self.passwords.accept(authorization):
            return plain(HTTPStatus.UNAUTHORIZED, headers=CHALLENGE)
        return None


class PolicyFile:
    """Follows changes to the file and to the certificates that it names."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._lock = threading.Lock()
        self._stamps: dict[Path, object] = {}
        try:
            self._policy = self._load()
        except UserError as error:
            raise UserError(printable(f"web config {path}: {error}")) from None

    def current(self) -> Policy:
        with self._lock:
            if any(_stamp(path) != stamp for path, stamp in self._stamps.items()):
                try:
                    self._policy = self._successor()
                    log.info("reloaded web config %s", self._path)
                except UserError as error:
                    problem = printable(str(error))
                    log.warning("web config %s: %s; the last good one stays", self._path, problem)
            return self._policy

    def _successor(self) -> Policy:
        """A file caught half written is often valid, and must not open the door."""
        old, new = self._policy, self._load()
        if bool(old.tls) != bool(new.tls):
            raise UserError("turning TLS on or off needs a restart")
        if old.passwords and not new.passwords:
            raise UserError("removing the last user needs a restart")
        if old.tls and new.tls and new.tls.admits(None) and not old.tls.admits(None):
            raise UserError("no longer requiring client certificates needs a restart")
        return new

    def _load(self) -> Policy:
        # Each file is stamped before it is read, so that a change in between is seen next time.
        self._stamps = {self._path: _stamp(self._path)}
        settings = read_settings(self._path)
        tls, folder = settings.tls_server_config or TlsSettings(), self._path.parent
        for name in filter(None, [tls.cert_file, tls.key_file, tls.client_ca_file]):
            self._stamps[folder / name] = _stamp(folder / name)
        return _policy_of(settings, folder)


def _policy_of(settings: Settings, folder: Path) -> Policy:
    tls = passwords = None
    headers = _checked_headers(settings.http_server_config)
    if settings.tls_server_config:
        from ctest_exporter.outputs.web.tls import Tls

        tls = Tls(settings.tls_server_config, folder)
    if settings.basic_auth_users:
        from ctest_exporter.outputs.web.passwords import Passwords

        passwords = Passwords(settings.basic_auth_users)
    return Policy(tls, passwords, RateLimit(settings.rate_limit), headers)


def _checked_headers(settings: HttpSettings) -> dict[str, str]:
    if settings.http2:
        raise UserError("http_server_config.http2 cannot be true: the agent speaks HTTP/1.1")
    headers = {name: value.strip() for name, value in settings.headers.items()}
    for name, value in headers.items():
        setting = f"http_server_config.headers.{name}"
        if name not in HEADERS:
            raise UserError(f"{setting} cannot be set: choose from {', '.join(HEADERS)}")
        if HEADERS[name] and value.lower() not in HEADERS[name]:
            raise UserError(f"{setting} must be {' or '.join(HEADERS[name])}")
        if not (value and value.isascii() and value.isprintable()):
            raise UserError(f"{setting} must be one line of ASCII")
    return headers


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns

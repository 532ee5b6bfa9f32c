"""The `tls_server_config` section."""

import ipaddress
import os
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from ctest_exporter.errors import UserError
from ctest_exporter.outputs.web.config import TlsSettings, read_small_file

VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
# The toolkit's other two types take certificates without verifying them, which Python cannot.
CLIENT_AUTH = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
CURVES = {
    "CurveP256": "prime256v1",
    "CurveP384": "secp384r1",
    "CurveP521": "secp521r1",
    "X25519": "X25519",
}
# Go's names for the TLS 1.2 suites that it calls secure, and OpenSSL's.
CIPHERS = {
    f"TLS_ECDHE_{signature}_WITH_{go_name}": f"ECDHE-{signature}-{openssl_name}"
    for signature in ("ECDSA", "RSA")
    for go_name, openssl_name in {
        "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
        "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
        "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
        "AES_128_CBC_SHA": "AES128-SHA",
        "AES_256_CBC_SHA": "AES256-SHA",
    }.items()
}


class Tls:
    def __init__(self, settings: TlsSettings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._load_identity()
        self._choose_protocol()
        self._choose_clients()

    def wrap(self, connection: socket.socket) -> ssl.SSLSocket:
        """Blocks for the handshake."""
        return self._context.wrap_socket(connection, server_side=True)

    @staticmethod
    def client_certificate(stream: socket.socket) -> dict[str, Any] | None:
        return stream.getpeercert() if isinstance(stream, ssl.SSLSocket) else None

    def admits(self, certificate: dict[str, Any] | None) -> bool:
        """Asked for each request, since the rules may have changed since the handshake."""
        if not certificate:
            return self._context.verify_mode != ssl.CERT_REQUIRED
        allowed = self._settings.client_allowed_sans
        names = {_canonical(name) for _, name in certificate.get("subjectAltName", ())}
        return allowed is None or not names.isdisjoint(map(_canonical, allowed))

    def _pem(self, name: str) -> bytes | None:
        inline, file = getattr(self._settings, name), getattr(self._settings, f"{name}_file")
        if inline and file:
            _refuse(name, f"cannot be given together with {name}_file")
        if file:
            path = self._folder / file
            return read_small_file(path, f"tls_server_config.{name}_file {path}")
        return inline.encode() or None

    def _load_identity(self) -> None:
        pems = []
        for name in ("cert", "key"):
            pems.append(
                self._pem(name) or _refuse(f"{name}_file", f"or {name} is missing or empty")
            )
        # OpenSSL wants a path, and an inline key must not touch the disk.
        with open(os.memfd_create("identity"), "wb", buffering=0) as file:
            file.write(b"\n".join(pems))
            try:
                self._context.load_cert_chain(
                    f"/proc/self/fd/{file.fileno()}",
                    password=lambda: _refuse("key_file", "must not be encrypted"),
                )
            except ssl.SSLError as error:
                reason = f" ({error.reason.lower().replace('_', ' ')})" if error.reason else ""
                _refuse(
                    "cert_file", f"and key_file must be a certificate and its key in PEM{reason}"
                )

    def _choose_protocol(self) -> None:
        settings, context = self._settings, self._context
        context.minimum_version = _choice("min_version", settings.min_version or "TLS12", VERSIONS)
        context.maximum_version = _choice("max_version", settings.max_version or "TLS13", VERSIONS)
        if context.minimum_version > context.maximum_version:
            _refuse("min_version", "is above max_version")
        if settings.cipher_suites:
            if settings.min_version == "TLS13":
                _refuse("cipher_suites", "has no effect on TLS 1.3, which min_version requires")
            names = [_choice("cipher_suites", name, CIPHERS) for name in settings.cipher_suites]
            context.set_ciphers(":".join(names))
        if not settings.prefer_server_cipher_suites:
            context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
        if len(settings.curve_preferences) > 1:
            _refuse("curve_preferences", "can hold only one curve here")
        for curve in settings.curve_preferences:
            try:
                context.set_ecdh_curve(_choice("curve_preferences", curve, CURVES))
            except (ssl.SSLError, ValueError):
                _refuse("curve_preferences", f"cannot be {curve} with this Python's OpenSSL")

    def _choose_clients(self) -> None:
        settings, context = self._settings, self._context
        kind = settings.client_auth_type or "NoClientCert"
        context.verify_mode = _choice("client_auth_type", kind, CLIENT_AUTH)
        if settings.client_allowed_sans is not None and context.verify_mode != ssl.CERT_REQUIRED:
            _refuse("client_allowed_sans", "needs client_auth_type: RequireAndVerifyClientCert")
        authorities = self._pem("client_ca")
        if context.verify_mode == ssl.CERT_NONE:
            if authorities is not None:
                _refuse("client_ca_file", "has no effect without a client_auth_type that verifies")
            return
        if not authorities:
            _refuse("client_ca_file", f"or client_ca is needed for {kind}")
        # As in Go, any listed authority is trusted, also one that is not a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            context.load_verify_locations(cadata=authorities.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            _refuse("client_ca_file", "holds no certificate in PEM")


def _canonical(name: str) -> str:
    """OpenSSL spells IPv6 addresses out in full."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(name.strip()))
    return name


def _choice(setting: str, value: str, choices: dict[str, Any]) -> Any:
    if value not in choices:
        _refuse(setting, f"cannot be {value!r}: choose from {', '.join(choices)}")
    return choices[value]


def _refuse(setting: str, reason: str) -> NoReturn:
    raise UserError(f"tls_server_config.{setting} {reason}")

"""HTTP clients, certificates and passwords for testing the server."""

import base64
import http.client
import socket
import ssl
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

import bcrypt

from tests.support.tools import require

METRICS = b"".join(b'some_metric{n="%d"} 1\n' % n for n in range(100))
TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
MUTUAL_TLS = TLS + "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n"


def connect(server):
    url = urlsplit(server.url)
    return socket.create_connection((url.hostname, url.port), timeout=20)


def session(server, tls=None):
    address = urlsplit(server.url).netloc
    if tls:
        return http.client.HTTPSConnection(address, timeout=20, context=tls)
    return http.client.HTTPConnection(address, timeout=20)


def ask(connection, path="/metrics", method="GET", headers=None):
    connection.request(method, path, headers=headers or {})
    response = connection.getresponse()
    response.body = response.read()
    return response


def get(server, path="/metrics", tls=None, **request):
    with closing(session(server, tls)) as connection:
        return ask(connection, path, **request)


def login(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def users(cost=4, **passwords):
    lines = [
        f"  {user}: {bcrypt.hashpw(password.encode()[:72], bcrypt.gensalt(cost)).decode()}\n"
        for user, password in passwords.items()
    ]
    return "basic_auth_users:\n" + "".join(lines)


class Authority:
    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        self._make(name, "-addext", "keyUsage=keyCertSign")

    def issue(self, name, alternative_names):
        self._make(
            name,
            *("-CA", f"{self.name}.crt", "-CAkey", f"{self.name}.key"),
            *("-addext", f"subjectAltName={alternative_names}"),
            *("-addext", "basicConstraints=CA:FALSE"),
        )

    def client(self, name=None):
        """A TLS context that trusts this authority, and shows the named certificate."""
        context = ssl.create_default_context(cafile=self.folder / f"{self.name}.crt")
        if name:
            context.load_cert_chain(self.folder / f"{name}.crt", self.folder / f"{name}.key")
        return context

    def _make(self, name, *options):
        command = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run(
            [require("openssl"), *command.split(), *files, *options],
            cwd=self.folder,
            check=True,
            capture_output=True,
        )

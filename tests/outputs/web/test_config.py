import os
import subprocess

import pytest

from ctest_exporter.errors import UserError
from ctest_exporter.outputs.web.policy import PolicyFile
from tests.outputs.web.clients import MUTUAL_TLS, TLS, get, login, users
from tests.support.tools import require, wait_for

HEADERS = "http_server_config:\n  headers:\n"
REFUSED = {
    "tls_config:\n  cert_file: a\n": "unknown setting tls_config",
    "basic_auth_user:\n": "unknown setting basic_auth_user",
    "cert_file:\n": "unknown setting cert_file",
    TLS + "  certfile: a\n": "unknown setting tls_server_config.certfile",
    TLS + "  cert_file: b\n": "line 4: cert_file is given twice",
    TLS + "  cert: b\n": "cert cannot be given together with cert_file",
    TLS.replace("server.key", "ca.key"): "key values mismatch",
    TLS.replace("server.crt", "gone.crt"): "gone.crt: No such file or directory",
    TLS.replace("server.crt", "web.yml"): "must be a certificate and its key in PEM",
    "tls_server_config:\n  min_version: TLS13\n": "cert_file or cert is missing",
    "tls_server_config:\n  min_version: TLS12\n": "cert_file or cert is missing",
    "tls_server_config:\n  cert_file:\n  key_file:\n": "cert_file or cert is missing",
    TLS + "  min_version: TLS10\n": "min_version cannot be 'TLS10': choose from TLS12, TLS13",
    TLS + "  min_version: TLS13\n  max_version: TLS12\n": "min_version is above max_version",
    TLS + "  cipher_suites: [RC4]\n": "cipher_suites cannot be 'RC4'",
    TLS + "  cipher_suites: RC4\n": "tls_server_config.cipher_suites must hold a list",
    TLS + "  min_version: TLS13\n  cipher_suites: [a]\n": "cipher_suites has no effect",
    TLS + "  curve_preferences: [X25519, CurveP256]\n": "can hold only one curve",
    TLS + "  client_ca_file: ca.crt\n": "client_ca_file has no effect without",
    TLS + "  client_allowed_sans: [a]\n": "client_allowed_sans needs client_auth_type",
    TLS + "  client_auth_type: RequireAnyClientCert\n": "cannot be 'RequireAnyClientCert'",
    TLS + "  client_auth_type: RequireAndVerifyClientCert\n": "client_ca is needed",
    MUTUAL_TLS.replace("ca.crt", "ca.key"): "client_ca_file holds no certificate",
    "http_server_config:\n  http2: yes\n": "http2 cannot be true",
    HEADERS + "    Server: a\n": "headers.Server cannot be set",
    HEADERS + "    X-Frame-Options: allow\n": "must be deny or sameorigin",
    HEADERS + '    X-XSS-Protection: "1\\nA: b"\n': "must be one line",
    "basic_auth_users:\n  ci: hunter2\n": "basic_auth_users.ci is not a bcrypt hash",
    "basic_auth_users:\n  ci:\n": "basic_auth_users.ci is not a bcrypt hash",
    "basic_auth_users:\n  ci:hunter2\n": "basic_auth_users must hold `name: value` lines",
    "rate_limit:\n  interval: soon\n": "interval must be a duration",
    "rate_limit:\n  interval: 1s\n": "burst must be at least 1",
    "basic_auth_users:\n\tci: hunter2\n": "line 2: not YAML",
    "a: &a [*a]\n": "nested too deeply",
    "[" * 5000: "not YAML",
    "words\n": "the file must hold `name: value` lines",
    "#" * (2**20 + 1): "larger than 1 MiB",
}


def test_what_cannot_be_honoured_is_refused_by_name(serve, authority, tmp_path):
    for config, expected in REFUSED.items():
        with pytest.raises(UserError) as refusal:
            serve(config)
        message = str(refusal.value)
        assert message.startswith(f"web config {tmp_path / 'web.yml'}: ")
        assert expected in message
        assert "\n" not in message
        assert "hunter2" not in message


def test_a_missing_file_or_a_pipe_is_refused(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        PolicyFile(tmp_path / "web.yml")
    os.mkfifo(tmp_path / "web.yml")
    with pytest.raises(UserError, match="not a regular file"):
        PolicyFile(tmp_path / "web.yml")


@pytest.mark.parametrize(
    "config",
    [
        "",
        "---\n# nothing\n",
        "tls_server_config:\nbasic_auth_users:\n",
        "tls_server_config: {}\nhttp_server_config: {http2: off}\n",
    ],
)
def test_an_empty_config_is_plain_http(serve, config):
    assert get(serve(config)).status == 200


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(serve, encoding):
    server = serve(users(zoë="secret").replace("\n", "\r\n").encode(encoding))
    assert [get(server, headers=h).status for h in ({}, login("zoë", "secret"))] == [401, 200]


def test_headers_go_on_every_answer(serve):
    headers = "    X-Frame-Options: deny\n    X-XSS-Protection: 0\n"
    server = serve(HEADERS + headers + users(ci="secret"))
    for response in (get(server), get(server, headers=login("ci", "secret"))):
        assert response.headers["X-Frame-Options"] == "deny"
        assert response.headers["X-XSS-Protection"] == "0"


def test_rate_limit_allows_a_burst(serve):
    server = serve("rate_limit: {interval: 1h30m, burst: 3}")
    assert [get(server).status for _ in range(4)] == [200, 200, 200, 429]


def test_rate_limit_refills(serve):
    server = serve("rate_limit: {interval: 200ms, burst: 1}")
    wait_for(lambda: get(server).status == 429)
    wait_for(lambda: get(server).status == 200)


def test_promtool_accepts_the_same_file(serve, authority, tmp_path):
    authority.issue("scraper", "DNS:scraper")
    server = serve(MUTUAL_TLS + HEADERS + "    X-Frame-Options: deny\n" + users(ci="secret"))
    assert get(server, tls=authority.client("scraper"), headers=login("ci", "secret")).status == 200
    subprocess.run([require("promtool"), "check", "web-config", tmp_path / "web.yml"], check=True)

import json
import ssl
import subprocess
from contextlib import closing

import pytest

from ctest_exporter.errors import UserError
from tests.outputs.web.clients import (
    METRICS,
    MUTUAL_TLS,
    TLS,
    Authority,
    ask,
    connect,
    get,
    session,
)
from tests.support.tools import require


def handshake(server, context):
    return context.wrap_socket(connect(server), server_hostname="127.0.0.1")


def test_paths_are_relative_to_the_file_and_plain_http_gets_nothing(serve, authority):
    server = serve(TLS)
    assert server.url.startswith("https://")
    assert get(server, tls=authority.client()).body == METRICS
    with pytest.raises(ConnectionError):
        get(server)


def test_inline_certificates(serve, authority, tmp_path):
    authority.issue("scraper", "DNS:scraper")
    files = {"cert": "server.crt", "key": "server.key", "client_ca": "ca.crt"}
    settings = {name: (tmp_path / file).read_text() for name, file in files.items()}
    settings["client_auth_type"] = "RequireAndVerifyClientCert"
    server = serve(json.dumps({"tls_server_config": settings}))
    assert get(server, tls=authority.client("scraper")).status == 200


def test_client_certificates_must_come_from_the_authority(serve, authority, tmp_path):
    authority.issue("scraper", "DNS:scraper")
    Authority(tmp_path, "other").issue("stranger", "DNS:scraper")
    required = serve(MUTUAL_TLS)
    assert get(required, tls=authority.client("scraper")).status == 200
    for name in (None, "stranger"):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            get(required, tls=authority.client(name))


def test_an_optional_client_certificate_is_still_verified(serve, authority, tmp_path):
    Authority(tmp_path, "other").issue("stranger", "DNS:scraper")
    server = serve(MUTUAL_TLS.replace("RequireAndVerifyClientCert", "VerifyClientCertIfGiven"))
    assert get(server, tls=authority.client()).status == 200
    with pytest.raises((ssl.SSLError, ConnectionError)):
        get(server, tls=authority.client("stranger"))


@pytest.mark.parametrize(
    ("names", "status"),
    [("DNS:a,DNS:scraper", 200), ("IP:::1", 200), ("URI:spiffe://ci/a", 200), ("DNS:else", 403)],
)
def test_allowed_names(serve, authority, names, status):
    authority.issue("scraper", names)
    server = serve(MUTUAL_TLS + "  client_allowed_sans: [scraper, '::1', 'spiffe://ci/a']\n")
    assert get(server, tls=authority.client("scraper")).status == status


def test_a_name_taken_off_the_list_loses_its_open_connection(serve, authority, tmp_path):
    authority.issue("scraper", "DNS:scraper")
    server = serve(MUTUAL_TLS)
    with closing(session(server, authority.client("scraper"))) as connection:
        assert ask(connection).status == 200
        (tmp_path / "web.yml").write_text(MUTUAL_TLS + "  client_allowed_sans: [another]\n")
        refused = ask(connection)
    assert (refused.status, refused.will_close) == (403, True)


def test_versions_ciphers_and_curves_take_effect(serve, authority):
    old_client = authority.client()
    old_client.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLError):
        handshake(serve(TLS + "  min_version: TLS13\n"), old_client)

    suites = "  max_version: TLS12\n  cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]\n"
    with handshake(serve(TLS + suites), authority.client()) as stream:
        assert stream.cipher()[:2] == ("ECDHE-ECDSA-AES128-GCM-SHA256", "TLSv1.2")

    server, client = serve(TLS + "  curve_preferences: [CurveP384]\n"), authority.client()
    assert get(server, tls=client).status == 200
    client.set_ecdh_curve("prime256v1")
    with pytest.raises(ssl.SSLError):
        handshake(server, client)


def test_a_renewed_certificate_is_used_once_its_key_is_there(serve, authority, tmp_path, caplog):
    def name_shown():
        with handshake(server, authority.client()) as stream:
            return stream.getpeercert()["subject"][0][0][1]

    server = serve(TLS)
    authority.issue("renewed", "IP:127.0.0.1")
    (tmp_path / "renewed.crt").replace(tmp_path / "server.crt")
    assert [name_shown(), name_shown()] == ["server", "server"]
    assert caplog.text.count("key values mismatch") == 1
    (tmp_path / "renewed.key").replace(tmp_path / "server.key")
    assert name_shown() == "renewed"


@pytest.mark.parametrize("half_written", ["", TLS])
def test_a_half_written_file_does_not_open_the_door(serve, authority, tmp_path, half_written):
    server = serve(MUTUAL_TLS)
    (tmp_path / "web.yml").write_text(half_written)
    for client in (None, authority.client()):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            get(server, tls=client)


def test_an_encrypted_key_is_refused_without_a_prompt(serve, authority, tmp_path):
    encrypt = "pkey -in server.key -out locked.key -aes128 -passout pass:secret"
    subprocess.run([require("openssl"), *encrypt.split()], cwd=tmp_path, check=True)
    with pytest.raises(UserError, match="key_file must not be encrypted"):
        serve(TLS.replace("server.key", "locked.key"))

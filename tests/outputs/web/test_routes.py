import gzip
import os
import socket
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from ctest_exporter.errors import UserError
from ctest_exporter.model.health import Health
from ctest_exporter.model.live import Live
from tests.outputs.web.clients import METRICS, ask, connect, get, session


def test_metrics_are_prometheus_text(serve):
    response = get(serve(), "/metrics?ignored=1")
    assert (response.status, response.body) == (200, METRICS)
    assert response.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"


@pytest.mark.parametrize(
    ("accepted", "compressed"),
    [("gzip", True), ("br, GZIP; q=0.5", True), ("gzip;q=0.0", False), ("identity", False)],
)
def test_gzip_only_when_asked(serve, accepted, compressed):
    response = get(serve(), headers={"Accept-Encoding": accepted})
    assert ("Content-Encoding" in response.headers) == compressed
    assert (gzip.decompress(response.body) if compressed else response.body) == METRICS


def test_healthz_gives_the_problem(serve):
    problems = ["the pipeline has stalled", None]
    server = serve(problem=problems.pop)
    answers = [get(server, "/healthz") for _ in range(2)]
    assert [(answer.status, answer.body) for answer in answers] == [
        (200, b"ok\n"),
        (503, b"the pipeline has stalled\n"),
    ]


def test_one_connection_serves_every_route(serve):
    expected = {
        "/?range=1h": 200,
        "/?range=never": 400,
        "/runs/%00%ff'": 404,
        "/runs/../metrics": 404,
        "/metrics/": 404,
        "http://127.0.0.1/healthz": 200,
    }
    with closing(session(serve())) as connection:
        head = ask(connection, method="HEAD")
        first_socket = connection.sock
        assert {path: ask(connection, path).status for path in expected} == expected
        assert ask(connection, method="POST").status == 405
        assert connection.sock is first_socket
    assert head.headers["Content-Length"] == str(len(METRICS))


def test_a_failing_route_spoils_no_other(serve, caplog):
    server = serve(live=lambda: "not what the child process expects")
    assert [get(server, path).status for path in ("/", "/metrics")] == [500, 200]
    assert "drawing the page ended with status 1" in caplog.text


def test_a_path_that_is_not_utf8_does_not_spoil_the_page(serve):
    health = Health("history", False, os.fsdecode(b"cannot use /caf\xe9"))
    assert rb"cannot use /caf\udce9" in get(serve(live=lambda: Live(health=(health,))), "/").body


def test_pages_import_nothing_from_the_working_folder(serve, tmp_path, monkeypatch):
    (tmp_path / "jinja2.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if os.path.isabs(folder)])
    assert b"Waiting for the first test" in get(serve(), "/").body


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (b"\x16\x03\x01\x02\x00", 400),
        (b"GET / HTTP/1.1\r\nCookie: ".ljust(32 * 1024 + 1, b"x"), 431),
        (b"GET /healthz HTTP/1.0\n\n", 200),
        (b"GET /healthz HTTP/1.1\r\nContent-Length: 18\r\n\r\nGET / HTTP/1.1\r\n\r\n", 200),
    ],
    ids=["nonsense", "tls", "huge", "old", "body"],
)
def test_an_odd_request_gets_one_answer_and_is_closed(serve, sent, status):
    with connect(serve()) as client:
        client.sendall(sent)
        answer = client.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 %d " % status)
    assert answer.count(b"HTTP/1.1") == 1


@pytest.mark.parametrize("address", [":0", "localhost:0", "[::1]:0"])
def test_addresses(serve, address):
    if "[" in address and not has_ipv6_loopback():
        pytest.skip("this host has no ::1")
    assert get(serve(address=address)).body == METRICS


def has_ipv6_loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("address", ["", "21873", "host", "::1:80", ":65536", "http://a:1", ":-1"])
def test_a_bad_address_shows_a_good_one(serve, address):
    with pytest.raises(UserError, match=r"expected HOST:PORT, such as 127\.0\.0\.1:21873"):
        serve(address=address)


def test_a_busy_port_is_named_and_is_free_once_closed(serve):
    first = serve()
    address = urlsplit(first.url).netloc
    with pytest.raises(UserError, match=f"cannot listen on {address}: address already in use"):
        serve(address=address)
    with closing(session(first)) as idle:
        ask(idle)
        first.close()
        assert idle.sock.recv(1) == b""
    assert get(serve(address=address)).status == 200


def test_scraping_needs_none_of_the_heavy_libraries():
    code = "import sys, ctest_exporter.outputs.web.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"yaml", "bcrypt", "jinja2"} & set(loaded)

"""Slow and many clients."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http import HTTPStatus

import pytest

from ctest_exporter.outputs.web import site
from ctest_exporter.outputs.web.connections import MAX_CONNECTIONS
from ctest_exporter.outputs.web.turnstile import MAX_QUEUE
from tests.outputs.web.clients import METRICS, TLS, ask, connect, get, session
from tests.support.tools import wait_for


def web_threads():
    return sum(thread.name == "web" for thread in threading.enumerate())


@pytest.mark.parametrize(
    ("config", "sent"),
    [(None, b""), (None, b"GET /metrics HTTP/1.1\r\nHost: "), (TLS, b"\x16\x03\x01")],
    ids=["silent", "half a request", "half a handshake"],
)
def test_stalled_clients_neither_block_a_scrape_nor_pile_up(serve, authority, config, sent):
    server = serve(config)
    with ExitStack() as stalled:
        for _ in range(3 * MAX_CONNECTIONS):
            stalled.enter_context(connect(server)).sendall(sent)
        assert get(server, tls=config and authority.client()).body == METRICS
        wait_for(lambda: web_threads() <= MAX_CONNECTIONS, "spare threads to end", timeout=5)
    wait_for(lambda: not web_threads(), "all threads to end")


def test_clients_that_never_read_give_way(serve):
    large = METRICS * 5000
    server = serve(metrics=lambda: large)
    with ExitStack() as stalled:
        for _ in range(MAX_CONNECTIONS + 8):
            stalled.enter_context(connect(server)).sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        assert get(server, "/healthz").status == 200


def test_more_clients_than_places_are_all_served(serve):
    server = serve()
    count = 2 * MAX_CONNECTIONS
    with ThreadPoolExecutor(count) as pool:
        bodies = list(pool.map(lambda _: get(server).body, range(3 * count)))
    assert set(bodies) == {METRICS}


def test_clients_that_never_pause_give_way(serve):
    server = serve()
    with ExitStack() as stack:
        eager = [stack.enter_context(closing(session(server))) for _ in range(MAX_CONNECTIONS)]
        answers = [ask(connection) for connection in eager]
    assert [answer.will_close for answer in (answers[0], answers[-1])] == [False, True]


def test_stuck_pages_leave_room_for_scrapes(serve, monkeypatch):
    unstuck = threading.Event()
    monkeypatch.setattr(site, "draw", lambda _: unstuck.wait(30) and (HTTPStatus.OK, b""))
    server = serve()
    count = MAX_CONNECTIONS + 8
    with ThreadPoolExecutor(count) as pool:
        pages = [pool.submit(get, server, "/") for _ in range(count)]
        wait_for(lambda: sum(page.done() for page in pages) == count - MAX_QUEUE, "refusals")
        assert get(server).body == METRICS
        unstuck.set()
    statuses = sorted(page.result().status for page in pages)
    assert statuses == [200] * MAX_QUEUE + [503] * (count - MAX_QUEUE)

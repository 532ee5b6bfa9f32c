import threading
from concurrent.futures import ThreadPoolExecutor

import bcrypt
import pytest

from ctest_exporter.outputs.web.turnstile import MAX_QUEUE
from tests.outputs.web.clients import get, login, users
from tests.support.tools import wait_for


@pytest.fixture
def hashes_checked(monkeypatch):
    checked, real = [], bcrypt.checkpw
    monkeypatch.setattr(bcrypt, "checkpw", lambda *args: checked.append(args[1]) or real(*args))
    return checked


@pytest.mark.parametrize("path", ["/", "/metrics", "/healthz", "/runs/abc", "/elsewhere"])
def test_every_route_needs_the_password(serve, path):
    server = serve(users(ci="secret"))
    refused = get(server, path)
    assert (refused.status, refused.body) == (401, b"Unauthorized\n")
    assert refused.headers["WWW-Authenticate"].startswith("Basic ")
    assert get(server, path, method="HEAD").status == 401
    assert get(server, path, headers=login("ci", "secret")).status in (200, 404)


def test_wrong_credentials(serve):
    server = serve(users(ci="secret", other="else"))
    assert get(server, headers=login("ci", "secret")).status == 200
    pairs = [("ci", ""), ("ci", "else"), ("nobody", "secret"), ("nobody", "else")]
    pairs += [("ci", "x" * 500), ("ci", "secret\0secret")]
    malformed = ["Basic", "Basic !", "Basic é", "Basic Y2k=", "Bearer Y2k6c2VjcmV0"]
    attempts = [*(login(*pair) for pair in pairs), *({"Authorization": v} for v in malformed)]
    assert {get(server, headers=attempt).status for attempt in attempts} == {401}


@pytest.mark.parametrize(
    ("user", "password"), [("no", "a:b"), ("007", "pässwört"), ("zoë", "long" * 30)]
)
def test_unusual_credentials_in_htpasswd_spelling(serve, user, password):
    server = serve(users(**{user: password}).replace("$2b$", "$2y$"))
    assert get(server, headers=login(user, password)).status == 200


def test_a_right_password_is_hashed_once(serve, hashes_checked):
    server = serve(users(ci="secret"))
    assert {get(server, headers=login("ci", "secret")).status for _ in range(5)} == {200}
    assert len(hashes_checked) == 1


def test_an_unknown_user_costs_as_much_as_a_known_one(serve, hashes_checked):
    server = serve(users(cost=6, ci="secret"))
    for user in ("ci", "nobody") * 2:
        get(server, headers=login(user, "wrong"))
    assert [hashed[:7] for hashed in hashes_checked] == [b"$2b$06$"] * 4


def test_wrong_passwords_do_not_hold_up_a_known_scraper(serve, monkeypatch):
    server = serve(users(ci="secret"))
    assert get(server, headers=login("ci", "secret")).status == 200
    done = threading.Event()
    monkeypatch.setattr(bcrypt, "checkpw", lambda *_: not done.wait(30))
    with ThreadPoolExecutor(MAX_QUEUE + 1) as pool:
        wrong = [pool.submit(get, server, headers=login("ci", n)) for n in range(MAX_QUEUE + 1)]
        wait_for(lambda: any(attempt.done() for attempt in wrong), "the queue to fill")
        assert get(server, headers=login("ci", "secret")).status == 200
        done.set()
    assert sorted(attempt.result().status for attempt in wrong) == [401] * MAX_QUEUE + [503]


def test_a_changed_password_holds_at_once_but_an_emptied_file_does_not(serve, tmp_path, caplog):
    def statuses():
        return [get(server, headers=login("ci", word)).status for word in ("old", "new")]

    server = serve(users(ci="old"))
    assert statuses() == [200, 401]
    (tmp_path / "web.yml").write_text("")
    assert statuses() == [200, 401]
    assert "removing the last user needs a restart" in caplog.text
    (tmp_path / "web.yml").write_text(users(ci="new"))
    assert statuses() == [401, 200]

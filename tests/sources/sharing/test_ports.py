import os
import socket

import pytest

from ctest_exporter.model.health import Health
from ctest_exporter.model.sharing import Listener, PortsHeld
from ctest_exporter.sources.sharing.ports import PortWatcher
from tests.support.tools import require_root

LOOPBACK = {"AF_INET": "127.0.0.1", "AF_INET6": "::1"}


class Ports:
    def __init__(self, *actors):
        self.watcher = PortWatcher()
        self.processes = {actor.pid: actor.pid for actor in actors}
        self.now = 1000.0

    def poll(self, seconds=5.0, urgent=False):
        self.now += seconds
        self.found = self.watcher.poll(self.now, self.processes, urgent)
        return {f.family: f.listeners for f in self.found if isinstance(f, PortsHeld)}


@pytest.fixture
def watch():
    made = []
    yield lambda *actors: made.append(Ports(*actors)) or made[-1]
    for ports in made:
        ports.watcher.close()


@pytest.fixture(params=["our network", "its own network"])
def test(request, actor):
    if request.param == "our network":
        return actor()
    require_root()
    return actor(prefix=["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"])


def create(test, protocol="tcp", version="AF_INET"):
    kind = "SOCK_STREAM" if protocol == "tcp" else "SOCK_DGRAM"
    test.do(f"s := socket.socket(socket.{version}, socket.{kind})")


def listen(test, protocol="tcp", version="AF_INET"):
    test.do(f"s.bind(({LOOPBACK[version]!r}, 0)), {protocol == 'tcp'} and s.listen()")
    network = os.stat(f"/proc/{test.pid}/ns/net").st_ino
    return Listener(network, protocol, test.do("s.getsockname()[1]"))


@pytest.mark.parametrize("version", LOOPBACK)
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_listener_is_reported_once_and_withdrawn(watch, actor, test, protocol, version):
    ports = watch(test, actor())
    assert ports.poll() == {}
    assert ports.found == [Health("ports", True)]
    create(test, protocol, version)
    listener = listen(test, protocol, version)
    assert ports.poll() == {test.pid: {listener}}
    assert ports.poll() == ports.poll(urgent=True) == {}
    test.do("s.close()")
    assert ports.poll() == {test.pid: set()}


def test_connections_are_not_listeners(watch, test):
    create(test)
    listener = listen(test)
    test.do("c := socket.create_connection(s.getsockname()), a := s.accept()")
    test.do("u := socket.socket(type=socket.SOCK_DGRAM), u.connect(s.getsockname())")
    test.do("unbound := socket.socket(type=socket.SOCK_DGRAM), pair := socket.socketpair()")
    assert watch(test).poll() == {test.pid: {listener}}


@pytest.mark.parametrize(("seconds", "urgent"), [(0, True), (10, False)])
def test_a_socket_that_binds_late_is_found(watch, test, seconds, urgent):
    create(test)
    ports = watch(test)
    assert ports.poll() == ports.poll(60) == {}
    listener = listen(test)
    assert ports.poll(seconds, urgent) == {test.pid: {listener}}


def test_an_ended_family_holds_nothing(watch, test):
    create(test)
    listen(test)
    ports = watch(test)
    assert ports.poll()
    test.stop()
    assert ports.poll(urgent=True) == {test.pid: set()}
    ports.processes.clear()
    assert ports.poll() == {}


def test_a_socket_that_all_tests_inherit_is_nobodys(watch, actor):
    with socket.create_server(("127.0.0.1", 0)) as server:
        tests = [actor(pass_fds=[server.fileno()]) for _ in range(2)]
        assert watch(*tests).poll() == {}

import pytest

from ctest_exporter.model.live import Live
from ctest_exporter.outputs.web.server import WebServer
from ctest_exporter.outputs.web.site import Site
from tests.outputs.web.clients import METRICS, Authority


@pytest.fixture
def serve(tmp_path):
    """Starts a server on a free port. `config` is the text of tmp_path/web.yml."""
    servers = []

    def start(config=None, address="127.0.0.1:0", **sources):
        path = None if config is None else tmp_path / "web.yml"
        if path:
            path.write_bytes(config if isinstance(config, bytes) else config.encode())
        defaults = {"metrics": lambda: METRICS, "live": Live, "problem": lambda: None}
        site = Site(**{**defaults, **sources}, state_dir=tmp_path / "state")
        servers.append(WebServer(address, path, site))
        servers[-1].start()
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def authority(tmp_path):
    """ca.crt in tmp_path, with server.crt and server.key that it signed."""
    authority = Authority(tmp_path, "ca")
    authority.issue("server", "IP:127.0.0.1")
    return authority

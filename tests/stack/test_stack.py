import configparser
import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.tools import EXPORTER, exporter, free_port, require, wait_for

# Stands in for Grafana, which no package registry offers: it serves where it is configured to.
GRAFANA = f"""#!{sys.executable}
import configparser, http.server, sys
assert sys.argv[1] == "server"
settings = configparser.ConfigParser()
settings.read(sys.argv[-1].removeprefix("--config="))
class Healthy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers()
address = settings["server"]["http_addr"], settings["server"].getint("http_port")
http.server.HTTPServer(address, Healthy).serve_forever()
"""


class Stack:
    def __init__(self, folder, grafana, more_flags):
        home = folder / "grafana"
        for part in ("bin", "conf"):
            (home / part).mkdir(parents=True)
        (home / "conf/defaults.ini").touch()
        (home / "bin/grafana").write_text(grafana)
        (home / "bin/grafana").chmod(0o755)
        self.state, self._log = folder / "odd [state]", folder / "output"
        self.ports = ports()
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*EXPORTER, "stack", f"--state-dir={self.state}", *flags(self.ports), *more_flags],
                env=os.environ | {"PATH": f"{home}/bin:{os.environ['PATH']}"},
                stdout=log,
                stderr=log,
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_for_services(self, count):
        def announced():
            assert self.process.poll() is None, self.output
            return self.output.count("http://") == count

        wait_for(announced, "the services")
        return psutil.Process(self.process.pid).children()

    def api(self, path):
        url = f"http://127.0.0.1:{self.ports['prometheus']}/api/v1/{path}"
        with urllib.request.urlopen(url, timeout=10) as response:
            return json.load(response)["data"]


def ports():
    return {name: free_port() for name in ("agent", "prometheus", "alertmanager", "grafana")}


def flags(numbers):
    return [f"--{name}.port={port}" for name, port in numbers.items()]


def wait_until_gone(processes):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(gone, processes)), "every child to end")


@pytest.fixture
def start_stack(tmp_path):
    require("prometheus")
    stacks = []

    def start(*more_flags, grafana=GRAFANA):
        stacks.append(Stack(tmp_path, grafana, more_flags))
        return stacks[-1]

    yield start
    for stack in stacks:
        stack.process.terminate()
        stack.process.wait()
        assert "Traceback" not in stack.output


@pytest.fixture
def webhook():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        yield server


def test_one_command_runs_everything_on_loopback_and_stops_it(start_stack, webhook):
    stack = start_stack(f"--alertmanager.webhook=http://127.0.0.1:{webhook.getsockname()[1]}/hook")
    children = stack.wait_for_services(4)
    alert = urllib.request.Request(
        f"http://127.0.0.1:{stack.ports['alertmanager']}/api/v2/alerts",
        b'[{"labels": {"alertname": "Planted"}}]',
        {"Content-Type": "application/json"},
    )
    urllib.request.urlopen(alert, timeout=10).close()
    (up,) = wait_for(lambda: stack.api("query?query=ctest_exporter_info")["result"], "a scrape")
    assert (up["metric"]["job"], up["metric"]["instance"]) == (
        "ctest-exporter",
        socket.gethostname(),
    )
    rules = [rule["name"] for group in stack.api("rules")["groups"] for rule in group["rules"]]
    assert "GpuMemoryOversubscribed" in rules
    (alertmanager,) = wait_for(lambda: stack.api("alertmanagers")["activeAlertmanagers"])
    assert f":{stack.ports['alertmanager']}/" in alertmanager["url"]
    bound = {c.laddr for child in children for c in child.net_connections() if not c.raddr}
    assert bound == {("127.0.0.1", port) for port in stack.ports.values()}

    with webhook.accept()[0] as call:
        assert call.recv(100).startswith(b"POST /hook ")

    folder = stack.state / "stack"
    settings = configparser.ConfigParser()
    settings.read(folder / "grafana.ini")
    password = (folder / "grafana-password").read_text().strip()
    assert settings["security"]["admin_password"] == f"`{password}`"
    assert len(password) >= 20
    for secret in ("grafana.ini", "grafana-password", "alertmanager.yml"):
        assert (folder / secret).stat().st_mode & 0o077 == 0
    provider = yaml.safe_load((folder / "provisioning/dashboards/ctest.yml").read_text())
    home = Path(settings["dashboards"]["default_home_dashboard_path"].strip("`"))
    assert home in Path(provider["providers"][0]["options"]["path"]).iterdir()

    second = exporter("stack", "--state-dir", stack.state, *flags(ports()), check=False)
    assert "another stack is using" in second.stderr

    stack.process.terminate()
    assert stack.process.wait(20) == 0
    wait_until_gone(children)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_outlives_a_broken_grafana_and_leaves_nothing_behind(start_stack, number):
    stack = start_stack(grafana="#!/bin/sh\necho no database; exit 3")
    children = stack.wait_for_services(3)
    wait_for(lambda: "Grafana exited with status 3" in stack.output)
    assert "no database" in stack.output
    stack.process.send_signal(number)
    wait_until_gone(children)


def test_when_one_program_dies_the_rest_stop(start_stack):
    stack = start_stack()
    children = stack.wait_for_services(4)
    next(child for child in children if child.name() == "prometheus").kill()
    assert stack.process.wait(20) == 1
    assert "Prometheus was ended by signal 9" in stack.output
    wait_until_gone(children)


@pytest.mark.parametrize(
    ("flag", "env", "message"),
    [
        ("--prometheus.port={busy}", {}, "choose another --prometheus.port"),
        ("--alertmanager.port={agent}", {}, "choose another --alertmanager.port"),
        ("--alertmanager.webhook=chat", {}, "takes an http://"),
        ("--state-dir=/proc/none", {}, "cannot use /proc/none"),
        ("--agent.port={agent}", {"PATH": "/none"}, "cannot find prometheus and alertmanager"),
        ("--agent.port={agent}", {"CTEST_EXPORTER_WEB_CONFIG_FILE": "x"}, "plain HTTP"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, flag, env, message):
    require("prometheus")
    numbers = ports()
    with socket.create_server(("127.0.0.1", 0)) as busy:
        flag = flag.format(busy=busy.getsockname()[1], **numbers)
        arguments = [f"--state-dir={tmp_path}", *flags(numbers), flag]
        result = exporter("stack", *arguments, env=env, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
    assert not list(tmp_path.iterdir())

"""Each program's configuration and command line. All listen on loopback only."""

import os
import secrets
import shutil
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ctest_dashboards.generate import write_all
from ctest_dashboards.settings import Settings
from ctest_exporter.errors import UserError
from ctest_exporter.stack.supervisor import LOOPBACK, Service

_INTERVAL = "5s"


@dataclass(frozen=True)
class Programs:
    prometheus: str
    alertmanager: str
    grafana_home: Path | None


@dataclass(frozen=True)
class Ports:
    agent: int
    prometheus: int
    alertmanager: int
    grafana: int


def find_programs() -> Programs:
    prometheus = shutil.which("prometheus")
    alertmanager = shutil.which("alertmanager") or shutil.which("prometheus-alertmanager")
    if not prometheus or not alertmanager:
        wanted = {"prometheus": prometheus, "alertmanager": alertmanager}
        missing = " and ".join(name for name, path in wanted.items() if not path)
        raise UserError(
            f"cannot find {missing} on PATH; on Debian or Ubuntu: "
            "apt install --no-install-recommends prometheus prometheus-alertmanager"
        )
    # Packages put a wrapper on PATH that reads the system's configuration, so find the real one.
    on_path = filter(None, map(shutil.which, ["grafana", "grafana-server"]))
    homes = [*(Path(path).resolve().parents[1] for path in on_path), Path("/usr/share/grafana")]
    home = next((home for home in homes if (home / "conf/defaults.ini").exists()), None)
    return Programs(os.path.abspath(prometheus), os.path.abspath(alertmanager), home)


def prepare(
    folder: Path, state_dir: Path, programs: Programs, ports: Ports, webhook: str | None
) -> list[Service]:
    """Writes all configuration into `folder`."""
    write_all(folder / "generated")
    address = f"--web.listen-address={LOOPBACK}:{ports.agent}"
    agent = [sys.executable, "-m", "ctest_exporter", "serve", address, f"--state-dir={state_dir}"]
    services = [
        Service("Agent", agent, ports.agent, "/healthz", folder / "agent.log"),
        _prometheus(folder, programs.prometheus, ports),
        _alertmanager(folder, programs.alertmanager, ports.alertmanager, webhook),
    ]
    if programs.grafana_home:
        services.append(_grafana(folder, programs.grafana_home, ports))
    return services


def _prometheus(folder: Path, program: str, ports: Ports) -> Service:
    agent = {"targets": [f"{LOOPBACK}:{ports.agent}"], "labels": {"instance": socket.gethostname()}}
    alertmanager = {"targets": [f"{LOOPBACK}:{ports.alertmanager}"]}
    configuration = {
        "global": {"scrape_interval": _INTERVAL, "evaluation_interval": _INTERVAL},
        "rule_files": ["generated/rules/*.yml"],
        "alerting": {"alertmanagers": [{"static_configs": [alertmanager]}]},
        "scrape_configs": [{"job_name": Settings().job, "static_configs": [agent]}],
    }
    command = [
        program,
        # Relative, or a bracket in the folder's name would become part of the rules' pattern.
        f"--config.file={_write_yaml(folder / 'prometheus.yml', configuration).name}",
        f"--storage.tsdb.path={folder / 'prometheus'}",
        "--storage.tsdb.retention.time=30d",
        *_listen_flags(ports.prometheus),
    ]
    return Service("Prometheus", command, ports.prometheus, "/-/ready", folder / "prometheus.log")


def _alertmanager(folder: Path, program: str, port: int, webhook: str | None) -> Service:
    configuration = {
        "route": {
            "receiver": "team",
            "group_by": ["alertname", "instance"],
            "group_wait": _INTERVAL,
            "group_interval": "1m",
            "repeat_interval": "12h",
        },
        "receivers": [{"name": "team", "webhook_configs": [{"url": webhook}] if webhook else []}],
    }
    command = [
        program,
        f"--config.file={_write_yaml(folder / 'alertmanager.yml', configuration)}",
        f"--storage.path={folder / 'alertmanager'}",
        "--cluster.listen-address=",
        *_listen_flags(port),
    ]
    return Service("Alertmanager", command, port, "/-/ready", folder / "alertmanager.log")


def _listen_flags(port: int) -> list[str]:
    return [
        f"--web.listen-address={LOOPBACK}:{port}",
        f"--web.external-url=http://{LOOPBACK}:{port}",
    ]


def _grafana(folder: Path, home: Path, ports: Ports) -> Service:
    provisioning, dashboards = folder / "provisioning", folder / "generated/dashboards"
    source = {
        "name": "Prometheus",
        "uid": "ctest-prometheus",
        "type": "prometheus",
        "access": "proxy",
        "url": f"http://{LOOPBACK}:{ports.prometheus}",
        "isDefault": True,
        "jsonData": {"timeInterval": _INTERVAL},
    }
    provider = {"name": "ctest", "folder": "ctest", "options": {"path": str(dashboards)}}
    _write_yaml(provisioning / "datasources/ctest.yml", {"apiVersion": 1, "datasources": [source]})
    _write_yaml(provisioning / "dashboards/ctest.yml", {"apiVersion": 1, "providers": [provider]})
    password = folder / "grafana-password"
    if not password.exists():
        _write_private(password, secrets.token_urlsafe(18) + "\n")
    settings = _write_private(
        folder / "grafana.ini",
        f"[server]\nhttp_addr = {LOOPBACK}\nhttp_port = {ports.grafana}\n"
        f"[paths]\ndata = `{folder}/grafana`\nplugins = `{folder}/grafana/plugins`\n"
        f"provisioning = `{provisioning}`\n"
        "[log]\nmode = console\n"
        f"[security]\nadmin_password = `{password.read_text().strip()}`\n"
        "[analytics]\nreporting_enabled = false\ncheck_for_updates = false\n"
        f"[dashboards]\ndefault_home_dashboard_path = `{dashboards}/ctest-fleet.json`\n",
    )
    program = [f"{home}/bin/grafana", "server"]
    if not os.path.exists(program[0]):  # before Grafana 9.4
        program = [f"{home}/bin/grafana-server"]
    return Service(
        "Grafana",
        [*program, f"--homepath={home}", f"--config={settings}"],
        ports.grafana,
        "/api/health",
        folder / "grafana.log",
        optional=True,
        note=f"user admin, password in {password}",
    )


def _write_yaml(path: Path, content: dict[str, Any]) -> Path:
    return _write_private(path, yaml.safe_dump(content, sort_keys=False))


def _write_private(path: Path, text: str) -> Path:
    """The state folder is open to all, and a webhook's address is often a secret."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
    return path

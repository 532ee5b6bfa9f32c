"""What can be checked of the container and Prometheus files without an engine or a cluster."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from dockerfile_parse import DockerfileParser

from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.web.address import listen_on
from tests.deploy import unit
from tests.support.tools import REPOSITORY, require

DEPLOY = REPOSITORY / "deploy"


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def load(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))[-1]


def compose_command(*files):
    installed = shutil.which(REPOSITORY / ".tools/compose/bin/docker-compose")
    program = [installed] if installed else [require("docker"), "compose"]
    return [*program, *(f"--file={DEPLOY}/docker/{file}" for file in files), "config"]


@pytest.fixture(scope="module")
def services():
    command = [*compose_command("compose.yaml", "compose.gpu.yaml"), "--format=json"]
    return json.loads(run(*command, env=os.environ | {"GRAFANA_ADMIN_PASSWORD": "x"}))["services"]


@pytest.mark.parametrize("name", ["prometheus.yml", "remote-write.yml"])
def test_prometheus_accepts_its_configuration(name):
    report = run(require("promtool"), "check", "config", DEPLOY / "prometheus" / name)
    assert all(path.name in report for path in DEPLOY.glob("generated/rules/*.yml"))
    assert load(f"prometheus/{name}")["scrape_configs"][0]["job_name"] == Settings().job


def test_prometheus_accepts_the_cluster_configuration(tmp_path):
    configuration = load("prometheus/kubernetes.yml")
    (job,) = configuration["scrape_configs"]
    del job["kubernetes_sd_configs"]  # Debian builds promtool without it
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(configuration))
    run(require("promtool"), "check", "config", tmp_path / "prometheus.yml")
    assert job["job_name"] == Settings().job


def test_alertmanager_accepts_its_configuration():
    run(require("amtool"), "check-config", DEPLOY / "alertmanager/alertmanager.yml")


def test_compose_refuses_to_start_without_a_password():
    environment = os.environ | {"GRAFANA_ADMIN_PASSWORD": ""}
    result = subprocess.run(compose_command("compose.yaml"), env=environment, capture_output=True)
    assert result.returncode != 0
    assert b"choose a password" in result.stderr


def test_compose_gives_the_agent_what_the_unit_does(services):
    agent = services["agent"]
    assert (set(agent["cap_add"]), agent["cap_drop"]) == (unit.capabilities(), ["ALL"])
    assert agent["pid"] == agent["network_mode"] == agent["cgroup"] == "host"
    assert Path(agent["build"]["context"], agent["build"]["dockerfile"]).is_file()


def on_host(service, path):
    """The file in the repository that a container finds at `path`."""
    path = Path(os.path.normpath(path))
    (mount,) = [mount for mount in service["volumes"] if path.is_relative_to(mount["target"])]
    return Path(mount["source"], path.relative_to(mount["target"]))


def test_compose_services_find_their_files_and_each_other(services):
    prometheus, alertmanager, grafana = map(services.get, ["prometheus", "alertmanager", "grafana"])
    flags, alert_flags = (
        dict(flag.split("=") for flag in service["command"])
        for service in (prometheus, alertmanager)
    )
    assert on_host(alertmanager, alert_flags["--config.file"]).is_file()
    configuration = load(on_host(prometheus, flags["--config.file"]))
    for rules in configuration["rule_files"]:
        assert on_host(prometheus, Path(flags["--config.file"]).parent / rules).is_file()
    (alerts_to,) = configuration["alerting"]["alertmanagers"][0]["static_configs"]
    assert alerts_to["targets"] == [alert_flags["--web.listen-address"]]

    (source,) = load(on_host(grafana, "/etc/grafana/provisioning/datasources/ctest.yml"))[
        "datasources"
    ]
    assert source["url"] == f"http://{flags['--web.listen-address']}"
    (boards,) = load(on_host(grafana, "/etc/grafana/provisioning/dashboards/ctest.yml"))[
        "providers"
    ]
    home = on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert home in on_host(grafana, boards["options"]["path"]).iterdir()


def test_the_dockerfile_copies_all_that_the_package_needs(tmp_path):
    with (DEPLOY / "docker/Dockerfile").open("rb") as file:
        steps = DockerfileParser(fileobj=file).structure
    admitted = (DEPLOY / "docker/Dockerfile.dockerignore").read_text().split()
    for step in steps:
        if step["instruction"] == "COPY" and "--from" not in step["value"]:
            *sources, target = step["value"].split()
            assert {f"!{source}" for source in sources} <= set(admitted)
            run("cp", "-r", *sources, tmp_path / target, cwd=REPOSITORY)
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", cwd=tmp_path)
    listing = run(sys.executable, "-m", "zipfile", "--list", *tmp_path.glob("dist/*.whl"))
    assert "ctest_exporter/commands/main.py" in listing
    assert "ctest_dashboards/generate.py" in listing


def test_the_daemonset_fits_the_kubernetes_schema():
    validator = Path(sys.executable).with_name("kubernetes-validate")
    report = run(validator, "--strict", DEPLOY / "kubernetes/daemonset.yaml")
    assert report.count("INFO") == 2, report


def test_the_pod_monitor_finds_an_address_that_the_agent_accepts():
    pod = load("kubernetes/daemonset.yaml")["spec"]["template"]
    monitor = load("kubernetes/pod-monitor.yaml")["spec"]
    (container,), (endpoint,) = pod["spec"]["containers"], monitor["podMetricsEndpoints"]
    (port,) = container["ports"]
    assert monitor["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert endpoint["port"] == port["name"]
    assert {"targetLabel": "job", "replacement": Settings().job} in endpoint["relabelings"]
    address = container["env"][-1]["value"].replace(f":{port['containerPort']}", ":0")
    with listen_on(address.replace("$(NODE_IP)", "127.0.0.1")) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_the_operator_gets_the_generated_rules():
    objects = yaml.safe_load_all(run(DEPLOY / "kubernetes/prometheus-rules"))
    assert {rules["metadata"]["name"]: rules["spec"] for rules in objects} == {
        f"ctest-{path.stem}": load(path) for path in DEPLOY.glob("generated/rules/*.yml")
    }

"""Firing and quiet cases for every alert, under `promtool test rules`."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from ctest_dashboards.generate import write_all
from ctest_dashboards.rules import alerts
from ctest_dashboards.settings import Settings
from tests.support.tools import REPOSITORY, require

CASES = Path(__file__).parent / "promtool"
NAMES = [rule["alert"] for rule in alerts.groups(Settings())[0]["rules"]]


def promtool(*arguments):
    result = subprocess.run([require("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("cases", sorted(CASES.glob("*.yml")), ids=lambda path: path.stem)
def test_promtool_cases(cases):
    promtool("test", "rules", cases)


@pytest.mark.parametrize("selector", ["", 'site="a\\"b",os!~"arm|%s"'])
def test_rules_are_valid_with_any_selector(tmp_path, selector):
    write_all(tmp_path, Settings(selector=selector))
    promtool("check", "rules", "--lint-fatal", *tmp_path.glob("rules/*.yml"))


def test_each_alert_has_a_firing_and_a_quiet_case():
    seen = {
        (check["alertname"], bool(check.get("exp_alerts")))
        for path in CASES.glob("*.yml")
        for case in yaml.safe_load(path.read_text())["tests"]
        for check in case.get("alert_rule_test", [])
    }
    assert seen == {(name, fires) for name in NAMES for fires in (True, False)}


def test_each_alert_has_a_runbook_section():
    runbook = (REPOSITORY / "docs/alerts.md").read_text()
    assert re.findall(r"^### (\w+)$", runbook, re.MULTILINE) == NAMES


def test_oversubscription_is_not_delayed():
    [group] = alerts.groups(Settings())
    [rule] = [rule for rule in group["rules"] if rule["alert"] == "GpuMemoryOversubscribed"]
    assert "interval" not in group
    assert "for" not in rule

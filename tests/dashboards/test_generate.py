import json
import re

import pytest
import yaml

from ctest_dashboards.generate import dashboards
from ctest_dashboards.rules import alerts, recording
from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.metrics import catalog
from tests.support.dashboards import panels
from tests.support.tools import REPOSITORY, exporter

SELECTOR = 'site="lab"'
SETTINGS = Settings(selector=SELECTOR)
BOARDS = dashboards(SETTINGS)
RULES = [r for g in recording.groups(SETTINGS) + alerts.groups(SETTINGS) for r in g["rules"]]
QUERIES = [
    *(rule["expr"] for rule in RULES),
    *(t["expr"] for board in BOARDS.values() for panel in panels(board) for t in panel["targets"]),
    *(variable["query"] for board in BOARDS.values() for variable in board["templating"]["list"]),
]
SERIES = [
    found
    for query in QUERIES
    for found in re.findall(r"([\w:]*ctest_[\w:]+)(\{(?:\$\{.*?\}|[^}])*\})?", query)
]


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.glob("*/*")}


def alert(folder, name):
    [group] = yaml.safe_load((folder / "rules/alerts.yml").read_text())["groups"]
    return next(rule for rule in group["rules"] if rule["alert"] == name)


def test_committed_files_are_current(tmp_path):
    exporter("generate", "--out", tmp_path)
    assert files(tmp_path) == files(REPOSITORY / "deploy/generated"), "run `make generate`"


def test_queries_read_only_metrics_and_labels_that_exist():
    labels = {metric.name: {*metric.labels, "instance", "site"} for metric in catalog.ALL}
    recorded = {rule["record"] for rule in RULES if "record" in rule}
    assert len(SERIES) > 200
    for name, matchers in SERIES:
        if name not in recorded:
            assert set(re.findall(r"[{ ](\w+)[=!]", matchers)) <= labels[name], name


def test_selector_applies_to_every_metric_of_the_agent():
    assert {
        name for name, matchers in SERIES if ":" not in name and SELECTOR not in matchers
    } == set()


@pytest.mark.parametrize("board", BOARDS.values(), ids=list(BOARDS))
def test_panels_are_described_and_use_the_chosen_data_source(board):
    for panel in panels(board):
        assert panel["description"], panel["title"]
        assert panel["datasource"]["uid"] == "${datasource}"


@pytest.mark.parametrize("board", BOARDS.values(), ids=list(BOARDS))
def test_links_lead_to_our_dashboards_with_time_and_variables(board):
    names = {variable["name"] for variable in board["templating"]["list"]}
    assert names == {"datasource", "host", "gpu", "project", "test"}
    assert {link["url"] for link in board["links"]} == {
        f"/d/{uid}" for uid in BOARDS if uid != board["uid"]
    }
    assert all(link["includeVars"] and link["keepTime"] for link in board["links"])
    links = re.findall(r'"/d/([\w-]+)\?(.*?)"', json.dumps(board["panels"]))
    assert links
    for uid, query in links:
        assert uid in BOARDS
        assert "${__url_time_range}" in query
        carried = re.findall(r"var-(\w+)=\$\{[\w.]+:percentencode\}|\$\{(\w+):queryparam\}", query)
        assert {"".join(name) for name in carried} == names


def test_a_flag_wins_over_the_file(tmp_path):
    settings = tmp_path / "settings.yml"
    settings.write_bytes(
        b"\xef\xbb\xbfnearly_full: 80%\r\nnearly-full-for: 1h\r\nselector: '{site=\"lab\"}'\r\n"
    )
    exporter("generate", "--out", tmp_path, "--settings", settings, "--nearly-full-for", "90s")
    rule = alert(tmp_path, "GpuMemoryNearlyFull")
    assert rule["expr"].endswith('_bytes{site="lab"} > 0.8')
    assert rule["for"] == "90s"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("nearly-ful: 0.9", "did you mean nearly-full?"),
        ("nearly-full: 95", "nearly-full: '95' is not a ratio"),
        ("selector: site=lab", "not a list of label matchers"),
        ('selector: {site="lab"}', "quote it"),
        ("leaked-ram: lots", "not a size"),
        ("- top", "must hold lines"),
        ("top: [", "is not YAML"),
    ],
)
def test_a_bad_setting_gets_one_line_and_writes_nothing(tmp_path, content, message):
    (tmp_path / "settings.yml").write_text(content)
    flags = ["--out", tmp_path / "out", "--settings", tmp_path / "settings.yml"]
    result = exporter("generate", *flags, check=False)
    [line] = result.stderr.splitlines()
    assert message in line
    assert result.returncode
    assert not (tmp_path / "out").exists()

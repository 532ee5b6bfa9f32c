"""What the dashboards share: their variables, the links between them and their grid."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from grafanalib import core as g
from grafanalib._gen import DashboardEncoder

from ctest_dashboards.boards.panels import DATA_SOURCE, Json, Panel
from ctest_dashboards.promql import Selector
from ctest_dashboards.settings import Settings
from ctest_exporter.outputs.metrics import catalog as m

Board = Literal["fleet", "hotspots", "memory", "test", "health"]
TITLES: dict[Board, str] = {
    "fleet": "Fleet",
    "hotspots": "Contention hotspots",
    "memory": "Memory peaks",
    "test": "One test",
    "health": "Device and agent health",
}
VARIABLES = {"host": "Host", "gpu": "GPU", "project": "Project", "test": "Test"}

# Raw strings, because how Grafana escapes quotes and backslashes differs between its versions.
HOST = "instance=`${host:raw}`"
GPU = "gpu=`${gpu:raw}`"
PROJECT = "project=`${project:raw}`"
TEST = "test=`${test:raw}`"
HOSTS = 'instance=~"$host"'

# A heading, or a height and the panels of that row with their widths out of 24.
Row = str | tuple[int, Sequence[tuple[int, Panel]]]


def variable(name: str, series: str, label: str, *, several: bool = False) -> g.Template:
    return g.Template(
        name=name,
        label=VARIABLES[name],
        query=f"label_values({series}, {label})",
        dataSource=DATA_SOURCE,
        refresh=g.REFRESH_ON_TIME_RANGE_CHANGE,
        sort=g.SORT_NUMERIC_ASC if name == "gpu" else g.SORT_ALPHA_ASC,
        multi=several,
        includeAll=several,
        allValue=".*" if several else None,
    )


def host_variable(settings: Settings, *, several: bool = False) -> g.Template:
    return variable("host", Selector(settings)(m.EXPORTER_INFO), "instance", several=several)


def gpu_variable(settings: Settings) -> g.Template:
    return variable("gpu", Selector(settings, HOST)(m.GPU_UP), "gpu")


def link(board: Board, source: str = "", labels: Mapping[str, str] = {}) -> Json:
    """Carries over the time and every variable. `labels` sets some from what was clicked."""
    parameters = [
        f"var-{name}=${{{source}.{labels[name]}:percentencode}}"
        if name in labels
        else f"${{{name}:queryparam}}"
        for name in ["datasource", *VARIABLES]
    ]
    url = f"/d/ctest-{board}?" + "&".join(["${__url_time_range}", *parameters])
    return {"title": TITLES[board], "url": url}


def row_link(board: Board, **labels: str) -> Json:
    return link(board, "__data.fields", labels)


def series_link(board: Board, **labels: str) -> Json:
    return link(board, "__field.labels", labels)


def _placed(rows: Sequence[Row]) -> list[Panel]:
    panels, y = [], 0
    for row in rows:
        height, cells = (1, [(24, g.RowPanel(title=row))]) if isinstance(row, str) else row
        x = 0
        for width, panel in cells:
            panel.gridPos = g.GridPos(x=x, y=y, w=width, h=height)
            panels.append(panel)
            x += width
        y += height
    return panels


def dashboard(
    board: Board, question: str, span: str, variables: Sequence[g.Template], *rows: Row
) -> Json:
    used = {template.name for template in variables}
    # A variable that this dashboard has no use for is kept, hidden, for the next one.
    passed_on = [
        g.Template(name=name, type="textbox", query="", hide=g.HIDE_VARIABLE)
        for name in VARIABLES
        if name not in used
    ]
    source = g.Template(
        name="datasource", label="Data source", type="datasource", query="prometheus"
    )
    built = g.Dashboard(
        title=f"ctest / {TITLES[board]}",
        uid=f"ctest-{board}",
        description=question,
        tags=["ctest-exporter"],
        schemaVersion=39,
        time=g.Time(f"now-{span}", "now"),
        timezone="browser",
        refresh="1m",
        graphTooltip=g.GRAPH_TOOLTIP_MODE_SHARED_CROSSHAIR,
        templating=g.Templating([source, *variables, *passed_on]),
        panels=_placed(rows),
    ).auto_panel_ids()
    result: Json = _without_nulls(json.loads(json.dumps(built, cls=DashboardEncoder)))
    carried = {"type": "link", "includeVars": True, "keepTime": True, "icon": "dashboard"}
    result["links"] = [
        {"title": title, "url": f"/d/ctest-{other}", **carried}
        for other, title in TITLES.items()
        if other != board
    ]
    return result


def _without_nulls(node: Any) -> Any:
    """grafanalib writes every unset option. A threshold's base step needs its null value."""
    if isinstance(node, list):
        return [_without_nulls(item) for item in node]
    if isinstance(node, dict):
        return {k: _without_nulls(v) for k, v in node.items() if v is not None or k == "value"}
    return node

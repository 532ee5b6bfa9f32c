"""The few kinds of panel that the dashboards use, with grafanalib's old defaults corrected."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from grafanalib import core as g

Json = dict[str, Any]
Panel = Any

DATA_SOURCE = {"type": "prometheus", "uid": "${datasource}"}


class Series(NamedTuple):
    """A query over time. `style` holds field properties for its series alone."""

    expression: str
    legend: str
    style: Mapping[str, Any] = {}


class Column(NamedTuple):
    """A table's column: the value of a query, or with `Label`, one of its labels."""

    title: str
    expression: str
    unit: str = "none"
    style: Mapping[str, Any] = {}


class Label(NamedTuple):
    title: str
    name: str
    style: Mapping[str, Any] = {}


def color(name: str) -> Json:
    return {"color": {"mode": "fixed", "fixedColor": name}}


def steps(base: str, *above: tuple[float, str]) -> Json:
    levels = [{"value": value, "color": name} for value, name in [(None, base), *above]]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": levels}}


def named_values(names: Mapping[Any, tuple[str, str]]) -> Json:
    """Gives each value a text and a colour."""
    options = {
        str(value): {"text": text, "color": shade, "index": index}
        for index, (value, (text, shade)) in enumerate(names.items())
    }
    return {"mappings": [{"type": "value", "options": options}]}


def named_ranges(*bands: tuple[float, float, str, str]) -> Json:
    """Gives each band of values a text and a colour. The first that fits wins."""
    return {
        "mappings": [
            {
                "type": "range",
                "options": {"from": low, "to": high, "result": {"text": text, "color": shade}},
            }
            for low, high, text, shade in bands
        ]
    }


def bar_cell(shade: str) -> Json:
    cell = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
    return {**color(shade), "min": 0, "fieldMinMax": True, "custom.cellOptions": cell}


def width(pixels: int) -> Json:
    return {"custom.width": pixels}


COLORED_TEXT = {"custom.cellOptions": {"type": "color-text"}}


def override(matcher: str, argument: str, style: Mapping[str, Any]) -> Json:
    properties = [{"id": key, "value": value} for key, value in style.items()]
    return {"matcher": {"id": matcher, "options": argument}, "properties": properties}


def _ref(index: int) -> str:
    return chr(ord("A") + index)


def _target(index: int, expression: str, legend: str = "__auto", **options: Any) -> Any:
    return g.Target(
        expr=expression, legendFormat=legend, refId=_ref(index), intervalFactor=1, **options
    )


def _over_time(
    kind: Any,
    title: str,
    description: str,
    series: Sequence[Series],
    extra: Json,
    by_name: Mapping[str, Mapping[str, Any]],
    **options: Any,
) -> Panel:
    extra["fieldConfig"]["overrides"] = [
        # The text for an empty panel would also fill a tooltip wherever one series has a gap.
        override("byType", "number", {"noValue": None}),
        *(override("byFrameRefID", _ref(i), s.style) for i, s in enumerate(series) if s.style),
        *(override("byName", name, style) for name, style in by_name.items()),
    ]
    return kind(
        title=title,
        description=description,
        dataSource=DATA_SOURCE,
        targets=[_target(i, s.expression, s.legend) for i, s in enumerate(series)],
        extraJson=extra,
        **options,
    )


def chart(
    title: str,
    description: str,
    unit: str,
    *series: Series,
    custom: Mapping[str, Any] = {},
    by_name: Mapping[str, Mapping[str, Any]] = {},
    legend_at_right: bool = False,
    empty: str = "No data",
    points: int = 600,
    **defaults: Any,
) -> Panel:
    defaults = {"min": 0, "noValue": empty, **defaults, "custom": {"showPoints": "never", **custom}}
    return _over_time(
        g.TimeSeries,
        title,
        description,
        series,
        {"fieldConfig": {"defaults": defaults}},
        by_name,
        unit=unit,
        maxDataPoints=points,
        tooltipMode="multi",
        legendPlacement="right" if legend_at_right else "bottom",
    )


def bars(title: str, description: str, *series: Series, **options: Any) -> Panel:
    """Stacked counts, each over the step that ends at its time."""
    custom = {
        "drawStyle": "bars",
        "barAlignment": -1,
        "fillOpacity": 90,
        "lineWidth": 0,
        "stacking": {"mode": "normal"},
    }
    return chart(
        title, description, "none", *series, custom=custom, points=90, decimals=0, **options
    )


def timeline(
    title: str,
    description: str,
    states: Json,
    *series: Series,
    links: Sequence[Json] = (),
    shortest_step: str | None = None,
    empty: str = "No data",
) -> Panel:
    defaults = {**states, "noValue": empty, "links": list(links), "custom": {"fillOpacity": 90}}
    return _over_time(
        g.StateTimeline,
        title,
        description,
        series,
        {"fieldConfig": {"defaults": defaults}},
        {},
        colorMode="fixed",
        showValue="never",
        rowHeight=0.8,
        maxDataPoints=400,
        interval=shortest_step,
    )


def stat(
    title: str,
    description: str,
    expression: str,
    unit: str = "none",
    *,
    colors: Json | None = None,
    empty: str = "0",
    text: str = "",
) -> Panel:
    """One figure, or with `text`, a template of its labels."""
    return g.Stat(
        title=title,
        description=description,
        dataSource=DATA_SOURCE,
        targets=[_target(0, expression, text or title, instant=True)],
        format=unit,
        noValue=empty,
        reduceCalc="lastNotNull",
        graphMode="none",
        textMode="name" if text else "value",
        extraJson={"fieldConfig": {"defaults": colors or steps("text")}},
    )


def table(
    title: str,
    description: str,
    labels: Sequence[Label],
    *columns: Column,
    empty: str,
    ranked: bool = True,
) -> Panel:
    """A row for each set of labels, sorted by the first column if ranked.

    A column without a title only supplies rows.
    """
    values = [f"Value #{_ref(i)}" if len(columns) > 1 else "Value" for i in range(len(columns))]
    styles: dict[str, Json] = {
        label.name: {"displayName": label.title, **label.style} for label in labels
    }
    for name, column in zip(values, columns, strict=True):
        if column.title:
            styles[name] = {"displayName": column.title, "unit": column.unit, **column.style}
    order = {"field": values[0], "desc": True} if ranked else {"field": labels[0].name}
    return g.Table(
        title=title,
        description=description,
        dataSource=DATA_SOURCE,
        targets=[
            _target(i, column.expression, format="table", instant=True)
            for i, column in enumerate(columns)
        ],
        transformations=[
            {"id": "merge", "options": {}},
            {"id": "sortBy", "options": {"sort": [order]}},
            {"id": "filterFieldsByName", "options": {"include": {"names": list(styles)}}},
            {"id": "organize", "options": {"indexByName": {n: i for i, n in enumerate(styles)}}},
        ],
        overrides=[
            override("byName", name, {"noValue": "-", **style}) for name, style in styles.items()
        ],
        extraJson={"fieldConfig": {"defaults": {"noValue": empty, **steps("text")}}},
    )

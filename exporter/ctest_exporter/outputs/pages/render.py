"""Fills in the templates. Every value is escaped, and the pages can load and run nothing."""

import base64
import hashlib
import socket
import time
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from ctest_exporter.model.run import FAILURES, Run
from ctest_exporter.outputs.health import EXPLANATIONS
from ctest_exporter.outputs.pages import chart, columns, wording
from ctest_exporter.outputs.reports.terminal import counted
from ctest_exporter.outputs.reports.why import TITLES
from ctest_exporter.text import format_bytes, format_seconds, printable

# The address of a run's page, or None if it has none.
Link = Callable[[Run], str | None]


def render(template: str, link: Link, **values: Any) -> str:
    page = _environment().get_template(template)
    return page.render(link=link, host=socket.gethostname(), now=time.time(), **values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    style = (files(__package__) / "templates/style.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    environment.globals.update(
        style=style,
        style_digest=digest,
        wording=wording,
        SOURCES=EXPLANATIONS,
        CAUSES=TITLES,
        FAILURES=FAILURES,
        HEIGHT=chart.HEIGHT,
        COLUMNS=columns.COLUMNS,
    )
    environment.filters.update(
        bytes=format_bytes,
        seconds=format_seconds,
        moment=lambda at: time.strftime("%-d %b %Y, %H:%M:%S %Z", time.localtime(at)),
        clock=_clock,
        share=lambda part, whole: round(min(part / whole, 1) * 100, 2) if whole else 0,
        counted=counted,
    )
    return environment


def _visible(value: Any) -> Any:
    """Control characters in a name could hide it, or reverse the text beside it."""
    return printable(value) if type(value) is str and not value.isprintable() else value


def _clock(at: float) -> str:
    local = time.localtime(at)
    return time.strftime("%H:%M:%S" if local[:3] == time.localtime()[:3] else "%-d %b %H:%M", local)

"""`generate`: write the Grafana dashboards and Prometheus rules."""

import dataclasses
import difflib
import re
from pathlib import Path
from typing import Any

import click
import yaml

from ctest_dashboards.generate import write_all
from ctest_dashboards.promql import duration
from ctest_dashboards.settings import Kind, Settings
from ctest_exporter.commands.options import DURATION, SIZE
from ctest_exporter.errors import UserError
from ctest_exporter.text import format_bytes, printable


class Matchers(click.ParamType[str]):
    name = "matchers"
    _ONE = r"""\s*[a-zA-Z_]\w*\s*(=|!=|=~|!~)\s*("([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*')\s*"""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text = str(value).strip().removeprefix("{").removesuffix("}").strip().removesuffix(",")
        if text and not re.fullmatch(f"{self._ONE}(,{self._ONE})*", text, re.ASCII):
            self.fail(f'{value!r} is not a list of label matchers, such as site="lab",os!="arm"')
        return text


class Ratio(click.ParamType[float]):
    name = "ratio"

    def __init__(self, highest: float) -> None:
        self._highest = highest

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(%?)", str(value).strip())
        ratio = float(found[1]) / (100 if found[2] else 1) if found else 0
        if not 0 < ratio <= self._highest:
            self.fail(f"{value!r} is not a ratio above 0 and up to {self._highest}: try 0.9 or 90%")
        return ratio


TYPES: dict[Kind, click.ParamType[Any]] = {
    "matchers": Matchers(),
    "text": click.STRING,
    "share": Ratio(1),
    "growth": Ratio(10),
    "size": SIZE,
    "duration": DURATION,
    "count": click.IntRange(1, 100),
}
FIELDS = {field.name: field for field in dataclasses.fields(Settings)}


def _flag(field: dataclasses.Field[Any]) -> click.Option:
    kind, default = field.metadata["kind"], field.default
    assert isinstance(default, str | int | float)
    if not isinstance(default, str) and kind in ("size", "duration"):
        default = format_bytes(default) if kind == "size" else duration(default)
    return click.Option(
        [f"--{field.name.replace('_', '-')}"],
        type=TYPES[kind],
        help=field.metadata["help"] + (f"  [default: {default}]" if default else ""),
    )


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        # BaseLoader leaves every value as text, to be read exactly as its flag would be.
        entries = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not YAML: {printable(' '.join(str(error).split()))}") from error
    if not isinstance(entries, dict):
        raise UserError(f"{path} must hold lines such as `nearly-full: 90%`")
    values = {}
    for key, text in entries.items():
        name = key.replace("-", "_")
        if name not in FIELDS:
            close = difflib.get_close_matches(name, FIELDS, n=1)
            hint = f"did you mean {close[0].replace('_', '-')}?" if close else "see --help"
            raise UserError(f"{path}: there is no setting {key!r}; {hint}")
        if not isinstance(text, str):
            raise UserError(f"{path}: {key} takes one value; quote it if it has braces")
        try:
            values[name] = TYPES[FIELDS[name].metadata["kind"]](text)
        except click.BadParameter as error:
            raise UserError(f"{path}: {key}: {error.message}") from error
    return values


@click.command()
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where dashboards/*.json and rules/*.yml go.",
)
@click.option(
    "--settings",
    "settings_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A YAML file whose keys are the flags below. A flag wins over the file.",
)
def command(out: Path, settings_file: Path | None, **flags: Any) -> None:
    """Write Grafana dashboards and Prometheus rules."""
    values = _read_settings(settings_file) if settings_file else {}
    values |= {name: value for name, value in flags.items() if value is not None}
    try:
        written = write_all(out, Settings(**values))
    except OSError as error:
        raise UserError(f"cannot write {error.filename or out}: {error.strerror}") from error
    for path in written:
        click.echo(path)


command.params.extend(map(_flag, FIELDS.values()))

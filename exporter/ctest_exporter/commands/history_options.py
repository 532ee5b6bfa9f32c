"""Option types and output for the verbs that read history."""

import os
import re
import sys
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import click
import msgspec

from ctest_exporter.commands.options import DURATION
from ctest_exporter.errors import UserError
from ctest_exporter.model.names import as_text


class Name(click.ParamType[str]):
    """A test's or project's name, spelt as history spells it."""

    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return as_text(os.fsencode(value))


class Moment(click.ParamType[float]):
    """Unix seconds, from a duration ago or a date. A bare date may stand for that day's end."""

    name = "time"

    def __init__(self, end_of_day: bool = False) -> None:
        self._end_of_day = end_of_day

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip()
        try:
            if re.fullmatch(r"\d{9,}(\.\d*)?", text):
                return float(text)
            if text[-1:].isalpha() and "-" not in text:
                return time.time() - DURATION.convert(text, param, ctx)
            moment = datetime.fromisoformat(re.sub("[Zz]$", "+00:00", text))
            if self._end_of_day and len(text) <= len("2026-01-31"):
                moment += timedelta(days=1)
            return moment.timestamp()
        except (ValueError, OverflowError, click.BadParameter):
            self.fail(
                f"{value!r} is not a time, such as 2h (ago), 2026-01-31, '2026-01-31 14:00'"
                " or Unix seconds"
            )


NAME = Name()
project_option = click.option("--project", type=NAME, help="Only this CMake project.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
since_option = click.option(
    "--since", type=Moment(), help="Leave out runs that ended earlier: 2h (ago), or a date."
)


def print_bytes(chunks: Iterable[bytes]) -> None:
    try:
        for chunk in chunks:
            sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would try the same write again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise UserError(f"cannot write the output: {error.strerror}") from error


def print_text(text: str) -> None:
    print_bytes([f"{text}\n".encode(sys.stdout.encoding, "backslashreplace")])


def print_json(value: object) -> None:
    print_bytes([msgspec.json.format(msgspec.json.encode(value)), b"\n"])

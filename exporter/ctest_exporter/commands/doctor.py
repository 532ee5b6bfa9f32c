"""`doctor`: what the agent can and cannot see here."""

import os
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from ctest_exporter.commands.state import state_dir_option
from ctest_exporter.history.store import History, HistoryError
from ctest_exporter.model.health import Health
from ctest_exporter.outputs.health import EXPLANATIONS
from ctest_exporter.sources import procfs
from ctest_exporter.sources.gpu import release
from ctest_exporter.sources.gpu.source import survey
from ctest_exporter.sources.processes.choose import choose_accounting, choose_feed
from ctest_exporter.sources.procfs import Capability, has_capability
from ctest_exporter.sources.sharing import files
from ctest_exporter.text import format_bytes, printable

_HOST_PID_NAMESPACE = b"pid:[4026531836]"  # the kernel fixes this number


@click.command()
@state_dir_option(writes=True)
def command(state_dir: Path) -> None:
    """Say what the agent can and cannot see here, and the remedy."""
    findings = [*_processes(), _access(), _gpus(state_dir), files.probe(), _history(state_dir)]
    click.echo(f"Mode: {'events' if findings[0].up else 'polling'}\n")
    for health in findings:
        explanation = EXPLANATIONS[health.source]
        mark = click.style("ok     ", "green") if health.up else click.style("limited", "yellow")
        detail = f": {printable(health.detail)}" if health.detail else ""
        click.echo(f"{mark}  {explanation.title}{detail}")
        for text in () if health.up else (explanation.missed, f"Remedy: {explanation.remedy}"):
            click.echo(textwrap.indent(textwrap.fill(text, 88), " " * 9))


def _processes() -> Iterator[Health]:
    feed, events = choose_feed("auto")
    accounting, accounts = choose_accounting(feed, events)
    feed.close()
    if accounting:
        accounting.close()
    yield from (events, accounts)


def _access() -> Health:
    if procfs.link("/proc/self/ns/pid") != _HOST_PID_NAMESPACE:
        return Health("process_access", False, "only those in this PID namespace")
    may_read = any(map(has_capability, (Capability.DAC_OVERRIDE, Capability.DAC_READ_SEARCH)))
    if may_read and has_capability(Capability.SYS_PTRACE):
        return Health("process_access", True, "every user's, also in containers")
    return Health("process_access", False, "only this user's")


def _gpus(state_dir: Path) -> Health:
    if release.is_requested(state_dir):
        return Health("gpu", False, "released; `ctest-exporter gpus resume` takes them back")
    found = survey()
    cards = ", ".join(
        f"{card.gpu}: {card.model} with {format_bytes(memory.capacity_bytes)}"
        for card, memory in found.cards
    )
    return Health("gpu", not found.problem, "; ".join(filter(None, [cards, found.problem])))


def _history(state_dir: Path) -> Health:
    try:
        with History.read(state_dir) as history:
            history.runs(limit=1)
    except HistoryError as error:
        return Health("history", False, str(error))
    folder = state_dir.absolute()
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not os.access(existing, os.W_OK):
        return Health("history", False, f"cannot write to {existing}")
    return Health("history", True, str(state_dir))

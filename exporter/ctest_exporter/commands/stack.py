"""`stack`: the agent, Prometheus, Alertmanager and Grafana in one command."""

import dataclasses
import fcntl
import os
import re
import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import click

from ctest_exporter.commands.options import Decorated, setting
from ctest_exporter.commands.state import state_dir_option
from ctest_exporter.errors import UserError
from ctest_exporter.stack.services import Ports, find_programs, prepare
from ctest_exporter.stack.supervisor import LOOPBACK, Supervisor


def _port(name: str, default: int) -> Callable[[Decorated], Decorated]:
    kind, meaning = click.IntRange(1, 65535), f"{name.capitalize()}'s port on {LOOPBACK}."
    return setting(f"--{name}.port", name, type=kind, metavar="PORT", default=default, help=meaning)


# Not 9090, 9093 and 3000: the packages' own services are likely to hold those.
@click.command()
@_port("agent", 21873)
@_port("prometheus", 21874)
@_port("alertmanager", 21875)
@_port("grafana", 21876)
@setting("--alertmanager.webhook", "webhook", metavar="URL", help="Where alerts are posted.")
@state_dir_option(writes=True)
def command(state_dir: Path, webhook: str | None, **port_numbers: int) -> None:
    """Run the agent with Prometheus, Alertmanager and Grafana.

    All listen on loopback, and Ctrl-C stops them. Grafana is left out unless it is installed. The
    agent takes its other settings from the CTEST_EXPORTER_ variables of `serve`.
    """
    if webhook and not re.fullmatch(r"https?://[^\s/]+\S*", webhook):
        raise UserError("--alertmanager.webhook takes an http:// or https:// address")
    for variable in ("CTEST_EXPORTER_WEB_CONFIG_FILE", "CTEST_EXPORTER_WEB_LISTEN_ADDRESS"):
        if os.environ.get(variable):
            raise UserError(f"stack serves plain HTTP on loopback; unset {variable}, or use serve")
    programs, ports = find_programs(), Ports(**port_numbers)
    needed = dataclasses.asdict(ports)
    if not programs.grafana_home:
        del needed["grafana"]
    _check_free(needed)

    folder = state_dir.absolute() / "stack"
    supervisor = Supervisor()
    with ExitStack() as until_stopped:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = until_stopped.enter_context((folder / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            services = prepare(folder, folder.parent, programs, ports, webhook)
            until_stopped.enter_context(supervisor.running(services))
        except BlockingIOError:
            raise UserError(f"another stack is using {state_dir}; see --state-dir") from None
        except OSError as error:
            raise UserError(f"cannot use {error.filename or folder}: {error.strerror}") from None
        click.echo(f"Logs and data are in {folder}. Ctrl-C stops everything.")
        if not programs.grafana_home:
            click.echo("Grafana is not installed. The agent's own page needs none.")
        for line in supervisor.news():
            click.echo(line)


def _check_free(ports: dict[str, int]) -> None:
    """Holds all at once, so that one port given twice is found too."""
    with ExitStack() as held:
        for name, port in ports.items():
            try:
                held.enter_context(socket.create_server((LOOPBACK, port)))
            except OSError as error:
                problem = os.strerror(error.errno or 0)
                raise UserError(
                    f"cannot listen on {LOOPBACK}:{port}: {problem}; choose another --{name}.port"
                ) from None

"""`gpus release` and `gpus resume`."""

from pathlib import Path

import click

from ctest_exporter.commands.state import state_dir_option
from ctest_exporter.errors import UserError
from ctest_exporter.sources.gpu import release

RELEASE_SECONDS = 10


@click.group("gpus", no_args_is_help=False)
def command() -> None:
    """Have the agent let go of the cards, or take them back."""


@command.command("release")
@state_dir_option(writes=False)
def release_cards(state_dir: Path) -> None:
    """Close the agent's NVML handles, for a GPU reset or a driver upgrade.

    Returns once none is open. CPU and RAM metrics go on. It lasts until `gpus resume`, also across
    a restart of the agent.
    """
    try:
        released = release.request(state_dir, RELEASE_SECONDS)
    except FileNotFoundError:
        raise UserError(f"no agent has used {state_dir}; give its folder in --state-dir") from None
    except OSError as error:
        raise _refused(state_dir, error) from None
    if not released:
        raise UserError(
            f"the cards are still held after {RELEASE_SECONDS} s: the agent is suspended, or its "
            "sampler is stuck in the driver; the request stays in force"
        )
    click.echo("The agent holds no card. `ctest-exporter gpus resume` gives them back.")


@command.command("resume")
@state_dir_option(writes=False)
def resume_cards(state_dir: Path) -> None:
    """Let the agent watch the cards again."""
    try:
        withdrawn = release.withdraw(state_dir)
    except OSError as error:
        raise _refused(state_dir, error) from None
    click.echo(
        "The agent will take the cards back within a few seconds."
        if withdrawn
        else f"The cards were not released in {state_dir}."
    )


def _refused(state_dir: Path, error: OSError) -> UserError:
    return UserError(f"cannot use {state_dir}: {error.strerror}; run as root or the agent's user")

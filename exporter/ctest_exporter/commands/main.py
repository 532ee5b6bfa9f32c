"""The `ctest-exporter` entry point."""

import importlib
import sys

import click

from ctest_exporter.errors import UserError

# Each verb's module is imported on use, so that the daemon never loads the others' libraries.
VERB_MODULES = {
    "serve": "serve",
    "doctor": "doctor",
    "runs": "runs",
    "why": "why",
    "flaky": "flaky",
    "profile": "profile",
    "import": "import_peaks",
    "plan": "plan",
    "generate": "generate",
    "stack": "stack",
    "gpus": "gpus",
}


class LazyVerbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERB_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in VERB_MODULES:
            return None
        module = importlib.import_module(f"{__package__}.{VERB_MODULES[cmd_name]}")
        command: click.Command = module.command
        return command


@click.group(
    cls=LazyVerbs,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="ctest-exporter", message="ctest-exporter %(version)s")
def verbs() -> None:
    """See what each ctest test uses, why it failed, and how many can run at once."""


def main() -> None:
    if len(sys.argv) == 1:
        sys.argv.append("--help")
    try:
        sys.exit(verbs.main(prog_name="ctest-exporter", standalone_mode=False))
    except click.ClickException as error:
        problem, status = error.format_message(), error.exit_code
    except UserError as error:
        problem, status = str(error), 1
    except click.Abort:
        sys.exit(130)
    click.echo(f"ctest-exporter: {problem}", err=True)
    sys.exit(status)

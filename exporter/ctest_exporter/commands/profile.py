"""`profile`: measure one ctest run, with no daemon."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from ctest_exporter.commands.state import state_dir_option
from ctest_exporter.errors import UserError
from ctest_exporter.model.run import CardLoad, Run
from ctest_exporter.outputs.health import describe
from ctest_exporter.outputs.pages.report import render_report
from ctest_exporter.outputs.reports.profile import heaviest_table, write_profile
from ctest_exporter.pipeline import Pipeline, Settings
from ctest_exporter.sources.hub import SourceSettings

_FORWARDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_READING_SECONDS = 120.0  # for the last of the log, once ctest has gone


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to write the reports.",
)
@state_dir_option(writes=True)
@click.argument("ctest", nargs=-1, required=True, metavar="-- CTEST [ARGS]...")
def command(out: Path, state_dir: Path, ctest: tuple[str, ...]) -> None:
    """Run ctest and report what each test used.

    Its output, signals and exit status pass through.
    """
    _prepare(out)
    logging.disable(logging.WARNING)  # ctest has the terminal
    runs: list[Run] = []
    loads: list[CardLoad] = []

    def keep(new_runs: Sequence[Run], new_loads: Sequence[CardLoad]) -> None:
        runs.extend(new_runs)
        loads.extend(new_loads)

    settings = Settings(SourceSettings(state_dir, only_below=os.getpid()), is_guest=True)
    with contextlib.closing(Pipeline(settings, keep)) as pipeline:
        pipeline.warm_up(patience=20.0)
        status = _run(ctest, pipeline)
    _report(out, runs, loads, pipeline)
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def _prepare(out: Path) -> None:
    """Fails before the suite runs rather than after."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot create {out}: {error.strerror}") from None
    if not os.access(out, os.W_OK):
        raise UserError(f"cannot write to {out}")


def _run(ctest: Sequence[str], pipeline: Pipeline) -> int:
    pipeline.sources.gpus.set_busy(True)
    try:
        # Descriptors stay open for make's job server; ours are all close-on-exec.
        # Naming a folder rules out posix_spawn, which would leave two signals ignored.
        child = subprocess.Popen(ctest, close_fds=False, cwd=".")
    except OSError as error:
        raise UserError(f"cannot run {ctest[0]}: {error.strerror}") from None
    for number in _FORWARDED:
        signal.signal(number, lambda number, _: child.send_signal(number))
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(pipeline.wakeup_fd)
    pipeline.run_until(lambda: child.poll() is not None)
    deadline = time.monotonic() + _READING_SECONDS
    pipeline.tick()
    pipeline.run_until(lambda: not pipeline.sources.busy or time.monotonic() > deadline, tick=0.02)
    return child.returncode


def _report(out: Path, runs: list[Run], loads: list[CardLoad], pipeline: Pipeline) -> None:
    try:
        write_profile(out, runs)
        (out / "report.html").write_text(render_report(runs, loads), encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write the reports to {out}: {error.strerror}") from None
    for health in pipeline.live().health:
        if health.source in ("history", "gpu") and not (health.up or health.absent):
            click.echo(f"ctest-exporter: {describe(health)}", err=True)
    if runs:
        click.echo(f"\n{heaviest_table(runs)}\nReports are in {out}")
    else:
        click.echo("ctest-exporter: that command ran no tests that could be seen", err=True)

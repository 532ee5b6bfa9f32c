from pathlib import Path
from typing import BinaryIO

import click

from ctest_exporter.commands.history_options import NAME, print_text
from ctest_exporter.commands.state import freshest_state_dir, own_state_dir, state_dir_option
from ctest_exporter.history.store import History
from ctest_exporter.outputs.reports.terminal import counted
from ctest_exporter.sources.peak_files.reader import read_peaks


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--project",
    type=NAME,
    help="The CMake project that these tests belong to."
    "  [default: the one in the file, else every project]",
)
@state_dir_option(writes=True)
def command(file: BinaryIO, project: str | None, state_dir: Path) -> None:
    """Take known peaks from a file.

    FILE is a UT_resource.log, a ut_mem_map.json, a profile.json, or the output of `runs --json`
    or `runs --csv`. With -, standard input is read.
    """
    known, passed_over = read_peaks(file, project)
    with History.write(state_dir) as history:
        history.add_imported(known)
    print_text(f"Imported the peaks of {counted(len(known), 'test')} into {state_dir}.")
    if state_dir == own_state_dir() != freshest_state_dir():
        print_text(f"`plan` reads the system agent's history unless given --state-dir {state_dir}.")
    if passed_over:
        more = f" and {len(passed_over) - 3:,} more" if len(passed_over) > 3 else ""
        print_text(
            f"Passed over {', '.join(passed_over[:3])}{more}: not a measurement of a passing run."
        )

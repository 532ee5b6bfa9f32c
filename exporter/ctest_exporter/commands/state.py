"""Where history lives."""

import os
from collections.abc import Callable
from pathlib import Path

import click

from ctest_exporter.commands.options import Decorated, setting
from ctest_exporter.history.database import FILE_NAME
from ctest_exporter.history.store import History, HistoryError

SYSTEM_STATE_DIR = Path("/var/lib/ctest-exporter")


def state_dir_option(writes: bool) -> Callable[[Decorated], Decorated]:
    """Passes `state_dir: Path`."""
    shown = f"{SYSTEM_STATE_DIR} for root, else ~/.local/state/ctest-exporter"
    return setting(
        "--state-dir",
        "state_dir",
        type=click.Path(file_okay=False, readable=False, path_type=Path),
        metavar="DIR",
        default=own_state_dir if writes else freshest_state_dir,
        show_default=shown if writes else f"your own or {SYSTEM_STATE_DIR}, whichever is fresher",
        help="The folder that holds history.",
    )


def own_state_dir() -> Path:
    if os.geteuid() == 0:
        return SYSTEM_STATE_DIR
    base = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.local/state")
    return Path(base, "ctest-exporter")


def freshest_state_dir() -> Path:
    """Of the user's store and the system agent's, the one with the latest run."""
    own = own_state_dir()
    if own == SYSTEM_STATE_DIR or not os.access(SYSTEM_STATE_DIR / FILE_NAME, os.R_OK):
        return own
    if not os.access(own / FILE_NAME, os.R_OK):
        return SYSTEM_STATE_DIR
    # Both hold a profiled run, with ends a moment apart. The system's also holds all the others.
    return own if _latest_end(own) > _latest_end(SYSTEM_STATE_DIR) + 2 else SYSTEM_STATE_DIR


def _latest_end(state_dir: Path) -> float:
    try:
        with History.read(state_dir) as history:
            return max((run.ended for run in history.runs(limit=1)), default=0.0)
    except HistoryError:
        return 0.0

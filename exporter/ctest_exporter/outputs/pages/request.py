"""Has a page drawn by a short-lived child process.

In the agent itself, a large page would hold up the tracking of tests and leave tens of MiB behind.
"""

import os
import pickle
import subprocess
import sys
from http import HTTPStatus
from pathlib import Path

from msgspec import Struct

from ctest_exporter.model.live import Live

PATIENCE_SECONDS = 30


class PageRequest(Struct, frozen=True):
    live: Live
    state_dir: Path  # absolute
    run_id: str | None  # None is the overview
    chosen_range: str | None


def draw(request: PageRequest) -> tuple[HTTPStatus, bytes]:
    child = subprocess.run(
        [sys.executable, "-m", __package__],
        input=pickle.dumps(request),  # unlike msgpack, it carries paths that are not UTF-8
        capture_output=True,
        timeout=PATIENCE_SECONDS,
        # It imports from where we did, and never from a folder that the agent was started in.
        cwd="/",
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    if child.returncode:
        complaint = child.stderr.decode(errors="replace")
        raise RuntimeError(f"drawing the page ended with status {child.returncode}\n{complaint}")
    status, _, html = child.stdout.partition(b"\n")
    return HTTPStatus(int(status)), html

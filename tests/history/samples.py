"""Made-up runs."""

import time
import uuid

from ctest_exporter.history.store import History
from ctest_exporter.model.run import Cause, GpuUse, Holder, Overlap, Run
from tests.support.tools import GIB, MIB

ODD_NAMES = [
    "Suite/Case.x<int>(1) [gpu]",
    "ns::case:12:3",
    '=HYPERLINK("x";"y")',
    "'=quoted",
    "-1",
    "007",
    "1e5",
    " padded ",
    "two\nlines\ttabbed",
    "naïve \x1b[31m",
    "a,b;c|d",
]


def card(size, index=0, **fields):
    return GpuUse(index, str(index), f"GPU-{index}", size, **fields)


def make_run(test="a", outcome="passed", *, gpu=None, ended=None, seconds=1.0, **fields):
    ended = time.time() - 60 if ended is None else ended
    defaults = {
        "id": uuid.uuid4().hex[:16],
        "session": "5" * 16,
        "project": "demo",
        "coverage": "events",
        "started": ended - seconds,
        "memory_peak_bytes": 10 * MIB,
        "gpus": () if gpu is None else (card(gpu),),
    }
    return Run(test=test, outcome=outcome, ended=ended, **{**defaults, **fields})


def full_run():
    """The failure in format_1.sql."""
    holders = (Holder("hog", 60 * GIB), Holder(None, GIB))
    return make_run(
        "victim",
        "crashed",
        id="0123456789abcdef",
        ended=1_700_000_010.5,
        seconds=2.5,
        exit_code=139,
        signal="SIGSEGV",
        cpu_seconds=1.25,
        ports=(29500,),
        gpus=(card(518 * MIB, need_bytes=30 * GIB, timeline=((0.0, 0), (0.5, 518 * MIB))),),
        memory_timeline=((0.0, 10 * MIB),),
        overlaps=(Overlap("demo", "hog", 2.5, ("0",)), Overlap("other", "idle", 0.125)),
        causes=(
            Cause("gpu_memory", ("hog",), "hog held 60 GiB.", "Plan.", "GPU 0", 80, 30, holders),
            Cause("shared_port", ("hog",), "hog listened.", "Pick a port.", "tcp port 29500"),
        ),
        notes=("A wrapper hid SIGSEGV.",),
    )


def store(state_dir, *runs):
    with History.write(state_dir) as history:
        history.add_runs(runs)
    return state_dir


def stored(state_dir, **filters):
    with History.read(state_dir) as history:
        return history.runs(**filters)


def needs(state_dir, project="demo"):
    with History.read(state_dir) as history:
        return history.needs(project)

"""Made-up runs for the pages to show."""

import itertools

from ctest_exporter.history.store import History
from ctest_exporter.model.run import CardLoad, Cause, GpuUse, Holder, Overlap, Run
from tests.support.tools import GIB, MIB

_ids = itertools.count(1)


def make_run(test, started, seconds, gpu=None, **fields):
    """`gpu` is a timeline on card 0."""
    peak = max(size for _, size in gpu) if gpu else None
    defaults = {
        "id": f"{next(_ids):016x}",
        "session": "5e55" * 4,
        "project": "demo",
        "outcome": "passed",
        "coverage": "events",
        "memory_peak_bytes": 200 * MIB,
        "memory_timeline": ((0, 200 * MIB),),
        "gpus": (GpuUse(0, "0", "GPU-0", peak, timeline=tuple(gpu)),) if gpu else (),
    }
    return Run(test=test, started=started, ended=started + seconds, **{**defaults, **fields})


def make_load(at, used, demand, gpu="0"):
    return CardLoad(at, gpu, "Simulated GPU", 80 * GIB, used, demand)


def out_of_memory(at, culprit="hog", victim="victim"):
    """The culprit's run, the victim's, and the card's loads."""
    cause = Cause(
        "gpu_memory",
        (culprit,),
        f"It needed 30.0 GiB while {culprit} held 60.0 GiB.",
        "Run them apart.",
        "GPU 0",
        80 * GIB,
        30 * GIB,
        (Holder(culprit, 60 * GIB), Holder(None, GIB)),
    )
    hog = make_run(culprit, at, 10, [(0, 60 * GIB)])
    overlaps = (Overlap("demo", culprit, 4, ("0",)),)
    failed = make_run(
        victim, at + 2, 4, [(0, GIB)], outcome="failed", causes=(cause,), overlaps=overlaps
    )
    loads = [(0, 61, 61), (2, 62, 91), (6, 61, 61), (10, 1, 1)]
    return hog, failed, [make_load(at + t, used * GIB, demand * GIB) for t, used, demand in loads]


def record(state_dir, runs, loads=()):
    with History.write(state_dir) as history:
        history.add_runs(runs)
        history.add_loads(loads)

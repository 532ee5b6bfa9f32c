"""Times the readers of history on a million simulated runs, and on a tenth of that.

    python -m tests.benchmarks.million_runs [--runs N] [--keep DIR]

The simulated host runs a suite of 10,000 tests over and over, 64 at once on 8 cards.
"""

import argparse
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from ctest_exporter.history.store import History
from ctest_exporter.model.live import Live
from ctest_exporter.model.run import CardLoad, Cause, GpuUse, Overlap, Run
from ctest_exporter.outputs.pages.served import home_page, run_page
from tests.support.tools import EXPORTER, GIB, MIB

TESTS = [f"Suite{number // 20}/Operators.case_{number}<float>" for number in range(10_000)]
AT_ONCE = 64
CARDS = 8
RUNS_PER_SECOND = 20
BATCH = 40  # what the recorder writes at once when 200 end in a second
PROJECT = "simulated"


def simulated_run(number, ended, chance):
    position = number % len(TESTS)
    seconds = chance.uniform(0.1, 2 * AT_ONCE / RUNS_PER_SECOND)
    gpu = str(number % CARDS)
    met = AT_ONCE + int(seconds * RUNS_PER_SECOND)
    overlaps = tuple(
        Overlap(
            PROJECT,
            TESTS[(position + offset) % len(TESTS)],
            seconds * (met - rank) / met,
            (gpu,) if offset % CARDS == 0 else (),
        )
        for rank, offset in enumerate(chance.sample([*range(-120, 0), *range(1, 121)], met))
    )

    def timeline(unit):
        return tuple((round(seconds * n / 8, 3), chance.randrange(500) * unit) for n in range(8))

    failed = position % 50 == 0 and chance.random() < 0.2
    cause = Cause("gpu_memory", (overlaps[0].test,), "It needed 9 GiB, with 2 GiB free.", "Plan.")
    on_card, in_ram = timeline(16 * MIB), timeline(MIB)
    peak = max(size for _, size in on_card)
    return Run(
        id=f"{chance.getrandbits(64):016x}",
        session=f"{number // len(TESTS):016x}",
        project=PROJECT,
        test=TESTS[position],
        outcome="failed" if failed else "passed",
        started=ended - seconds,
        ended=ended,
        coverage="events",
        exit_code=int(failed),
        cpu_seconds=round(seconds * chance.random(), 3),
        memory_peak_bytes=max(size for _, size in in_ram),
        gpus=(GpuUse(int(gpu), gpu, f"GPU-{gpu * 32}", peak, peak, timeline=on_card),),
        memory_timeline=in_ram,
        overlaps=overlaps,
        causes=(cause,) if failed else (),
    )


def fill(state_dir, count):
    chance = random.Random(1)
    first = time.time() - count / RUNS_PER_SECOND
    cpu_seconds = 0
    with History.write(state_dir) as history:
        for start in range(0, count, BATCH):
            numbers = range(start, min(start + BATCH, count))
            runs = [simulated_run(n, first + n / RUNS_PER_SECOND, chance) for n in numbers]
            loads = [
                CardLoad(run.ended, str(card), "Simulated", 80 * GIB, used, used)
                for run in runs[::RUNS_PER_SECOND]
                for card, used in enumerate(chance.sample(range(70 * GIB), CARDS))
            ]
            before = time.process_time()
            history.add_runs(runs)
            history.add_loads(loads)
            cpu_seconds += time.process_time() - before
    print(f"  CPU to store a run: {cpu_seconds / count * 1000:.2f} ms")


def report(name, action):
    seconds = []
    for _ in range(3):
        before = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - before)
    print(f"  {name:34}{statistics.median(seconds):6.2f} s", flush=True)


def measure(state_dir):
    with History.read(state_dir) as history:
        failures = history.runs(outcomes=["failed"])
    size = sum(file.stat().st_size for file in state_dir.iterdir())
    print(f"  store: {size / MIB:.0f} MiB; medians of three, commands with Python's start")
    commands = {
        "why TEST": (["why", failures[0].test], 0),
        "why RUN (the oldest failure)": (["why", failures[-1].id], 0),
        "why --last": (["why", "--last"], 0),
        "why MISSPELT": (["why", "Suite7/Operators.csae_150<float>"], 1),
        "runs": (["runs"], 0),
        "runs --outcome (none match)": (["runs", "--outcome", "timeout"], 0),
        "flaky": (["flaky"], 0),
    }
    for name, (arguments, status) in commands.items():
        report(name, lambda a=arguments, s=status: run_command(state_dir, a, s))
    report("page /", lambda: check_page(home_page(Live(), state_dir, None)))
    report("page / over 24 hours", lambda: check_page(home_page(Live(), state_dir, "24h")))
    report("page /runs/ID", lambda: check_page(run_page(Live(), state_dir, failures[-1].id)))


def run_command(state_dir, arguments, status):
    result = subprocess.run([*EXPORTER, *arguments, "--state-dir", state_dir], capture_output=True)
    assert result.returncode == status, result.stderr


def check_page(page):
    status, html = page
    assert status == 200
    assert "Operators.case_" in html


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="keep the stores here, and reuse them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for count in (options.runs // 10, options.runs):
            print(f"{count:,} simulated runs", flush=True)
            state_dir = (options.keep or Path(scratch)) / str(count)
            if not state_dir.exists():
                fill(state_dir, count)
            measure(state_dir)


if __name__ == "__main__":
    main()

"""Times the pages over a large simulated history: python -m tests.benchmarks.pages [RUNS]

The last day is the worst case for loads: eight cards that change every second.
"""

import random
import tempfile
import time
import urllib.request
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import click
import psutil

from ctest_exporter.history.store import History
from ctest_exporter.model.live import Live
from ctest_exporter.model.run import GpuUse, Overlap
from ctest_exporter.outputs.pages.report import render_report
from ctest_exporter.outputs.web.server import WebServer
from ctest_exporter.outputs.web.site import Site
from tests.outputs.pages.scenes import make_load, make_run
from tests.support.tools import GIB, MIB

CARDS, TESTS, AT_ONCE = 8, 3000, 64
DETAILED_RUNS = 10_000  # more than any page reads
READINGS = 16


def simulated_runs(count, now):
    chance = random.Random(0)

    def timeline(most):
        return tuple((n * AT_ONCE / READINGS, chance.randrange(most)) for n in range(READINGS))

    for age in range(count, 0, -1):
        fields = {"outcome": "failed" if age % 100 == 0 else "passed"}
        if age <= DETAILED_RUNS:
            card, sizes = age % CARDS, timeline(9 * GIB)
            peak = max(size for _, size in sizes)
            fields["gpus"] = (GpuUse(card, str(card), "GPU", peak, timeline=sizes),)
            fields["memory_timeline"] = timeline(200 * MIB)
            others = (f"test_{(age + n) % TESTS}" for n in range(1, 33))
            fields["overlaps"] = tuple(Overlap("demo", other, 1) for other in others)
        yield make_run(f"test_{age % TESTS}", now - age - AT_ONCE, AT_ONCE, **fields)


def fill(state_dir, count):
    now = time.time()
    with History.write(state_dir) as history:
        history.add_runs(simulated_runs(count, now))
        for gpu in map(str, range(CARDS)):
            history.add_loads(make_load(now - s, s % 50 * GIB, 60 * GIB, gpu) for s in range(86400))


def measure(state_dir):
    def timed(path):
        started = time.perf_counter()
        size = len(urllib.request.urlopen(server.url + path).read())
        return time.perf_counter() - started, size

    server = WebServer("127.0.0.1:0", None, Site(lambda: b"up 1\n", Live, lambda: None, state_dir))
    server.start()
    with History.read(state_dir) as history:
        newest = history.runs(limit=1)[0]
        oldest = history.runs(test="test_1")[-1]
    process = psutil.Process()
    before = process.memory_info().rss
    for path in ["/", "/?range=15m", "/?range=24h", f"/runs/{newest.id}", f"/runs/{oldest.id}"]:
        cpu = sum(process.cpu_times()[:4])
        seconds, size = sorted(timed(path) for _ in range(3))[1]
        cpu = (sum(process.cpu_times()[:4]) - cpu) / 3
        print(f"{path:24} {seconds:5.2f} s, {cpu:5.2f} s of CPU, {size // 1024} KiB")
    with ThreadPoolExecutor(4) as pool:
        pages = [pool.submit(timed, "/") for _ in range(4)]
        scrapes = []
        while not all(page.done() for page in pages):
            scrapes.append(timed("/metrics")[0])
            time.sleep(0.02)
    print(f"slowest of {len(scrapes)} scrapes beside four page loads: {max(scrapes):.2f} s")
    print(f"memory kept after all that: {(process.memory_info().rss - before) / MIB:.0f} MiB")


def time_report(state_dir):
    with History.read(state_dir) as history:
        runs = history.runs(limit=TESTS)
        loads = history.loads(runs[-1].started, runs[0].ended)
    started, cpu = time.perf_counter(), time.process_time()
    size = len(render_report(runs, loads).encode())
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(f"report of {len(runs)} tests: {seconds:.2f} s, {cpu:.2f} s of CPU, {size // 1024} KiB")


@click.command(help=__doc__)
@click.argument("runs", default=1_000_000)
@click.option("--state-dir", type=Path, help="Keep the history here, or use the one that is.")
def main(runs, state_dir):
    with tempfile.TemporaryDirectory() as scratch:
        state_dir = state_dir or Path(scratch)
        if not any(state_dir.glob("*")):
            # In another process, so that the memory it takes is not there for pages to reuse.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(fill, state_dir, runs).result()
        measure(state_dir)
        time_report(state_dir)


if __name__ == "__main__":
    main()

"""The agent under real ctest at scale, on simulated cards: python -m tests.benchmarks.scale"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from ctest_exporter.history.store import History
from tests.hardware.observers import Exporter
from tests.support.agent import Agent
from tests.support.gpu import CONTEXT_BYTES, SimulatedGpus
from tests.support.suite import Suite
from tests.support.tools import GIB, MIB, wait_for

CARDS, JOBS, SECONDS = 8, 64, 0.25


def make_suite(folder, gpus, count):
    """Returns the suite, and each test's true card and peak."""
    suite, truth = Suite(folder), {}
    for number in range(count):
        name, card, mib = f"Suite{number // 50}.Case{number}", number % CARDS, 1 + number // CARDS
        failing = int(number % 50 == 0)
        suite.add(name, *gpus.workload(mib=mib, seconds=SECONDS, device=card, exit_code=failing))
        truth[name] = [(card, mib * MIB + CONTEXT_BYTES)]
    return suite, truth


def recorded(agent, suite, since):
    with History.read(agent.state_dir) as history:
        return [run for run in history.runs(project=suite.project) if run.started >= since]


def one_size(folder, gpus, count):
    suite, truth = make_suite(folder / f"suite{count}", gpus, count)
    agent = Agent(folder / f"state{count}", env=gpus.env).wait_until_ready()
    try:
        observer = Exporter(agent)
        cpu, began, since = observer.cpu_seconds(), time.monotonic(), time.time()
        expected = suite.run(f"-j{JOBS}", env=gpus.env)
        seconds = time.monotonic() - began
        wait_for(lambda: suite.project not in running_projects(agent), "the last runs")
        cpu, rss = observer.cpu_seconds() - cpu, observer.rss_mib()
    finally:
        agent.stop()
    runs = recorded(agent, suite, since - 1)
    pairs = {(run.test, run.outcome) for run in runs}
    unmeasured = [run for run in runs if not run.gpus]
    wrong = [
        r
        for r in runs
        if r.gpus and [(u.index, u.memory_peak_bytes) for u in r.gpus] != truth[r.test]
    ]
    print(
        f"{count} tests, {count / seconds:.0f} ending a second: {len(runs)} recorded, "
        f"{len(set(expected) - pairs)} lost or misjudged, "
        f"{len(wrong)} with another card or peak, {len(unmeasured)} with none; "
        f"{1000 * cpu / count:.2f} ms of CPU a test, RSS {rss} MiB"
    )


def running_projects(agent):
    scrape = agent.scrape()
    return {s.labels["project"] for s in scrape.select("ctest_test_running") if s.value}


def sizes(folder, gpus):
    """None lost or misnamed, at the usual size and ten times that."""
    for count in (1000, 10_000):
        one_size(folder, gpus, count)


def scrape(folder, gpus):
    """Scrape time at 5,000 series and ten times that."""
    for count in (330, 3300):
        suite, _ = make_suite(folder / f"scraped{count}", gpus, count)
        flags = ["--metrics.max-tests", count, "--metrics.retention", "1h"]
        agent = Agent(folder / f"scraped-state{count}", *flags, env=gpus.env).wait_until_ready()
        try:
            suite.run(f"-j{JOBS}", env=gpus.env)
            agent.wait_for_runs(suite.project, count)
            times = []
            for _ in range(11):
                began = time.monotonic()
                text = agent.get("/metrics")
                times.append(time.monotonic() - began)
        finally:
            agent.stop()
        series = sum(not line.startswith("#") for line in text.splitlines())
        print(f"{series} series: median {1000 * statistics.median(times):.0f} ms")


def memory(folder, gpus):
    """RSS over 100,000 runs of tests that never repeat a name."""
    agent = Agent(folder / "long-state", env=gpus.env).wait_until_ready()
    try:
        for batch in range(1, 11):
            suite = Suite(folder / f"long{batch}")
            for number in range(10_000):
                suite.add(f"t{batch}_{number}", *gpus.workload(mib=number + 1, seconds=0.02))
            suite.run("-j6", env=gpus.env)
            wait_for(lambda s=suite: s.project not in running_projects(agent), "the last runs")
            print(f"{batch * 10_000} runs: RSS {Exporter(agent).rss_mib()} MiB")
    finally:
        agent.stop()


if __name__ == "__main__":
    sections = {section.__name__: section for section in (sizes, scrape, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    with tempfile.TemporaryDirectory(prefix="scale-") as scratch:
        cards = SimulatedGpus(Path(scratch, "gpus"), capacities=[80 * GIB] * CARDS)
        for chosen in parser.parse_args().sections or sections:
            print(f"{chosen}: {sections[chosen].__doc__}", flush=True)
            sections[chosen](Path(scratch), cards)

"""Measures the agent beside nvitop-exporter and a busy `nvidia-smi -q` loop, on a real GPU:
python -m tests.hardware.peers"""

import os
import statistics
import time
from contextlib import contextmanager, nullcontext

from tests.hardware.bench import SPIKE_BASE_MIB, main
from tests.hardware.observers import OBSERVERS, started
from tests.support.tools import wait_for

AGENT, NVITOP, SMI = OBSERVERS
# Each length of spike has its own size, by which any observer's readings are told apart.
SPIKE_MIB = {5: 3072, 10: 3584, 20: 4096, 50: 4608, 100: 5120}
SPIKES_EACH = 20
SLOWDOWN_PAIRS = 8


def measure(bench, action, names=OBSERVERS):
    """`action(observer, name)` under each observer in turn. One that breaks reads as NaN."""
    results = {}
    for name in names:
        try:
            with OBSERVERS[name](bench) as observer:
                results[name] = action(observer, name)
        except Exception as error:
            bench.check(False, f"{name} broke off: {error!r}"[:1500])
            results[name] = float("nan")
    return results


def percents(results):
    return ", ".join(f"{name} {percent:.2f}%" for name, percent in results.items())


def spikes(bench):
    """Spikes caught at -j8, by length."""
    held = SPIKE_BASE_MIB + bench.cuda_context_mib
    shapes = list(SPIKE_MIB.items()) * SPIKES_EACH

    def catch(observer, name):
        peaks = observer.peaks_mib(bench, bench.spike_suite(shapes), len(shapes))
        caught = {
            ms: sum(abs(peak - held - mib) <= 16 for peak in peaks) for ms, mib in SPIKE_MIB.items()
        }
        bench.note(
            f"{name}: " + ", ".join(f"{ms} ms {n}/{SPIKES_EACH}" for ms, n in caught.items())
        )
        return caught[20] / SPIKES_EACH

    share = measure(bench, catch)[AGENT]
    bench.check(share >= 0.95, f"the agent caught {share:.0%} of 20 ms spikes")


@contextmanager
def eight_steady_tests(bench):
    suite, done = bench.suite(), bench.path("done")
    ready = [bench.path("ready") for _ in range(8)]
    for number, path in enumerate(ready):
        suite.add(f"steady_{number}", *bench.cuda(mib=1024, busy=0.1, ready=path, until=done))
    ctest = suite.start("-j8")
    try:
        wait_for(lambda: all(path.exists() for path in ready), "eight tests to start")
        yield
    finally:
        done.touch()
        ctest.communicate()


def steady(bench):
    """CPU, memory and scrape time with eight steady tests."""
    rss, scrape_ms = {}, {}

    def watch(observer, name):
        with eight_steady_tests(bench):
            time.sleep(1.5)  # past the start, which the churn section measures
            percent = observer.cpu_percent(lambda: time.sleep(10 if observer.url else 3))
            if observer.url:
                seconds = []
                for _ in range(11):
                    time.sleep(0.11)  # so that each finds fresh figures, not a cached page
                    began = time.monotonic()
                    text = observer.scrape()
                    seconds.append(time.monotonic() - began)
                series = sum(not line.startswith("#") for line in text.splitlines())
                scrape_ms[name], rss[name] = 1000 * statistics.median(seconds), observer.rss_mib()
                bench.note(f"{name}: {series} series in {scrape_ms[name]:.1f} ms, {rss[name]} MiB")
        return percent

    cpu = measure(bench, watch)
    bench.check(cpu[AGENT] <= cpu[NVITOP], f"CPU: {percents(cpu)}")
    ratio = sum(rss[AGENT]) / sum(rss[NVITOP])
    bench.check(ratio <= 1.5, f"RSS is {ratio:.2f} times nvitop-exporter's")
    ratio = scrape_ms[AGENT] / scrape_ms[NVITOP]
    bench.check(ratio < 1, f"a scrape takes {ratio:.2f} times as long as nvitop-exporter's")


def churn(bench):
    """CPU with one-second CUDA tests at -j8."""

    def watch(observer, name):
        suite = bench.spike_suite([(20, 4096)] * 40)
        return observer.cpu_percent(lambda: bench.run(suite, "-j8"))

    cpu = measure(bench, watch)
    bench.check(cpu[AGENT] <= cpu[SMI] / 6, f"CPU: {percents(cpu)}")


@contextmanager
def parallel_compile(bench):
    """One compiler for each CPU, each building a small C file over and over."""
    source = bench.path("unit").with_suffix(".c")
    functions = "".join(f"double f{n}(double x) {{ return sin(x) * {n}; }}\n" for n in range(100))
    source.write_text(f"#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>\n{functions}")
    loop = f"while cc -O2 -c {source} -o {source}.$n.o; do echo; done"
    script = f"for n in $(seq {os.cpu_count()}); do ({loop}) & done; wait"
    log = bench.path("compiled")
    environment = {**os.environ, "TMPDIR": str(bench.directory)}
    with log.open("w") as output, started(["sh", "-c", script], stdout=output, env=environment):
        began = time.monotonic()
        yield
        assert log.stat().st_size, "nothing was compiled"
        bench.note(f"{log.stat().st_size / (time.monotonic() - began):.0f} files compiled a second")


def idle(bench):
    """CPU with no ctest running, on a quiet host and beside a parallel compile."""
    compiling = {}

    def watch(observer, name):
        seconds = 15 if name == AGENT else 4
        time.sleep(1.5)  # past the start
        percent = observer.cpu_percent(lambda: time.sleep(seconds))
        with parallel_compile(bench):
            compiling[name] = observer.cpu_percent(lambda: time.sleep(seconds / 2))
        return percent

    quiet = measure(bench, watch, [AGENT, NVITOP])
    bench.check(quiet[AGENT] <= 0.3, f"quiet: {percents(quiet)}")
    bench.check(compiling[AGENT] < 2, f"beside the compile: {percents(compiling)}")


def slowdown(bench):
    """How much longer a suite of one-second CUDA tests takes under the agent."""

    def timed(observed):
        suite = bench.spike_suite([(20, 4096)] * 24)
        with bench.agent() if observed else nullcontext():
            time.sleep(0.3)  # past the agent's start
            return bench.run(suite, "-j8")

    # Any client keeps a card awake and so speeds tests up. This one does it for both sides.
    with bench.holding(bench.cuda):
        changes = []
        for pair in range(SLOWDOWN_PAIRS):
            seconds = {observed: timed(observed) for observed in (pair % 2, 1 - pair % 2)}
            changes.append(100 * (seconds[1] / seconds[0] - 1))
            bench.note(f"{seconds[0]:.2f} s alone, {seconds[1]:.2f} s observed")
    mean, error = statistics.mean(changes), statistics.stdev(changes) / len(changes) ** 0.5
    spread = f"pairs from {min(changes):+.1f}% to {max(changes):+.1f}%"
    bench.check(mean < 1, f"slowdown {mean:+.2f}%, standard error {error:.2f}, {spread}")


if __name__ == "__main__":
    main(__doc__, [steady, churn, idle, spikes, slowdown])

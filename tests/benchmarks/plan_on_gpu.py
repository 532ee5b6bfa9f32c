"""A mixed suite on one 80 GiB card: serial, under fixed -j, and ten times under its plan.

    python -m tests.benchmarks.plan_on_gpu [--simulated]

It takes about four minutes, and exits with 1 if a goal is missed.
"""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ctest_exporter.sources.gpu.source import list_cards

GIB = 2**30
EXAMPLE = Path(__file__).resolve().parents[2] / "examples/suite"
EXPORTER = [sys.executable, "-m", "ctest_exporter"]
JOBS = 16
GOAL = 1.25
# GiB, and the seconds for which it is held. As in real suites, most tests are small and short.
LARGE = [(45, 5.5), (45, 5.0), (30, 4.5), (28, 4.0), (24, 4.0), (20, 3.5), (18, 3.0), (16, 2.5)]
MEDIUM = [(12, 1.5), (10, 1.5), (8, 1.0), (8, 0.5), (6, 0.5), (6, 0.3)]
SMALL = [(gib, 0.05) for gib in (0.5, 1, 2, 3, 4) * 5 + (0.5,)]
SUITE = LARGE + MEDIUM + SMALL


class Result(NamedTuple):
    seconds: float
    passed: int
    out_of_memory: bool

    @property
    def ok(self):
        return self.passed == len(SUITE)


def say(text):
    print(text, flush=True)


def real_workload(folder):
    program = folder / "workload"
    sources = [EXAMPLE / "workload.cpp", EXAMPLE / "device_cuda.cu"]
    subprocess.run(["nvcc", "-arch=native", "-o", program, *sources], check=True)
    return lambda mib, seconds: [program, "--mib", mib, "--seconds", seconds]


def simulated_workload(folder, context_seconds):
    from tests.support.gpu import SimulatedGpus

    gpus = SimulatedGpus(folder / "gpus", capacities=[int(79.1 * GIB)])
    os.environ.update(gpus.env)
    # The real driver makes one context at a time.
    queue = ["sh", "-c", f'flock {folder}/driver sleep {context_seconds} && exec "$@"', "sh"]
    return lambda mib, seconds: queue + gpus.workload(mib=mib, seconds=seconds)


def write_suite(build, workload):
    build.mkdir()
    (build / "CMakeCache.txt").write_text("CMAKE_PROJECT_NAME:STATIC=plan_benchmark\n")
    with (build / "CTestTestfile.cmake").open("w") as file:
        for number, (gib, seconds) in enumerate(SUITE):
            # One MiB apart, so that no two tests have the same command.
            command = workload(int(gib * 1024) + number, seconds)
            words = " ".join(f"[[{word}]]" for word in command)
            file.write(f"add_test(t{number:02}_{gib}GiB {words})\n")


def run(folder, jobs, *, prefix=(), stop_at_failure=False):
    started = time.monotonic()
    output = ""
    with subprocess.Popen(
        [*prefix, "ctest", f"-j{jobs}", "--output-on-failure", "--timeout", "30"],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as ctest:
        for line in ctest.stdout:
            output += line
            if stop_at_failure and "out of memory" in line:
                os.killpg(ctest.pid, signal.SIGKILL)
                break
    passed = len(re.findall(r"Test +#\d+: .* Passed", output))
    result = Result(time.monotonic() - started, passed, "out of memory" in output)
    if not result.ok and not (stop_at_failure and result.out_of_memory):
        say(output)
    return result


def lower_bound(state, capacity):
    """From the serial run: the longest test, or all memory-seconds over the capacity."""
    query = ["runs", "--json", "--limit", "1000", "--state-dir", state]
    runs = json.loads(subprocess.check_output([*EXPORTER, *query]))
    seconds = [run["ended"] - run["started"] for run in runs]
    peaks = [sum(card["memory_peak_bytes"] or 0 for card in run["gpus"]) for run in runs]
    area = sum(peak * length for peak, length in zip(peaks, seconds, strict=True)) / capacity
    say(f"measured {len(runs)} tests: {min(peaks) / GIB:.1f} to {max(peaks) / GIB:.1f} GiB")
    say(f"longest test {max(seconds):.1f} s, memory-seconds over capacity {area:.1f} s")
    return max(*seconds, area)


def wait_until_free(used_before):
    """A killed test's memory takes a moment to come back."""
    deadline = time.monotonic() + 10
    while list_cards()[0][1].used_bytes > used_before + GIB // 4 and time.monotonic() < deadline:
        time.sleep(0.1)


def best_fixed(build, serial, deadline):
    """Each -j is tried once, in the order that ctest has learnt, until one fails."""
    best = 1, serial.seconds
    for jobs in range(2, JOBS):
        if time.monotonic() > deadline:
            say(f"-j{jobs} and above: not tried, for lack of time")
            break
        result = run(build, jobs, stop_at_failure=True)
        say(f"-j{jobs}: {'passed in' if result.ok else 'failed after'} {result.seconds:.1f} s")
        if not result.ok:
            break
        best = min(best, (jobs, result.seconds), key=lambda each: each[1])
    return best


def measure(folder, options):
    deadline = time.monotonic() + options.time_limit
    build, state, planned = folder / "build", folder / "state", folder / "plan"
    if options.simulated:
        write_suite(build, simulated_workload(folder, options.context_seconds))
    else:
        write_suite(build, real_workload(folder))
    card, memory = list_cards()[0]
    os.environ["CUDA_VISIBLE_DEVICES"] = card.uuid
    say(f"{'SIMULATED ' * options.simulated}{card.model}, {memory.capacity_bytes / GIB:.1f} GiB")
    say(subprocess.check_output(["ctest", "--version"], text=True).splitlines()[0])

    profile = [*EXPORTER, "profile", "--state-dir", state, "--out", folder / "profile", "--"]
    serial = run(build, 1, prefix=profile)
    say(f"serial, under profile: {serial.passed} of {len(SUITE)} passed in {serial.seconds:.1f} s")
    if not serial.ok:
        return False
    bound = lower_bound(state, memory.capacity_bytes)
    flags = ["--out", planned, "--state-dir", state, f"-j{JOBS}", *options.plan_flags]
    subprocess.run([*EXPORTER, "plan", build, *flags], check=True)

    plain = run(build, JOBS, stop_at_failure=True)
    say(f"plain -j{JOBS}: {'out of memory' if plain.out_of_memory else 'NO out-of-memory'}")
    wait_until_free(memory.used_bytes)
    results = []
    while len(results) < options.repeats:
        if results and time.monotonic() + results[-1].seconds > deadline:
            say("out of time: the remaining planned runs were not made")
            break
        results.append(result := run(planned, JOBS))
        say(
            f"planned run {len(results)}: {result.passed} of {len(SUITE)} passed in "
            f"{result.seconds:.1f} s, {result.seconds / bound:.2f} times the lower bound"
        )
    jobs, fixed = best_fixed(build, serial, deadline)

    clean = sum(result.ok for result in results)
    median = statistics.median(result.seconds for result in results)
    say(f"\nplanned: {clean} of {len(results)} runs passed; median {median:.1f} s")
    say(f"lower bound {bound:.1f} s; the plan takes {median / bound:.2f} times that (goal {GOAL})")
    say(f"serial {serial.seconds:.1f} s; best fixed -j that passed: -j{jobs}, {fixed:.1f} s")
    say(f"-j{jobs + 1}, if it passed by luck, would take {serial.seconds / (jobs + 1):.1f} s")
    return plain.out_of_memory and clean == options.repeats and median <= GOAL * bound


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--simulated", action="store_true", help="use the simulated card")
    parser.add_argument("--context-seconds", type=float, default=0.25, help="when simulated")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--time-limit", type=float, default=266, help="in seconds")
    parser.add_argument("plan_flags", nargs="*", help="after --, passed on to plan")
    with tempfile.TemporaryDirectory(prefix="plan-benchmark-") as folder:
        sys.exit(0 if measure(Path(folder), parser.parse_args()) else 1)


if __name__ == "__main__":
    main()

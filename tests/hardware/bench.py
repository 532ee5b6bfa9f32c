"""What the checks on a real GPU share: the workloads, scratch suites and the command line."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path

from ctest_exporter.sources.gpu.source import survey
from tests.support.agent import Agent
from tests.support.gpu import SimulatedGpus
from tests.support.suite import Suite
from tests.support.tools import GIB, MIB, REPOSITORY, wait_for

HERE = Path(__file__).parent
EXAMPLE = REPOSITORY / "examples/suite"
SPIKE_BASE_MIB = 1024


def flags(options):
    return [
        str(x) for name, value in options.items() for x in (f"--{name}".replace("_", "-"), value)
    ]


class Bench:
    def __init__(self, directory, simulated):
        self.directory = directory
        self.missed = []
        self._serial = count()
        self.simulator = SimulatedGpus(directory / "gpus") if simulated else None
        self.nvidia_smi = ["nvidia-smi"]
        if self.simulator:
            os.environ.update(self.simulator.env)
            self.nvidia_smi = [sys.executable, str(HERE / "simulated_smi.py")]
        found = survey()
        if not found.cards:
            sys.exit(f"{found.problem}; --simulated runs without a card")
        self.card, memory = found.cards[0]
        self.capacity_mib = memory.capacity_bytes // MIB
        os.environ["CUDA_VISIBLE_DEVICES"] = self.card.uuid
        size = f"{memory.capacity_bytes / GIB:.1f} GiB"
        print(f"{self.card.model}, {size}, driver {found.driver_version}, {os.cpu_count()} CPUs")

    def check(self, met, figures):
        print(f"  {'ok  ' if met else 'MISS'} {figures}")
        if not met:
            self.missed.append(figures)

    def note(self, figures):
        print(f"       {figures}")

    def path(self, name):
        return self.directory / f"{name}-{next(self._serial)}"

    def suite(self):
        return Suite(self.path("suite"))

    def cuda(self, **options):
        if self.simulator:
            return self.simulator.workload(**options)
        return [self._cuda_program, *flags(options)]

    def torch(self, **options):
        if self.simulator:
            return self.simulator.workload(delay=0.2, **options)  # its context comes first
        return [sys.executable, str(HERE / "torch_workload.py"), *flags(options)]

    @cached_property
    def _cuda_program(self):
        program = str(self.directory / "workload")
        sources = [EXAMPLE / "workload.cpp", EXAMPLE / "device_cuda.cu"]
        subprocess.run(["nvcc", "-arch=native", "-o", program, *sources], check=True)
        return program

    def spike_suite(self, spikes):
        """Tests of about a second, context included. `spikes` gives each one's (ms, MiB)."""
        suite, chance = self.suite(), random.Random(0)
        for number, (ms, mib) in enumerate(spikes):
            at = round(chance.uniform(0.1, 0.4), 3)
            shape = {"spike_mib": mib, "spike_ms": ms, "spike_at": at}
            command = self.cuda(mib=SPIKE_BASE_MIB, seconds=0.5, **shape)
            # The variable keeps two tests with equal flags apart.
            suite.add(f"spike_{ms}ms_{number}", *command, ENVIRONMENT=f"NUMBER={number}")
        return suite

    def run(self, suite, *arguments):
        """Runs a suite that must pass, and returns the seconds that it took."""
        began = time.monotonic()
        process = suite.start("--output-on-failure", "--timeout", 60, *arguments)
        output = process.communicate()[0]
        assert process.returncode == 0, output[-1500:]
        return time.monotonic() - began

    @contextmanager
    def agent(self):
        agent = Agent(self.path("state"))
        try:
            agent.wait_until_ready().wait_for_value("ctest_gpu_up", 1, gpu=self.card.gpu)
            yield agent
        finally:
            agent.stop()

    @contextmanager
    def holding(self, workload, **options):
        """A process outside ctest that holds its memory until the block ends."""
        ready, done = self.path("ready"), self.path("done")
        process = subprocess.Popen(workload(ready=ready, until=done, **options))
        try:
            wait_for(lambda: ready.exists() or process.poll() is not None, "a workload", 60)
            assert ready.exists(), "the workload failed"
            yield process
        finally:
            done.touch()
            process.wait(30)

    def context_mib(self, workload, **options):
        """What a process costs beyond its allocation, as nvidia-smi tells it."""
        query = ["--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
        with self.holding(workload, mib=64, **options) as process:
            listing = subprocess.check_output([*self.nvidia_smi, *query], text=True)
        used = dict(line.split(", ") for line in listing.splitlines())
        return int(used[str(process.pid)]) - 64

    @cached_property
    def cuda_context_mib(self):
        return self.context_mib(self.cuda)


def peak_mib(run):
    return max((use["memory_peak_bytes"] or 0 for use in run["gpus"]), default=0) / MIB


def main(description, sections):
    """Runs the sections named on the command line, or all. Exits with 1 if any target is missed."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(by_name))
    parser.add_argument("--simulated", action="store_true", help="try the script without a card")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(by_name):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as directory:
        bench = Bench(Path(directory), arguments.simulated)
        for name in arguments.sections or by_name:
            print(f"{name}: {by_name[name].__doc__.splitlines()[0]}")
            began = time.monotonic()
            try:
                by_name[name](bench)
            except Exception:
                bench.check(False, f"{name} broke off:\n{traceback.format_exc()[-2000:]}")
            bench.note(f"({time.monotonic() - began:.0f} s)")
    print(f"{len(bench.missed)} missed" + (" (simulated)" if arguments.simulated else ""))
    sys.exit(bool(bench.missed))

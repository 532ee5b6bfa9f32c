"""The three observers that the benchmark compares. Only one runs at a time."""

import os
import re
import shlex
import signal
import subprocess
import threading
import time
import urllib.request
from collections import defaultdict
from contextlib import contextmanager, suppress

import psutil

from tests.hardware.bench import peak_mib
from tests.support.tools import MIB, free_port, wait_for

NVITOP_SECONDS = 0.25


class Observer:
    url = None

    def __init__(self, process):
        self._root = psutil.Process(process.pid)

    def _processes(self):
        return [self._root, *self._root.children(recursive=True)]

    def cpu_seconds(self):
        """Of all its processes, living or reaped."""
        total = 0.0
        for process in self._processes():
            with suppress(psutil.Error):
                times = process.cpu_times()
                own = times.user + times.system
                with suppress(OSError):  # the process's CPU clock is finer than /proc's 10 ms
                    own = time.clock_gettime(~process.pid << 3 | 2)
                total += own + times.children_user + times.children_system
        return total

    def cpu_percent(self, action):
        """Of one core, during `action` and one scrape."""
        before, began = self.cpu_seconds(), time.monotonic()
        action()
        if self.url:
            self.scrape()
        return 100 * (self.cpu_seconds() - before) / (time.monotonic() - began)

    def rss_mib(self):
        return [round(process.memory_info().rss / MIB, 1) for process in self._processes()]

    def scrape(self):
        with urllib.request.urlopen(self.url + "/metrics", timeout=20) as response:
            return response.read().decode()


class Exporter(Observer):
    def __init__(self, agent):
        super().__init__(agent.process)
        self.url = agent.url
        self._agent = agent

    def peaks_mib(self, bench, suite, tests):
        bench.run(suite, "-j8")
        return [peak_mib(run) for run in self._agent.wait_for_runs(suite.project, tests)]


class Nvitop(Observer):
    def __init__(self, process, port):
        super().__init__(process)
        self.url = f"http://127.0.0.1:{port}"

    def is_ready(self):
        assert self._root.status() != psutil.STATUS_ZOMBIE, "nvitop-exporter ended"
        with suppress(OSError):
            return re.search(r"^gpu_memory_total\S*\{", self.scrape(), re.M)
        return False

    def peaks_mib(self, bench, suite, tests):
        """Scraped faster than it samples, so that it gets credit for all that it saw."""
        readings, done = [], threading.Event()

        def follow():
            while not done.wait(NVITOP_SECONDS / 3):
                pattern = r'^process_gpu_memory(?:_MiB)?\{.*pid="(\d+)".*\} ([\d.e+]+)$'
                readings.extend(re.findall(pattern, self.scrape(), re.M))

        follower = threading.Thread(target=follow)
        follower.start()
        try:
            bench.run(suite, "-j8")
        finally:
            done.set()
            follower.join()
        return highest_by_pid(readings)


class SmiLoop(Observer):
    def __init__(self, process, log):
        super().__init__(process)
        self._log = log

    def peaks_mib(self, bench, suite, tests):
        bench.run(suite, "-j8")
        pattern = r"Process ID +: (\d+)\n(?:.*\n){0,4}? *Used GPU Memory +: (\d+) MiB"
        return highest_by_pid(re.findall(pattern, self._log.read_text()))


def highest_by_pid(readings):
    assert readings, "the observer reported no process at all"
    peaks = defaultdict(float)
    for pid, mib in readings:
        peaks[pid] = max(peaks[pid], float(mib))
    return list(peaks.values())


@contextmanager
def started(command, **options):
    """Ends the command and its children when the block ends."""
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def exporter(bench):
    with bench.agent() as agent:
        yield Exporter(agent)


@contextmanager
def nvitop(bench):
    port = free_port()
    options = f"--hostname localhost --bind 127.0.0.1 --port {port} --interval {NVITOP_SECONDS}"
    with started(["nvitop-exporter", *options.split()], stderr=subprocess.DEVNULL) as process:
        observer = Nvitop(process, port)
        wait_for(observer.is_ready, "nvitop-exporter", timeout=15)
        yield observer


@contextmanager
def smi_loop(bench):
    log = bench.path("smi")
    loop = f"while :; do {shlex.join(bench.nvidia_smi)} -q; done"
    with log.open("w") as output, started(["sh", "-c", loop], stdout=output) as process:
        yield SmiLoop(process, log)


OBSERVERS = {"ctest-exporter": exporter, "nvitop-exporter": nvitop, "nvidia-smi loop": smi_loop}

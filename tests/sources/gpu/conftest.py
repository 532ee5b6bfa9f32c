import subprocess
import time

import psutil
import pytest

from ctest_exporter.model.gpu import CardDown, CardMemory, CardsListed
from ctest_exporter.model.health import Health
from ctest_exporter.sources.gpu.source import GpuSource
from tests.support.gpu import SimulatedGpus
from tests.support.tools import GIB, wait_for


class Watcher:
    """A GpuSource and all that it has reported, on a clock that can skip ahead."""

    def __init__(self, state_dir):
        self.source = GpuSource(0.01, state_dir)
        self.seen = []
        self._skipped = 0.0

    def poll(self, skip=0.0):
        self._skipped += skip
        self.seen += self.source.poll(time.monotonic() + self._skipped)

    def until(self, condition, timeout=30):
        return wait_for(lambda: self.poll() or condition(), timeout=timeout)

    def all(self, kind, gpu=None):
        return [s for s in self.seen if isinstance(s, kind) and gpu in (None, getattr(s, "gpu", 0))]

    def last(self, kind, gpu=None):
        return next(reversed(self.all(kind, gpu)), None)

    def memory(self, gpu="0"):
        """The card's figures, or None while it is down."""
        latest = self.last((CardMemory, CardDown), gpu)
        return latest if isinstance(latest, CardMemory) else None

    def until_memory(self, gpu="0", **expected):
        def matches():
            memory = self.memory(gpu)
            return memory and all(getattr(memory, key) == expected[key] for key in expected)

        self.until(matches)
        return self.memory(gpu)

    @property
    def health(self):
        return self.last(Health)

    @property
    def cards(self):
        return {card.gpu: card for card in self.last(CardsListed).cards}

    @property
    def samplers(self):
        """Those alive. A zombie has no command line."""
        children = psutil.process_iter(["ppid", "cmdline"])
        mine = [child for child in children if child.info["ppid"] == psutil.Process().pid]
        return [child for child in mine if "gpu-sampler" in (child.info["cmdline"] or ())]


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    gpus = SimulatedGpus(tmp_path / "gpus", [80 * GIB, 40 * GIB])
    monkeypatch.setenv("LD_LIBRARY_PATH", gpus.env["LD_LIBRARY_PATH"])
    return gpus


@pytest.fixture
def watch(tmp_path):
    """Starts a Watcher and waits for its first word on health."""
    watchers = []

    def start(busy=True, state_dir=tmp_path / "state"):
        watcher = Watcher(state_dir)
        watchers.append(watcher)
        watcher.source.set_busy(busy)
        watcher.until(lambda: watcher.health)
        return watcher

    yield start
    for watcher in watchers:
        watcher.source.close()


@pytest.fixture
def hold(gpus, tmp_path):
    """Starts a workload that keeps its memory until it is killed."""
    processes = []

    def start(prefix=(), **options):
        ready = tmp_path / f"ready-{len(processes)}"
        command = gpus.workload(ready=ready, seconds=120, **options)
        processes.append(subprocess.Popen([*prefix, *command]))
        wait_for(ready.exists)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()

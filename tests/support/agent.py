"""A real `ctest-exporter serve` process."""

import json
import os
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.tools import EXPORTER, exporter, free_port, wait_for


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [s for f in text_string_to_metric_families(text) for s in f.samples]

    def select(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        """The value of the one matching series, or None if there is none."""
        found = self.select(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def by(self, label, name, **labels):
        return {s.labels[label]: s.value for s in self.select(name, **labels)}


class Agent:
    """`prefix` is a command that wraps the agent, such as setpriv."""

    def __init__(self, state_dir, *flags, env=None, prefix=(), command=EXPORTER):
        self.state_dir = state_dir
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self._log = tempfile.NamedTemporaryFile(prefix="agent-log-")  # noqa: SIM115
        common = ["--web.listen-address", self.address, "--state-dir", state_dir]
        self.process = subprocess.Popen(
            [*prefix, *command, "serve", *map(str, [*common, *flags])],
            env={**os.environ, **(env or {})},
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.log
            return "listening on" in self.log

        wait_for(ready, "the agent to start")
        return self

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def get(self, path):
        with urllib.request.urlopen(self.url + path, timeout=20) as response:
            return response.read().decode()

    def scrape(self):
        return Scrape(self.get("/metrics"))

    def wait_for_value(self, name, expected, **labels):
        wait_for(
            lambda: self.scrape().value(name, **labels) == expected,
            f"{name}{labels} to be {expected}",
        )

    def running(self, project):
        counts = self.scrape().by("test", "ctest_test_running", project=project)
        return {test for test, count in counts.items() if count}

    def wait_until_running(self, project, tests):
        """Fails at once if any other test is ever said to run."""

        def all_named():
            running = self.running(project)
            assert running <= set(tests)
            return running == set(tests)

        wait_for(all_named, f"{tests} to be running")

    def runs(self, project):
        """One project's runs. The agent also records every other ctest on the host."""
        flags = ["--state-dir", self.state_dir, "--project", project, "--limit", 1_000_000]
        return json.loads(exporter("runs", "--json", *flags).stdout)

    def wait_for_runs(self, project, count):
        def enough():
            runs = self.runs(project)
            return runs if len(runs) >= count else None

        return wait_for(enough, f"{count} recorded runs")

    def runs_by_test(self, project, count):
        """The latest run of each test, once there are `count` runs."""
        return {run["test"]: run for run in reversed(self.wait_for_runs(project, count))}

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
        assert "Traceback" not in self.log, self.log

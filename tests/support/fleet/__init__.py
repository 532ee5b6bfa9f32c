"""Fills Prometheus with the history of a simulated fleet."""

import collections

from ctest_dashboards.rules import alerts, recording
from ctest_dashboards.settings import Settings
from tests.support.fleet import backfill
from tests.support.fleet.scrapes import scrape
from tests.support.fleet.simulation import Host, invent_tests

# Prometheus takes samples up to an hour older than its newest.
STRETCH = 1800


class Fleet:
    """Every fifth host overruns its cards. At `event` the first has a fault and some tests grow."""

    def __init__(self, start, event, *, hosts, cards, jobs, tests, tests_per_host, interval):
        self.interval = interval
        self.tests = invent_tests(tests, event)
        self._event = event
        self._hosts = []
        for index in range(hosts):
            first = index // 5 * tests_per_host % tests
            suite = self.tests[first : first + tests_per_host]
            self._hosts.append((f"ci-{index + 1:02}", suite, cards, jobs, index % 5 == 0))
        self.skip_to(start)

    def skip_to(self, when):
        """Every host and tally starts afresh then."""
        self.now = when
        self.hosts = [Host(*host, when) for host in self._hosts]
        self.hosts[0].fault_at = self._event
        self.samples = 0
        self._exported = collections.defaultdict(set)

    def load_stretch(self, servers):
        """Scrapes the next half hour into the servers, and returns what the rules recorded."""
        start, self.now = self.now, self.now + STRETCH
        for host in self.hosts:
            batch = self._scrapes(host, start)
            self.samples += sum(map(len, batch.values()))
            backfill.write(servers, batch)
        groups = recording.groups(Settings()) + alerts.groups(Settings())
        return backfill.record(servers, groups, start, self.now, self.interval)

    def _scrapes(self, host, start):
        series = collections.defaultdict(list)
        for when in range(start + self.interval - 2, self.now, self.interval):
            host.advance(when)
            exported, milliseconds = set(), when * 1000
            for metric, labels, value in scrape(host):
                exported.add(key := (metric, labels))
                series[key].append((milliseconds, value))
            for key in self._exported[host] - exported:
                series[key].append((milliseconds, None))
            self._exported[host] = exported
        target = [("instance", host.name), ("job", "agents")]
        return {
            tuple(
                sorted(
                    [("__name__", metric.name), *target, *zip(metric.labels, labels, strict=True)]
                )
            ): samples
            for (metric, labels), samples in series.items()
        }

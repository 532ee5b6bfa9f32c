"""Tests as ctest's scheduler sees them once the plan is applied."""

import graphlib
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ctest_exporter.analysis.plan import declared
from ctest_exporter.analysis.plan.model import Claims, Request
from ctest_exporter.errors import UserError
from ctest_exporter.model.names import as_text
from ctest_exporter.model.testfiles import DeclaredTest
from ctest_exporter.text import printable


@dataclass(slots=True)
class Job:
    name: bytes
    seconds: float
    requests: list[Request]  # largest first
    locks: frozenset[bytes]
    processors: int
    serial: bool
    after: set[int]  # positions of the jobs that must end first
    # The longest chain of jobs that wait on this one. ctest ranks it above COST.
    level: int = 0


def make_jobs(tests: Sequence[DeclaredTest], claims: Claims) -> list[Job]:
    """A test that was never timed counts as a typical one."""
    known = [claim.seconds for claim in claims.by_name.values() if claim.seconds is not None]
    usual = statistics.median(known or [1.0])
    jobs = []
    for test, after in zip(tests, _dependencies(tests), strict=True):
        claim = claims.by_name[test.name]
        requests = declared.requests(test) + [each for group in claim.groups for each in group]
        seconds = usual if claim.seconds is None else claim.seconds
        jobs.append(
            Job(
                test.name,
                0 if declared.is_on(test, "DISABLED") else seconds,
                sorted(requests, key=lambda request: -request[1]),
                frozenset((*declared.items(test, "RESOURCE_LOCK"), *map(str.encode, claim.locks))),
                declared.processors(test),
                bool(claim.alone) or declared.is_on(test, "RUN_SERIAL"),
                after,
            )
        )
    for position in reversed(in_dependency_order(jobs)):
        for earlier in jobs[position].after:
            jobs[earlier].level = max(jobs[earlier].level, jobs[position].level + 1)
    return jobs


def in_dependency_order(jobs: Sequence[Job]) -> list[int]:
    graph = {position: job.after for position, job in enumerate(jobs)}
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        name = printable(as_text(jobs[error.args[1][0]].name))
        raise UserError(f"the test {name} depends on itself, so ctest would run none") from error


def _dependencies(tests: Sequence[DeclaredTest]) -> list[set[int]]:
    named = {test.name: position for position, test in enumerate(tests)}
    setups: dict[bytes, set[int]] = defaultdict(set)
    users: dict[bytes, set[int]] = defaultdict(set)
    for position, test in enumerate(tests):
        for key, members in (("FIXTURES_SETUP", setups), ("FIXTURES_REQUIRED", users)):
            for fixture in declared.items(test, key):
                members[fixture].add(position)
    dependencies = []
    for position, test in enumerate(tests):
        after = {named[name] for name in declared.items(test, "DEPENDS") if name in named}
        for fixture in declared.items(test, "FIXTURES_REQUIRED"):
            after |= setups[fixture]
        for fixture in declared.items(test, "FIXTURES_CLEANUP"):
            after |= setups[fixture] | users[fixture]
        dependencies.append(after - {position})
    return dependencies

from dataclasses import dataclass

from ctest_exporter.analysis.plan.bottleneck import Bottleneck, find_bottleneck
from ctest_exporter.analysis.plan.claims import Inputs, make_claims
from ctest_exporter.analysis.plan.jobs import make_jobs
from ctest_exporter.analysis.plan.model import Claims
from ctest_exporter.analysis.plan.ordering import best_order


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    claims: Claims
    order: list[bytes]  # names, as they should start
    parallel: int
    seconds: float
    serial_seconds: float
    bottleneck: Bottleneck


def make_plan(inputs: Inputs, parallel: int) -> Plan:
    claims = make_claims(inputs)
    jobs = make_jobs(inputs.tests, claims)
    order, seconds = best_order(jobs, claims.pools, parallel)
    return Plan(
        inputs,
        claims,
        list(dict.fromkeys(jobs[position].name for position in order)),
        parallel,
        seconds,
        sum(job.seconds for job in jobs),
        find_bottleneck(jobs, claims.pools, parallel),
    )

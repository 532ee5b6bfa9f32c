"""How often a test fails, and whether that goes with the company it keeps."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import NormalDist, median

from msgspec import Struct

from ctest_exporter.model.run import FAILURES, Run

ALPHA = 0.05
# Failures that last this much longer than passes meet more neighbours for that reason alone.
LONGER_RATIO = 1.5


class Neighbour(Struct, frozen=True):
    project: str
    test: str
    failures_with: int
    runs_with: int
    failures_without: int
    runs_without: int
    p_value: float  # corrected for the number of neighbours tested


class Flaky(Struct, frozen=True):
    project: str
    test: str
    runs: int
    failures: int
    failure_ratio: float
    failure_ratio_low: float
    failure_ratio_high: float
    clean_reruns: int
    neighbours_tested: int
    neighbours: tuple[Neighbour, ...]
    failures_last_longer: bool


def assess(project: str, test: str, passes: int, failures: int, recent: Iterable[Run]) -> Flaky:
    """`recent` are the test's runs in which to look for neighbours."""
    total = passes + failures
    comparable = [run for run in recent if _company_is_known(run)]
    tested, neighbours = suspect_neighbours(comparable)
    return Flaky(
        project,
        test,
        total,
        failures,
        failures / total,
        *wilson_interval(failures, total),
        clean_reruns(failures / total),
        tested,
        neighbours,
        _failures_last_longer(comparable),
    )


def wilson_interval(failures: int, total: int) -> tuple[float, float]:
    z = NormalDist().inv_cdf(1 - ALPHA / 2)
    centre = failures + z**2 / 2
    margin = z * math.sqrt(failures * (total - failures) / total + z**2 / 4)
    return (centre - margin) / (total + z**2), (centre + margin) / (total + z**2)


def clean_reruns(failure_ratio: float) -> int:
    """The fewest passes in a row that an unfixed test manages at most ALPHA of the time."""
    return math.ceil(math.log(ALPHA) / math.log1p(-failure_ratio) - 1e-9)


def suspect_neighbours(runs: Sequence[Run]) -> tuple[int, tuple[Neighbour, ...]]:
    """How many were tested, and those that pass Fisher's exact test under Holm's correction."""
    met: Counter[tuple[str, str]] = Counter()
    met_failing: Counter[tuple[str, str]] = Counter()
    failures = 0
    for run in runs:
        company = {(overlap.project, overlap.test) for overlap in run.overlaps}
        met.update(company)
        if run.outcome in FAILURES:
            failures += 1
            met_failing.update(company)

    # One that is always there cannot be compared with its absence.
    ranked = sorted(
        (fisher_p_value(met_failing[name], count, failures, len(runs)), name)
        for name, count in met.items()
        if count < len(runs)
    )
    suspects = []
    corrected = 0.0
    for rank, (p_value, name) in enumerate(ranked):
        corrected = max(corrected, p_value * (len(ranked) - rank))
        if corrected > ALPHA:
            break
        without = failures - met_failing[name], len(runs) - met[name]
        suspects.append(Neighbour(*name, met_failing[name], met[name], *without, corrected))
    return len(ranked), tuple(suspects)


def fisher_p_value(failures_with: int, runs_with: int, failures: int, runs: int) -> float:
    """The chance of so many failures in a neighbour's presence, or more, if it does not matter."""
    if not failures_with:
        return 1.0
    all_ways = _log_choose(runs, runs_with)
    return sum(
        math.exp(_log_choose(failures, k) + _log_choose(runs - failures, runs_with - k) - all_ways)
        for k in range(failures_with, min(failures, runs_with) + 1)
    )


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _company_is_known(run: Run) -> bool:
    whole = run.coverage in ("polling", "events") and not run.overlaps_omitted
    return whole and run.outcome in ("passed", *FAILURES)


def _failures_last_longer(runs: Sequence[Run]) -> bool:
    failed = [run.seconds for run in runs if run.outcome in FAILURES]
    passed = [run.seconds for run in runs if run.outcome == "passed"]
    return bool(failed and passed) and median(failed) > LONGER_RATIO * median(passed)

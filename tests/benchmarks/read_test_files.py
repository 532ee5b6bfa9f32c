"""What it costs to read and to plan a large generated tree.

python -m tests.benchmarks.read_test_files
"""

import os
import random
import resource
import tempfile
from pathlib import Path

from tests.sources.testfiles.oracle import load
from tests.support.gpu import SimulatedGpus
from tests.support.plans import PlanFolder, peaks
from tests.support.suite import Suite
from tests.support.tools import GIB

TEST = """add_test([=[Suite.Case{n}]=] /bin/true [==[--gtest_filter=Suite.Case{n}]==] \
--gtest_also_run_disabled_tests)
set_tests_properties([=[Suite.Case{n}]=] PROPERTIES WORKING_DIRECTORY /usr LABELS "gpu;unit" \
SKIP_REGULAR_EXPRESSION [==[\\[  SKIPPED \\]]==] \
_BACKTRACE_TRIPLES "/src/project/tests/CMakeLists.txt;{n};add_test;/src/project/CMakeLists.txt;0;")
"""


def cpu_seconds():
    return os.times().children_user + os.times().children_system


def measure(folder, count):
    suite = Suite(folder / "build")
    suite.test_file.write_text("".join(TEST.format(n=n) for n in range(count)))
    plan = PlanFolder(folder, suite, SimulatedGpus(folder / "gpus", [80 * GIB] * 8).env)
    chance = random.Random(0)
    sizes = ((0.5 * 90 ** chance.random(), chance.uniform(1, 60)) for _ in range(count))
    plan.know({f"Suite.Case{n}": peaks(gib, seconds=s) for n, (gib, s) in enumerate(sizes)})

    def read(directory):
        tree = load(directory)
        assert (len(tree.tests), tree.problems) == (count, ())

    for what, action in {
        "read the tree": lambda: read(suite.directory),
        "plan for 8 simulated cards": lambda: plan.make("-j64"),
        "read the plan": lambda: read(plan.directory),
    }.items():
        before = cpu_seconds()
        action()
        largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
        print(
            f"{count:>7,} tests, {what}: {cpu_seconds() - before:.1f} s of CPU "
            f"(largest process so far {largest} MiB)",
            flush=True,
        )


if __name__ == "__main__":
    for count in (1_000, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), count)

"""What reading one tree may cost."""

from ctest_exporter.model.testfiles import TestTree

MEMORY_BYTES = 2**30
REPLY_BYTES = 128 * 2**20
WALL_SECONDS = 180
CPU_SECONDS = 60
# A small tree gets little time, so that an endless loop in one is refused soon.
CPU_SECONDS_AT_FIRST = 4
CPU_SECONDS_PER_MIB = 2


def refusal(project: str, reason: str) -> TestTree:
    return TestTree(project, problems=(f"The test files were not read: {reason}",))

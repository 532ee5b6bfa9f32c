"""Makes do with a log that two ctests write at once, each over the other's blocks."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ctest_exporter.model.log import Block
from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.outcome import contradicts
from ctest_exporter.tracking.pairing import Entry


def mend_shared_log(
    entries: Sequence[Entry], attempts: Collection[Attempt], overdue_before: float
) -> list[Entry]:
    """Drops the other ctest's blocks, and rebuilds lost ones where the exit status decides."""
    names = {attempt.key[1] for attempt in attempts if attempt.key}
    ours = [entry for entry in entries if entry.block.test in names]
    logged = {entry.block.test for entry in ours}
    for attempt in attempts:
        if not (attempt.key and attempt.candidates) or attempt.key[1] in logged:
            continue
        test = attempt.candidates[0]
        by_output = any(name.endswith("_REGULAR_EXPRESSION") for name in test.properties)
        if attempt.ended < overdue_before and attempt.status is not None and not by_output:
            seconds = attempt.ended - attempt.started
            block = Block(test.index, attempt.key[1], seconds, "passed")
            if contradicts(block, test, attempt.status):
                block = replace(block, verdict="failed")
            ours.append(Entry(block, test, attempt.ended, is_backlog=False))
    return ours

"""Output can close its own block, add others, and open its own again. Then a test shows twice."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ctest_exporter.tracking.attempt import Attempt
from ctest_exporter.tracking.outcome import contradicts
from ctest_exporter.tracking.pairing import Entry, is_named_for


def without_imitations(
    entries: Sequence[Entry], attempts: Collection[Attempt], may_repeat: bool
) -> list[Entry]:
    """If tests `may_repeat`, a test is taken to show twice only where it had just one process."""

    def processes(position: int) -> list[Attempt]:
        return [attempt for attempt in attempts if is_named_for(entries[position].block, attempt)]

    def credibility(position: int) -> tuple[bool, int]:
        block, test = entries[position].block, entries[position].test
        return not all(contradicts(block, test, a.status) for a in processes(position)), position

    positions = defaultdict(list)
    for position, entry in enumerate(entries):
        positions[entry.block.index].append(position)
    dropped: set[int] = set()
    for repeated in positions.values():
        if len(repeated) == 1 or dropped.intersection(repeated):
            continue
        if may_repeat and len(processes(repeated[0])) != 1:
            continue
        enclosed = {
            position
            for position in range(repeated[0] + 1, repeated[-1])
            if not any(attempt.has_exited for attempt in processes(position))
        }
        dropped |= (enclosed | set(repeated)) - {max(repeated, key=credibility)}
    return [entry for position, entry in enumerate(entries) if position not in dropped]

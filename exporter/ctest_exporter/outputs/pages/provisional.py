"""A run gets its id when ctest logs it. Links made before then must still lead to it."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from ctest_exporter.model.run import Run

# Two accounts of one run differ by less than this about its start.
SLACK_SECONDS = 0.25


class ProvisionalId(Struct, frozen=True):
    session: str
    test_checksum: int
    started: float

    def __str__(self) -> str:
        return f"{self.session}-{self.test_checksum:08x}-{round(self.started * 1000)}"

    @classmethod
    def parse(cls, text: str) -> "ProvisionalId | None":
        found = re.fullmatch(r"([0-9a-f]{16})-([0-9a-f]{8})-([0-9]{1,16})", text)
        return cls(found[1], int(found[2], 16), int(found[3]) / 1000) if found else None

    def find(self, runs: Iterable[Run]) -> Run | None:
        gaps = [
            (abs(run.started - self.started), run)
            for run in runs
            if (run.session, _checksum(run)) == (self.session, self.test_checksum)
        ]
        gap, nearest = min(gaps, key=lambda pair: pair[0], default=(0, None))
        return nearest if gap <= SLACK_SECONDS else None


def with_provisional_id(run: Run) -> Run:
    return replace(run, id=str(ProvisionalId(run.session, _checksum(run), run.started)))


def not_yet_recorded(running: Iterable[Run], recorded: Iterable[Run]) -> list[Run]:
    """History is read a moment after the present, so a run can be in both."""
    starts = defaultdict(list)
    for run in recorded:
        starts[run.session, run.test].append(run.started)
    return [
        run
        for run in running
        if all(abs(run.started - at) > SLACK_SECONDS for at in starts[run.session, run.test])
    ]


def _checksum(run: Run) -> int:
    return zlib.crc32(run.test.encode())

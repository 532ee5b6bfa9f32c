"""The needs of the tests that may be about to run."""

from collections import OrderedDict
from collections.abc import Sequence

from ctest_exporter.model.need import Need, NeedsKnown, peaks_of
from ctest_exporter.model.run import Run
from ctest_exporter.tracking.attempt import TestKey

# History has them all. These bound the copy here, while a ctest runs and between two.
_MAX_TESTS, _MAX_IDLE_TESTS = 100_000, 2_000
_UNKNOWN = Need()


class NeedBook:
    def __init__(self) -> None:
        self._needs: OrderedDict[TestKey, Need] = OrderedDict()

    def get(self, key: TestKey) -> Need:
        return self._needs.get(key, _UNKNOWN)

    def least(self, project: str, tests: Sequence[str]) -> Need:
        """What a process needs for certain, if it is one of these tests."""
        needs = [self.get((project, test)) for test in tests]
        if len(needs) == 1:
            return needs[0]
        return min(needs, key=lambda n: (n.gpu_bytes or (), n.memory_bytes or 0), default=_UNKNOWN)

    def load(self, known: NeedsKnown) -> None:
        for test, need in known.needs.items():
            self._put((known.project, test), need)

    def learn(self, run: Run) -> None:
        if peaks := peaks_of(run):
            key = (run.project, run.test)
            self._put(key, self.get(key).after(peaks))

    def trim(self) -> None:
        while len(self._needs) > _MAX_IDLE_TESTS:
            self._needs.popitem(last=False)

    def _put(self, key: TestKey, need: Need) -> None:
        self._needs[key] = need
        self._needs.move_to_end(key)
        if len(self._needs) > _MAX_TESTS:
            self._needs.popitem(last=False)

"""Every recorded run, each card's load, and what tests are known to need."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ctest_exporter.history import database, load_table, need_table, run_table
from ctest_exporter.history.database import FILE_NAME, HistoryError, explained, transaction
from ctest_exporter.history.pruning import Pruner
from ctest_exporter.history.run_table import Selection
from ctest_exporter.model.need import Need, Peaks
from ctest_exporter.model.run import CardLoad, Run

__all__ = ["History", "HistoryError"]


class History:
    """One connection, for the thread that opened it."""

    def __init__(
        self, path: Path, db: sqlite3.Connection, writer: database.Writer | None = None
    ) -> None:
        self.path = path
        self._db = db
        self._writer = writer

    @classmethod
    def read(cls, state_dir: Path) -> "History":
        """Never creates or writes anything. A missing store reads as empty."""
        path = state_dir / FILE_NAME
        with explained(path):
            return cls(path, database.open_to_read(path))

    @classmethod
    def write(cls, state_dir: Path, patience_seconds: float = 10) -> "History":
        path = state_dir / FILE_NAME
        with explained(path):
            writer = database.Writer(path, patience_seconds)
        return cls(path, writer.db, writer)

    def __enter__(self) -> "History":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        (self._writer or self._db).close()

    def check(self) -> None:
        """Raises if a store that was opened to write is no longer the one on disk."""
        if self._writer:
            with explained(self.path):
                self._writer.check()

    def add_runs(self, runs: Iterable[Run]) -> None:
        """Of two accounts of one run, the fuller is kept."""
        with explained(self.path), transaction(self._db):
            run_table.add(self._db, runs)

    def add_loads(self, loads: Iterable[CardLoad]) -> None:
        with explained(self.path), transaction(self._db):
            load_table.add(self._db, loads)

    def add_imported(self, known: Mapping[tuple[str, str], Peaks]) -> None:
        """Peaks by project and test. The project "" stands for all."""
        with explained(self.path), transaction(self._db):
            need_table.take_imported(self._db, known)

    def prune(self, pruner: Pruner) -> bool:
        """Takes one short step, and returns whether to take another."""
        with explained(self.path):
            return pruner.step(self._db)

    def runs(
        self,
        *,
        project: str | None = None,
        test: str | None = None,
        outcomes: Sequence[str] = (),
        session: str | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
    ) -> list[Run]:
        """Newest ended first. `since` and `until` keep the runs that overlap that span."""
        selection = Selection(project, test, outcomes, session, since, until)
        with explained(self.path):
            return list(run_table.newest_first(self._db, selection, limit, with_overlaps=True))

    def stream_runs(
        self, *, limit: int | None = None, with_overlaps: bool = False, **filters: Any
    ) -> Iterator[Run]:
        """Like `runs`, for many. Overlaps take most of the time, so they come only on request."""
        with explained(self.path):
            yield from run_table.newest_first(self._db, Selection(**filters), limit, with_overlaps)

    def run(self, id_or_prefix: str) -> Run | None:
        """None unless exactly one run's id starts that way."""
        if not id_or_prefix or not id_or_prefix.isascii():
            return None
        with explained(self.path):
            return run_table.with_prefix(self._db, id_or_prefix)

    def tallies(
        self, *, project: str | None = None, session: str | None = None, since: float | None = None
    ) -> dict[tuple[str, str], Counter[str]]:
        """How often each outcome occurred, by project and test."""
        with explained(self.path):
            return run_table.tallies(self._db, Selection(project, session=session, since=since))

    def test_names(self) -> list[str]:
        query = "SELECT name FROM names WHERE EXISTS (SELECT 1 FROM runs WHERE test = names.id)"
        with explained(self.path):
            return [name for (name,) in self._db.execute(query)]

    def loads(self, since: float, until: float) -> list[CardLoad]:
        """Oldest first, with each card's last load before `since`."""
        with explained(self.path):
            return load_table.between(self._db, since, until)

    def needs(self, project: str) -> dict[str, Need]:
        """By test, imports that named no project included."""
        with explained(self.path):
            return need_table.of_project(self._db, project)

    def heaviest(self, limit: int) -> list[tuple[str, str, Need]]:
        """Project, test and need, by GPU need and then RAM. An import's project may be ""."""
        with explained(self.path):
            return need_table.heaviest(self._db, limit)

    def collisions(self, project: str) -> set[tuple[str, str]]:
        """Sorted pairs of tests that were seen to collide on a path or port."""
        query = "SELECT first, second FROM collisions WHERE project = ?"
        with explained(self.path):
            return set(self._db.execute(query, (project,)))

    def foreign_version(self) -> int:
        """Changes whenever another connection has written."""
        with explained(self.path):
            return int(self._db.execute("PRAGMA data_version").fetchone()[0])

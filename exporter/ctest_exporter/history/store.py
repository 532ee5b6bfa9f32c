"""Every recorded run, each card's load, and what tests are known to need."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ctest_exporter.history import database, load_table, need_table, run_table
from ctest_exporter.history.database import FILE_NAME, HistoryError, explained, transaction
from ctest_exporter.history.pruning import Pruner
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
        """The store as it is now; open it again to see later runs. A missing one is empty."""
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
        return list(self.stream_runs(project, test, outcomes, session, since, until, limit))

    def stream_runs(
        self,
        project: str | None = None,
        test: str | None = None,
        outcomes: Sequence[str] = (),
        session: str | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
    ) -> Iterator[Run]:
        """The same as `runs`, without holding them all."""
        where, values = run_table.conditions(project, test, outcomes, session, since, until)
        index = "session" if session is not None else "test" if test is not None else "end"
        query = f"""SELECT serial FROM runs INDEXED BY runs_by_{index} WHERE {where}
            ORDER BY ended DESC, started DESC LIMIT ?"""
        with explained(self.path):
            serials = self._db.execute(query, (*values, -1 if limit is None else min(limit, 2**62)))
            yield from run_table.load(self._db, serials)

    def run(self, id_or_prefix: str) -> Run | None:
        """None unless exactly one run's id starts that way."""
        query = "SELECT serial FROM runs WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2"
        if not id_or_prefix or not id_or_prefix.isascii():
            return None
        with explained(self.path):
            serials = self._db.execute(query, (id_or_prefix,)).fetchall()
            return next(run_table.load(self._db, serials)) if len(serials) == 1 else None

    def tallies(
        self, *, project: str | None = None, since: float | None = None
    ) -> dict[tuple[str, str], Counter[str]]:
        """How often each outcome occurred, by project and test."""
        where, values = run_table.conditions(project, since=since)
        query = f"""SELECT test, project, outcome, count(*) FROM runs INDEXED BY runs_by_test
            WHERE {where} GROUP BY test, project, outcome"""
        names = run_table.Names(self._db)
        tallies: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        with explained(self.path):
            for test, owner, outcome, count in self._db.execute(query, values):
                tallies[names[owner], names[test]][outcome] = count
        return dict(tallies)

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

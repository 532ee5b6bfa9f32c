"""Stores runs, once each, and finds them again."""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from ctest_exporter.history import need_table, packing
from ctest_exporter.history.database import transaction
from ctest_exporter.model.need import peaks_of
from ctest_exporter.model.run import COVERAGES, Run

PAGE_RUNS = 500
_NUMBER_OF = "(SELECT id FROM names WHERE name = ?)"


class _Names(dict[int, str]):
    """Names by number, fetched on demand. Good for one transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def __missing__(self, number: int) -> str:
        row = self._db.execute("SELECT name FROM names WHERE id = ?", (number,)).fetchone()
        if row is None:
            raise sqlite3.DatabaseError("a name is missing")
        self[number] = row[0]
        return self[number]


class _Numbers(dict[str, int]):
    """Numbers by name, given out on demand. Good for one transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def __missing__(self, name: str) -> int:
        self._db.execute("INSERT OR IGNORE INTO names (name, last_run) VALUES (?, 0)", (name,))
        self[name] = self._db.execute(f"SELECT {_NUMBER_OF}", (name,)).fetchone()[0]
        return self[name]


def add(db: sqlite3.Connection, runs: Iterable[Run]) -> None:
    numbers, names = _Numbers(db), _Names(db)
    for run in runs:
        serial, taught = None, False
        if row := db.execute(
            "SELECT serial, taught, overlaps, details FROM runs WHERE id = ?", (run.id,)
        ).fetchone():
            serial, taught, overlaps, details = row
            if _fullness(run) <= _fullness(packing.unpack(overlaps, details, names)):
                continue
        if not taught and (peaks := peaks_of(run)):
            need_table.learn(db, run.project, run.test, peaks)
            taught = True
        who = (run.id, run.session, numbers[run.project], numbers[run.test])
        serial = db.execute(
            "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                serial,
                *who,
                run.outcome,
                run.started,
                run.ended,
                taught,
                *packing.pack(run, numbers),
            ),
        ).lastrowid
        db.executemany(
            "INSERT INTO collisions VALUES (?, ?, ?, ?) ON CONFLICT (project, first, second)"
            " DO UPDATE SET last_run = max(last_run, excluded.last_run)",
            [(run.project, *pair, serial) for pair in _collisions(run)],
        )
    (newest,) = db.execute("SELECT max(serial) FROM runs").fetchone()
    db.executemany(
        "UPDATE names SET last_run = ? WHERE id = ?",
        [(newest, number) for number in numbers.values()],
    )


def _fullness(run: Run) -> tuple[bool, int, bool]:
    """The verdict comes first: an observer that lacks it may have stopped before the run did."""
    return run.outcome != "unknown", COVERAGES.index(run.coverage), run.gpus_watched


def _collisions(run: Run) -> Iterator[list[str]]:
    for cause in run.causes:
        if cause.kind in ("shared_path", "shared_port"):
            yield from (sorted((run.test, other)) for other in cause.tests if other != run.test)


class Selection(Struct, frozen=True):
    project: str | None = None
    test: str | None = None
    outcomes: Sequence[str] = ()
    session: str | None = None
    since: float | None = None
    until: float | None = None

    def sql(self, usual_index: str) -> tuple[str, list[object]]:
        """From FROM to the end of WHERE, and the values for it."""
        given = {
            f"project = {_NUMBER_OF}": self.project,
            f"test = {_NUMBER_OF}": self.test,
            "session = ?": self.session,
            "ended >= ?": self.since,
            "started <= ?": self.until,
        }
        clauses = {clause: value for clause, value in given.items() if value is not None}
        among = f"outcome IN ({', '.join('?' * len(self.outcomes))})" if self.outcomes else "1"
        index = "runs_by_session" if self.session else "runs_by_test" if self.test else usual_index
        where = " AND ".join([*clauses, among])
        return f"FROM runs INDEXED BY {index} WHERE {where}", [*clauses.values(), *self.outcomes]


def newest_first(
    db: sqlite3.Connection, selection: Selection, limit: int | None, with_overlaps: bool
) -> Iterator[Run]:
    """A page at a time: a reader that paused in a transaction would let the log grow unbounded."""
    source, values = selection.sql("runs_by_end")
    query = f"""SELECT ended, started, serial {source}
        AND ended <= ? AND (ended, started, serial) < (?, ?, ?)
        ORDER BY ended DESC, started DESC, serial DESC LIMIT ?"""
    last = (math.inf, 0, 0)
    left = math.inf if limit is None else limit
    while left > 0:
        with transaction(db, writes=False):
            keys = db.execute(query, (*values, last[0], *last, min(left, PAGE_RUNS))).fetchall()
            names = _Names(db)
            page = [_load(db, serial, names, with_overlaps) for _, _, serial in keys]
        yield from page
        if len(page) < PAGE_RUNS:
            return
        last, left = keys[-1], left - PAGE_RUNS


def with_prefix(db: sqlite3.Connection, prefix: str) -> Run | None:
    query = "SELECT serial FROM runs WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2"
    with transaction(db, writes=False):
        found = db.execute(query, (prefix,)).fetchall()
        return _load(db, found[0][0], _Names(db)) if len(found) == 1 else None


def tallies(db: sqlite3.Connection, selection: Selection) -> dict[tuple[str, str], Counter[str]]:
    source, values = selection.sql("runs_by_test")
    query = f"SELECT test, project, outcome, count(*) {source} GROUP BY test, project, outcome"
    names = _Names(db)
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    with transaction(db, writes=False):
        for test, project, outcome, count in db.execute(query, values):
            counts[names[project], names[test]][outcome] = count
    return dict(counts)


def _load(db: sqlite3.Connection, serial: int, names: _Names, with_overlaps: bool = True) -> Run:
    row = db.execute("SELECT overlaps, details FROM runs WHERE serial = ?", (serial,)).fetchone()
    if row is None:
        raise sqlite3.DatabaseError("an index names a missing run")
    return packing.unpack(row[0] if with_overlaps else None, row[1], names)

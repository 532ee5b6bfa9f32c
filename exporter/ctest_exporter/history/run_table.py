"""Stores runs, once each, and finds them again."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence

from ctest_exporter.history import need_table, packing
from ctest_exporter.model.need import peaks_of
from ctest_exporter.model.run import COVERAGES, Run

_NUMBER_OF = "(SELECT id FROM names WHERE name = ?)"


class Names(dict[int, str]):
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
    numbers, names = _Numbers(db), Names(db)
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


def conditions(
    project: str | None = None,
    test: str | None = None,
    outcomes: Sequence[str] = (),
    session: str | None = None,
    since: float | None = None,
    until: float | None = None,
) -> tuple[str, list[object]]:
    """A WHERE clause and its values."""
    given = {
        f"project = {_NUMBER_OF}": project,
        f"test = {_NUMBER_OF}": test,
        "session = ?": session,
        "ended >= ?": since,
        "started <= ?": until,
    }
    clauses = {clause: value for clause, value in given.items() if value is not None}
    among = f"outcome IN ({', '.join('?' * len(outcomes))})" if outcomes else "1"
    return " AND ".join([*clauses, among]), [*clauses.values(), *outcomes]


def load(db: sqlite3.Connection, serials: Iterable[tuple[int]]) -> Iterator[Run]:
    names = Names(db)
    for serial in serials:
        row = db.execute("SELECT overlaps, details FROM runs WHERE serial = ?", serial).fetchone()
        if row is None:
            raise sqlite3.DatabaseError("an index names a missing run")
        yield packing.unpack(row[0], row[1], names)

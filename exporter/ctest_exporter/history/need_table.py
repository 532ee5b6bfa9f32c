"""What each test is known to need. It outlives the runs that taught it."""

import sqlite3
from collections.abc import Mapping

import msgspec

from ctest_exporter.history.schema import ANY_PROJECT
from ctest_exporter.model.need import Need, Peaks

_decode = msgspec.msgpack.Decoder(Need, strict=False).decode
_encode = msgspec.msgpack.encode


def of_project(db: sqlite3.Connection, project: str) -> dict[str, Need]:
    return {
        test: _decode(recent)
        for owner in (ANY_PROJECT, project)
        for test, recent in db.execute("SELECT test, recent FROM needs WHERE project = ?", (owner,))
    }


def heaviest(db: sqlite3.Connection, limit: int) -> list[tuple[str, str, Need]]:
    rows = db.execute(
        """SELECT project, test, recent FROM needs AS this INDEXED BY needs_by_size
        WHERE project != ?1 OR test NOT IN (SELECT test FROM needs WHERE project != ?1)
        ORDER BY gpu_bytes DESC, memory_bytes DESC LIMIT ?2""",
        (ANY_PROJECT, limit),
    )
    return [(project, test, _decode(recent)) for project, test, recent in rows]


def learn(db: sqlite3.Connection, project: str, test: str, peaks: Peaks) -> None:
    need, imported = _fetch(db, project, test)
    _put(db, project, test, need.after(peaks), imported)


def take_imported(db: sqlite3.Connection, known: Mapping[tuple[str, str], Peaks]) -> None:
    """Each counts as one passing run, in place of that test's previous import."""
    everywhere = {
        (project, test): known[ANY_PROJECT, test]
        for project, test in db.execute("SELECT project, test FROM needs")
        if (ANY_PROJECT, test) in known
    }
    for (project, test), peaks in {**everywhere, **known}.items():
        need, previous = _fetch(db, project, test)
        recent = list(need.recent)
        if previous and (stale := msgspec.msgpack.decode(previous, type=Peaks)) in recent:
            recent.remove(stale)
        _put(db, project, test, Need(tuple(recent)).after(peaks), _encode(peaks))


def _fetch(db: sqlite3.Connection, project: str, test: str) -> tuple[Need, bytes | None]:
    row = db.execute(
        "SELECT recent, imported FROM needs WHERE project IN (?, ?) AND test = ?"
        " ORDER BY project DESC",
        (project, ANY_PROJECT, test),
    ).fetchone()
    return (_decode(row[0]), row[1]) if row else (Need(), None)


def _put(
    db: sqlite3.Connection, project: str, test: str, need: Need, imported: bytes | None
) -> None:
    sizes = sum(need.gpu_bytes or ()), need.memory_bytes or 0
    db.execute(
        "INSERT OR REPLACE INTO needs VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (project, test, *sizes, _encode(need), imported),
    )

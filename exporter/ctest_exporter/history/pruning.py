"""Keeps the store within its bounds, a small step at a time."""

import math
import sqlite3
import time

from ctest_exporter.history import load_table
from ctest_exporter.history.database import transaction

STEP_ROWS = 500
# A need takes about an eighth of this, which leaves most of the store to runs.
STORE_BYTES_PER_NEED = 2048
MAX_LOG_BYTES = 8 * 2**20
# A wall clock that leaps ahead must not age all history at once. It is believed up to this far
# past the last pruning when an agent starts, and then at up to twice the pace of real time.
LEAP_AT_START_SECONDS = 86400.0
CATCH_UP_PACE = 2


class Pruner:
    """A guest, such as `profile`, keeps to an agent's bounds if one has ever set them."""

    def __init__(self, max_age_seconds: float, max_bytes: float, guest: bool = False) -> None:
        self._max_age, self._max_bytes = max_age_seconds, max_bytes
        self._guest = guest
        self._believed_at = _uptime() - LEAP_AT_START_SECONDS / CATCH_UP_PACE

    @property
    def _rows(self) -> int:
        """Small stores take small steps, so as not to lose most of their runs in one."""
        return int(min(max(self._max_bytes // 2**15, 10), STEP_ROWS))

    def step(self, db: sqlite3.Connection) -> bool:
        """Returns whether more may be left to do."""
        self._share_bounds(db)
        page_bytes = _pragma(db, "page_size")
        log_bytes = int(min(self._max_bytes / 4, MAX_LOG_BYTES))
        db.execute(f"PRAGMA journal_size_limit = {log_bytes // 2}")
        db.execute(f"PRAGMA wal_autocheckpoint = {log_bytes // 2 // page_bytes + 1}")
        allowed_pages = (self._max_bytes - log_bytes) // page_bytes
        with transaction(db):
            dropped = self._drop_old(db)
            dropped += self._drop_needs_beyond(db, int(self._max_bytes // STORE_BYTES_PER_NEED))
            if _pragma(db, "page_count") - _pragma(db, "freelist_count") > allowed_pages:
                dropped += self._make_room(db)
            dropped += self._drop_unmentioned(db)
        surplus = int(min(_pragma(db, "page_count") - allowed_pages, _pragma(db, "freelist_count")))
        if surplus > 0:
            # Only executescript runs this pragma to its end.
            db.executescript(f"PRAGMA incremental_vacuum({min(surplus, STEP_ROWS)})")
        return dropped >= self._rows or surplus > STEP_ROWS

    def _share_bounds(self, db: sqlite3.Connection) -> None:
        own = (self._max_age, self._max_bytes)
        stored = db.execute("SELECT max_age_seconds, max_bytes FROM bounds").fetchone()
        if self._guest:
            self._max_age, self._max_bytes = stored or own
        elif stored != own:
            db.execute("INSERT OR REPLACE INTO bounds VALUES (1, ?, ?)", own)

    def _now(self, db: sqlite3.Connection) -> float:
        wall, uptime = time.time(), _uptime()
        (before,) = db.execute("SELECT believed FROM clock").fetchone() or (wall,)
        now = min(wall, before + (uptime - self._believed_at) * CATCH_UP_PACE)
        db.execute("INSERT OR REPLACE INTO clock VALUES (1, ?)", (max(now, before),))
        self._believed_at = uptime
        return now

    def _drop_old(self, db: sqlite3.Connection) -> int:
        horizon = self._now(db) - self._max_age
        runs = self._drop(db, "runs", "WHERE ended < ? ORDER BY ended", horizon)
        return runs + load_table.drop_before(db, horizon, self._rows)

    def _drop_needs_beyond(self, db: sqlite3.Connection, count: int) -> int:
        (excess,) = db.execute("SELECT count(*) - ? FROM needs", (count,)).fetchone()
        return self._drop(db, "needs", "ORDER BY serial", limit=excess) if excess > 0 else 0

    def _make_room(self, db: sqlite3.Connection) -> int:
        """Drops the least valuable rows. Any progress counts as a full step."""
        first = db.execute("SELECT started FROM runs ORDER BY serial LIMIT 1").fetchone()
        dropped = (
            load_table.drop_before(db, first[0] if first else math.inf, self._rows)
            or self._drop(db, "runs", "ORDER BY serial")
            or self._drop_unmentioned(db)
            or self._drop_needs_beyond(db, 0)
        )
        return self._rows if dropped else 0

    def _drop_unmentioned(self, db: sqlite3.Connection) -> int:
        oldest = db.execute("SELECT min(serial) FROM runs").fetchone()[0] or math.inf
        db.execute("DELETE FROM collisions WHERE last_run < ?", (oldest,))
        return db.execute("DELETE FROM names WHERE last_run < ?", (oldest,)).rowcount

    def _drop(
        self, db: sqlite3.Connection, table: str, which: str, *values: float, limit: int = STEP_ROWS
    ) -> int:
        return db.execute(
            f"DELETE FROM {table} WHERE serial IN (SELECT serial FROM {table} {which} LIMIT ?)",
            (*values, min(limit, self._rows)),
        ).rowcount


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)

"""Each card's use and demand over time."""

import sqlite3
from collections.abc import Iterable, Iterator

from ctest_exporter.model.run import CardLoad

# The time of card ?1's load that was in force at time ?2.
_IN_FORCE = "(SELECT max(at) FROM loads WHERE gpu = ?1 AND at < ?2)"


def add(db: sqlite3.Connection, loads: Iterable[CardLoad]) -> None:
    db.executemany(
        """INSERT INTO loads VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (gpu, at) DO UPDATE SET
        used_bytes = max(used_bytes, excluded.used_bytes),
        demand_bytes = max(demand_bytes, excluded.demand_bytes)""",
        [
            (load.gpu, load.at, load.model, load.capacity_bytes, load.used_bytes, load.demand_bytes)
            for load in loads
        ],
    )


def between(db: sqlite3.Connection, since: float, until: float) -> list[CardLoad]:
    query = f"""SELECT at, gpu, model, capacity_bytes, used_bytes, demand_bytes FROM loads
        WHERE gpu = ?1 AND at BETWEEN coalesce({_IN_FORCE}, ?2) AND ?3"""
    rows = [row for gpu in _cards(db) for row in db.execute(query, (gpu, since, until))]
    return [CardLoad(*row) for row in sorted(rows)]


def drop_before(db: sqlite3.Connection, horizon: float, limit: int) -> int:
    """Drops up to `limit` of each card's loads that no longer held at `horizon`."""
    query = f"""DELETE FROM loads WHERE gpu = ?1 AND at IN
        (SELECT at FROM loads WHERE gpu = ?1 AND at < {_IN_FORCE} ORDER BY at LIMIT ?3)"""
    return sum(db.execute(query, (gpu, horizon, limit)).rowcount for gpu in _cards(db))


def _cards(db: sqlite3.Connection) -> Iterator[str]:
    """Hops along the key, where DISTINCT would read every row."""
    gpu = ""
    while gpu := db.execute("SELECT min(gpu) FROM loads WHERE gpu > ?", (gpu,)).fetchone()[0]:
        yield gpu

"""Opens the SQLite file safely, and words its errors."""

import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from ctest_exporter.errors import UserError
from ctest_exporter.history import schema

FILE_NAME = "history.sqlite"
FULLY_CHECKED_BYTES = 32 * 2**20  # checking a larger store would delay the first runs


class HistoryError(UserError):
    """The store cannot be read or written."""


class HistoryBusy(HistoryError):
    """Another process holds the store's lock."""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.IntegrityError as error:
        raise ValueError(error) from error  # the row is at fault, not the store
    except OSError as error:
        raise HistoryError(f"cannot use {error.filename or path}: {error.strerror}") from error
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            raise HistoryBusy(f"{path} is locked by another process") from error
        raise HistoryError(f"cannot use {path}: {error}") from error
    except (sqlite3.DatabaseError, zlib.error, msgspec.DecodeError) as error:
        raise HistoryError(
            f"{path} is damaged ({error})."
            f" It is kept as it is: move {path.name}* away to start a new history"
        ) from error


@contextmanager
def transaction(db: sqlite3.Connection, writes: bool = True) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
    try:
        yield
        db.commit()
    finally:
        db.rollback()


def open_to_read(path: Path) -> sqlite3.Connection:
    if _check_files(path):
        # Writers leave their log in place, so without one this is a copy at rest. Were it not
        # called immutable, SQLite would create the log, or fail for want of permission.
        at_rest = not os.path.exists(f"{path}-wal")
        db = _connect(path, "immutable=1" if at_rest else "mode=ro", patience=5)
        with _closed_on_error(db):
            if _has_tables(db, path):
                return db
        db.close()
    db = sqlite3.connect(":memory:", isolation_level=None)
    for statement in schema.STATEMENTS:
        db.execute(statement)
    db.execute("PRAGMA query_only = ON")
    return db


class Writer:
    """A writable connection. `patience` is how many seconds it waits for another writer."""

    def __init__(self, path: Path, patience: float) -> None:
        self._path = path
        _check_folder(path.parent)
        path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o644))
        _vet(path)
        self.db = _connect(path, "mode=rw", patience)
        with _closed_on_error(self.db):
            if not _has_tables(self.db, path):
                _create_tables(self.db, path, patience)
            self.db.execute("PRAGMA synchronous = NORMAL")
            # The last connection to close deletes the log's two files, unless it is read-only.
            # They must stay, for readers who may not create them.
            self._last_to_close = _connect(path, "mode=ro", patience)
            _has_tables(self._last_to_close, path)
            self._inodes = _inodes(path)

    def check(self) -> None:
        """SQLite itself would write on to a store that was deleted, overwritten or upgraded."""
        if _inodes(self._path) != self._inodes:
            raise HistoryError(f"{self._path} was deleted or replaced")
        _check_header(self._path)
        _has_tables(self.db, self._path)

    def close(self) -> None:
        with suppress(sqlite3.Error, HistoryError, OSError):
            self.check()
            self.db.execute("PRAGMA busy_timeout = 0")
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.db.close()
        self._last_to_close.close()


def _vet(path: Path) -> None:
    """Done read-only, since even closing a writable connection may rewrite the file."""
    with closing(open_to_read(path)) as db:
        if path.stat().st_size <= FULLY_CHECKED_BYTES:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
    _check_header(path)
    if not os.access(path, os.W_OK, effective_ids=True):
        raise HistoryError(f"cannot write {path}: Permission denied")


def _check_header(path: Path) -> None:
    """Reads the file itself, which the log and the cache would hide."""
    try:
        with closing(_connect(path, "immutable=1", 0)) as db:
            db.execute("PRAGMA user_version")
    except sqlite3.DatabaseError as error:
        # Other complaints may come of looking in the middle of a checkpoint.
        if "not a database" in str(error):
            raise


def _inodes(path: Path) -> list[int]:
    try:
        return [os.lstat(f"{path}{suffix}").st_ino for suffix in ("", "-wal", "-shm")]
    except FileNotFoundError:
        return []


def _connect(path: Path, mode: str, patience: float) -> sqlite3.Connection:
    real = path.parent.resolve() / path.name
    db = sqlite3.connect(f"{real.as_uri()}?{mode}", patience, isolation_level=None, uri=True)
    with _closed_on_error(db):
        # SQLite resolves links in the name, and one may have been planted since our check.
        db.text_factory = bytes
        if db.execute("PRAGMA database_list").fetchone()[2] != os.fsencode(real):
            raise HistoryError(f"refusing {path}: it is a link")
        db.text_factory = str
        db.execute("PRAGMA trusted_schema = OFF")
        db.execute("PRAGMA temp_store = MEMORY")  # a hardened agent may have no temporary folder
    return db


@contextmanager
def _closed_on_error(db: sqlite3.Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        db.close()
        raise


def _has_tables(db: sqlite3.Connection, path: Path) -> bool:
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if version > schema.FORMAT:
        raise HistoryError(
            f"{path} has format {version}, newer than this release's {schema.FORMAT}."
            " It is kept as it is: upgrade ctest-exporter, or use another --state-dir"
        )
    if tables and application != schema.APPLICATION_ID:
        raise HistoryError(f"{path} is another program's database: use another --state-dir")
    return bool(tables)


def _create_tables(db: sqlite3.Connection, path: Path, patience: float) -> None:
    deadline = time.monotonic() + patience
    while True:
        try:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite does not wait for this lock, and another agent may be starting too.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    with transaction(db):
        if not _has_tables(db, path):
            for statement in schema.STATEMENTS:
                db.execute(statement)


def _check_files(path: Path) -> bool:
    """Whether the store exists. Nothing is opened: closing a file drops SQLite's locks on it."""
    for name in (f"{path}-wal", f"{path}-shm", f"{path}-journal", path):
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(os.lstat(name).st_mode):
                raise HistoryError(f"refusing {name}: it is a link or not a regular file")
    if not path.exists():
        return False
    if not os.access(path, os.R_OK, effective_ids=True):
        raise HistoryError(f"cannot read {path}: Permission denied")
    # SQLite would take a file shorter than its header for a new one.
    if 0 < path.stat().st_size < 100:
        raise sqlite3.DatabaseError("file is not a database")
    return True


def _check_folder(folder: Path) -> None:
    """Root writes through root's links only."""
    if os.geteuid() == 0:
        for step in (folder.absolute(), *folder.absolute().parents):
            if step.is_symlink() and step.lstat().st_uid != 0:
                raise HistoryError(f"refusing {step}: it is a link that another user made")

"""The store's tables. A release that changes them raises FORMAT and converts older stores."""

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"ctex", "big")

# Stands for every project in `needs`, for imports that named none.
ANY_PROJECT = ""

STATEMENTS = (
    # Projects and tests by number. `last_run` is the newest run that mentions the name.
    "CREATE TABLE names (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, last_run INT NOT NULL)",
    "CREATE INDEX names_by_use ON names (last_run)",
    # `serial` gives the order of arrival, which no clock step disturbs.
    """CREATE TABLE runs (
        serial INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        session TEXT NOT NULL,
        project INT NOT NULL,
        test INT NOT NULL,
        outcome TEXT NOT NULL,
        started REAL NOT NULL,
        ended REAL NOT NULL,
        taught INT NOT NULL,
        overlaps BLOB NOT NULL,
        details BLOB NOT NULL
    )""",
    "CREATE INDEX runs_by_end ON runs (ended, started, project, outcome)",
    "CREATE INDEX runs_by_test ON runs (test, project, outcome, ended, started)",
    "CREATE INDEX runs_by_session ON runs (session)",
    """CREATE TABLE loads (
        gpu TEXT NOT NULL,
        at REAL NOT NULL,
        model TEXT NOT NULL,
        capacity_bytes INT NOT NULL,
        used_bytes INT NOT NULL,
        demand_bytes INT NOT NULL,
        PRIMARY KEY (gpu, at)
    ) WITHOUT ROWID""",
    # A row is replaced whenever it learns, so the lowest `serial` is the stalest.
    """CREATE TABLE needs (
        serial INTEGER PRIMARY KEY,
        project TEXT NOT NULL,
        test TEXT NOT NULL,
        gpu_bytes INT NOT NULL,
        memory_bytes INT NOT NULL,
        recent BLOB NOT NULL,
        imported BLOB,
        UNIQUE (project, test)
    )""",
    "CREATE INDEX needs_by_size ON needs (gpu_bytes, memory_bytes)",
    """CREATE TABLE collisions (
        project TEXT NOT NULL,
        first TEXT NOT NULL,
        second TEXT NOT NULL,
        last_run INT NOT NULL,
        PRIMARY KEY (project, first, second)
    ) WITHOUT ROWID""",
    "CREATE INDEX collisions_by_use ON collisions (last_run)",
    # One row: the latest time that pruning has believed.
    "CREATE TABLE clock (id INTEGER PRIMARY KEY CHECK (id = 1), believed REAL NOT NULL)",
    # One row: the bounds that an agent last set, for writers that have none of their own.
    """CREATE TABLE bounds (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        max_age_seconds REAL NOT NULL,
        max_bytes REAL NOT NULL
    )""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)

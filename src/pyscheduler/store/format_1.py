"""The schema of format 1, which never changes. `schema.py` lists the additions to it."""

APPLICATION_ID = 0x70797363  # "pysc"

# Triggers keep `jobs` up to date for every writer of `runs`, including the sqlite3 shell.
_TOUCH_JOB = """
    INSERT INTO jobs (name, longest, change)
    VALUES ({row}.job, {duration}, (SELECT coalesce(max(change), 0) + 1 FROM jobs))
    ON CONFLICT (name) DO UPDATE SET
        longest = max(longest, excluded.longest), change = excluded.change;
"""
_TOUCH_OLD_RUN_JOB, _TOUCH_NEW_RUN_JOB = (
    _TOUCH_JOB.format(row=row, duration=f"coalesce({row}.finished_at - {row}.started_at, 0)")
    for row in ("old", "new")
)
_TOUCH_OLD_JOB, _TOUCH_NEW_JOB = (_TOUCH_JOB.format(row=row, duration=0) for row in ("old", "new"))

FORMAT_1_STATEMENTS = (
    """
    CREATE TABLE runs (
        id            INTEGER PRIMARY KEY AUTOINCREMENT,
        job           TEXT NOT NULL,
        state         TEXT NOT NULL CHECK (
            state = 'success' OR state = 'running' OR state = 'failed' OR state = 'timeout'
            OR state = 'killed' OR state = 'lost' OR state = 'skipped'
        ),
        started_at    REAL NOT NULL,
        finished_at   REAL CHECK (finished_at >= started_at),
        exit_code     INTEGER,
        run_date      TEXT,
        scheduled_for REAL,
        attempt       INTEGER,
        params        TEXT,
        via_run       INTEGER,
        reason        TEXT,
        source        TEXT NOT NULL,
        host          TEXT,
        processes     TEXT,
        log           TEXT,
        token         TEXT,
        retry_delay   REAL,
        request       INTEGER,
        stop          TEXT,
        CHECK ((state = 'running') = (finished_at IS NULL))
    )
    """,
    "CREATE INDEX runs_by_start ON runs (job, started_at, finished_at, state)",
    """
    CREATE INDEX runs_unsuccessful ON runs (job, started_at, finished_at, state)
    WHERE state <> 'success'
    """,
    "CREATE INDEX runs_open ON runs (job, started_at) WHERE finished_at IS NULL",
    "CREATE INDEX runs_by_date ON runs (job, run_date, scheduled_for) WHERE run_date IS NOT NULL",
    "CREATE UNIQUE INDEX runs_by_token ON runs (token) WHERE token IS NOT NULL",
    """
    CREATE TABLE jobs (
        name    TEXT PRIMARY KEY,
        longest REAL NOT NULL,
        change  INTEGER NOT NULL,
        pruned  REAL
    ) WITHOUT ROWID
    """,
    "CREATE INDEX jobs_by_change ON jobs (change)",
    """
    CREATE TABLE events (
        id       INTEGER PRIMARY KEY,
        job      TEXT NOT NULL,
        kind     TEXT NOT NULL,
        at       REAL NOT NULL,
        who      TEXT NOT NULL DEFAULT '',
        note     TEXT NOT NULL DEFAULT '',
        until    REAL,
        run_date TEXT,
        outcome  TEXT
    )
    """,
    "CREATE INDEX events_by_job ON events (job, at)",
    """
    CREATE TABLE requests (
        id            INTEGER PRIMARY KEY AUTOINCREMENT,
        job           TEXT NOT NULL,
        at            REAL NOT NULL,
        run_date      TEXT NOT NULL,
        scheduled_for REAL,
        params        TEXT,
        forced        INTEGER NOT NULL,
        closed_at     REAL
    )
    """,
    "CREATE INDEX requests_by_job ON requests (job, closed_at)",
    "CREATE TABLE agendas (job TEXT PRIMARY KEY, agenda TEXT NOT NULL) WITHOUT ROWID",
    """
    CREATE TABLE sightings (
        id         INTEGER PRIMARY KEY,
        job        TEXT NOT NULL,
        at         REAL NOT NULL,
        definition TEXT NOT NULL
    )
    """,
    "CREATE INDEX sightings_by_job ON sightings (job, at)",
    """
    CREATE TABLE heartbeats (
        id        INTEGER PRIMARY KEY,
        kind      TEXT NOT NULL,
        host      TEXT NOT NULL,
        since     REAL NOT NULL,
        at        REAL NOT NULL,
        next_at   REAL NOT NULL,
        stopped   INTEGER NOT NULL DEFAULT FALSE,
        processes TEXT
    )
    """,
    f"CREATE TRIGGER run_added AFTER INSERT ON runs BEGIN {_TOUCH_NEW_RUN_JOB} END",
    f"CREATE TRIGGER run_removed AFTER DELETE ON runs BEGIN {_TOUCH_OLD_RUN_JOB} END",
    f"CREATE TRIGGER run_changed AFTER UPDATE ON runs "
    f"BEGIN {_TOUCH_OLD_RUN_JOB} {_TOUCH_NEW_RUN_JOB} END",
    f"CREATE TRIGGER event_added AFTER INSERT ON events BEGIN {_TOUCH_NEW_JOB} END",
    f"CREATE TRIGGER event_removed AFTER DELETE ON events BEGIN {_TOUCH_OLD_JOB} END",
    """
    CREATE TRIGGER event_changed BEFORE UPDATE ON events
    BEGIN SELECT raise(ABORT, 'events are append-only'); END
    """,
    f"CREATE TRIGGER sighting_added AFTER INSERT ON sightings BEGIN {_TOUCH_NEW_JOB} END",
    f"CREATE TRIGGER request_added AFTER INSERT ON requests BEGIN {_TOUCH_NEW_JOB} END",
    f"PRAGMA application_id = {APPLICATION_ID}",
    "PRAGMA user_version = 1",
)

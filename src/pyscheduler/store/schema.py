"""The current schema: format 1 and these additions. docs/store.md documents it for users.

Every addition must apply in constant time and leave the statements of release 0.1.0 valid. So an
added column is nullable with no default or constraint, and `runs` gets no new index.
"""

FORMAT_VERSION = 2

# (table, column, type). A reader of a format-1 store sees NULL.
ADDED_COLUMNS = (
    # The `FORMAT_VERSION` of the release that wrote the row; NULL for release 0.1.0.
    ("runs", "writer_format", "INTEGER"),
    ("heartbeats", "writer_format", "INTEGER"),
    ("heartbeats", "config", "TEXT"),
    # What a definition inherits from the one before it; see `Carryover`.
    ("sightings", "effective_at", "REAL"),
    ("sightings", "carried", "TEXT"),
    # User plus system time, and bytes. They precede `log_tail`, which is slow to read past.
    ("runs", "cpu_seconds", "REAL"),
    ("runs", "peak_memory", "INTEGER"),
    ("events", "since", "REAL"),
    ("requests", "backfill", "INTEGER"),
    # Set for synced runs only; see `SyncedRun`.
    ("runs", "correlation_key", "TEXT"),
    ("runs", "log_reference", "TEXT"),
    ("runs", "log_tail", "BLOB"),
)

# Name -> the text after `CREATE TABLE name`. A reader of a format-1 store sees an empty table.
ADDED_TABLES: dict[str, str] = {
    "alert_scopes": """(
        id          INTEGER PRIMARY KEY,
        config_path TEXT NOT NULL,
        names       TEXT NOT NULL,
        channels    TEXT NOT NULL
    )""",
    "alerts": """(
        scope INTEGER NOT NULL,
        key   TEXT NOT NULL,
        state TEXT NOT NULL,
        PRIMARY KEY (scope, key)
    )""",
    "alert_events": """(
        id        INTEGER PRIMARY KEY,
        scope     INTEGER NOT NULL,
        channel   TEXT NOT NULL,
        at        REAL NOT NULL,
        payload   TEXT NOT NULL,
        attempts  INTEGER NOT NULL DEFAULT 0,
        retry_at  REAL NOT NULL,
        error     TEXT,
        closed_at REAL
    )""",
    "backfills": """(
        id           INTEGER PRIMARY KEY AUTOINCREMENT,
        job          TEXT NOT NULL,
        at           REAL NOT NULL,
        downstream   INTEGER NOT NULL,
        parallel     INTEGER NOT NULL,
        wait_reason  TEXT,
        is_cancelled INTEGER NOT NULL DEFAULT FALSE,
        closed_at    REAL
    )""",
    "backfill_items": """(
        id            INTEGER PRIMARY KEY,
        backfill      INTEGER NOT NULL,
        run_date      TEXT NOT NULL,
        scheduled_for REAL,
        params        TEXT,
        state         TEXT NOT NULL DEFAULT 'pending',
        followers     TEXT,
        started_at    REAL,
        finished_at   REAL
    )""",
    "job_owners": """(
        job         TEXT PRIMARY KEY,
        config      TEXT NOT NULL,
        fingerprint TEXT NOT NULL,
        store_inode TEXT NOT NULL
    )""",
    "known_jobs": """(
        job        TEXT PRIMARY KEY,
        since      REAL NOT NULL,
        definition TEXT NOT NULL,
        redefined  INTEGER NOT NULL,
        config     TEXT NOT NULL
    )""",
    "sources": """(
        name            TEXT PRIMARY KEY,
        synced_at       REAL,
        active_at       REAL,
        covered_from    REAL,
        covered_until   REAL,
        error           TEXT,
        error_since     REAL,
        warnings        TEXT NOT NULL,
        listing_version INTEGER,
        settings_hash   TEXT NOT NULL,
        cursor          TEXT
    )""",
    "source_jobs": """(
        name            TEXT NOT NULL,
        source          TEXT NOT NULL,
        definition      TEXT NOT NULL,
        first_listed_at REAL NOT NULL,
        rescheduled_at  REAL,
        removed_at      REAL,
        next_start      REAL,
        wait_reason     TEXT,
        PRIMARY KEY (name, source)
    )""",
}

# Name -> the `CREATE INDEX` or `CREATE TRIGGER` statement. Only added tables may be indexed.
ADDED_INDEXES_AND_TRIGGERS: dict[str, str] = {
    "alert_events_by_closing": "CREATE INDEX alert_events_by_closing ON alert_events (closed_at)",
    "backfill_items_by_state": (
        "CREATE INDEX backfill_items_by_state ON backfill_items (backfill, state)"
    ),
    "source_jobs_by_source": "CREATE INDEX source_jobs_by_source ON source_jobs (source, name)",
    "source_job_changed": """
        CREATE TRIGGER source_job_changed AFTER UPDATE OF next_start, wait_reason ON source_jobs
        BEGIN
            INSERT INTO jobs (name, longest, change)
            VALUES (new.name, 0, (SELECT coalesce(max(change), 0) + 1 FROM jobs))
            ON CONFLICT (name) DO UPDATE SET change = excluded.change;
        END
    """,
}

# (old text, new text) in the definition of `runs`. Each accepts every row that format 1 accepts.
RELAXED_RUN_CONSTRAINTS = (
    ("OR state = 'skipped'\n", "OR state = 'skipped' OR state = 'unknown'\n"),
)

"""The `job_owners` table: the config whose runner starts each job."""

import sqlite3
from collections.abc import Collection, Iterable

from msgspec import Struct
from msgspec.structs import astuple

from pyscheduler.store.tables.sql import IN_JSON_ARRAY, encode_json_array


class JobOwner(Struct, frozen=True, gc=False):
    job: str
    config: str  # absolute path, with symlinks unresolved
    fingerprint: str  # hash of the job's schedule and command
    store_inode: str  # differs in a copy of the store


def read_job_owners(
    connection: sqlite3.Connection, jobs: Collection[str] | None = None
) -> dict[str, JobOwner]:
    query = "SELECT job, config, fingerprint, store_inode FROM job_owners"
    if jobs is None:
        rows = connection.execute(query)
    else:
        rows = connection.execute(f"{query} WHERE job {IN_JSON_ARRAY}", [encode_json_array(jobs)])
    return {row[0]: JobOwner(*row) for row in rows}


def write_job_owners(connection: sqlite3.Connection, owners: Iterable[JobOwner]) -> None:
    query = "REPLACE INTO job_owners (job, config, fingerprint, store_inode) VALUES (?, ?, ?, ?)"
    connection.executemany(query, map(astuple, owners))


def delete_job_owners(connection: sqlite3.Connection, jobs: Iterable[str]) -> None:
    connection.executemany("DELETE FROM job_owners WHERE job = ?", zip(jobs))


def has_only_external_runs(connection: sqlite3.Connection, job_name: str) -> bool:
    """Return whether `job_name` has runs of another scheduler, and none that a runner started."""
    query = """
        SELECT EXISTS (SELECT 1 FROM runs WHERE job = ?1 AND source IN ('exec', 'import', 'sync'))
        WHERE NOT EXISTS (SELECT 1 FROM runs WHERE job = ?1 AND source IN ('daemon', 'tick'))
    """
    return bool(connection.execute(query, (job_name,)).fetchone() == (1,))

"""The `known_jobs` table: when a writer first saw each job's schedule in a config."""

import os
import sqlite3
from hashlib import blake2b
from math import inf

from msgspec import Struct

from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job


class KnownJob(Struct, frozen=True, gc=False):
    since: float
    definition: str
    is_redefined: bool  # the job had another schedule before `since`


def read_known_job(connection: sqlite3.Connection, job: Job) -> KnownJob | None:
    """Return the record of `job`, as a writer would update it; None if the time is unknown.

    With no record, the job is known from the modification time of its file.
    """
    query = "SELECT since, definition, redefined FROM known_jobs WHERE job = ?"
    row = connection.execute(query, [job.name]).fetchone()
    definition = _compute_definition_hash(job)
    if row and row[1] == definition:
        return KnownJob(row[0], definition, bool(row[2]))
    modified_at = _read_modification_time(job)
    if modified_at == -inf:
        return None
    return KnownJob(max(modified_at, row[0] if row else -inf), definition, row is not None)


def write_known_jobs(
    connection: sqlite3.Connection, config: Config, now: float, *, is_watching: bool
) -> None:
    """Record the jobs that are new or changed in `config`, and delete those removed from it.

    A writer that `is_watching` the config sees each edit at `now`. Any other may come long after
    it, and records the file's modification time.
    """
    config_path = os.fsencode(config.path or "").decode(errors="replace")
    rows = connection.execute("SELECT job, since, definition, config FROM known_jobs")
    stored = {job_name: values for job_name, *values in rows}
    owned_jobs = set(connection.execute("SELECT job, config FROM job_owners"))
    new_rows = []
    for job in config.jobs.values():
        since, stored_definition, stored_path = stored.get(job.name, (-inf, None, None))
        if job.external and stored_path != config_path and (job.name, stored_path) in owned_jobs:
            continue  # the record is of the config that runs the job
        definition = _compute_definition_hash(job)
        if definition == stored_definition and since <= now:
            continue
        modified_at = now if is_watching else _read_modification_time(job)
        since = modified_at if since < modified_at < now else now
        new_rows.append((job.name, since, definition, stored_definition is not None, config_path))
    connection.executemany("INSERT OR REPLACE INTO known_jobs VALUES (?, ?, ?, ?, ?)", new_rows)
    removed_rows = [
        (job_name,)
        for job_name, (*_, path) in stored.items()
        if path == config_path and job_name not in config.jobs
    ]
    connection.executemany("DELETE FROM known_jobs WHERE job = ?", removed_rows)


def _compute_definition_hash(job: Job) -> str:
    """Hash the settings that decide when a run is expected. The value is stored."""
    schedule = job.clock_schedule
    schedule_key = schedule.with_ticks(None).to_canonical_string() if schedule else job.schedule
    upstreams = sorted(edge.job for edge in job.depends_on) if job.is_follower else []
    text = repr((schedule_key, upstreams, job.enabled, job.external))
    return blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()


def _read_modification_time(job: Job) -> float:
    try:
        return os.stat(job.location.rpartition(":")[0]).st_mtime
    except OSError:
        return -inf

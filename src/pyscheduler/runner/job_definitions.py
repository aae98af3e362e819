"""Track when each job's current definition was registered. Earlier firings never start."""

import os
import sqlite3
from collections.abc import Collection, Iterable
from functools import lru_cache
from hashlib import blake2b

from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.store.tables.job_definitions import insert_job_definitions, read_job_definitions
from pyscheduler.store.tables.job_owners import delete_job_owners, read_job_owners
from pyscheduler.store.tables.known_jobs import write_known_jobs

# Two runners disagree until both have reloaded. The newer definition wins for this long.
CONFLICT_BACKOFF_SECONDS = 60

_EXTERNAL_DEFINITION, _REMOVED_DEFINITION = "external", "removed"


def compute_definition_hash(job: Job) -> str:
    """Hash the settings that decide when `job` runs. The value is stored, so keep it stable."""
    if job.external:
        return _EXTERNAL_DEFINITION
    schedule = job.clock_schedule
    schedule_key = _serialize_schedule(schedule) if schedule else job.schedule
    edges = sorted((edge.job, edge.on, edge.run_date) for edge in job.depends_on)
    text = repr((schedule_key, job.zone.key, edges, job.enabled))
    # Default values add nothing, so that the hashes in existing stores remain valid.
    if per_run_jobs := sorted(edge.job for edge in job.depends_on if edge.per == "run"):
        text += f" per run {per_run_jobs!r}"
    if job.trigger == "any" and len(edges) > 1:
        text += " trigger any"
    return blake2b(text.encode(), digest_size=12).hexdigest()


def get_config_key(config: Config) -> str:
    """Return the path that identifies `config` in the store; a symlink keeps it across releases."""
    path = os.path.abspath(config.path) if config.path else ""
    return path.encode(errors="backslashreplace").decode()


def find_foreign_jobs(
    connection: sqlite3.Connection, config: Config, job_names: Iterable[str]
) -> set[str]:
    """Return those of `job_names` that are external in `config`, and that another config runs.

    Their definitions and planner states belong to that config's runner, even while it is down.
    """
    external_jobs = [name for name in job_names if config.jobs[name].external]
    owners = read_job_owners(connection, external_jobs) if external_jobs else {}
    config_key = get_config_key(config)
    other_configs = {
        path
        for path in {owner.config for owner in owners.values()}
        if os.path.exists(path) and os.path.realpath(path) != os.path.realpath(config_key)
    }
    return {name for name, owner in owners.items() if owner.config in other_configs}


@lru_cache(maxsize=4096)
def _serialize_schedule(schedule: Schedule) -> str:
    return schedule.with_ticks(None).to_canonical_string()


class JobDefinitions:
    def __init__(self, config: Config, previous_job_names: Collection[str] = ()) -> None:
        """Hash the jobs of `config`. `previous_job_names` are those of the config it replaces."""
        self._config = config
        self._hashes = {name: compute_definition_hash(job) for name, job in config.jobs.items()}
        self._removed_jobs = [name for name in previous_job_names if name not in config.jobs]

    def register_definitions(
        self, connection: sqlite3.Connection, now: float, tick: float | None
    ) -> set[str]:
        """Store the definitions of new, changed and removed jobs, and return their names."""
        stored_definitions, rows = read_job_definitions(connection, self._hashes), []
        ticks = self._config.ticks
        latest_valid_time = max(now, tick or now, ticks.get_nearest_boundary(now) if ticks else now)
        foreign_jobs = find_foreign_jobs(connection, self._config, self._hashes)
        for name, definition_hash in self._hashes.items():
            if name in foreign_jobs:
                continue
            registered_at, stored_hash = stored_definitions.get(name, (now, None))
            has_clock_moved_backward = registered_at > latest_valid_time
            if stored_hash == definition_hash and not has_clock_moved_backward:
                continue
            # A tick covers its whole interval, except for firings that cron has just run.
            has_schedule = bool(self._config.jobs[name].clock_schedule)
            covers_whole_tick = has_schedule and stored_hash != _EXTERNAL_DEFINITION
            rows.append((name, tick if tick and covers_whole_tick else now, definition_hash))
        rows += [(name, now, _REMOVED_DEFINITION) for name in self._release_jobs(connection)]
        insert_job_definitions(connection, rows)
        write_known_jobs(connection, self._config, now, is_watching=True)
        return {name for name, _, _ in rows}

    def _release_jobs(self, connection: sqlite3.Connection) -> list[str]:
        """Give up the jobs that the config no longer runs, and return those that it has lost."""
        config, config_key = self._config, get_config_key(self._config)
        owners = read_job_owners(connection)
        released_jobs = [
            name
            for name, owner in owners.items()
            if owner.config == config_key and config.get_job(name).external
        ]
        delete_job_owners(connection, released_jobs)
        unowned_jobs = [name for name in self._removed_jobs if name not in owners]
        return [name for name in (*released_jobs, *unowned_jobs) if name not in config.jobs]

    def find_conflicting_definitions(
        self, connection: sqlite3.Connection, job_names: Collection[str]
    ) -> dict[str, float]:
        """Map each of `job_names` that another runner has redefined to the time of that change."""
        stored_definitions = read_job_definitions(connection, job_names)
        return {
            name: registered_at
            for name, (registered_at, stored_hash) in stored_definitions.items()
            if stored_hash != self._hashes[name]
        }

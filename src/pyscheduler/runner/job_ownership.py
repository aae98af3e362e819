"""Keep two configs from running jobs of the same name in one store.

Runs are keyed by job name, so the run of one config would count for the other's job too.
"""

import os
import sqlite3
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from hashlib import blake2b

from pyscheduler.errors import PyschedError
from pyscheduler.runner.job_definitions import compute_definition_hash, get_config_key
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.store.files import StrPath
from pyscheduler.store.tables.heartbeats import read_live_runners
from pyscheduler.store.tables.job_owners import (
    JobOwner,
    has_only_external_runs,
    read_job_owners,
    write_job_owners,
)


class JobOwnershipError(PyschedError):
    """A job belongs to another config's live runner, or to another scheduler's time zone."""


class JobOwnership:
    """The claim of one config on the jobs that it runs in `store`."""

    def __init__(self, config: Config, store: StrPath) -> None:
        self._store, self._config_key = store, get_config_key(config)
        self._fingerprints = {
            name: _compute_fingerprint(job)
            for name, job in config.jobs.items()
            if config.path and not job.external
        }
        self._jobs_without_zone = [
            job
            for job in config.jobs.values()
            if job.has_ambiguous_zone and job.clock_schedule and job.enabled and not job.external
        ]

    def claim_jobs(self, connection: sqlite3.Connection, now: float) -> None:
        """Become the owner of the jobs. Write the runner's heartbeat in the same transaction."""
        owners, inode = read_job_owners(connection), self._read_store_inode()
        self._check_owners(connection, owners, self._fingerprints, now)
        self._check_takeover_zones(connection)
        claims = (
            JobOwner(name, self._config_key, fingerprint, inode)
            for name, fingerprint in self._fingerprints.items()
        )
        write_job_owners(connection, (claim for claim in claims if claim != owners.get(claim.job)))

    def check_jobs(
        self, connection: sqlite3.Connection, job_names: Collection[str], now: float
    ) -> None:
        """Raise `JobOwnershipError` if a live runner of another config runs any of `job_names`."""
        self._check_owners(connection, read_job_owners(connection), job_names, now)

    def _check_takeover_zones(self, connection: sqlite3.Connection) -> None:
        """Refuse to move a job from the machine's zone, where it has been running, to UTC."""
        for job in self._jobs_without_zone:
            if has_only_external_runs(connection, job.name):
                raise JobOwnershipError(
                    f"{job.location}: job {job.name!r} has run under another scheduler, in this "
                    "machine's time zone, and would now run in UTC; set its `timezone`"
                )
        self._jobs_without_zone = []

    def _check_owners(
        self,
        connection: sqlite3.Connection,
        owners: Mapping[str, JobOwner],
        job_names: Collection[str],
        now: float,
    ) -> None:
        inode = self._read_store_inode()
        is_other_live = cache(lambda path: self._is_other_live_config(connection, path, now))
        for name in job_names:
            if (
                (owner := owners.get(name))
                and name in self._fingerprints
                # A copy with the same schedule, command and directory is the same job.
                and owner.fingerprint != self._fingerprints[name]
                and owner.store_inode == inode
                and is_other_live(owner.config)
            ):
                raise JobOwnershipError(
                    f"job {name!r} of {self._config_key} is also run by a live runner of "
                    f"{owner.config} in the store {os.path.abspath(self._store)}; "
                    "give each config its own `store`, or rename the job"
                )

    def _is_other_live_config(self, connection: sqlite3.Connection, path: str, now: float) -> bool:
        with suppress(OSError):
            if path == self._config_key or os.path.samefile(path, self._config_key):
                return False
        # A daemon outlives its config file, but no tick comes for a config that has been moved.
        return any(
            config_key == path and (runner.kind == "daemon" or os.path.exists(path))
            for config_key, runner in read_live_runners(connection, now)
        )

    def _read_store_inode(self) -> str:
        try:
            return str(os.stat(self._store).st_ino)
        except OSError as error:
            raise PyschedError(f"cannot read the store {self._store}: {error.strerror}") from None


def _compute_fingerprint(job: Job) -> str:
    text = repr((compute_definition_hash(job), job.command, str(job.cwd), sorted(job.env.items())))
    return blake2b(text.encode(), digest_size=12).hexdigest()

"""Reading of the synced jobs in the store into a `Config`."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from pyscheduler.config.synced_jobs import merge_listings
from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.config import Config
from pyscheduler.store.read_connection import open_for_reading, read_transaction
from pyscheduler.store.tables.sources import read_job_listings, read_listing_versions


def has_stale_listings(config: Config, connection: sqlite3.Connection) -> bool:
    """Return whether a source's jobs have changed since they were merged into `config`."""
    if not config.sources:
        return False
    return read_listing_versions(connection, config.sources) != config.listing_versions


def merge_synced_jobs(config: Config, connection: sqlite3.Connection) -> Config:
    """Return `config` with its sources' current jobs; the same object if none has changed."""
    if not has_stale_listings(config, connection):
        return config
    # Read the versions first: a listing that is newer than its version is merged again later.
    versions = read_listing_versions(connection, config.sources)
    return merge_listings(config, read_job_listings(connection, config.sources), versions)


def load_synced_jobs(config: Config, store_path: Path) -> Config:
    """Like `merge_synced_jobs`. A store error is left to the caller's own use of the store."""
    if not config.sources:
        return config
    with (
        suppress(StoreError),
        closing(open_for_reading(store_path)) as reader,
        read_transaction(reader),
    ):
        return merge_synced_jobs(config, reader)
    return config

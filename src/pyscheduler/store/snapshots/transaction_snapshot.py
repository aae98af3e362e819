"""A snapshot inside a write transaction, for runners and operator actions."""

import sqlite3
from collections.abc import Collection
from math import inf
from typing import cast

from msgspec.structs import replace

from pyscheduler.schedule.model.entries import RunRequest
from pyscheduler.schedule.model.events import Event
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.read_connection import ReadConnection
from pyscheduler.store.snapshots.job_cache import read_job_index
from pyscheduler.store.snapshots.store_snapshot import SELECT_RUNS, StoreSnapshot
from pyscheduler.store.tables.sql import IN_JSON_ARRAY, IS_NOT_IMPORTED, encode_json_array


class TransactionSnapshot(StoreSnapshot):
    """A snapshot that includes rows dated after `now`: setting the clock back undoes no run."""

    def __init__(self, writer: sqlite3.Connection, now: float) -> None:
        """`writer` must be a connection from `open_for_writing`."""
        reader = cast("ReadConnection", writer)
        super().__init__(reader, read_job_index(reader, {}), now)
        self._cutoff_time = inf

    def read_runs_added_since(self, run_id: int, jobs: Collection[str]) -> list[Run]:
        """Return the runs of `jobs` with an id above `run_id`, excluding imported runs."""
        query = f"""
            {SELECT_RUNS} NOT INDEXED
            WHERE id > ? AND {IS_NOT_IMPORTED} AND job {IN_JSON_ARRAY}
        """
        return self._query_runs(query, run_id, encode_json_array(jobs))

    def _apply_cutoff[T: (Event, RunRequest)](self, records: list[T]) -> list[T]:
        return [replace(record, at=min(record.at, self.now)) for record in records]

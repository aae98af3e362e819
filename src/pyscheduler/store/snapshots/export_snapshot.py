"""The queries of `pysched export`, which reads runs in the order of their ids."""

from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.snapshots.job_cache import JobIndex
from pyscheduler.store.snapshots.store_snapshot import SELECT_RUNS, StoreSnapshot
from pyscheduler.store.tables.runs import read_last_run_id
from pyscheduler.store.tables.sql import IS_SYNCED


class ExportSnapshot(StoreSnapshot):
    """Its own runs are those that no source has synced."""

    def __init__(self, snapshot: StoreSnapshot) -> None:
        job_index = JobIndex()
        job_index.max_durations.update(snapshot.max_durations)
        job_index.lost_runs = snapshot._lost_runs
        super().__init__(snapshot._connection, job_index, snapshot.now)

    def get_last_run_id(self) -> int:
        return read_last_run_id(self._connection)

    def get_own_runs(self, first_id: int, last_id: int, since: float, limit: int) -> list[Run]:
        """Return the last `limit` runs in the id range that started after `since`, newest first."""
        query = f"""
            {SELECT_RUNS} NOT INDEXED
            WHERE id BETWEEN ? AND ? AND (started_at >= ? OR finished_at IS NULL)
                AND NOT {IS_SYNCED}
            ORDER BY id DESC LIMIT ?
        """
        return self._query_runs(query, first_id, last_id, since, limit)

    def find_start_by_id(self, run_id: int) -> float | None:
        return self._query_time("SELECT started_at FROM runs WHERE id = ?", run_id)

    def find_first_own_start(self, job: str, since: float) -> float | None:
        query = f"""
            SELECT started_at FROM runs WHERE job = ? AND started_at >= ? AND NOT {IS_SYNCED}
            ORDER BY started_at LIMIT 1
        """
        return self._query_time(query, job, since)

    def _query_time(self, query: str, *values: object) -> float | None:
        rows = self._connection.execute(query, values).fetchall()
        return float(rows[0][0]) if rows else None

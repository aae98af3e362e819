"""Selection of a run by time, and streaming of its log."""

import time
from collections.abc import Callable, Iterator
from functools import cache

from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.timeutils.durations import MINUTE
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.store.logs import LogFileReader
from pyscheduler.workspace.workspace import Workspace

_POLL_INTERVAL_SECONDS = 0.2
_SOURCE_POLL_INTERVAL_SECONDS = 1


def find_run_at(snapshot: Snapshot, job: str, instant: float | None) -> Run | None:
    """Return the first run to start in the minute or second of `instant`, else the previous run.

    Users copy times from tables, which truncate the start. If `instant` is None, return the latest
    run.
    """
    if instant is None:
        return snapshot.find_latest_run(job)
    precision = MINUTE if instant % MINUTE == 0 else 1
    next_run = snapshot.find_earliest_run(job, instant - TIME_EPSILON_SECONDS)
    if next_run and next_run.started < instant + precision:
        return next_run
    return snapshot.find_latest_run(job, instant)


def iter_log_chunks(
    workspace: Workspace,
    run: Run,
    *,
    follow: bool = False,
    sleep: Callable[[float], object] = time.sleep,
    report_origin: Callable[[str], None] = lambda _: None,
) -> Iterator[bytes]:
    """Yield the log of `run` in chunks. If `follow` is true, continue until the run finishes.

    `report_origin` is told where a synced run's log comes from, if its source names that.
    """
    if run.is_synced:
        read_chunk = _open_source_log(workspace, run, report_origin)
    elif run.log is not None:
        read_chunk = LogFileReader(workspace.store_path, run.log).read_data
    else:
        return
    while True:
        # Check before reading, so that the final output of a run that just finished is not lost.
        is_final_read = not (follow and _is_running(workspace, run))
        yield from iter(read_chunk, b"")
        if is_final_read:
            return
        sleep(_SOURCE_POLL_INTERVAL_SECONDS if run.is_synced else _POLL_INTERVAL_SECONDS)


def _open_source_log(
    workspace: Workspace, run: Run, report_origin: Callable[[str], None]
) -> Callable[[], bytes]:
    from pyscheduler.sources.job_access import JobAccess, SourceLogReader

    reader = SourceLogReader(JobAccess(workspace.config, workspace.store_path, run.job), run)
    report_once = cache(report_origin)

    def read_data() -> bytes:
        chunk = reader.read_chunk()
        if chunk.origin:
            report_once(chunk.origin)
        return chunk.data

    return read_data


def _is_running(workspace: Workspace, run: Run) -> bool:
    with workspace.open_forecaster() as forecaster:
        current_run = forecaster.snapshot.find_run_by_id(run.job, run.id)
    return current_run is not None and current_run.finished is None

"""The backfill that an entry or a run belongs to."""

from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.snapshot import Snapshot


def find_entry_backfill(snapshot: Snapshot, entry: Entry) -> int | None:
    if entry.request:
        return entry.request.backfill
    run = entry.run or entry.retry_of
    return find_run_backfill(snapshot, run) if run else None


def find_run_backfill(snapshot: Snapshot, run: Run) -> int | None:
    """Return the id of the backfill that requested `run`, or the attempt that it retries."""
    if not run.request and run.is_runner_recorded and run.run_date and (run.attempt or 1) > 1:
        for attempt in reversed(
            snapshot.get_runs_by_date(run.job, run.run_date, run.scheduled_for)
        ):
            if attempt.id < run.id and attempt.entry_params == run.entry_params:
                if run.request or attempt.retry_at is None:
                    break
                run = attempt
    request = snapshot.find_request_for_run(run) if run.request else None
    return request.backfill if request else None

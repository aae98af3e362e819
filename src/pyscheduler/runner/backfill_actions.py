"""Create and cancel a backfill. Shared by the CLI and the timeline."""

from pathlib import Path

from pyscheduler.errors import PyschedError
from pyscheduler.runner.actions import action_transaction, get_operator_name
from pyscheduler.runner.backfill.feeder import close_item
from pyscheduler.runner.backfill.selection import BackfillSpec
from pyscheduler.runner.job_ownership import JobOwnership
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.events import Event
from pyscheduler.store.tables import backfills
from pyscheduler.store.tables.events import insert_event
from pyscheduler.text import format_count


def create_backfill(
    config: Config,
    store: Path,
    spec: BackfillSpec,
    refs: list[EntryRef],
    *,
    note: str = "",
    now: float | None = None,
) -> None:
    """Record a backfill of `refs`, the non-empty result of `select_firings`, for a runner."""
    with action_transaction(None, config, store, spec.job, now) as (connection, forecaster):
        latest = backfills.read_latest_backfill(connection, spec.job)
        if latest and latest.closed_at is None:
            raise PyschedError(
                f"{spec.job} has a backfill in progress; wait for it, or cancel it first"
            )
        JobOwnership(config, store).check_jobs(connection, [spec.job], forecaster.now)
        backfills.insert_backfill(
            connection, refs, forecaster.now, downstream=spec.downstream, parallel=spec.parallel
        )
        summary = f"backfill of {format_count(len(refs), 'run')} to {refs[-1].run_date}"
        note = f"{summary}; {note}" if note else summary
        who, first_date = get_operator_name(), refs[0].run_date
        insert_event(
            connection, Event("run", spec.job, forecaster.now, who, note, None, first_date)
        )


def cancel_backfill(config: Config, store: Path, job: str, *, now: float | None = None) -> None:
    """Start no more firings of the backfill of `job`. Those begun finish, with followers."""
    with action_transaction(None, config, store, job, now) as (connection, forecaster):
        backfill = backfills.read_latest_backfill(connection, job)
        if not backfill or backfill.closed_at is not None:
            raise PyschedError(f"{job} has no backfill in progress")
        for item in backfills.read_items(connection, backfill, "running"):
            if forecaster.find_request(item.ref):
                close_item(connection, forecaster, item, "pending")
        backfills.close_backfill(connection, backfill, forecaster.now, is_cancelled=True)

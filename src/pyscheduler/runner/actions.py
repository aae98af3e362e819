"""Operator actions on a job, shared by the CLI and the TUI.

Each action opens its own connection, so it is safe on any thread, and records an event. A rejected
action raises `PyschedError` with a user-facing message. `now` defaults to the current time.
"""

import getpass
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.errors import PyschedError
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.runner.action_targets import apply_params, find_followers, resolve_targets
from pyscheduler.runner.cluster_launcher import ClusterLauncher
from pyscheduler.runner.job_ownership import JobOwnership
from pyscheduler.runner.run_factory import build_instant_run
from pyscheduler.runner.termination import (
    check_killable,
    get_unkillable_reason,
    terminate_unsupervised_run,
)
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.run_dates import compute_local_dates
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef, RunRequest
from pyscheduler.schedule.model.events import Event, EventKind, compute_holds
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.params import NO_PARAMS, Params
from pyscheduler.schedule.timeutils.durations import format_duration
from pyscheduler.store.lost_runs import find_lost_runs, mark_runs_lost
from pyscheduler.store.snapshots.transaction_snapshot import TransactionSnapshot
from pyscheduler.store.spool import transaction_with_spool_flush
from pyscheduler.store.tables.events import insert_event
from pyscheduler.store.tables.requests import insert_request
from pyscheduler.store.tables.runs import (
    insert_run,
    mark_run_lost,
    read_last_run_id,
    read_run_processes,
    request_stop,
)
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.system.processes import get_hostname
from pyscheduler.text import format_count, format_suggestion

_MAX_LISTED_FIRINGS = 10_000


class ActionResult(Struct, frozen=True):
    """The result of an operator action."""

    sentence: str  # user-facing, such as `dump is held until it is released`
    entries: tuple[EntryRef, ...] = ()  # run, killed or marked; or skipped by a hold
    followers: tuple[EntryRef, ...] = ()  # follower entries that will run as a result


def get_rejection_reason(
    kind: EventKind,
    forecaster: Forecaster,
    job: str,
    *,
    run_date: date | None = None,
    firing: float | None = None,
) -> str | None:
    """Return why action `kind` on `job` would be rejected, or None. Reads only `forecaster`."""
    config, snapshot = forecaster.config, forecaster.snapshot
    if job not in config.jobs and snapshot.get_first_start(job) is None:
        return f"unknown job {job!r}{format_suggestion(job, config.jobs)}"
    active_runs = snapshot.get_runs_in_progress(job, forecaster.now)
    if kind == "kill" and not active_runs:
        return f"{job} is not running"
    unkillable_reasons = filter(None, map(get_unkillable_reason, active_runs))
    if kind == "kill" and (reason := next(unkillable_reasons, None)):
        return reason
    if kind == "release" and not snapshot.get_holds(job, forecaster.now):
        return f"{job} is not held"
    if kind == "run" and config.get_job(job).external:
        return f"{job} is external: pysched lacks its user and environment; use its scheduler"
    if kind == "run" and forecaster.state_resolver.get_conflicting_runs(config.get_job(job)):
        return f"{job} is already running; wait for it, or kill it first"
    if kind in ("run", "mark"):
        try:
            refs = resolve_targets(forecaster, job, run_date, firing)
        except PyschedError as error:
            return str(error)
        entries = filter(None, map(forecaster.find_entry, refs))
        for run in (entry.run for entry in entries if entry.run and entry.state == "running"):
            if kind == "run" or (run.host == get_hostname() and not run.is_imported):
                return f"run {run.id} of {job} is in progress; wait for it, or kill it first"
    return None


def run(
    config: Config,
    store: Path,
    job: str,
    *,
    run_date: date | None = None,
    firing: float | None = None,
    downstream: bool = False,
    params: Params = NO_PARAMS,
    note: str = "",
    now: float | None = None,
) -> ActionResult:
    """Request a run of `job` for `run_date`, and return once it has started or is queued.

    The run outlives the calling process. `firing` selects one of the date's firings. Followers that
    have not run start after it; with `downstream`, those that have run are rerun too.
    """
    from pyscheduler.runner.request_runner import ensure_request_started

    transaction = action_transaction("run", config, store, job, now, run_date, firing)
    with transaction as (connection, forecaster):
        JobOwnership(config, store).check_jobs(connection, [job], forecaster.now)
        refs = resolve_targets(forecaster, job, run_date, firing)
        refs = apply_params(forecaster, refs, params) if params else refs
        follower_refs = find_followers(forecaster, refs, include_completed=downstream)
        target_date = refs[0].run_date
        event = Event("run", job, forecaster.now, get_operator_name(), note, run_date=target_date)
        insert_event(connection, event)
        first_request_id = _insert_requests(connection, refs, forecaster.now, is_forced=True)
        _insert_requests(connection, follower_refs, forecaster.now, is_forced=False)
        last_seen_run_id = read_last_run_id(connection)
    job_names = list(dict.fromkeys(ref.job for ref in (*refs, *follower_refs)))
    has_started = ensure_request_started(
        config, store, job_names, first_request_id, last_seen_run_id, forecaster.now
    )
    sentence = f"{job} {'has started' if has_started else 'is queued'} for {target_date}"
    return ActionResult(sentence, tuple(refs), tuple(follower_refs))


def kill(
    config: Config, store: Path, job: str, *, note: str = "", now: float | None = None
) -> ActionResult:
    """Terminate all active runs of `job`: SIGTERM now, and SIGKILL after the grace period."""
    operator_name = get_operator_name()
    with action_transaction("kill", config, store, job, now) as (connection, forecaster):
        runs = forecaster.snapshot.get_runs_in_progress(job, forecaster.now)
        processes = [read_run_processes(connection, active_run.id) for active_run in runs]
        for active_run, run_processes in zip(runs, processes, strict=True):
            check_killable(active_run, run_processes)
            request_stop(connection, active_run.id, f"killed by {operator_name}")
        refs = tuple(forecaster.matcher.match_run(active_run) for active_run in runs)
        event = Event("kill", job, forecaster.now, operator_name, note, run_date=refs[0].run_date)
        insert_event(connection, event)
    for active_run, run_processes in zip(runs, processes, strict=True):
        terminate_unsupervised_run(active_run, run_processes)
    ClusterLauncher(store).ensure_executor()
    subject = job if len(runs) == 1 else f"{len(runs)} runs of {job}"
    return ActionResult(f"stop requested for {subject}", refs)


def hold(
    config: Config,
    store: Path,
    job: str,
    *,
    start: float | None = None,
    seconds: float | None = None,
    note: str = "",
    now: float | None = None,
) -> ActionResult:
    """Hold `job` for `seconds`, or until release if None. A new hold replaces the end time.

    A `start` in the future schedules the hold. One in the past only determines its end.
    """
    with action_transaction("hold", config, store, job, now) as (connection, forecaster):
        now = forecaster.now
        since, until = compute_hold_interval(start, seconds, now)
        event = Event("hold", job, now, get_operator_name(), note, until, since=since)
        insert_event(connection, event)
    format_time = TimeFormatter(config.zone, now).format_time
    verb = "is held" if since is None else f"will be held from {format_time(since)}"
    end_text = "until it is released" if seconds is None else f"for {format_duration(seconds)}"
    if start is not None and until is not None:
        end_text = f"until {format_time(until)}"
    external_warning = (
        "; it is external, so also disable it in its own scheduler" * config.get_job(job).external
    )
    return ActionResult(f"{job} {verb} {end_text}{external_warning}")


def compute_hold_interval(
    start: float | None, seconds: float | None, now: float
) -> tuple[float | None, float | None]:
    """Return the `since` and `until` of a hold's event."""
    if seconds is not None and seconds <= 0:
        raise PyschedError(
            f"the hold duration must be positive, not {seconds:g}s; omit it to hold until release"
        )
    start = now if start is None else start
    if seconds is not None and start + seconds <= now:
        raise PyschedError("the hold would end in the past")
    return start if start > now else None, None if seconds is None else start + seconds


def release(
    config: Config,
    store: Path,
    job: str,
    *,
    only_scheduled: bool = False,
    note: str = "",
    now: float | None = None,
) -> ActionResult:
    """End the hold of `job`. With none in force, or `only_scheduled`, cancel its scheduled holds.

    `entries` has the last `_MAX_LISTED_FIRINGS` firings that were skipped.
    """
    with action_transaction("release", config, store, job, now) as (connection, forecaster):
        event = Event("release", job, forecaster.now, get_operator_name(), note)
        is_scheduled = has_scheduled_hold(forecaster, job)
        if only_scheduled or not forecaster.snapshot.find_hold_at(job, forecaster.now):
            if not is_scheduled:
                raise PyschedError(f"{job} has no scheduled hold")
            insert_event(connection, replace(event, since=forecaster.now))
            return ActionResult(f"the scheduled hold of {job} is cancelled")
        skipped_count, skipped_refs = _find_firings_skipped_by_hold(forecaster, job)
        insert_event(connection, event)
    skipped_suffix = (
        f"; {format_count(skipped_count, 'run')} {'was' if skipped_count == 1 else 'were'} skipped"
        if skipped_count
        else ""
    )
    scheduled_suffix = "; its scheduled hold remains" * is_scheduled
    return ActionResult(f"{job} is released{skipped_suffix}{scheduled_suffix}", skipped_refs)


def has_scheduled_hold(forecaster: Forecaster, job: str) -> bool:
    """Return whether `job` has a hold that starts later, even within the one in force."""
    events, now = forecaster.snapshot.get_events(job), forecaster.now
    holds = compute_holds([*events, Event("release", job, now)])
    return bool(holds) and holds[-1].start > now


def mark(
    config: Config,
    store: Path,
    job: str,
    outcome: Literal["success", "failed"],
    *,
    run_date: date | None = None,
    firing: float | None = None,
    note: str = "",
    now: float | None = None,
) -> ActionResult:
    """Set an entry's state to `outcome` with a zero-duration run. Earlier attempts are kept."""
    transaction = action_transaction("mark", config, store, job, now, run_date, firing)
    with transaction as (connection, forecaster):
        refs, timestamp = resolve_targets(forecaster, job, run_date, firing), forecaster.now
        follower_refs = (
            find_followers(forecaster, refs, include_completed=False)
            if outcome == "success"
            else []
        )
        reason = f"marked by {get_operator_name()}" + (f": {note}" if note else "")
        open_requests = forecaster.snapshot.get_open_requests(job)
        last_request_id = max((request.id for request in open_requests), default=None)
        for ref in refs:
            attempts = forecaster.find_attempts(ref)
            for attempt in attempts:
                mark_run_lost(connection, attempt.id, timestamp)
            template = Run(job, outcome, timestamp, reason=reason, source="mark")
            insert_run(
                connection, build_instant_run(ref, attempts, template, request=last_request_id)
            )
        # Only followers with a skipped run need a request; the planner releases the others.
        skipped_refs = [ref for ref in follower_refs if forecaster.find_attempts(ref)]
        _insert_requests(connection, skipped_refs, timestamp, is_forced=False)
        target_date = refs[0].run_date
        event = Event("mark", job, timestamp, get_operator_name(), note, None, target_date, outcome)
        insert_event(connection, event)
    return ActionResult(
        f"{job} is marked {outcome} for {target_date}", tuple(refs), tuple(follower_refs)
    )


def ack(
    config: Config, store: Path, job: str, *, note: str = "", now: float | None = None
) -> ActionResult:
    """Acknowledge the current problem of `job`. A new problem is reported again."""
    with action_transaction("ack", config, store, job, now) as (connection, forecaster):
        insert_event(connection, Event("ack", job, forecaster.now, get_operator_name(), note))
    return ActionResult(f"{job} is acknowledged; a new problem will show again")


@contextmanager
def action_transaction(
    kind: EventKind | None,
    config: Config,
    store: Path,
    job: str,
    now: float | None,
    run_date: date | None = None,
    firing: float | None = None,
) -> Iterator[tuple[sqlite3.Connection, Forecaster]]:
    """Validate action `kind`, if any; yield `(connection, forecaster)` in that transaction."""
    with open_for_writing(store, sync_commits=True) as connection:
        lost_runs = find_lost_runs(connection, store, job)
        with transaction_with_spool_flush(connection, store):
            mark_runs_lost(connection, lost_runs)
            snapshot = TransactionSnapshot(connection, time.time() if now is None else now)
            forecaster = Forecaster(config, snapshot)
            reason = kind and get_rejection_reason(
                kind, forecaster, job, run_date=run_date, firing=firing
            )
            if reason:
                raise PyschedError(reason)
            yield connection, forecaster


def _insert_requests(
    connection: sqlite3.Connection, refs: list[EntryRef], timestamp: float, *, is_forced: bool
) -> int:
    """Insert a request for each of `refs`, and return the first id, or 0 if `refs` is empty."""
    request_ids = [
        insert_request(connection, RunRequest(ref, timestamp, is_forced)) for ref in refs
    ]
    return min(request_ids, default=0)


def _find_firings_skipped_by_hold(
    forecaster: Forecaster, job_name: str
) -> tuple[int, tuple[EntryRef, ...]]:
    job = forecaster.config.get_job(job_name)
    active_hold = forecaster.snapshot.find_hold_at(job_name, forecaster.now)
    if not active_hold or not (schedule := forecaster.run_dates.get_active_schedule(job)):
        return 0, ()
    firings = schedule.between(
        schedule.get_firing_cutoff(active_hold.start - 1e-6),
        schedule.get_firing_cutoff(forecaster.now),
    )
    unmatched_firings = set(forecaster.matcher.find_unmatched_firings(job, firings.times))
    columns = compute_local_dates(firings.times, job.zone), firings.times, firings.params
    rows = [row for row in zip(*columns, strict=True) if row[1] in unmatched_firings]
    return len(rows), tuple(EntryRef(job_name, *row) for row in rows[-_MAX_LISTED_FIRINGS:])


def get_operator_name() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except OSError:
        return f"user {os.getuid()}"

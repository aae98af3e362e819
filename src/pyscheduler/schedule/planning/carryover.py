"""What a job's new definition inherits: each pending entry runs under it, or is skipped."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.entries import Entry, EntryRef, get_entry_key
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.planner_state import PendingEntry, PlannerState
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.planning.per_run_entries import iter_per_run_refs
from pyscheduler.schedule.planning.plan import PlannedSkip
from pyscheduler.schedule.planning.upcoming_firings import (
    UPCOMING_FIRING_COUNT,
    compute_schedule_hash,
)
from pyscheduler.schedule.timeutils.timezones import to_local_date


class Carryover(Struct):
    entries: list[PendingEntry] = []
    skips: list[PlannedSkip] = []
    # Where the definition was changed during downtime, the first firing that no runner has seen.
    effective_at: float | None = None


def compute_carryover(
    forecaster: Forecaster, job_name: str, planner_state: PlannerState, upstream_runs: Sequence[Run]
) -> Carryover:
    """Divide the entries that were pending under the former definition of `job_name`.

    `forecaster` has the new definition, already registered. `upstream_runs` are the runs of
    `planner_state.upstreams` that no runner has processed.
    """
    job, snapshot, carryover = forecaster.config.get_job(job_name), forecaster.snapshot, Carryover()
    pending_entries = [*planner_state.items, *_iter_released_dates(forecaster, job, upstream_runs)]
    for pending in planner_state.upcoming:
        assert pending.firing is not None
        start = job.get_start_time(pending.firing)
        if start < (snapshot.get_first_seen(job_name) or forecaster.now):
            carryover.effective_at = carryover.effective_at or min(start, pending.firing)
            if not snapshot.find_hold_at(job_name, start):
                pending_entries.append(pending)
    pending_by_key = {
        get_entry_key(pending.to_ref(job_name)): pending for pending in reversed(pending_entries)
    }
    request_ids = {
        get_entry_key(request.ref): request.id for request in snapshot.get_open_requests(job_name)
    }
    for key, pending in reversed(pending_by_key.items()):
        ref = pending.to_ref(job_name)
        entry = None if job.external else forecaster.find_entry(ref)
        if entry and not (
            pending.stage == "open" and _is_obsolete(forecaster, entry, planner_state)
        ):
            carryover.entries.append(
                PendingEntry(entry.run_date, entry.firing, entry.params, pending.stage)
            )
        elif _has_come_due(forecaster, job, ref) and not forecaster.find_attempts(ref):
            reason = f"the job was {_describe_change(forecaster, job)} before it could start"
            carryover.skips.append(PlannedSkip(ref, reason, request_ids.get(key)))
    if _may_have_unlisted_firings(forecaster, job, planner_state):
        _add_range_skip(forecaster, job, planner_state.upcoming[-1], carryover.skips)
    return carryover


def compute_follower_carryover(
    forecaster: Forecaster, job: Job, planner_state: PlannerState, upstream_runs: Sequence[Run]
) -> list[PendingEntry]:
    """Return the pending dates of a follower of earlier dates whose upstream has been changed.

    Only a run under the upstream's current definition adds a date, unless the date is listed here.
    """
    run_dates = {pending.run_date for pending in planner_state.items}
    run_dates |= {forecaster.matcher.match_run(run).run_date for run in upstream_runs}
    return [
        PendingEntry(day)
        for day in sorted(run_dates)
        if not forecaster.find_attempts(EntryRef(job.name, day))
    ]


def add_moved_dates(forecaster: Forecaster, job: Job, planner_state: PlannerState) -> PlannerState:
    """Add the dates that the upstreams' latest runs release under their new schedules."""
    items = list(planner_state.items)
    for edge in forecaster.config.graph.triggering_edges[job.name]:
        run = forecaster.snapshot.find_latest_run(edge.job)
        day = run and forecaster.matcher.match_run(run).run_date
        for _ in range(-edge.run_date):
            day = day and forecaster.run_dates.find_next_date(job.name, day)
            if day and all(pending.run_date != day for pending in items):
                items.append(PendingEntry(day))
    return replace(planner_state, items=tuple(items))


def _may_have_unlisted_firings(
    forecaster: Forecaster, job: Job, planner_state: PlannerState
) -> bool:
    """Return whether downtime outlasted the stored firings of a schedule that is now replaced."""
    if len(planner_state.upcoming) < UPCOMING_FIRING_COUNT:
        return False
    last_start = job.get_start_time(planner_state.upcoming[-1].firing or 0)
    hold = forecaster.snapshot.find_hold_at(job.name, last_start)
    if last_start >= forecaster.now or (hold and hold.end >= forecaster.now):
        return False
    schedule = None if job.external else forecaster.run_dates.get_active_schedule(job)
    return not schedule or compute_schedule_hash(schedule) != planner_state.schedule_hash


def _add_range_skip(
    forecaster: Forecaster, job: Job, last_listed: PendingEntry, skips: list[PlannedSkip]
) -> None:
    """State in one skip record that the former schedule's firings after `last_listed` are lost."""
    end = datetime.fromtimestamp(forecaster.now, job.zone).strftime("%Y-%m-%d %H:%M %Z")
    reason = (
        f"the job was {_describe_change(forecaster, job)} while no runner was up; this stands for "
        f"every firing from here to {end} that only its former schedule has"
    )
    ref = last_listed.to_ref(job.name)
    if skips and skips[-1].ref == ref:
        skips[-1] = replace(skips[-1], reason=reason)
    else:  # that firing is held, or runs under the new schedule
        skips.append(PlannedSkip(replace(ref, firing=(ref.firing or 0) + 1), reason))


def _iter_released_dates(
    forecaster: Forecaster, job: Job, upstream_runs: Sequence[Run]
) -> Iterator[PendingEntry]:
    if job.name in forecaster.config.graph.per_run_edges:
        for ref in iter_per_run_refs(forecaster, job, upstream_runs, forecaster.now):
            yield PendingEntry(ref.run_date, ref.firing, ref.params)
        return
    for run in upstream_runs:
        run_date = forecaster.matcher.match_run(run).run_date
        edge = next((edge for edge in job.depends_on if edge.job == run.job), None)
        find_dependent_date = forecaster.run_dates.find_dependent_date
        if day := find_dependent_date(job.name, edge, run_date) if edge else run_date:
            yield PendingEntry(day)


def _is_obsolete(forecaster: Forecaster, entry: Entry, planner_state: PlannerState) -> bool:
    """Return whether the edit has unblocked `entry` after a later run date replaced it."""
    if entry.run or entry.retry_of or entry.request:
        return False
    if all(pending.run_date != entry.run_date for pending in planner_state.items):
        return False
    check = forecaster.check_dependencies(entry.ref)
    if check.status != "released" or check.waiting_on:
        return False
    if forecaster.snapshot.find_adjacent_run_date(entry.job, entry.run_date, forward=True):
        return True
    return forecaster.config.get_job(entry.job).catch_up != "all" and any(
        pending.run_date > entry.run_date for pending in planner_state.items
    )


def _has_come_due(forecaster: Forecaster, job: Job, ref: EntryRef) -> bool:
    """Return False for a follower's future date, which a skip record would consume."""
    return ref.firing is not None or ref.run_date <= to_local_date(forecaster.now, job.zone)


def _describe_change(forecaster: Forecaster, job: Job) -> str:
    if job.name not in forecaster.config.jobs:
        return "removed"
    return "changed" if job.enabled else "disabled"

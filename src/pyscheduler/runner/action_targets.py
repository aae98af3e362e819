"""Resolve an action's target entries and their followers. This module does no I/O."""

from collections.abc import Hashable, Iterator
from datetime import date, datetime
from math import inf

from msgspec.structs import replace

from pyscheduler.errors import PyschedError
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.iteration import find_adjacent_entries
from pyscheduler.schedule.forecast.run_dates import get_firings_on_date
from pyscheduler.schedule.model.entries import Entry, EntryRef, get_entry_key
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.params import Params, format_param_value
from pyscheduler.schedule.timeutils.timezones import to_local_date

_UNRESOLVED_STATES = frozenset(
    ["failed", "timeout", "killed", "lost", "missed", "blocked", "late", "due", "queued", "paused"]
)


def resolve_targets(
    forecaster: Forecaster, name: str, run_date: date | None = None, firing: float | None = None
) -> list[EntryRef]:
    """Return the entries that `run` or `mark` acts on: one per `params` of the run date.

    `run_date` defaults to the latest entry's date if that entry is unresolved, and otherwise to
    today.
    """
    job = forecaster.config.get_job(name)
    today = to_local_date(forecaster.now, job.zone)
    day = run_date or _get_default_run_date(forecaster, job, today)
    refs = _select_due_refs(forecaster, job, day, firing)
    if not refs and firing is not None:
        firing_time = datetime.fromtimestamp(firing, job.zone)
        raise PyschedError(f"the run of {name} for {firing_time:%Y-%m-%d %H:%M} is in the future")
    if day > today and not refs and not forecaster.find_attempts(EntryRef(name, day)):
        raise PyschedError(f"run date {day} is in the future; choose {today} or an earlier date")
    unfinished = [ref for ref in refs if _get_entry_state(forecaster, ref) != "success"]
    return unfinished or refs or [EntryRef(name, day)]


def apply_params(forecaster: Forecaster, refs: list[EntryRef], params: Params) -> list[EntryRef]:
    """Return the entries to run when `params` override those of `refs`.

    `params` that a firing of the date has select that firing. Others make an unscheduled run.
    """
    job, day = forecaster.config.get_job(refs[0].job), refs[0].run_date
    texts = {name: format_param_value(value) for name, value in params.items()}
    matching_refs = [
        ref
        for ref in _select_due_refs(forecaster, job, day, None)
        if texts.items() <= {(key, format_param_value(value)) for key, value in ref.params.items()}
    ]
    unscheduled_refs = (EntryRef(job.name, day, None, {**ref.params, **params}) for ref in refs)
    return matching_refs or list({get_entry_key(ref): ref for ref in unscheduled_refs}.values())


def find_followers(
    forecaster: Forecaster, refs: list[EntryRef], *, include_completed: bool
) -> list[EntryRef]:
    """Return the transitive followers of `refs` that have not run, upstreams first.

    With `include_completed`, include those that have run. External jobs are excluded, because
    pysched does not start them.
    """
    visited: dict[Hashable, EntryRef] = {get_entry_key(ref): ref for ref in refs}
    queue = list(refs)
    for upstream in queue:
        for ref in _iter_direct_followers(forecaster, upstream, include_completed):
            if get_entry_key(ref) not in visited:
                visited[get_entry_key(ref)] = ref
                queue.append(ref)
    rank = forecaster.config.graph.rank
    return sorted(queue[len(refs) :], key=lambda ref: (ref.run_date, rank.get(ref.job, 0)))


def _iter_direct_followers(
    forecaster: Forecaster, upstream: EntryRef, include_completed: bool
) -> Iterator[EntryRef]:
    config = forecaster.config
    for name in config.graph.downstream.get(upstream.job, ()):
        job = config.jobs[name]
        if job.external or name in config.graph.unscheduled_jobs:
            continue
        for edge in job.depends_on:
            if edge.job != upstream.job:
                continue
            day = forecaster.run_dates.find_dependent_date(name, edge, upstream.run_date)
            if not day or (edge.run_date and day > to_local_date(forecaster.now, job.zone)):
                continue
            is_rerun = include_completed and edge.run_date == 0 and edge.on != "failure"
            if edge in config.graph.per_run_edges.get(name, ()) and (
                upstream.firing is None or not forecaster.find_entry(upstream)
            ):
                # A manual run gives the follower a new entry, unless it repeats a failed one.
                firing = forecaster.matcher.per_run.firings.get_inherited_firing(upstream)
                ref = EntryRef(name, day, firing, upstream.params)
                if _should_run_follower(forecaster, ref, forecaster.find_entry(ref), is_rerun):
                    yield ref
                continue
            for ref in get_due_refs(forecaster, job, day, upstream.firing):
                entry = forecaster.find_entry(ref)
                should_run = _should_run_follower(forecaster, ref, entry, is_rerun)
                if should_run and _requires_upstream(forecaster, ref, upstream):
                    yield ref


def _should_run_follower(
    forecaster: Forecaster, ref: EntryRef, entry: Entry | None, is_rerun: bool
) -> bool:
    if entry and entry.state in ("held", "running"):
        return False
    if is_rerun:
        return True
    if entry and entry.state == "assumed" and forecaster.config.get_job(ref.job).clock_schedule:
        return False  # it predates the job's registration, so it may have run
    return all(run.state == "skipped" for run in forecaster.find_attempts(ref))


def _requires_upstream(forecaster: Forecaster, ref: EntryRef, upstream: EntryRef) -> bool:
    """Return whether `ref` requires `upstream`.

    An `upstream` with no firing counts as the latest firing of its run date.
    """
    if ref.firing is None:
        return True
    required_refs = [
        requirement.ref
        for requirement in forecaster.check_dependencies(ref).requirements
        if requirement.edge.job == upstream.job
    ]
    if upstream.firing is None:
        return any(
            required is None or required.run_date == upstream.run_date for required in required_refs
        )
    upstream_key = get_entry_key(upstream)
    return any(required and get_entry_key(required) == upstream_key for required in required_refs)


def get_due_refs(
    forecaster: Forecaster, job: Job, day: date, upstream_firing: float | None = None
) -> list[EntryRef]:
    """Return the entries of `job` on `day` that are due. An early tick advances the cutoff."""
    if job.name in forecaster.config.graph.per_run_edges:
        inherited = forecaster.matcher.per_run.firings.get_firings(job.name, day)
        last_firing = max(forecaster.now, upstream_firing or -inf)
        return [ref for ref in inherited.refs if (ref.firing or inf) <= last_firing]
    if not (schedule := job.clock_schedule):
        return [EntryRef(job.name, day)]
    firings, until = get_firings_on_date(schedule, day), schedule.get_firing_cutoff(forecaster.now)
    if schedule.ticks:
        latest_firing = max(forecaster.snapshot.get_last_firing(job.name), upstream_firing or -inf)
        until = max(until, schedule.get_firing_cutoff(schedule.get_start_time(latest_firing)))
    pairs = zip(firings.times, firings.params, strict=True)
    return [EntryRef(job.name, day, time, params) for time, params in pairs if time <= until]


def _select_due_refs(
    forecaster: Forecaster, job: Job, day: date, firing: float | None
) -> list[EntryRef]:
    """Return the last due firing on `day` for each `params`, or the entries at `firing`."""
    is_per_run = job.name in forecaster.config.graph.per_run_edges
    if not (is_per_run or forecaster.run_dates.get_active_schedule(job)):
        return []
    due_refs = [ref for ref in get_due_refs(forecaster, job, day) if firing in (None, ref.firing)]
    return list({get_entry_key(replace(ref, firing=None)): ref for ref in due_refs}.values())


def _get_default_run_date(forecaster: Forecaster, job: Job, today: date) -> date:
    latest, _ = find_adjacent_entries(forecaster, job.name)
    run = forecaster.snapshot.find_latest_run(job.name)
    if run and (not latest or (run.started > latest.start and run.state != "skipped")):
        latest = forecaster.build_run_entry(run)
    # A follower runs once per date, so a run for today would consume today's pending entry.
    if latest and (job.is_follower or latest.state == "running" or _is_unresolved(latest)):
        return latest.run_date
    return today


def _is_unresolved(entry: Entry) -> bool:
    return entry.state in _UNRESOLVED_STATES or entry.retry_of is not None


def _get_entry_state(forecaster: Forecaster, ref: EntryRef) -> str | None:
    entry = forecaster.find_entry(ref)
    return entry.state if entry else None

"""One job's planning pass: classifies its pending entries as ready, waiting or skipped."""

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from math import inf

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.run_dates import (
    ONE_DAY,
    compute_local_dates,
    get_firings_on_date,
)
from pyscheduler.schedule.forecast.upstream_fold import get_upstream_entries
from pyscheduler.schedule.model.entries import Entry, EntryRef, get_entry_key
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.model.planner_state import PendingEntry, PlannerState, QueueStage
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import PENDING_STATES
from pyscheduler.schedule.planning.per_run_entries import iter_per_run_refs
from pyscheduler.schedule.planning.plan import PlannedSkip
from pyscheduler.schedule.planning.upcoming_firings import find_upcoming_firings
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.schedule.timeutils.timezones import to_local_date

# After downtime, at most this many firings are processed individually, or in one batch.
MAX_BACKLOG = 200
_MAX_LOOKAHEAD = timedelta(400)
_MAX_CATCH_UP_SECONDS = 400 * DAY
# An entry evicted by these limits is added again by its upstream's next run of that date.
_MAX_BLOCKED_ENTRIES, _MAX_WAITING_ENTRIES = 32, 2000
_REDEFINED_REASON = "the job was changed before it could start"


class JobEvaluation:
    """Collects one job's pending entries. `classify_entries` then fills the public fields."""

    def __init__(self, forecaster: Forecaster, job: Job, planner_state: PlannerState) -> None:
        self._forecaster, self.job = forecaster, job
        self._pending_by_key = {
            get_entry_key(pending.to_ref(job.name)): pending for pending in planner_state.items
        }
        self._add_refs(request.ref for request in forecaster.snapshot.get_open_requests(job.name))
        self._pinned_keys: set[Hashable] = set()
        self.until = planner_state.until
        self.upcoming = planner_state.upcoming
        self.ready: list[tuple[Entry, QueueStage]] = []
        self.skips: list[PlannedSkip] = []
        self.pending_entries: list[PendingEntry] = []
        self.wake_time = inf  # next time at which the result may change with no new record
        self.rerun_wake_time = inf  # the same, for retries and requested runs only
        self.has_waiting_request = False  # a requested run waits for a running upstream

    def add_firings(self, schedule: Schedule, since: float) -> None:
        """Add the firings of `schedule` that have become due since the previous pass."""
        forecaster, due_by = self._forecaster, self._forecaster.state_resolver.due_by
        upper_bound = schedule.get_firing_cutoff(due_by)
        lower_bound = max(
            _get_firing_lower_bound(schedule, since), upper_bound - _MAX_CATCH_UP_SECONDS
        )
        if self.until is not None:
            # Another tick may have advanced `until` to the next boundary. A later value means that
            # the clock was set back.
            is_cursor_valid = self.until <= schedule.get_firing_cutoff(
                max(due_by, schedule.get_start_time(forecaster.now))
            )
            lower_bound = max(lower_bound, self.until if is_cursor_valid else upper_bound - MINUTE)
        firings = schedule.between(lower_bound, upper_bound)
        pairs = list(zip(firings.times, firings.params, strict=True))
        self.until = max(lower_bound, upper_bound)
        if len(pairs) > MAX_BACKLOG:
            find_hold_at = forecaster.snapshot.find_hold_at
            pairs = [
                pair
                for pair in pairs
                if not find_hold_at(self.job.name, schedule.get_start_time(pair[0]))
            ]
        days = compute_local_dates([time for time, _ in pairs], schedule.zone)
        refs = [EntryRef(self.job.name, day, *pair) for day, pair in zip(days, pairs, strict=True)]
        if self.job.catch_up == "all":
            self._add_refs(self._limit_to_oldest(refs, lower_bound))
        else:
            self._add_refs(self._limit_to_newest(refs))
        if (next_firing := schedule.first_after(max(lower_bound, upper_bound))) is not None:
            self.wake_time = schedule.get_start_time(next_firing)
        self.upcoming = find_upcoming_firings(schedule, self.until, self.upcoming)

    def add_dependent_entries(self, runs: Iterable[Run], since: float) -> None:
        """Add the entries that depend on the upstream `runs`."""
        forecaster, job = self._forecaster, self.job
        if job.name in forecaster.config.graph.per_run_edges:
            self._add_refs(iter_per_run_refs(forecaster, job, runs, since))
            return
        has_running_upstream: dict[date, bool] = {}
        upstream_states = {
            (run.job, forecaster.matcher.match_run(run).run_date, run.finished is None)
            for run in runs
        }
        for upstream, upstream_date, is_running in sorted(upstream_states):
            for edge in (edge for edge in job.depends_on if edge.job == upstream):
                for day in self._iter_affected_dates(edge, upstream_date):
                    has_running_upstream[day] = has_running_upstream.get(day, False) or is_running
        for day in has_running_upstream:
            self._add_refs(refs := list(self._iter_unmatched_refs(EntryRef(job.name, day), since)))
            # A finishing run adds no row, so evicted entries would not return.
            if has_running_upstream[day]:
                self._pinned_keys.update(map(get_entry_key, refs))

    def classify_entries(self, *, only_requested: bool) -> None:
        blocked, waiting = [], []
        for key, pending in self._pending_by_key.items():
            ref = pending.to_ref(self.job.name)
            entry = None if self.job.external else self._forecaster.find_entry(ref)
            state = entry.state if entry else None
            if only_requested and not (entry and (entry.request or entry.retry_of)):
                self.pending_entries.append(pending)
            elif entry and entry.run:
                # The retry of a disabled job is kept until the job is enabled again.
                may_retry = state == "running" and entry.run.retry_delay is not None
                if may_retry or entry.run.retry_at is not None:
                    self.pending_entries.append(PendingEntry(ref.run_date, ref.firing, ref.params))
            elif entry and state in ("due", "late"):
                self.ready.append((entry, pending.stage))
            elif entry and state in PENDING_STATES:
                self._update_wake_times(entry)
                waiting.append(pending)
            elif entry and state == "skipped" and (reason := self._get_skip_reason(entry)):
                request_id = entry.request.id if entry.request else None
                self.skips.append(PlannedSkip(ref, reason, request_id))
            elif state in (None, "assumed") and pending.stage != "open":
                self.skips.append(PlannedSkip(ref, _REDEFINED_REASON))
            elif state == "blocked" or key in self._pinned_keys:
                blocked.append(pending)
        self.pending_entries += _select_newest(blocked, _MAX_BLOCKED_ENTRIES)
        self.pending_entries += _select_newest(waiting, _MAX_WAITING_ENTRIES)
        self.ready.sort(key=lambda pair: (pair[0].start, pair[0].run_date, pair[0].firing or 0))

    def _get_skip_reason(self, entry: Entry) -> str | None:
        """Return the skip reason if an upstream has a `skipped` run, or no runner knew of its run.

        A skip caused by a hold returns None: the hold event is its only record.
        """
        for upstream in get_upstream_entries(self._forecaster, entry):
            if upstream.run and upstream.state == "skipped":
                return f"{upstream.job} was skipped"
            if upstream.state == "assumed":
                return f"{upstream.job} has no recorded run for {upstream.run_date}"
        return None

    def _update_wake_times(self, entry: Entry) -> None:
        forecaster = self._forecaster
        via = forecaster.find_entry(entry.via_ref) if entry.via_ref else None
        if via and (via.state == "running" or via.state in PENDING_STATES):
            self.has_waiting_request |= bool(entry.request) and via.state == "running"
        elif entry.start > forecaster.now:
            self.wake_time = min(self.wake_time, entry.start)
            if entry.retry_of or entry.request:
                self.rerun_wake_time = min(self.rerun_wake_time, entry.start)

    def _iter_affected_dates(self, edge: Dependency, upstream_date: date) -> Iterator[date]:
        """Yield the job's run dates that the upstream's run of `upstream_date` affects.

        Several dates may wait for one earlier run, and a manual run adds a due date to the count.
        """
        yield upstream_date
        run_dates, job_name = self._forecaster.run_dates, self.job.name
        tomorrow = to_local_date(self._forecaster.now, self.job.zone) + ONE_DAY
        if not edge.run_date:
            yield from run_dates.iter_dates_until_next_due(
                job_name, edge.job, upstream_date, tomorrow
            )
            return
        last_date = (
            run_dates.shift_date(edge.job, upstream_date, -edge.run_date)
            or upstream_date + _MAX_LOOKAHEAD
        )
        if edge not in self._forecaster.config.graph.triggering_edges.get(job_name, ()):
            last_date = min(last_date, tomorrow)
        day = run_dates.find_next_date(job_name, upstream_date)
        while day and day <= last_date:
            yield day
            day = run_dates.find_next_date(job_name, day)
        if day and day == run_dates.find_dependent_date(job_name, edge, upstream_date):
            yield day

    def _add_refs(self, refs: Iterable[EntryRef]) -> None:
        for ref in refs:
            self._pending_by_key.setdefault(
                get_entry_key(ref), PendingEntry(ref.run_date, ref.firing, ref.params)
            )

    def _limit_to_oldest(self, refs: list[EntryRef], lower_bound: float) -> list[EntryRef]:
        """Return the oldest `refs` that fit in the queue, and lower `until` to defer the others."""
        backlog_count = sum(pending.stage == "owed" for pending in self._pending_by_key.values())
        free_slots = MAX_BACKLOG - backlog_count
        if len(refs) <= free_slots:
            return refs
        self.until = (refs[free_slots - 1].firing if free_slots > 0 else None) or lower_bound
        # The slice extends past `free_slots` to include firings simultaneous with the last one.
        candidates = refs[: max(free_slots, 0) + MAX_BACKLOG]
        return [ref for ref in candidates if (ref.firing or 0) <= self.until]

    def _limit_to_newest(self, refs: list[EntryRef]) -> list[EntryRef]:
        """Return the newest `refs`. One skip record represents the older part of a long backlog."""
        if len(refs) <= MAX_BACKLOG:
            return refs
        newest_by_params = {frozenset(ref.params.items()): ref for ref in refs}
        older_refs = [
            ref
            for ref in refs[:-MAX_BACKLOG]
            if newest_by_params[frozenset(ref.params.items())] is not ref
        ]
        if older_refs and not self._forecaster.find_attempts(older_refs[-1]):
            reason = f"no runner was up for this or the {len(older_refs) - 1:,} firings before it"
            self.skips.append(PlannedSkip(older_refs[-1], reason))
        return [*newest_by_params.values(), *refs[-MAX_BACKLOG:]]

    def _iter_unmatched_refs(self, ref: EntryRef, since: float) -> Iterator[EntryRef]:
        if not (schedule := self.job.clock_schedule):
            yield ref
            return
        firings = get_firings_on_date(schedule, ref.run_date)
        start_index = bisect_right(firings.times, _get_firing_lower_bound(schedule, since))
        end_index = bisect_right(firings.times, self.until or -inf)
        times = firings.times[start_index:end_index]
        unmatched_firings = set(self._forecaster.matcher.find_unmatched_firings(self.job, times))
        for index in range(start_index, end_index):
            if firings.times[index] in unmatched_firings:
                yield EntryRef(ref.job, ref.run_date, firings.times[index], firings.params[index])


def _get_firing_lower_bound(schedule: Schedule, since: float) -> float:
    """Return the exclusive lower bound of the firings that fire or start at or after `since`."""
    bound = since - TIME_EPSILON_SECONDS
    return min(bound, schedule.get_firing_cutoff(bound))


def _select_newest(pending_entries: Sequence[PendingEntry], count: int) -> list[PendingEntry]:
    ordered = sorted(pending_entries, key=lambda pending: (pending.run_date, pending.firing or 0))
    return ordered[-count:]

"""Selection of the upstream entries that one dependency edge waits for."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from datetime import date, timedelta
from math import inf

from pyscheduler.schedule.forecast.resolution.recorded_entries import RecordedEntryFinder
from pyscheduler.schedule.forecast.run_dates import (
    MAX_DROPPED_DATES,
    ONE_DAY,
    find_nearest_firing_indexes,
    get_firings_on_date,
)
from pyscheduler.schedule.forecast.run_matcher import (
    CLOCK_SKEW_TOLERANCE_SECONDS,
)
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.model.states import LOOP_BLOCKING_STATES, NEVER_RUN_STATES
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.schedule import Firings
from pyscheduler.schedule.timeutils.timezones import to_local_date

type EntryKey = tuple[str, date, int]  # job name, run date, index among that date's firings
# Yields the key of each entry that it requires, and is sent that entry.
type Computation[T] = Generator[EntryKey, Entry | None, T]

_MAX_LOOP_LOOKBACK = timedelta(7)  # for older dates, loop edges consider only recorded runs
MAX_LOOP_LOOKAHEAD = timedelta(14)  # later runs of a loop are assumed to finish in time
_MAX_SKIPPED_DATES = 400


class UpstreamEntryFinder(RecordedEntryFinder, ABC):
    @abstractmethod
    def find_entry(self, ref: EntryRef) -> Entry | None: ...

    def _find_same_date_entries(self, edge: Dependency, ref: EntryRef) -> Computation[list[Entry]]:
        if edge in self._graph.per_run_edges.get(ref.job, ()):
            return self._find_per_run_entries(edge, ref.run_date, ref.firing, ref.params)
        return self._find_required_entries(edge, ref.run_date, ref.firing)

    def _find_per_run_entries(
        self, edge: Dependency, day: date, firing: float | None, params: Params | None
    ) -> Computation[list[Entry]]:
        """Return the upstream entries that share `firing` and `params`, or else the nearest."""
        firings = self.matcher.per_run.firings.get_firings(edge.job, day)
        entries = []
        for index in firings.select_indexes(firing, params):
            if edge.job in self._graph.per_run_edges:
                entry = yield edge.job, day, index
            else:
                entry = self.find_entry(firings.refs[index])
            entries += [entry] if entry else []
        return entries

    def _find_required_entries(
        self, edge: Dependency, day: date, firing: float | None
    ) -> Computation[list[Entry]]:
        """Return the upstream entries of `day` that `firing` waits for; a follower passes None.

        Runs under a former definition replace the entries that predate the current one.
        """
        entries = yield from self._find_current_entries(edge, day, firing)
        if entries and not any(map(self._predates_definition, entries)):
            return entries
        return self._find_recorded_entries(self.config.jobs[edge.job], day, firing) or entries

    def _predates_definition(self, entry: Entry) -> bool:
        return entry.state == "assumed" and entry.start > self.snapshot.get_pruned_until(entry.job)

    def _find_current_entries(
        self, edge: Dependency, day: date, firing: float | None
    ) -> Computation[list[Entry]]:
        upstream = self.config.jobs[edge.job]
        if edge.on == "failure" and firing is None:
            failure = self._find_first_failure(upstream, day)
            if failure := failure or self._find_hypothetical_failure(upstream, day):
                return [failure]
        if edge.job in self._graph.per_run_edges:
            return (yield from self._find_per_run_entries(edge, day, firing, None))
        if edge.job in self._graph.triggering_edges:
            return [entry] if (entry := (yield edge.job, day, 0)) else []
        schedule = self.run_dates.get_active_schedule(upstream)
        if not schedule or not (firings := get_firings_on_date(schedule, day)).times:
            return [entry] if (entry := self._find_manual_entry(upstream, day)) else []
        indexes: Sequence[int]
        if firing is None:
            indexes = _find_last_index_per_params(firings)
        else:
            indexes = find_nearest_firing_indexes(firings, firing)
        entries = []
        for index in indexes:
            if entry := (yield edge.job, day, index):
                entries.append(entry)
        if firings.times[index] > self.now:
            return entries
        # A manual run before the next firing replaces the firings that did not succeed.
        succeeded = [entry for entry in entries if entry.state == "success"]
        if len(succeeded) < len(entries):
            next_firing = firings.times[index + 1] if index + 1 < len(firings.times) else inf
            before = next_firing - CLOCK_SKEW_TOLERANCE_SECONDS
            manual = self._find_manual_entry(upstream, day, before)
            if manual and manual.firing is None and manual.start >= firings.times[index]:
                # Not if a firing has a later attempt, recorded or pending.
                attempted = (
                    entry for entry in entries if entry.run or entry.retry_of or entry.request
                )
                if all(entry.start <= manual.start for entry in attempted):
                    return [*succeeded, manual]
        return entries

    def _find_latest_due(self, edge: Dependency, day: date) -> Computation[list[Entry]]:
        """Return the entries of the upstream's latest due date, if it is not due on `day`."""
        due_date = self.run_dates.find_previous_date(edge.job, day + ONE_DAY)
        if not due_date or due_date == day:
            return []
        entries = yield from self._find_required_entries(edge, due_date, None)
        # A schedule edit can move the due date to one on which the former schedule did not fire.
        if any(map(self._predates_definition, entries)) and (
            former_date := self.run_dates.find_previous_date(edge.job, due_date)
        ):
            return self._find_recorded_entries(self.config.jobs[edge.job], former_date) or entries
        return entries

    def _find_earlier_entries(
        self, edge: Dependency, day: date, *, ignore_skipped: bool
    ) -> Computation[list[Entry]]:
        remaining = -edge.run_date
        dropped_count = 0
        for _ in range(remaining + _MAX_SKIPPED_DATES):
            if not (previous_date := self.run_dates.find_previous_date(edge.job, day)):
                break
            day = previous_date
            entries = yield from self._find_required_entries(edge, day, None)
            if not ignore_skipped or any(entry.state not in NEVER_RUN_STATES for entry in entries):
                remaining -= 1
            if remaining == 0:
                return entries
            dropped_count += all(entry.state == "dropped" for entry in entries)
            if dropped_count > MAX_DROPPED_DATES and not self._has_run_before(edge.job, day):
                break
        return []

    def _find_loop_entries(self, edge: Dependency, day: date) -> Computation[list[Entry]]:
        """Return the earlier entries that the loop `edge` waits for.

        An earlier run with no evidence in the snapshot is assumed to have finished.
        """
        if self.snapshot.get_first_start(edge.job) is None:
            return []
        upstream = self.config.jobs[edge.job]
        today = to_local_date(self.now, upstream.zone)
        if not (required_date := self.run_dates.shift_date(edge.job, day, edge.run_date)):
            return []
        latest_date = required_date if required_date <= today + MAX_LOOP_LOOKAHEAD else today
        last_due_date = self.run_dates.find_previous_date(edge.job, latest_date + ONE_DAY)
        if not last_due_date:
            return []
        if last_due_date >= today - _MAX_LOOP_LOOKBACK:
            entries = yield from self._find_required_entries(edge, last_due_date, None)
        else:
            last_ref = self.matcher.find_last_run_on_date(upstream, last_due_date)
            entries = [self._context.build_matched_run_entry(last_ref)] if last_ref else []
        if last_due_date != required_date:  # a state that blocks today's run blocks every later run
            if edge.on != "success":
                return []
            return [entry for entry in entries if entry.state in LOOP_BLOCKING_STATES]
        return [
            entry
            for entry in entries
            if entry.state not in ("assumed", *NEVER_RUN_STATES)
            and not (entry.conditional and required_date > today and edge.on != "failure")
        ]

    def _find_hypothetical_failure(self, job: Job, day: date) -> Entry | None:
        for what_if in self.what_ifs:
            if what_if.fails and (what_if.ref.job, what_if.ref.run_date) == (job.name, day):
                entry = self.find_entry(what_if.ref)
                if entry and entry.state == "failed":
                    return entry
        return None


def _find_last_index_per_params(firings: Firings) -> list[int]:
    """Return the index of the last firing for each distinct `params` value."""
    params = firings.params
    if params.count(params[-1]) == len(params):
        return [len(params) - 1]
    last_indexes = {frozenset(values.items()): index for index, values in enumerate(params)}
    return sorted(last_indexes.values())

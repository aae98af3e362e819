"""The entries that runs, retries and requests determine, without evaluating dependencies."""

from bisect import bisect_right
from collections.abc import Hashable
from datetime import date
from math import inf

from msgspec.structs import replace

from pyscheduler.schedule.forecast.external_firings import has_known_retries
from pyscheduler.schedule.forecast.resolution.context import ForecastContext
from pyscheduler.schedule.forecast.resolution.state_resolver import StateResolver
from pyscheduler.schedule.forecast.run_dates import (
    ONE_DAY,
    find_firing_index,
    get_firings_on_date,
)
from pyscheduler.schedule.forecast.run_matcher import (
    is_same_entry,
)
from pyscheduler.schedule.model.entries import Entry, EntryRef, RunRequest, get_entry_key
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.runs import Run, sort_by_attempt
from pyscheduler.schedule.timeutils.timezones import get_midnight


class RecordedEntryFinder:
    def __init__(self, context: ForecastContext, state_resolver: StateResolver) -> None:
        self._context, self.state_resolver = context, state_resolver
        self.config, self.snapshot, self.now = context.config, context.snapshot, context.now
        self.run_dates, self.matcher = context.run_dates, context.matcher
        self.what_ifs, self._graph = context.what_ifs, context.config.graph
        self._request_indexes: dict[str, dict[Hashable, RunRequest]] = {}

    def find_attempts(self, ref: EntryRef) -> list[Run]:
        """Return the recorded runs of the entry `ref`, in order of attempt."""
        if ref.firing is not None and ref.job in self._graph.per_run_edges:
            return self.matcher.per_run.find_attempts(ref)
        job = self.config.get_job(ref.job)
        if ref.firing is not None and (schedule := job.clock_schedule):
            firings = get_firings_on_date(schedule, ref.run_date)
            if (index := find_firing_index(firings, ref.firing, ref.params)) is not None:
                return self.matcher.find_attempts(job, ref.run_date, firings, index)
        recorded_runs = self.snapshot.get_runs_by_date(ref.job, ref.run_date, ref.firing)
        runs = [run for run in recorded_runs if run.entry_params == ref.params]
        if ref.firing is None:
            last_ref = self.matcher.find_last_run_on_date(job, ref.run_date)
            if last_ref and last_ref.run and last_ref.firing is None and last_ref.run not in runs:
                runs.append(last_ref.run)
        return sort_by_attempt(runs)

    def find_request(self, ref: EntryRef) -> RunRequest | None:
        """Return the open request for the entry `ref`."""
        if not (requests := self.snapshot.get_open_requests(ref.job)):
            return None
        if ref.job not in self._request_indexes:
            index = {get_entry_key(request.ref): request for request in reversed(requests)}
            self._request_indexes[ref.job] = index
        return self._request_indexes[ref.job].get(get_entry_key(ref))

    def _build_latest_entry(self, job: Job, ref: EntryRef, request: RunRequest | None) -> Entry:
        """Return the entry of the pending request or retry of `ref`, or else of its last run."""
        if request:
            start = request.at
        else:
            assert ref.run
            if (
                (retry_at := ref.run.retry_at) is None
                or not job.enabled
                or not has_known_retries(job)
            ):
                return self._context.build_matched_run_entry(ref)
            start = retry_at
        entry = self.state_resolver.build_rerun_entry(job, ref, start, request)
        return self._context.apply_what_ifs(entry)

    def _find_off_schedule_entry(self, job: Job, ref: EntryRef) -> Entry | None:
        """Return the entry of a manual run, or of a firing that is no longer in the schedule."""
        if runs := self.find_attempts(ref):
            ref = replace(ref, run=runs[-1])
        request = self.find_request(ref)
        request = request if request and request.is_forced else None
        return self._build_latest_entry(job, ref, request) if request or ref.run else None

    def _find_unscheduled_entry(self, job: Job, ref: EntryRef) -> Entry | None:
        """Return the entry of `ref.run`, or else of the retry or request that `ref` stands for."""
        if ref.run:
            return self._context.build_matched_run_entry(ref)
        return self._find_off_schedule_entry(job, ref)

    def _find_manual_entry(self, job: Job, day: date, before: float = inf) -> Entry | None:
        """Return the entry of the latest run of `day` with no firing, or of its pending rerun."""
        ref = self.matcher.find_last_run_on_date(job, day, before) or EntryRef(job.name, day)
        request = self.find_request(ref) if before == inf or ref.run else None
        return self._build_latest_entry(job, ref, request) if request or ref.run else None

    def _find_recorded_entries(
        self, job: Job, day: date, until: float | None = None
    ) -> list[Entry]:
        """Return the entries of the last recorded firing of `day` by `until`, or a later run.

        The firing need not be in the job's current schedule.
        """
        if not self.snapshot.has_explicit_run_dates(job.name):
            return []
        entries: list[Entry] = []
        if firings := sorted(filter(None, self.snapshot.get_recorded_firings(job.name, day, day))):
            firing = firings[max(bisect_right(firings, until or inf) - 1, 0)]
            runs = sort_by_attempt(self.snapshot.get_runs_by_date(job.name, day, firing))
            refs = {get_entry_key(ref): ref for ref in map(self.matcher.match_run, runs)}.values()
            entries = [self._build_latest_entry(job, ref, self.find_request(ref)) for ref in refs]
        manual = self._find_manual_entry(job, day)
        is_latest = manual and all(entry.start <= manual.start for entry in entries)
        return [manual] if manual and is_latest else entries

    def _find_first_failure(self, job: Job, day: date) -> Entry | None:
        """Return the first run of `day` to fail, excluding runs that are retried or rerun."""
        if self.now < (start := get_midnight(day - ONE_DAY, job.zone)):
            return None
        end = get_midnight(day + 2 * ONE_DAY, job.zone)
        failed_entries = []
        for run in self.snapshot.get_failed_runs(job.name, start, end):
            if run.retry_at is not None or (ref := self.matcher.match_run(run)).run_date != day:
                continue
            next_run = self.snapshot.find_earliest_run(job.name, run.started)
            is_retried = next_run and is_same_entry(self.matcher.match_run(next_run), ref)
            if not (is_retried or self.find_request(ref)):
                failed_entries.append(self._context.build_matched_run_entry(ref))
        return min(failed_entries, key=lambda entry: entry.finish, default=None)

    def _has_run_before(self, job_name: str, day: date) -> bool:
        midnight = get_midnight(day, self.config.jobs[job_name].zone)
        return bool(
            self.snapshot.find_latest_run(job_name, midnight)
            or self.snapshot.find_adjacent_run_date(job_name, day, forward=False)
        )

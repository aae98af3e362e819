"""Property tests of the forecast on random configs."""

from collections import namedtuple
from datetime import date, datetime, timedelta
from functools import cache
from itertools import islice

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pyscheduler.schedule.forecast.iteration import find_adjacent_entries, iter_entries
from pyscheduler.schedule.forecast.run_dates import get_firings_on_date
from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.states import PENDING_STATES
from tests.support.configs import DAY, HOUR, REFERENCE_TIME, random_configs, time_windows

any_config = random_configs() | random_configs(live=True)
window_lists = st.lists(time_windows(), min_size=4, max_size=4)
quick_settings = settings(max_examples=60)

RUN_DATES = [date(2027, 3, 13) + timedelta(days) for days in range(-45, 45)]


def get_key(entry):
    return entry.job, entry.run_date, entry.firing, str(entry.params)


def compute_all_entries(random_config):
    """Return the unstarted entries of `RUN_DATES`, looked up by date instead of by window."""
    forecaster, refs = random_config.build_forecaster(), []
    for job in random_config.config.jobs.values():
        for day in RUN_DATES:
            if job.clock_schedule:
                firings = get_firings_on_date(job.clock_schedule, day)
                pairs = zip(firings.times, firings.params, strict=True)
                refs += [EntryRef(job.name, day, *pair) for pair in pairs]
            else:
                refs.append(EntryRef(job.name, day))
    entries = filter(None, map(forecaster.find_entry, refs))
    return {
        get_key(entry): entry
        for entry in entries
        if not entry.run and entry.state not in ("skipped", "dropped")
    }


ReferenceRun = namedtuple("ReferenceRun", "firing params start finish via waiting_on is_dropped")


class ReferenceForecaster:
    """A direct, unoptimized implementation of the forecast rules, with no snapshot."""

    def __init__(self, random_config):
        self.jobs, self.durations = random_config.config.jobs, random_config.durations
        self.compute_runs = cache(self.compute_runs)
        self.find_all_upstreams = cache(self.find_all_upstreams)

    def find_all_upstreams(self, job_name, same_date):
        upstreams = set()
        unvisited = [job_name]
        while unvisited:
            for edge in self.jobs[unvisited.pop()].depends_on:
                if edge.job not in upstreams and not (same_date and edge.run_date):
                    upstreams.add(edge.job)
                    unvisited.append(edge.job)
        return upstreams

    def is_unscheduled(self, job_name):
        job = self.jobs[job_name]
        return (
            job.is_manual or not job.enabled or job_name in self.find_all_upstreams(job_name, True)
        )

    def is_loop(self, job_name, edge):
        return edge.run_date < 0 and job_name in self.find_all_upstreams(edge.job, False)

    def get_triggering_edges(self, job):
        edges = [edge for edge in job.depends_on if not self.is_loop(job.name, edge)]
        return [edge for edge in edges if edge.run_date == 0] or edges

    def find_roots(self, job_name):
        job = self.jobs[job_name]
        if not job.is_follower or self.is_unscheduled(job_name):
            return {job_name}
        return {
            root for edge in self.get_triggering_edges(job) for root in self.find_roots(edge.job)
        }

    def is_due(self, job_name, day):
        job = self.jobs[job_name]
        if job.is_follower and not self.is_unscheduled(job_name):
            return any(self.is_due(edge.job, day) for edge in self.get_triggering_edges(job))
        return bool(self.compute_runs(job_name, day))

    def iter_earlier_runs(self, job_name, day):
        """Yield the runs of each earlier due date, newest first."""
        dates = (day - timedelta(day_offset) for day_offset in range(1, 60))
        return (self.compute_runs(job_name, due) for due in dates if self.is_due(job_name, due))

    def compute_runs(self, job_name, day):
        job = self.jobs[job_name]
        if self.is_unscheduled(job_name):
            return []
        if job.clock_schedule:
            start = datetime(day.year, day.month, day.day, tzinfo=job.zone)
            bounds = start.timestamp() - 1, (start + timedelta(1)).timestamp() - 1
            firings = job.clock_schedule.between(*bounds)
            return [
                self.build_run(job, day, *pair)
                for pair in zip(firings.times, firings.params, strict=True)
            ]
        is_due = any(
            self.is_due(edge.job, day)
            and (edge.run_date or self.compute_runs(edge.job, day))
            and self.find_required_runs(job, edge, day, None)
            for edge in self.get_triggering_edges(job)
        )
        return [self.build_run(job, day, None, {})] if is_due else []

    def find_required_runs(self, job, edge, day, firing):
        runs = self.find_upstream_runs(job, edge, day, firing)
        return [run for run in runs if not (run.is_dropped and edge.on == "done")]

    def find_upstream_runs(self, job, edge, day, firing):
        if self.is_loop(job.name, edge):
            return []
        if edge.run_date:
            due_date_runs = self.iter_earlier_runs(edge.job, day)
            if not (job.is_follower and edge in self.get_triggering_edges(job)):
                due_date_runs = (
                    runs for runs in due_date_runs if not all(run.is_dropped for run in runs)
                )
            runs = [next(due_date_runs, []) for _ in range(-edge.run_date)][-1]
        elif self.is_due(edge.job, day) or edge.on == "failure":
            runs = self.compute_runs(edge.job, day)
        else:
            runs, firing = next(self.iter_earlier_runs(edge.job, day), []), None
        if firing is None or edge.run_date or not runs or runs[0].firing is None:
            last_by_params = {str(run.params): run for run in runs}
            return [run for run in runs if run is last_by_params[str(run.params)]]
        times = [run.firing for run in runs]
        selected_firing = max([time for time in times if time <= firing], default=times[0])
        return [run for run in runs if run.firing == selected_firing]

    def build_run(self, job, day, firing, params):
        start, via, waiting_on, is_dropped = firing, None, set(), False
        for edge in () if job.external and job.clock_schedule else job.depends_on:
            if self.is_unscheduled(edge.job):
                waiting_on.add(edge.job)
            elif edge.on == "failure" and not edge.run_date:
                is_dropped |= not self.compute_runs(edge.job, day)
            elif not edge.run_date and all(map(self.is_unscheduled, self.find_roots(edge.job))):
                waiting_on |= self.find_roots(edge.job) or {edge.job}
            upstreams = self.find_required_runs(job, edge, day, firing)
            if edge.on == "failure":  # one failure suffices
                upstreams = [run for run in upstreams if not run.is_dropped] or upstreams
            for upstream in upstreams:
                is_dropped |= upstream.is_dropped
                waiting_on |= upstream.waiting_on
                if start is None or upstream.finish > start:
                    start, via = upstream.finish, edge.job
        finish = start + self.durations.get(job.name, [0])[0]
        return ReferenceRun(firing, params, start, finish, via, waiting_on, is_dropped)


@quick_settings
@given(random_configs(), window_lists)
def test_forecast_matches_reference_implementation(random_config, windows):
    reference = ReferenceForecaster(random_config)
    expected = {
        (job_name, day, run.firing, str(run.params)): (run.start, run.via, run.waiting_on)
        for day in RUN_DATES
        for job_name in random_config.config.jobs
        for run in reference.compute_runs(job_name, day)
        if not run.is_dropped
    }
    for start, end in windows:
        actual = {
            get_key(entry): (entry.start, entry.via, set(entry.waiting_on))
            for entry in random_config.run_forecast(start, end)
        }
        assert actual == {entry_key: expected.get(entry_key) for entry_key in actual}
        keys_in_window = {
            entry_key for entry_key, (time, _, _) in expected.items() if start < time <= end
        }
        assert keys_in_window <= actual.keys()
        dates_in_window = {entry_key[:2] for entry_key in actual}
        for job_name, day, firing, params in expected:
            job = random_config.config.jobs[job_name]
            edges = reference.get_triggering_edges(job) if job.is_follower else []
            if not any(edge.run_date for edge in edges):
                entry_key = job_name, day, firing, params
                is_triggered = any((edge.job, day) in dates_in_window for edge in edges)
                assert (entry_key in actual) == (entry_key in keys_in_window or is_triggered)


@quick_settings
@given(any_config, window_lists)
def test_window_is_complete_subset_of_all_entries(random_config, windows):
    all_entries = compute_all_entries(random_config)
    for start, end in windows:
        entries = random_config.run_forecast(start, end)
        entries = [
            replace(entry, estimate=None) for entry in entries if entry.run_date in RUN_DATES
        ]
        assert entries == [all_entries.get(get_key(entry)) for entry in entries]
        assert len({get_key(entry) for entry in entries}) == len(entries)
        keys_in_window = {get_key(entry) for entry in entries if start < entry.start <= end}
        assert keys_in_window == {
            entry_key for entry_key, entry in all_entries.items() if start < entry.start <= end
        }
        overlapping_entries = find_entries_in_window(
            random_config.build_forecaster(), start, end, overlapping=True
        )
        expected_keys = [
            entry_key
            for entry_key, entry in all_entries.items()
            if entry.finish > start and entry.start <= end
        ]
        assert sorted(
            get_key(entry) for entry in overlapping_entries if entry.run_date in RUN_DATES
        ) == sorted(expected_keys)


@quick_settings
@given(any_config)
def test_entries_start_and_are_listed_after_upstreams(random_config):
    entries = random_config.run_forecast(REFERENCE_TIME - 3 * DAY, REFERENCE_TIME + 3 * DAY)
    forecaster = random_config.build_forecaster()
    assert [entry.start for entry in entries] == sorted(entry.start for entry in entries)
    indexes = {get_key(entry): index for index, entry in enumerate(entries)}
    for index, entry in enumerate(entries):
        assert entry.ready_at == max(
            forecaster.find_entry(entry.via_ref).finish if entry.via else entry.firing,
            forecaster.check_dependencies(entry.ref).not_before,
        )
        for requirement in entry.requirements:
            if requirement.ref:
                assert entry.start >= forecaster.find_entry(requirement.ref).finish
                if not random_config.config.graph.is_loop(entry.job, requirement.edge):
                    assert indexes.get(get_key(requirement.ref), -1) < index


@quick_settings
@given(any_config, time_windows())
def test_job_filter_only_removes_other_jobs(random_config, window):
    entries = random_config.run_forecast(*window)
    for job_name in random_config.config.jobs:
        assert random_config.run_forecast(*window, jobs=[job_name]) == [
            entry for entry in entries if entry.job == job_name
        ]


@quick_settings
@given(any_config, time_windows(), st.sampled_from([HOUR, 7 * HOUR, DAY]))
def test_coarser_resolution_only_removes_entries(random_config, window, step):
    entries = random_config.run_forecast(*window)
    coarse = random_config.run_forecast(*window, resolution=timedelta(seconds=step))
    assert all(entry in entries for entry in coarse)

    def get_step_keys(forecast_entries):
        independent_entries = [
            entry
            for entry in forecast_entries
            if not random_config.config.jobs[entry.job].depends_on
        ]
        return {
            (entry.job, (entry.start - window[1]) // step)
            for entry in independent_entries
            if entry.state == "expected"
        }

    assert get_step_keys(coarse) == get_step_keys(entries)


@quick_settings
@given(random_configs(live=True))
def test_window_from_now_includes_all_pending_entries(random_config):
    now = random_config.snapshot.now
    actual_keys = {get_key(entry) for entry in random_config.run_forecast(now, now + HOUR)}
    pending = [
        entry
        for entry in compute_all_entries(random_config).values()
        if entry.state in PENDING_STATES
    ]
    assert {get_key(entry) for entry in pending if entry.start <= now + HOUR} <= actual_keys
    assert all(entry.finish >= now for entry in pending)


@quick_settings
@given(random_configs(live=True))
def test_iter_entries_agrees_with_window(random_config):
    forecaster, all_entries = random_config.build_forecaster(), compute_all_entries(random_config)
    for job_name in random_config.config.jobs:
        for forward in (True, False):
            entries = iter_entries(forecaster, job_name, REFERENCE_TIME, forward=forward)
            for entry in islice(entries, 4):
                assert (
                    entry.run
                    or entry.state in ("skipped", "dropped")
                    or all_entries[get_key(entry)] == entry
                )
        previous_entry, next_entry = find_adjacent_entries(forecaster, job_name)
        assert previous_entry is None or previous_entry.start <= forecaster.now
        assert next_entry is None or next_entry.start >= forecaster.now

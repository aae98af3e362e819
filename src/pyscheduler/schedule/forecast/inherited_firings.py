"""The firings that `per: run` followers inherit from their upstreams.

A run of such a follower is identified by the run date, firing and `params` of the run at the root
of its chain. A root run with no firing, such as a manual one, passes on its start time instead.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import date
from operator import attrgetter

from msgspec.structs import replace

from pyscheduler.schedule.forecast.run_dates import ONE_DAY, RunDates, get_firings_on_date
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef, get_entry_key
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.model.states import FAILURE_STATES
from pyscheduler.schedule.params import NO_PARAMS, Params
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date

_get_started = attrgetter("started")


class FiringList:
    """A job's entries of one run date, ordered by firing."""

    def __init__(self, refs: Iterable[tuple[float, EntryRef]]) -> None:
        """`refs` pairs each firing with its entry, whose own `firing` is None if unscheduled."""
        pairs = sorted(refs, key=lambda pair: pair[0])
        self.times = [time for time, _ in pairs]
        self.refs = [ref for _, ref in pairs]

    def find_index(self, firing: float | None, params: Params) -> int | None:
        indexes = () if firing is None else self.get_indexes_at(firing)
        return next((index for index in indexes if self.refs[index].params == params), None)

    def includes(self, firing: float, params: Params) -> bool:
        """Return whether an entry at `firing` has `params`, or has none."""
        indexes = self.get_indexes_at(firing)
        return any(self.refs[index].params in (params, NO_PARAMS) for index in indexes)

    def get_indexes_at(self, firing: float) -> range:
        return range(bisect_left(self.times, firing), bisect_right(self.times, firing))

    def select_indexes(self, firing: float | None, params: Params | None) -> Sequence[int]:
        """Return the indexes of the entries that a downstream entry with `firing` waits for.

        That is the entry with the same firing and `params`, or else those of the last firing up to
        `firing`. With no `firing`, it is the last entry for each `params` value.
        """
        if not self.times:
            return ()
        if firing is None:
            last_indexes = {
                get_entry_key(replace(ref, firing=None)): index
                for index, ref in enumerate(self.refs)
            }
            return sorted(last_indexes.values())
        if params is not None and (index := self.find_index(firing, params)) is not None:
            return (index,)
        if self.includes(firing, NO_PARAMS) and params:
            return self.select_indexes(firing, NO_PARAMS)
        return self.get_indexes_at(self.times[max(bisect_right(self.times, firing) - 1, 0)])


class InheritedFirings:
    """The entries of `per: run` followers and of their upstreams, under one snapshot."""

    def __init__(
        self,
        config: Config,
        snapshot: Snapshot,
        run_dates: RunDates,
        match_run: Callable[[Run], EntryRef],
    ) -> None:
        self._config, self._snapshot = config, snapshot
        self._run_dates, self._match_run = run_dates, match_run
        self._per_run_edges = config.graph.per_run_edges
        self._firing_lists: dict[tuple[str, date], FiringList] = {}
        self._unscheduled_runs: dict[tuple[str, date], list[tuple[float, EntryRef]]] = {}

    def get_firings(self, job_name: str, day: date) -> FiringList:
        pending_jobs = [job_name]
        while pending_jobs:  # not recursive, because a chain may be of any length
            name = pending_jobs[-1]
            if (name, day) in self._firing_lists:
                pending_jobs.pop()
                continue
            upstreams = [edge.job for edge in self._per_run_edges.get(name, ())]
            if missing := [job for job in upstreams if (job, day) not in self._firing_lists]:
                pending_jobs += missing
            else:
                self._firing_lists[name, day] = self._build_firings(name, day, upstreams)
        return self._firing_lists[job_name, day]

    def get_inherited_firing(self, ref: EntryRef) -> float:
        """Return the firing that followers inherit from `ref.run`, or from a run requested now."""
        if ref.firing is not None:
            return ref.firing
        pairs = self._get_unscheduled_runs(self._config.get_job(ref.job), ref.run_date)
        pairs = [pair for pair in pairs if pair[1].params == ref.params]
        if ref.run:
            index = bisect_right(pairs, ref.run.started, key=lambda pair: pair[0])
            exact_times = (time for time, other in pairs if other.run == ref.run)
            return next(exact_times, pairs[index - 1][0] if index else ref.run.started)
        last_run = pairs[-1][1].run if pairs else None
        is_repeat = pairs and (last_run is None or last_run.state in FAILURE_STATES)
        return pairs[-1][0] if is_repeat else self._snapshot.now

    def find_adjacent_date(self, job_name: str, day: date, *, forward: bool) -> date | None:
        """Return the follower's run date after `day` if `forward`, or else the one before it."""
        run_dates = self._run_dates
        find_date = run_dates.find_next_date if forward else run_dates.find_previous_date
        days = [find_date(job_name, day)]
        days += [
            self._snapshot.find_adjacent_run_date(name, day, forward=forward)
            for name in self._config.graph.get_per_run_chain(job_name)
        ]
        return (min if forward else max)(filter(None, days), default=None)

    def iter_refs(self, job_name: str, instant: float, *, forward: bool) -> Iterator[EntryRef]:
        """Yield the follower's entries that fire after `instant`, or by it and newest first."""
        # The run date is in the root's time zone, which may differ from the follower's.
        today = to_local_date(instant, self._config.get_job(job_name).zone)
        day: date | None = today + (-2 if forward else 2) * ONE_DAY
        while day := day and self.find_adjacent_date(job_name, day, forward=forward):
            firings = self.get_firings(job_name, day)
            index = bisect_right(firings.times, instant)
            yield from firings.refs[index:] if forward else reversed(firings.refs[:index])

    def _build_firings(self, job_name: str, day: date, upstreams: Sequence[str]) -> FiringList:
        job = self._config.get_job(job_name)
        refs: dict[Hashable, tuple[float, EntryRef]] = {}

        def add_firing(firing: float, params: Params) -> None:
            ref = EntryRef(job_name, day, firing, params)
            refs.setdefault(get_entry_key(ref), (firing, ref))

        if schedule := self._run_dates.get_active_schedule(job):
            scheduled = get_firings_on_date(schedule, day)
            for firing, params in zip(scheduled.times, scheduled.params, strict=True):
                add_firing(firing, params)
        upstream_lists = [self._firing_lists[upstream, day] for upstream in upstreams]
        for firings in upstream_lists:
            other_lists = [other for other in upstream_lists if other is not firings]
            for time, ref in zip(firings.times, firings.refs, strict=True):
                # At a fan-in, a run with no params joins the simultaneous runs that have some.
                if ref.params or not any(_has_only_params_at(other, time) for other in other_lists):
                    add_firing(time, ref.params)
        known_times = {time for time, _ in refs.values()}
        # Runs that were triggered off the schedule, such as a manual DAG run.
        for time in set(self._snapshot.get_recorded_firings(job_name, day, day)) - known_times:
            if time is not None:
                for run in self._snapshot.get_runs_by_date(job_name, day, time):
                    add_firing(time, run.entry_params)
        return FiringList([*refs.values(), *self._get_unscheduled_runs(job, day)])

    def _get_unscheduled_runs(self, job: Job, day: date) -> list[tuple[float, EntryRef]]:
        """Return `(start, last_attempt)` for each run of `job` on `day` that has no firing.

        A run that follows a failure is another attempt, so that it releases the blocked followers.
        """
        if (job.name, day) in self._unscheduled_runs:
            return self._unscheduled_runs[job.name, day]
        pairs: list[tuple[float, EntryRef]] = []
        last_indexes: dict[Hashable, int] = {}
        for ref in self._iter_unscheduled_refs(job, day):
            index = last_indexes.get(key := get_entry_key(ref))
            previous_run = None if index is None else pairs[index][1].run
            if index is not None and previous_run and _is_next_attempt(ref.run, previous_run):
                pairs[index] = pairs[index][0], ref
            else:
                last_indexes[key] = len(pairs)
                pairs.append((self._get_trigger_time(ref), ref))
        for index in last_indexes.values():
            time, ref = pairs[index]
            if ref.run and ref.run.retry_at is not None:
                pairs[index] = time, replace(ref, run=None)  # resolves to the pending retry
        self._unscheduled_runs[job.name, day] = pairs
        return pairs

    def _iter_unscheduled_refs(self, job: Job, day: date) -> Iterator[EntryRef]:
        """Yield the runs with no firing by start time, and then the open requests for one."""
        snapshot = self._snapshot
        runs = list(snapshot.get_runs_by_date(job.name, day, None))
        start, end = get_midnight(day, job.zone), get_midnight(day + ONE_DAY, job.zone)
        if job.name in self._per_run_edges:
            runs = [run for run in runs if not run.is_implicit]
        elif snapshot.get_implicit_run_starts(job.name, start, end):
            runs += [run for run in snapshot.get_runs(job.name, start, end) if not run.run_date]
        for ref in map(self._match_run, sorted(runs, key=_get_started)):
            if ref.firing is None:
                yield ref
        for request in snapshot.get_open_requests(job.name):
            if (request.ref.run_date, request.ref.firing) == (day, None):
                yield request.ref

    def _get_trigger_time(self, ref: EntryRef) -> float:
        """Return when `ref` was requested, which is known before it starts, or else its start."""
        if ref.run:
            request = (
                None if ref.run.is_manual_mark else self._snapshot.find_request_for_run(ref.run)
            )
            return request.at if request else ref.run.started
        requests = self._snapshot.get_open_requests(ref.job)
        return next(request.at for request in requests if request.ref == ref)


def _has_only_params_at(firings: FiringList, time: float) -> bool:
    indexes = firings.get_indexes_at(time)
    return bool(indexes) and all(firings.refs[index].params for index in indexes)


def _is_next_attempt(run: Run | None, previous_run: Run) -> bool:
    """Return whether `run`, or a requested run if it is None, repeats `previous_run`."""
    if run and run.is_manual_mark:
        return True
    has_ended = run is None or (previous_run.finished or previous_run.started) <= run.started
    return previous_run.state in FAILURE_STATES and has_ended

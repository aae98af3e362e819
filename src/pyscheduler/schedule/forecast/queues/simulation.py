"""Discrete-event simulation of a runner, from the entries of a forecast that ignores queues."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf

from msgspec import Struct

from pyscheduler.schedule.forecast.queues.policy import find_skip_reason
from pyscheduler.schedule.model.entries import Entry, QueueWait, get_entry_key
from pyscheduler.schedule.model.jobs import Job

type QueuePlan = dict[str, dict[Hashable, QueueWait]]  # by job name, then by entry key
type _Event = tuple[float, int, SimulatedRun | Condition]

_EVENTS_PER_STEP = 300
_INTERVAL_SECONDS = 300.0


class SimulatedJob:
    def __init__(self, job: Job, config_index: int) -> None:
        self.job, self.config_index = job, config_index
        self.is_serial = job.overlap != "allow"
        self.has_calendar_classes = False  # whether its duration depends on its release time
        self.ready: list[SimulatedRun] = []  # in start order
        self.running: list[SimulatedRun] = []
        self.last_finished: tuple[float, SimulatedRun] | None = None


class SimulatedRun(Struct, eq=False):
    """An entry in the simulation. `ready_at` rises as its upstreams finish."""

    entry: Entry
    job: SimulatedJob
    duration: float
    ready_at: float
    is_mandatory: bool = False  # never skipped: a rerun, or a `catch_up: all` backlog
    uses_slot: bool = True
    is_resolved: bool = False  # started or skipped
    unmet_count: int = 0  # of its conditions; all alternatives together count as one
    alternative_count: int = 0  # of its alternatives that can still be met
    dependents: tuple[Dependent, ...] = ()


class Condition(Struct, eq=False):
    """A set of upstream runs that must all finish."""

    run: SimulatedRun
    remaining_count: int
    is_alternative: bool = False


class Dependent(Struct, frozen=True):
    condition: Condition
    ignores_skip: bool = False  # an earlier run counts instead of a skipped one


class QueueSimulation:
    """Starts runs in the planner's order, and records in `plan` the entries that have to wait."""

    def __init__(
        self, now: float, slot_count: int | None, get_duration: Callable[[Entry, float], float]
    ) -> None:
        """`get_duration` returns the duration of an entry that is released at a given time."""
        self._get_duration = get_duration
        self.plan: QueuePlan = defaultdict(dict)
        self._start_time = self._now = now
        self._free_slots = slot_count or inf
        self._sequence = count()
        # A run is released by its first event and finished by its second.
        self._events: list[_Event] = []
        # The heap holds only the current interval's events: a heap of all is several times slower.
        self._interval = now // _INTERVAL_SECONDS
        self._later_events: dict[float, list[_Event]] = defaultdict(list)
        self._startable: list[tuple[float, int, int, SimulatedRun]] = []
        self._changed_jobs: dict[SimulatedJob, None] = {}
        self._last_slot_user: SimulatedRun | None = None

    def add_running(self, run: SimulatedRun, *, blocks_job: bool) -> None:
        run.is_resolved = True
        self._free_slots -= run.uses_slot
        self._last_slot_user = run if run.uses_slot else self._last_slot_user
        if blocks_job:
            run.job.running.append(run)
        self._schedule_event(run.entry.finish, run)

    def add_pending(self, run: SimulatedRun) -> None:
        if not run.unmet_count:
            self._schedule_event(run.ready_at, run)

    def add_fixed_upstream(self, condition: Condition, finish: float) -> None:
        """Count an upstream of `condition` whose `finish` no queue can change."""
        self._schedule_event(finish, condition)

    def iter_steps(self, until: float) -> Iterator[int]:
        """Run to `until`. Yield the number of events processed, at regular intervals."""
        events, event_count = self._events, 0
        while events or self._later_events:
            if not events:
                self._interval = min(self._later_events)
                events += self._later_events.pop(self._interval)
                heapify(events)
            if events[0][0] > until:
                break
            self._now = now = max(events[0][0], self._now)
            while events and events[0][0] <= now:
                time, _, subject = heappop(events)
                event_count += 1
                if isinstance(subject, Condition):
                    self._meet_condition(subject, time)
                elif subject.is_resolved:
                    self._finish_run(subject)
                else:
                    self._release_run(subject)
            self._dispatch_runs()
            if event_count >= _EVENTS_PER_STEP:
                yield event_count
                event_count = 0
        yield event_count

    def _schedule_event(self, time: float, subject: SimulatedRun | Condition) -> None:
        event = time, next(self._sequence), subject
        if (interval := time // _INTERVAL_SECONDS) > self._interval:
            self._later_events[interval].append(event)
        else:
            heappush(self._events, event)

    def _release_run(self, run: SimulatedRun) -> None:
        job = run.job
        if job.has_calendar_classes and run.ready_at > run.entry.start:
            run.duration = self._get_duration(run.entry, run.ready_at)
        if not run.uses_slot:  # no runner starts it
            run.is_resolved = True
            self._schedule_event(self._now + run.duration, run)
            return
        if job.job.catch_up == "all" and job.ready and job.ready[-1].is_mandatory:
            run.is_mandatory = True
        insort(job.ready, run, key=_get_start_order)
        self._changed_jobs[job] = None

    def _finish_run(self, run: SimulatedRun) -> None:
        job = run.job
        if run.uses_slot:
            self._free_slots += 1
            self._last_slot_user = run
        if run in job.running:
            job.running.remove(run)
            job.last_finished = self._now, run
            self._changed_jobs[job] = None
        for dependent in run.dependents:
            self._meet_condition(dependent.condition, self._now)
        run.dependents = ()

    def _meet_condition(self, condition: Condition, time: float) -> None:
        run = condition.run
        condition.remaining_count -= 1
        if condition.remaining_count or run.is_resolved:
            return
        if condition.is_alternative:
            if not run.alternative_count:
                return
            run.alternative_count = 0
        run.ready_at = max(run.ready_at, time)
        run.unmet_count -= 1
        self.add_pending(run)

    def _dispatch_runs(self) -> None:
        """Do what one planning pass does: start what fits, then skip what may not wait."""
        changed_jobs, startable = self._changed_jobs, self._startable
        for job in changed_jobs:
            self._offer_startable_run(job)
        while startable and self._free_slots > 0:
            run = heappop(startable)[-1]
            job = run.job
            if job.ready and job.ready[0] is run and not (job.is_serial and job.running):
                self._start_run(job.ready.pop(0))
                changed_jobs[job] = None
                self._offer_startable_run(job)
        for job in changed_jobs:
            if job.ready and self._skip_runs(job):
                self._offer_startable_run(job)
        changed_jobs.clear()

    def _offer_startable_run(self, job: SimulatedJob) -> None:
        if job.ready and not (job.is_serial and job.running):
            run = job.ready[0]
            heappush(self._startable, (run.ready_at, job.config_index, next(self._sequence), run))

    def _start_run(self, run: SimulatedRun) -> None:
        job, now = run.job, self._now
        if now > run.ready_at and now > self._start_time:
            finished_at, previous_run = job.last_finished or (None, None)
            waited_for_job = job.is_serial and finished_at == now
            self._record_wait(run, previous_run if waited_for_job else self._last_slot_user, now)
        run.is_resolved = True
        self._free_slots -= 1
        self._last_slot_user = self._last_slot_user or run
        job.running.append(run)
        self._schedule_event(now + run.duration, run)

    def _skip_runs(self, job: SimulatedJob) -> bool:
        """Skip the waiting runs of `job` that its policies drop. Return whether there were any."""
        if job.job.overlap != "skip" and (len(job.ready) == 1 or not job.job.clock_schedule):
            return False
        running_firings = [run.entry.firing for run in job.running]
        newest_runs = _find_newest_runs(job.ready)
        skipped_runs = [
            run
            for run in job.ready
            if not run.is_mandatory
            and find_skip_reason(job.job, run.entry, running_firings, is_newest=run in newest_runs)
        ]
        for run in skipped_runs:
            job.ready.remove(run)
            is_behind_job = job.is_serial and job.running
            self._record_wait(run, job.running[0] if is_behind_job else self._last_slot_user, None)
            self._skip_dependents(run)
        return bool(skipped_runs)

    def _skip_dependents(self, skipped_run: SimulatedRun) -> None:
        skipped_runs = [skipped_run]
        for run in skipped_runs:
            run.is_resolved = True
            for dependent in run.dependents:
                condition = dependent.condition
                if dependent.ignores_skip:
                    self._meet_condition(condition, self._now)
                elif condition.remaining_count > 0 and not condition.run.is_resolved:
                    condition.remaining_count = -1
                    if condition.is_alternative and not condition.run.alternative_count:
                        continue  # another alternative has released it
                    condition.run.alternative_count -= condition.is_alternative
                    if not (condition.is_alternative and condition.run.alternative_count):
                        skipped_runs.append(condition.run)
            run.dependents = ()

    def _record_wait(
        self, run: SimulatedRun, blocker: SimulatedRun | None, start: float | None
    ) -> None:
        if blocker:
            ref = run.entry.ref
            finish = None if start is None else start + run.duration
            wait = QueueWait(ref, blocker.entry.ref, run.ready_at, start, finish)
            self.plan[ref.job][get_entry_key(ref)] = wait


def _get_start_order(run: SimulatedRun) -> tuple[float, object, float]:
    return run.ready_at, run.entry.run_date, run.entry.firing or 0


def _find_newest_runs(runs: Sequence[SimulatedRun]) -> list[SimulatedRun]:
    """Return the last first attempt in `runs` for each `params` value."""
    first_attempts = [run for run in runs if not (run.entry.retry_of or run.entry.request)]
    first_attempts.sort(key=lambda run: (run.entry.run_date, run.entry.firing or -inf))
    return list({frozenset(run.entry.params.items()): run for run in first_attempts}.values())

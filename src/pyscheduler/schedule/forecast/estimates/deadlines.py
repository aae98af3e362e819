"""The deadline of each entry, and the probability that the entry misses it."""

from datetime import datetime, time, timedelta
from functools import partial
from itertools import islice
from math import inf
from zoneinfo import ZoneInfo

from msgspec import Struct

from pyscheduler.schedule.forecast.estimates.time_ranges import TimeRangeEstimator
from pyscheduler.schedule.forecast.external_firings import get_observed_until, starts_at_firing
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.iteration import iter_entries
from pyscheduler.schedule.forecast.run_dates import ONE_DAY
from pyscheduler.schedule.forecast.run_matcher import is_same_entry
from pyscheduler.schedule.forecast.upstream_fold import UpstreamFold, get_upstream_entries
from pyscheduler.schedule.model.backfill_lookup import find_entry_backfill
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.jobs import Deadline
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import (
    FAILURE_STATES,
    NEVER_RUN_STATES,
    STUCK_STATES,
    DeadlineState,
)
from pyscheduler.schedule.timeutils.timezones import to_local_date

AT_RISK_PROBABILITY = 0.25
WILL_MISS_PROBABILITY = 0.8
_MAX_UNEXPLAINED_PROBABILITY = 0.75
_MAX_SKIPPED_ENTRIES = 200  # bounds the search for the run that replaces a skipped entry
_MIN_PROBABILITY, _MAX_PROBABILITY = 0.01, 0.99  # an estimate is never certain


class DeadlineStatus(Struct, frozen=True, gc=False):
    """An entry's deadline and its state."""

    deadline: float
    state: DeadlineState
    finish: float  # expected; if `is_stuck`, assumes that the blocking entry is run now
    latest_finish: float
    is_stuck: bool
    miss_probability: float | None = None  # None once the deadline is met or breached


def compute_miss_probability(deadline: float, finish: float, half_width: float) -> float:
    """Return a logistic estimate that is 0.1 if `deadline` is `half_width` after `finish`."""
    if half_width <= 0:
        return _MAX_PROBABILITY if finish > deadline else _MIN_PROBABILITY
    probability: float = 1 / (1 + 9 ** min((deadline - finish) / half_width, 10))
    return round(min(max(probability, _MIN_PROBABILITY), _MAX_PROBABILITY), 2)


def compute_deadline(deadline: Deadline, origin: float, zone: ZoneInfo) -> float:
    """Return the first time after `origin` at which `deadline` falls."""
    if not deadline.is_time_of_day:
        return origin + deadline.seconds
    local_datetime = datetime.combine(to_local_date(origin, zone), time(), zone)
    local_datetime += timedelta(seconds=deadline.seconds)
    if local_datetime.timestamp() <= origin:
        local_datetime += ONE_DAY
    return local_datetime.timestamp()


def find_replacing_success(forecaster: Forecaster, entry: Entry) -> Run | None:
    """Return a success that has done the work of the skipped `entry`; an earlier firing has not."""
    runs = forecaster.snapshot.get_runs(entry.job, entry.start, inf)
    for run in (run for run in runs if run.state == "success"):
        ref = forecaster.matcher.match_run(run)
        if ref.firing is None or (ref.params == entry.params and ref.firing >= (entry.firing or 0)):
            return run
    return None


def _select_required_upstreams(
    forecaster: Forecaster, entry: Entry, upstreams: list[tuple[Entry, float]]
) -> list[tuple[Entry, float]]:
    """Return `upstreams`, with their finishes; under `trigger: any`, only one alternative."""
    if forecaster.config.get_job(entry.job).trigger != "any":
        return upstreams
    names = {edge.job for edge in forecaster.config.graph.get_releasing_edges(entry.job)}
    finishes: dict[str, float] = {}
    for upstream, finish in upstreams:
        if upstream.job in names:
            finishes[upstream.job] = max(finish, finishes.get(upstream.job, finish))
    names.discard(min(finishes, key=finishes.__getitem__, default=""))
    return [pair for pair in upstreams if pair[0].job not in names]


class DeadlineEvaluator:
    """Computes the deadline of each entry, and whether the entry will meet it."""

    def __init__(self, forecaster: Forecaster, range_estimator: TimeRangeEstimator) -> None:
        self._forecaster, self._range_estimator = forecaster, range_estimator
        self._origin_fold = UpstreamFold(self._get_chain_upstreams, self._combine_origins)
        self._rerun_finish_fold = UpstreamFold(
            self._get_stuck_upstreams, self._combine_rerun_finishes
        )
        self._skipping_hold_fold = UpstreamFold(
            partial(get_upstream_entries, forecaster), _find_first_skipping_hold
        )
        self._declined_fold = UpstreamFold(self._get_skipped_upstreams, _find_first_declined)
        self._runner_skip_fold = UpstreamFold(self._get_upstreams_of_skip, _find_runner_skip)
        self._explained_fold = UpstreamFold(
            partial(get_upstream_entries, forecaster), self._is_delay_explained
        )
        self._held_entry_fold = UpstreamFold(
            partial(get_upstream_entries, forecaster), self._find_first_held
        )

    def evaluate_entry(self, entry: Entry) -> DeadlineStatus | None:
        job, now = self._forecaster.config.get_job(entry.job), self._forecaster.now
        if job.deadline is None or self._is_redundant_run(entry):
            return None
        if self.find_runner_skip(entry) and not self.find_skipping_hold(entry):
            return self._evaluate_skipped_entry(entry, job.deadline)
        if entry.state in NEVER_RUN_STATES and not self.find_skipping_hold(entry):
            return None
        if entry.state == "unknown" and entry.finish == entry.start:
            return None  # its end was not logged
        if entry.state == "assumed" and entry.finish <= now:
            return None  # no run is recorded
        origin = self.compute_origin(entry)
        deadline = compute_deadline(job.deadline, origin, job.zone)
        if deadline < min(entry.start, now) and find_entry_backfill(
            self._forecaster.snapshot, entry
        ):
            return None  # it had passed before the backfill reached this date
        is_stuck, finish = self._is_stuck(entry), self.estimate_finish(entry)
        time_range = self._range_estimator.estimate_range(entry)
        latest_finish = finish if is_stuck else time_range.latest_finish
        if entry.state in ("success", "unknown") and finish <= now:
            state: DeadlineState = "breached" if finish > deadline else "on_track"
            return DeadlineStatus(deadline, state, finish, latest_finish, is_stuck)
        if get_observed_until(self._forecaster.snapshot, job) > deadline:
            return DeadlineStatus(deadline, "breached", finish, latest_finish, is_stuck)
        range_bound = time_range.earliest_finish if finish > deadline else time_range.latest_finish
        unsynced_delay = 0 if is_stuck else self._range_estimator.estimate_unsynced_delay(entry)
        probability = compute_miss_probability(
            deadline, finish - unsynced_delay, abs(range_bound - entry.finish)
        )
        if is_stuck or self.find_held_entry(entry):
            # Nothing finishes unless an operator acts, so the probability is a lower bound.
            state = "will_miss" if finish > deadline else "at_risk"
            minimum = WILL_MISS_PROBABILITY if finish > deadline else AT_RISK_PROBABILITY
            probability = max(probability, minimum)
        elif probability >= WILL_MISS_PROBABILITY:
            state = "will_miss"
            # Before a chain starts, a few slow runs alone predict a miss about half of the time.
            if origin > now and range_bound < deadline and not self._explained_fold(entry):
                state, probability = "at_risk", _MAX_UNEXPLAINED_PROBABILITY
        else:
            state = "at_risk" if probability >= AT_RISK_PROBABILITY else "on_track"
        if state == "on_track" and finish > deadline:
            return None  # only the next sync can tell
        return DeadlineStatus(deadline, state, finish, latest_finish, is_stuck, probability)

    def find_runner_skip(self, entry: Entry) -> Entry | None:
        """Return `entry` or its upstream if a runner has skipped it, or will as it is queued."""
        if entry.state != "skipped" and not _is_skipped_by_runner(entry):
            return None
        return self._runner_skip_fold(entry)

    def _evaluate_skipped_entry(self, entry: Entry, deadline: Deadline) -> DeadlineStatus | None:
        """Return the status of a skipped `entry`, whose work falls to its job's next run."""
        forecaster, now = self._forecaster, self._forecaster.now
        zone = forecaster.config.get_job(entry.job).zone
        due_at = compute_deadline(deadline, self.compute_origin(entry), zone)
        later_entries = iter_entries(
            forecaster, entry.job, entry.firing or entry.start, forward=True
        )
        finishes = (
            self.estimate_finish(later)
            for later in islice(later_entries, _MAX_SKIPPED_ENTRIES)
            if later.params == entry.params
            and later.state not in NEVER_RUN_STATES
            and not _is_skipped_by_runner(later)
        )
        finish = next(finishes, None)
        if success := find_replacing_success(forecaster, entry):
            finish = min(success.finished or now, finish or inf)
        if finish is None:
            finish = max(now, due_at) + (entry.median_duration or 0)
        elif finish <= due_at:
            return None
        if now > due_at:
            return DeadlineStatus(due_at, "breached", finish, finish, False)
        return DeadlineStatus(due_at, "will_miss", finish, finish, False, _MAX_PROBABILITY)

    def _is_delay_explained(self, entry: Entry, upstreams: list[tuple[Entry, bool]]) -> bool:
        """Return whether a pattern, a wait or a what-if affects `entry` or one of its upstreams."""
        ready_time = max([entry.firing or -inf, *(upstream.finish for upstream, _ in upstreams)])
        return (
            not self._forecaster.get_job_durations(entry.job).is_constant
            or entry.start > ready_time
            or self._forecaster.is_hypothetical(entry)
            or any(is_explained for _, is_explained in upstreams)
        )

    def estimate_finish(self, entry: Entry) -> float:
        """Return the finish of `entry`, assuming that any entry that blocks it is run now."""
        return self._rerun_finish_fold(entry) if self._is_stuck(entry) else entry.finish

    def find_skipping_hold(self, entry: Entry) -> Entry | None:
        """Return the held or declined entry because of which `entry` is skipped, if any."""
        if entry.state != "skipped":
            return None
        if declined_entry := self._declined_fold(entry):
            return declined_entry
        return None if entry.run else self._skipping_hold_fold(entry)

    def _get_skipped_upstreams(self, entry: Entry) -> list[Entry]:
        upstreams = self._get_chain_upstreams(entry)
        return [upstream for upstream in upstreams if upstream.state == "skipped"]

    def _get_upstreams_of_skip(self, entry: Entry) -> list[Entry]:
        if entry.state != "skipped":
            return []
        if entry.job not in self._forecaster.config.graph.per_run_edges:
            return self._get_chain_upstreams(entry)
        requirements = self._forecaster.check_dependencies(entry.ref).requirements
        refs = (item.ref for item in requirements if item.ref and not item.edge.run_date)
        return list(filter(None, map(self._forecaster.find_entry, refs)))

    def _is_stuck(self, entry: Entry) -> bool:
        return entry.state in STUCK_STATES or self.find_skipping_hold(entry) is not None

    def find_held_entry(self, entry: Entry) -> Entry | None:
        """Return `entry` or one of its transitive upstreams that is under an indefinite hold."""
        if entry.requirements:
            return self._held_entry_fold(entry)
        return self._find_first_held(entry, [])

    def _find_first_held(
        self, entry: Entry, upstreams: list[tuple[Entry, Entry | None]]
    ) -> Entry | None:
        if entry.state == "paused":
            instant = max(entry.start, self._forecaster.now)
            hold = self._forecaster.snapshot.find_hold_at(entry.job, instant)
            if hold and hold.end == inf:
                return entry
        return next((held_entry for _, held_entry in upstreams if held_entry), None)

    def compute_origin(self, entry: Entry) -> float:
        """Return the earliest firing in the chain of `entry`, or else its manual start."""
        config = self._forecaster.config
        if entry.firing is not None and entry.job in config.graph.per_run_edges:
            return entry.firing
        if config.get_job(entry.job).depends_on:
            return self._origin_fold(entry)
        return self._combine_origins(entry, [])

    def _get_chain_upstreams(self, entry: Entry) -> list[Entry]:
        """Return the upstreams in the chain of `entry`.

        A run of an earlier date belongs to another chain, unless its edge triggers `entry`.
        """
        forecaster, graph = self._forecaster, self._forecaster.config.graph
        if not graph.get_edges(entry.job) or (entry.firing and entry.job in graph.per_run_edges):
            return []
        requirements = (
            forecaster.check_dependencies(entry.ref).requirements
            if entry.run or starts_at_firing(forecaster.config.get_job(entry.job))
            else entry.requirements
        )
        triggering_edges = graph.triggering_edges.get(entry.job, ())
        refs = [
            requirement.ref
            for requirement in requirements
            if requirement.ref
            and (
                requirement.edge in triggering_edges
                if requirement.edge.run_date
                else requirement.ref.run_date == entry.run_date
            )
        ]
        return [upstream for ref in refs if (upstream := forecaster.find_entry(ref))]

    def _combine_origins(self, entry: Entry, upstreams: list[tuple[Entry, float]]) -> float:
        firing = entry.firing
        if firing is None and (replaced_entry := self.find_replaced_entry(entry)):
            firing = replaced_entry.firing
        origins = [origin for _, origin in upstreams]
        if firing is None:
            return min(origins, default=entry.start)
        if origins and (schedule := self._forecaster.config.get_job(entry.job).clock_schedule):
            # Ignore origins up to the previous firing: the noon entry of an hourly job must not
            # count its deadline from a nightly upstream.
            previous_firing = schedule.last_until(firing - 1) or -inf
            origins = [origin for origin in origins if origin > previous_firing]
        return min([firing, *origins])

    def find_replaced_entry(self, entry: Entry) -> Entry | None:
        """Return the entry of the same date's last firing before the unscheduled run `entry`."""
        if not entry.run or not self._forecaster.config.get_job(entry.job).clock_schedule:
            return None
        earlier_entries = iter_entries(self._forecaster, entry.job, entry.start, forward=False)
        previous = next(earlier_entries, None)
        return previous if previous and previous.run_date == entry.run_date else None

    def _is_redundant_run(self, entry: Entry) -> bool:
        """Return whether `entry` is a run that no firing required, or that repeats a success."""
        forecaster, job = self._forecaster, self._forecaster.config.get_job(entry.job)
        if not entry.run or job.is_manual:
            return False
        attempt_refs: list[EntryRef] = [entry.ref]
        if entry.firing is None and job.clock_schedule:
            replaced_entry = self.find_replaced_entry(entry)
            if replaced_entry is None or replaced_entry.state not in STUCK_STATES:
                return True
            attempt_refs.append(replaced_entry.ref)
        run = forecaster.snapshot.find_latest_run(entry.job, entry.start)
        while run:
            run_ref = forecaster.matcher.match_run(run)
            if not any(is_same_entry(run_ref, ref) for ref in attempt_refs):
                break
            if run.state == "success":
                return True
            run = forecaster.snapshot.find_latest_run(entry.job, run.started)
        return False

    def _get_stuck_upstreams(self, entry: Entry) -> list[Entry]:
        return [
            upstream
            for upstream in get_upstream_entries(self._forecaster, entry)
            if upstream.state == "held"
            or self.find_skipping_hold(upstream)
            or (
                upstream.state in STUCK_STATES
                and (upstream.waiting_on or upstream.job in entry.waiting_on)
            )
        ]

    def _combine_rerun_finishes(self, entry: Entry, upstreams: list[tuple[Entry, float]]) -> float:
        forecaster = self._forecaster
        ready_times = [
            forecaster.now,
            entry.finish if entry.state in FAILURE_STATES else entry.start,
        ]
        ready_times += [
            finish for _, finish in _select_required_upstreams(forecaster, entry, upstreams)
        ]
        ready_times += [
            forecaster.now + (forecaster.get_median_duration(requirement.edge.job) or 0)
            for requirement in entry.requirements
            if requirement.ref is None
        ]
        return max(ready_times) + (entry.median_duration or 0)


def _is_skipped_by_runner(entry: Entry) -> bool:
    if entry.run:
        return entry.state == "skipped" and entry.run.source in ("daemon", "tick")
    return entry.queue_wait is not None and entry.queue_wait.start is None


def _find_runner_skip(entry: Entry, upstreams: list[tuple[Entry, Entry | None]]) -> Entry | None:
    """Return the first skip of the chain. One that follows a `mark` does not count."""
    if first_skip := next((skip for _, skip in upstreams if skip), None):
        return first_skip
    is_inherited = any(upstream.state == "skipped" for upstream, _ in upstreams)
    return entry if _is_skipped_by_runner(entry) and not is_inherited else None


def _find_first_declined(entry: Entry, upstreams: list[tuple[Entry, Entry | None]]) -> Entry | None:
    if entry.run and entry.run.is_declined:
        return entry
    return next((declined_entry for _, declined_entry in upstreams if declined_entry), None)


def _find_first_skipping_hold(
    entry: Entry, upstreams: list[tuple[Entry, Entry | None]]
) -> Entry | None:
    if entry.state != "skipped":
        return entry if entry.state == "held" else None
    return next((held_entry for _, held_entry in upstreams if held_entry), None)

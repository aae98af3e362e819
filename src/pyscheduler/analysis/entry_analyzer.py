"""Cached analysis of an entry: its time range, deadline status and root causes."""

from collections.abc import Iterator
from functools import partial
from math import inf
from shlex import quote
from zoneinfo import ZoneInfo

from pyscheduler.analysis.causes import Cause, CauseKind, DeadlineRisk
from pyscheduler.analysis.overruns import compute_overrun_times, describe_exceeded_limit
from pyscheduler.analysis.recovery_actions import RecoveryActionFinder
from pyscheduler.analysis.source_causes import describe_wait, find_source_blocker_cause
from pyscheduler.analysis.workflow_causes import iter_explaining_entries
from pyscheduler.formatting.labels import FAILURE_VERBS, format_queue_wait
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.schedule.forecast.dependency_chain import find_via_entry, iter_via_chain
from pyscheduler.schedule.forecast.estimates.deadlines import DeadlineEvaluator, DeadlineStatus
from pyscheduler.schedule.forecast.estimates.slack import SlackCalculator
from pyscheduler.schedule.forecast.estimates.time_ranges import (
    TimeRange,
    TimeRangeEstimator,
)
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.resolution.state_resolver import compute_late_time
from pyscheduler.schedule.forecast.run_matcher import MISSED_AFTER_SECONDS
from pyscheduler.schedule.forecast.upstream_fold import UpstreamFold, get_upstream_entries
from pyscheduler.schedule.forecast.workflows import find_last_task_entry
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import ACTIVE_STATES, FAILURE_STATES, STUCK_STATES
from pyscheduler.schedule.timeutils.durations import MINUTE

type _Delay = tuple[float, Entry]


class EntryAnalyzer:
    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster = forecaster
        self._range_estimator = TimeRangeEstimator(forecaster)
        self._deadline_evaluator = DeadlineEvaluator(forecaster, self._range_estimator)
        self._slack_calculator = SlackCalculator(forecaster, self._deadline_evaluator)
        self._action_finder = RecoveryActionFinder(forecaster, self._deadline_evaluator)
        self._fold_active_upstreams = UpstreamFold(
            partial(get_upstream_entries, forecaster), _merge_active_upstreams
        )
        self._fold_blockers = UpstreamFold(self._get_blocking_upstreams, self._merge_blockers)
        self._fold_longest_delay = UpstreamFold(self._get_via_entries, self._select_longest_delay)

    def get_time_range(self, entry: Entry) -> TimeRange:
        return self._range_estimator.estimate_range(entry)

    def is_overrunning(self, entry: Entry) -> bool:
        if entry.state != "running":
            return False
        return self._forecaster.now > compute_overrun_times(self._forecaster, entry).warning_at

    def find_skipping_hold(self, entry: Entry) -> Entry | None:
        return self._deadline_evaluator.find_skipping_hold(entry)

    def find_runner_skip(self, entry: Entry) -> Entry | None:
        return self._deadline_evaluator.find_runner_skip(entry)

    def get_deadline_status(self, entry: Entry) -> DeadlineStatus | None:
        return self._deadline_evaluator.evaluate_entry(entry)

    def compute_slack(self, entry: Entry) -> float | None:
        return self._slack_calculator.compute_slack(entry)

    def find_limiting_entry(self, entry: Entry) -> Entry | None:
        return self._slack_calculator.find_limiting_entry(entry)

    def estimate_finish(self, entry: Entry) -> float:
        return self._deadline_evaluator.estimate_finish(entry)

    def format_deadline_reason(self, entry: Entry, zone: ZoneInfo) -> str | None:
        """Return a sentence with the deadline status of `entry` and its cause, or None."""
        risk = self.find_deadline_risk(entry)
        return risk.format_sentence(TimeFormatter(zone, self._forecaster.now)) if risk else None

    def find_deadline_risk(self, entry: Entry) -> DeadlineRisk | None:
        if not (status := self.get_deadline_status(entry)):
            return None
        cause = self._find_deadline_cause(entry, status)
        action = self._action_finder.find_action(entry, status, cause)
        return DeadlineRisk(entry, status, cause, action)

    def get_chain_start(self, entry: Entry) -> float:
        return self._deadline_evaluator.compute_origin(entry)

    def find_active_upstreams(self, entry: Entry) -> tuple[Entry, ...]:
        """Return the active entries that make the times of `entry` depend on the current time.

        If `entry` is active, the result is `entry` itself.
        """
        if entry.requirements:
            return self._fold_active_upstreams(entry)
        return _merge_active_upstreams(entry, [])

    def find_blockers(self, entry: Entry) -> list[Cause]:
        """Return a root cause for each job in `entry.waiting_on`."""
        roots = self._fold_blockers(entry)
        return [
            self._build_blocker_cause(job_name, roots.get(job_name))
            for job_name in entry.waiting_on
        ]

    def find_own_cause(self, entry: Entry) -> Cause | None:
        """Return the fault of `entry` itself, ignoring its upstreams, or None.

        In a workflow, it may be the fault of the entry that explains that of `entry`.
        """
        cause, visited_jobs = self._find_direct_cause(entry), set()
        while cause and cause.entry and cause.job not in visited_jobs:
            visited_jobs.add(cause.job)
            explanations = iter_explaining_entries(self._forecaster, cause.entry)
            cause = next(filter(None, map(self._find_direct_cause, explanations)), cause)
        return cause

    def _find_direct_cause(self, entry: Entry) -> Cause | None:
        forecaster, state = self._forecaster, entry.state
        is_hypothetical = forecaster.is_hypothetical(entry)
        build_cause = partial(Cause, entry.job, entry=entry, is_hypothetical=is_hypothetical)
        if state in ("failed", "timeout", "killed", "lost"):
            return build_cause(state, since=inf if is_hypothetical else entry.finish)
        if state in ("missed", "late"):
            job = forecaster.config.get_job(entry.job)
            since = compute_late_time(job, entry.start, entry.firing)
            if state == "missed":
                next_firing = entry.firing and forecaster.matcher.find_next_firing(
                    job, entry.firing
                )
                since = min(since + MISSED_AFTER_SECONDS, next_firing or inf)
            return build_cause(state, since=since, message=describe_wait(forecaster, job, entry))
        if self.is_overrunning(entry):
            times = compute_overrun_times(forecaster, entry)
            is_critical = forecaster.now > times.critical_at
            return build_cause(
                "overrunning",
                since=times.critical_at if is_critical else times.warning_at,
                message=describe_exceeded_limit(forecaster, entry),
                is_critical=is_critical,
            )
        return None

    def _find_deadline_cause(self, entry: Entry, deadline_status: DeadlineStatus) -> Cause:
        if held_entry := self.find_skipping_hold(entry):
            if run := held_entry.run:
                message = ("skipped at ", run.started, f": {run.reason}" if run.reason else "")
                return Cause(run.job, "declined", held_entry, run.started, message=message)
            return self._build_blocker_cause(held_entry.job, held_entry)
        if skipped_entry := self.find_runner_skip(entry):
            return self._build_skip_cause(skipped_entry)
        if deadline_status.is_stuck:
            return self._select_blocker(entry) if entry.waiting_on else self._build_cause(entry, 0)
        if held_entry := self._deadline_evaluator.find_held_entry(entry):
            return self._build_blocker_cause(held_entry.job, held_entry)
        for candidate in self._iter_cause_candidates(entry, deadline_status):
            delay, delayed_entry = self._fold_longest_delay(candidate)
            if (
                delay >= MINUTE
                or self.find_own_cause(delayed_entry)
                or delayed_entry.state == "paused"
            ):
                return self._build_cause(delayed_entry, delay)
        # Nothing is late, but a job of the chain may always take longer on such a date.
        chain = [entry, *iter_via_chain(self._forecaster, entry)]
        return self._build_cause(max(chain, key=self._compute_pattern_excess), 0)

    def _select_blocker(self, entry: Entry) -> Cause:
        """Return the first blocker of `entry`; under `trigger: any`, the fastest to rerun."""
        blockers = self.find_blockers(entry)
        if self._forecaster.config.get_job(entry.job).trigger != "any":
            return blockers[0]
        estimate_finish = self._deadline_evaluator.estimate_finish
        return min(blockers, key=lambda cause: estimate_finish(cause.entry) if cause.entry else inf)

    def _build_skip_cause(self, entry: Entry) -> Cause:
        if run := entry.run:
            message = "skipped at ", run.started, f": {run.reason}"
            return Cause(entry.job, "declined", entry, run.started, message=message)
        last_run = self._forecaster.snapshot.find_latest_run(entry.job)
        message = "will be skipped at ", entry.start, f", {format_queue_wait(entry)}"
        return Cause(
            entry.job, "declined", entry, last_run.started if last_run else -inf, message=message
        )

    def _compute_pattern_excess(self, entry: Entry) -> float:
        """Return how much longer the comparable runs of `entry` are than the job's other runs."""
        if not entry.duration_label:
            return 0
        default_duration = self._forecaster.get_median_duration(entry.job) or 0
        return max((entry.median_duration or 0) - default_duration, 0)

    def _iter_cause_candidates(
        self, entry: Entry, deadline_status: DeadlineStatus
    ) -> Iterator[Entry]:
        job = self._forecaster.config.get_job(entry.job)
        if task := find_last_task_entry(self._forecaster.find_entry, job, entry):
            yield task
        yield entry
        # Another upstream may determine the range's upper bound.
        if deadline_status.state == "at_risk":
            latest_start = self.get_time_range(entry).latest_start
            for upstream in get_upstream_entries(self._forecaster, entry):
                if self.get_time_range(upstream).latest_finish >= latest_start:
                    yield upstream

    def _build_cause(self, entry: Entry, delay: float) -> Cause:
        forecaster = self._forecaster
        if own_cause := self.find_own_cause(entry):
            return own_cause
        if entry.state == "paused":
            return self._build_blocker_cause(entry.job, entry)
        kind: CauseKind = "tight"
        if forecaster.is_hypothetical(entry):
            return Cause(entry.job, "slow", entry, inf, is_hypothetical=True)
        if entry.retry_of:
            return Cause(entry.job, "retrying", entry, entry.retry_of.finished or -inf)
        if delay and (failure := self._find_failed_attempt(entry)):
            verb, finish = FAILURE_VERBS[failure.state], failure.finished or failure.started
            message = f"{verb} at ", finish, " and was rerun at ", entry.start
            return Cause(entry.job, "rerun", entry, entry.start, message=message)
        if delay and entry.queue_wait and entry.ready_at > forecaster.now:
            last_run = forecaster.snapshot.find_latest_run(entry.job)
            return Cause(entry.job, "queued", entry, last_run.started if last_run else -inf)
        if delay and (entry.state == "queued" or entry.queue_wait):
            kind = "queued"
        elif delay:
            kind = "slow" if 2 * _compute_excess_duration(entry) >= delay else "delayed"
        if delay or entry.run:
            return Cause(entry.job, kind, entry, min(entry.ready_at, forecaster.now))
        last_run = forecaster.snapshot.find_latest_run(entry.job)
        return Cause(entry.job, kind, entry, last_run.started if last_run else -inf)

    def _build_blocker_cause(self, job_name: str, entry: Entry | None) -> Cause:
        if entry and (own_cause := self.find_own_cause(entry)):
            return own_cause
        forecaster = self._forecaster
        if entry and entry.state == "assumed":
            commands = [f"`pysched mark {quote(job_name)} success --date {entry.run_date}`"]
            if not forecaster.config.get_job(job_name).external:
                commands.insert(0, f"`pysched run {quote(job_name)} --date {entry.run_date}`")
            text = f"has no recorded run for {entry.run_date}; use {' or '.join(commands)}"
            return Cause(job_name, "manual", None, message=(text,))
        instant = entry.start if entry and entry.state == "held" else forecaster.now
        if hold := forecaster.snapshot.find_hold_at(job_name, instant):
            return Cause(job_name, "held", entry, hold.start, hold)
        job = forecaster.config.get_job(job_name)
        if job_name in forecaster.config.graph.cyclic_jobs:
            return Cause(job_name, "cycle", None)
        if cause := find_source_blocker_cause(job, entry):
            return cause
        return Cause(job_name, "manual" if job.enabled else "disabled", None)

    def _find_attempted_entry(self, entry: Entry) -> Entry:
        """Return `entry`, or the entry that it replaces if it is a rerun that matches no firing."""
        if entry.firing is None and (
            replaced := self._deadline_evaluator.find_replaced_entry(entry)
        ):
            return replaced if replaced.state in STUCK_STATES else entry
        return entry

    def _find_failed_attempt(self, entry: Entry) -> Run | None:
        """Return the last failure before `entry.run` among the attempts at the same work."""
        if not entry.run:
            return None
        forecaster, ref = self._forecaster, self._find_attempted_entry(entry).ref
        previous = forecaster.snapshot.find_latest_run(entry.job, entry.start)
        attempts = forecaster.find_attempts(ref)
        if previous and forecaster.matcher.match_run(previous).run_date == entry.run_date:
            attempts += [previous] if entry.firing is None else []
        failures = [
            run for run in attempts if run.state in FAILURE_STATES and run.started < entry.start
        ]
        return failures[-1] if failures else None

    def _get_blocking_upstreams(self, entry: Entry) -> list[Entry]:
        upstreams = get_upstream_entries(self._forecaster, entry) if entry.waiting_on else ()
        return [
            upstream
            for upstream in upstreams
            if upstream.waiting_on or upstream.job in entry.waiting_on
        ]

    def _merge_blockers(
        self, entry: Entry, upstreams: list[tuple[Entry, dict[str, Entry]]]
    ) -> dict[str, Entry]:
        blockers: dict[str, Entry] = {}
        for upstream, upstream_blockers in upstreams:
            is_blocking = upstream_blockers or upstream.state != "success"
            if is_blocking and upstream.job not in upstream_blockers:
                blockers.setdefault(upstream.job, upstream)
            blockers = upstream_blockers | blockers
        return {
            job_name: blockers[job_name] for job_name in entry.waiting_on if job_name in blockers
        }

    def _get_via_entries(self, entry: Entry) -> list[Entry]:
        """Return the `via` entry as a list of at most one item.

        A finished run of another run date is excluded, because a loop's chain would never end.
        """
        graph = self._forecaster.config.graph
        via = find_via_entry(self._forecaster, entry) if graph.get_edges(entry.job) else None
        if not via or (via.run and via.run.finished and via.run_date != entry.run_date):
            return []
        return [via]

    def _select_longest_delay(self, entry: Entry, via: list[tuple[Entry, _Delay]]) -> _Delay:
        """Return `(delay, entry)` for the entry of the `via` chain with the longest delay."""
        now, ready_times = self._forecaster.now, [upstream.finish for upstream, _ in via]
        if (firing := self._find_attempted_entry(entry).firing) is not None:
            ready_times.append(firing)
        elif not ready_times and (failure := self._find_failed_attempt(entry)):
            ready_times.append(failure.started)
        actual_start = entry.start if entry.run or entry.state not in ACTIVE_STATES else now
        actual_start = max(actual_start, entry.start)  # a queued entry starts after now
        wait_seconds = max(actual_start - max(ready_times, default=actual_start), 0)
        own_delay = wait_seconds + _compute_excess_duration(entry, actual_start)
        if entry.state in FAILURE_STATES or (own_delay < MINUTE and not self.find_own_cause(entry)):
            own_delay = 0
        # Prefer an entry with a fault of its own, because an operator can act on it.
        return max(
            [*(delay for _, delay in via), (own_delay, entry)],
            key=lambda delay: (self.find_own_cause(delay[1]) is not None, delay[0]),
        )


def _compute_excess_duration(entry: Entry, actual_start: float | None = None) -> float:
    if entry.median_duration is None and entry.run:
        return 0
    duration = entry.finish - (entry.start if actual_start is None else actual_start)
    return duration - (entry.median_duration or 0)


def _merge_active_upstreams(
    entry: Entry, upstreams: list[tuple[Entry, tuple[Entry, ...]]]
) -> tuple[Entry, ...]:
    if entry.state in ACTIVE_STATES:
        return (entry,)
    active_entries = {
        (active_entry.job, active_entry.start): active_entry
        for _, upstream_active_entries in upstreams
        for active_entry in upstream_active_entries
    }
    if entry.state == "paused":
        return (*active_entries.values(), entry)
    return tuple(active_entries.values())

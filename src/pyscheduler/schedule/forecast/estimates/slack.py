"""Slack: how much later an entry could finish with every deadline downstream still met."""

from functools import cached_property
from math import inf

from pyscheduler.schedule.forecast.dependency_chain import find_dependent_entry
from pyscheduler.schedule.forecast.estimates.deadlines import DeadlineEvaluator
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.upstream_fold import UpstreamFold
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import FAILURE_STATES, NEVER_RUN_STATES, STUCK_STATES

# The last finish that meets every deadline downstream, and the least margin of those deadlines.
type _Limits = tuple[float, float]


class SlackCalculator:
    """The backward pass of the critical path method, from each deadline to its upstreams."""

    def __init__(self, forecaster: Forecaster, deadline_evaluator: DeadlineEvaluator) -> None:
        self._forecaster, self._deadline_evaluator = forecaster, deadline_evaluator
        self._limits_fold = UpstreamFold(self._get_dependents, self._combine_limits)

    @cached_property
    def constrained_jobs(self) -> frozenset[str]:
        """The jobs that have a deadline, and their transitive upstreams."""
        config = self._forecaster.config
        job_names = [job.name for job in config.jobs.values() if job.deadline]
        return frozenset(config.graph.get_upstream_closure(job_names))

    def compute_slack(self, entry: Entry) -> float | None:
        """Return the slack of `entry` in seconds, or None if no deadline depends on it."""
        if entry.job not in self.constrained_jobs or entry.state in NEVER_RUN_STATES:
            return None
        last_finish, margin = self._limits_fold(entry)
        if last_finish == inf:
            return None
        slack = last_finish - self._deadline_evaluator.estimate_finish(entry)
        # A deadline that another branch makes late is not met by any finish of `entry`.
        return min(slack, margin) if margin < 0 else slack

    def find_limiting_entry(self, entry: Entry) -> Entry | None:
        """Return the entry whose deadline a later finish of `entry` would break first."""
        if self.compute_slack(entry) is None:
            return None
        while True:
            status = self._deadline_evaluator.evaluate_entry(entry)
            if status and status.deadline == self._limits_fold(entry)[0]:
                return entry
            entry = min(
                (
                    dependent
                    for dependent in self._get_dependents(entry)
                    if not self._has_alternative(entry, dependent, self._limits_fold(dependent)[0])
                ),
                key=lambda dependent: self._limits_fold(dependent)[0] - _get_duration(dependent),
            )

    def _get_dependents(self, entry: Entry) -> list[Entry]:
        graph = self._forecaster.config.graph
        dependents = [
            find_dependent_entry(self._forecaster, job_name, entry)
            for job_name in graph.downstream.get(entry.job, ())
            if job_name in self.constrained_jobs
            and any(edge.job == entry.job for edge in graph.get_forward_edges(job_name))
        ]
        return [
            dependent
            for dependent in dependents
            if dependent
            and not dependent.conditional
            and dependent.state not in NEVER_RUN_STATES
            # A dependent that a failure has released does not wait for the rerun.
            and (entry.state not in FAILURE_STATES or dependent.state == "blocked")
        ]

    def _has_alternative(self, entry: Entry, dependent: Entry, last_finish: float) -> bool:
        """Return whether `trigger: any` lets `dependent` end by `last_finish` without `entry`."""
        forecaster = self._forecaster
        if dependent.run or forecaster.config.get_job(dependent.job).trigger != "any":
            return False
        checks = forecaster.check_dependencies(dependent.ref).alternatives
        if all(check.requirements[0].edge.job != entry.job for check in checks):
            return False
        get_closure = forecaster.config.graph.get_upstream_closure
        return any(
            check.via
            and check.status in ("released", "waiting")
            and not (check.waiting_on or check.conditional)
            # A shared ancestor would delay both alternatives, and takes its limit from `entry`.
            and set(get_closure([check.via.job])).isdisjoint(get_closure([entry.job]))
            and check.via.finish + _get_duration(dependent) <= last_finish
            for check in checks
        )

    def _combine_limits(self, entry: Entry, dependents: list[tuple[Entry, _Limits]]) -> _Limits:
        last_finish = margin = inf
        if status := self._deadline_evaluator.evaluate_entry(entry):
            last_finish, margin = status.deadline, status.deadline - status.finish
        for dependent, (dependent_last_finish, dependent_margin) in dependents:
            if self._has_alternative(entry, dependent, dependent_last_finish):
                continue
            last_finish = min(last_finish, dependent_last_finish - _get_duration(dependent))
            margin = min(margin, dependent_margin)
        return last_finish, margin


def _get_duration(entry: Entry) -> float:
    if entry.run and entry.state not in STUCK_STATES:
        return entry.finish - entry.start
    return entry.median_duration or 0

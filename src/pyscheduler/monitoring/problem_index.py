"""Grouping of job issues into problems by root cause, sorted by urgency."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf
from operator import attrgetter

from pyscheduler.analysis.causes import DeadlineRisk, SystemCause
from pyscheduler.analysis.issues import JobIssue
from pyscheduler.analysis.problems import Problem, get_job_key, get_rank
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.states import FAILURE_STATES, SEVERITY_RANK

type IssuesByJob = Mapping[str, Sequence[JobIssue]]

_MISSING_RUN_KINDS = frozenset({"late", "missed", "no_data"})  # a `SystemCause` can explain these
# Any other issue of a job may be an effect of stale data, while its source is down.
_OBSERVED_KINDS = FAILURE_STATES | {"cycle", "unknown_job"}


class ProblemIndex:
    """Sorted problems, updated incrementally because an outage can cause thousands."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._cycle_roots = {
            job_name: min(cycle) for cycle in config.graph.cycles for job_name in cycle
        }
        self._system_causes: dict[str, SystemCause] = {}
        self._issues: dict[str, Sequence[JobIssue]] = {}
        self._issues_by_key: dict[str, dict[str, list[JobIssue]]] = {}  # by problem, then by job
        self._problems_by_key: dict[str, Problem] = {}
        self.problems: list[Problem] = []  # worst first
        self._problem_counts = Counter[str]()

    def update_issues(
        self, changed_issues: IssuesByJob, system_causes: Sequence[SystemCause] = ()
    ) -> list[Problem]:
        """Replace all issues of each job in `changed_issues`, and return the problems.

        `system_causes` replaces those of the previous call.
        """
        old_causes, new_causes = self._system_causes, {cause.key: cause for cause in system_causes}
        keys = {
            key for key in old_causes | new_causes if old_causes.get(key) != new_causes.get(key)
        }
        if keys and _get_coverage(old_causes) != _get_coverage(new_causes):
            regrouped_issues = {
                job_name: issues
                for job_name, issues in self._issues.items()
                if any(issue.cause.kind not in _OBSERVED_KINDS for issue in issues)
            }
            changed_issues = {**regrouped_issues, **changed_issues}
        for job_name in changed_issues:
            for key in set(map(self._get_problem_key, self._issues.pop(job_name, ()))):
                del self._issues_by_key[key][job_name]
                keys.add(key)
        self._system_causes = new_causes
        for job_name, issues in changed_issues.items():
            for issue in issues:
                self._issues[job_name] = issues
                keys.add(key := self._get_problem_key(issue))
                self._issues_by_key.setdefault(key, {}).setdefault(job_name, []).append(issue)
        if keys:
            self.problems = self.problems.copy()  # the caller may still hold the previous list
            for key in keys:
                self._replace_problem(key)
        return self.problems

    @property
    def problem_counts(self) -> dict[str, int]:
        """The number of problems of each kind, worst first."""
        return {
            kind: self._problem_counts[kind] for kind in SEVERITY_RANK if self._problem_counts[kind]
        }

    def _get_problem_key(self, issue: JobIssue) -> str:
        if issue.cause.root:
            return issue.cause.root.key
        for system_cause in self._system_causes.values():
            if issue.cause.job in system_cause.covered_jobs and _is_explained(issue, system_cause):
                return system_cause.key
        return get_job_key(self._get_root_job(issue))

    def _get_root_job(self, issue: JobIssue) -> str:
        cause = issue.cause
        return self._cycle_roots[cause.job] if cause.kind == "cycle" else cause.job

    def _replace_problem(self, key: str) -> None:
        if old_problem := self._problems_by_key.pop(key, None):
            index = bisect_left(self.problems, _get_urgency_key(old_problem), key=_get_urgency_key)
            del self.problems[index]
            self._problem_counts[old_problem.worst_kind] -= 1
        if new_problem := self._build_problem(key):
            insort(self.problems, new_problem, key=_get_urgency_key)
            self._problems_by_key[key] = new_problem
            self._problem_counts[new_problem.worst_kind] += 1

    def _build_problem(self, key: str) -> Problem | None:
        issues_by_job, rank = self._issues_by_key.get(key, {}), self._config.graph.rank
        job_names = sorted(issues_by_job, key=lambda job_name: (rank.get(job_name, 0), job_name))
        issues = [issue for job_name in job_names for issue in issues_by_job[job_name]]
        risks = _select_worst_risks(issues)
        roots = (issue.cause.root for issue in issues if issue.cause.root)
        if system_cause := self._system_causes.get(key) or min(
            roots, key=attrgetter("since"), default=None
        ):
            return Problem("", system_cause.kind, system_cause, tuple(job_names), risks)
        if not (issues := [issue for issue in issues if issue.role != "waiting"]):
            return None
        root_job = self._get_root_job(issues[0])
        affected_jobs = tuple(job_name for job_name in job_names if job_name != root_job)
        is_blocking = any(issue.role == "blocked" for issue in issues)
        if problem_causes := [issue.cause for issue in issues if issue.cause.kind in SEVERITY_RANK]:
            cause = min(
                problem_causes,
                key=lambda candidate: (
                    get_rank(candidate.kind, is_critical=candidate.is_critical),
                    candidate.job != root_job,
                    -candidate.since,
                ),
            )
            kind = cause.kind
        else:
            cause = issues[0].cause
            kind = "blocked" if is_blocking else risks[0].deadline_status.state
        return Problem(root_job, kind, cause, affected_jobs, risks, is_blocking)


def _is_explained(issue: JobIssue, cause: SystemCause) -> bool:
    if cause.kind in ("source_down", "syncing"):
        return issue.cause.kind not in _OBSERVED_KINDS
    return issue.cause.kind in _MISSING_RUN_KINDS


def _get_coverage(causes: Mapping[str, SystemCause]) -> dict[str, frozenset[str]]:
    return {key: cause.covered_jobs for key, cause in causes.items() if cause.covered_jobs}


def _select_worst_risks(issues: Sequence[JobIssue]) -> tuple[DeadlineRisk, ...]:
    risks = [issue.risk for issue in issues if issue.risk]
    risks.sort(
        key=lambda risk: (SEVERITY_RANK[risk.deadline_status.state], risk.deadline_status.deadline)
    )
    worst_by_job: dict[str, DeadlineRisk] = {}
    for risk in risks:
        worst_by_job.setdefault(risk.entry.job, risk)
    return tuple(worst_by_job.values())


def _get_urgency_key(problem: Problem) -> tuple[float, float, int, str]:
    deadline = problem.risks[0].deadline_status.deadline if problem.risks else inf
    return problem.rank, deadline, -len(problem.affected_jobs), problem.key

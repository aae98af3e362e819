"""The last time at which an operator can act on a root cause and still meet a deadline."""

from functools import partial
from math import inf

from pyscheduler.analysis.causes import Cause, RecoveryAction
from pyscheduler.schedule.forecast.estimates.deadlines import DeadlineEvaluator, DeadlineStatus
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.run_matcher import is_same_entry
from pyscheduler.schedule.forecast.upstream_fold import UpstreamFold, get_upstream_entries
from pyscheduler.schedule.model.entries import Entry, get_entry_key

# The seconds from the cause's start to an entry's finish, or -inf if the entry does not wait for
# the cause; and the entry's finish if the cause delayed nothing.
type _Path = tuple[float, float]


class RecoveryActionFinder:
    def __init__(self, forecaster: Forecaster, deadline_evaluator: DeadlineEvaluator) -> None:
        self._forecaster, self._deadline_evaluator = forecaster, deadline_evaluator
        self._path_folds: dict[object, UpstreamFold[_Path]] = {}  # by cause

    def find_action(
        self, entry: Entry, status: DeadlineStatus, cause: Cause
    ) -> RecoveryAction | None:
        """Return the action on `cause` that meets the deadline of `entry`; None if none would."""
        if status.state == "on_track" or not (verb := _find_verb(cause)):
            return None
        forecaster = self._forecaster
        key = get_entry_key(cause.entry.ref) if cause.entry else cause.job
        if key not in self._path_folds:
            self._path_folds[key] = UpstreamFold(
                partial(get_upstream_entries, forecaster),
                partial(_combine_paths, forecaster, self._deadline_evaluator, cause),
            )
        path_seconds, other_finish = self._path_folds[key](entry)
        if path_seconds <= 0:  # 0 if no job on the path has a history
            return None
        act_by = status.deadline - path_seconds
        has_passed = act_by < forecaster.now
        if other_finish > status.deadline and not has_passed:
            return None
        return RecoveryAction(verb, cause.job, act_by, status.deadline, has_passed)


def _find_verb(cause: Cause) -> str | None:
    """Return the action that starts the job of `cause`, or None if a start would not help."""
    entry = cause.entry
    if cause.hold and not (entry and entry.state == "held"):  # a release runs no skipped firing
        return "release"
    if entry is None:
        return "run"
    if (
        entry.state == "success"
        or cause.kind == "tight"
        or (cause.kind == "declined" and not entry.run)
    ):
        return None
    if entry.state == "running":
        return "rerun" if cause.kind in ("overrunning", "slow") else None
    if entry.run or entry.retry_of or entry.state == "failed":
        return "rerun"
    return None if entry.state == "expected" else "run"


def _combine_paths(
    forecaster: Forecaster,
    deadline_evaluator: DeadlineEvaluator,
    cause: Cause,
    entry: Entry,
    upstreams: list[tuple[Entry, _Path]],
) -> _Path:
    duration = entry.median_duration or 0
    if cause.entry and entry.job == cause.job and is_same_entry(entry.ref, cause.entry.ref):
        return duration, -inf
    paths = [path for _, path in upstreams]
    for requirement in entry.requirements:
        if requirement.ref is None:
            manual_duration = forecaster.get_median_duration(requirement.edge.job) or 0
            if requirement.edge.job == cause.job:
                paths.append((manual_duration, -inf))
            else:
                paths.append((-inf, forecaster.now + manual_duration))
    path_seconds = max((seconds for seconds, _ in paths), default=-inf)
    if path_seconds == -inf:
        return -inf, deadline_evaluator.estimate_finish(entry)
    if forecaster.config.get_job(entry.job).trigger == "any":  # it waits for no other alternative
        paths = [path for path in paths if path[0] > -inf]
    ready_time = max(entry.firing or -inf, *(finish for _, finish in paths))
    return path_seconds + duration, ready_time + duration

"""Which failures of a job are unresolved, and which success resolves each of the others."""

from collections.abc import Iterator
from datetime import date
from itertools import islice
from math import inf

from msgspec.structs import replace

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.external_firings import has_known_retries
from pyscheduler.schedule.forecast.run_dates import ONE_DAY
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import FAILURE_STATES
from pyscheduler.schedule.params import NO_PARAMS
from pyscheduler.schedule.timeutils.timezones import get_midnight

_MAX_SCANNED_SUCCESSES = 64  # affects only the cost of the search, not its result
_ONE_OFF_GROUP = -1


class FailureResolver:
    """Applies the rule that ends a failure to the runs of one job.

    A failure ends with a later success that has the same `params` and the same or a later run date.
    With `params` that no clock has, it ends with the next success. A group is the index of a run's
    `params` among those of the clocks.
    """

    def __init__(self, forecaster: StoreForecaster, job: Job) -> None:
        self._forecaster, self._snapshot, self._job = forecaster, forecaster.snapshot, job
        schedule = job.clock_schedule
        self._clock_params = schedule.distinct_params if schedule else [NO_PARAMS]

    def find_unresolved_failures(self) -> list[EntryRef]:
        """Return the latest unresolved failure of each group, newest first."""
        failures: dict[int, EntryRef] = {}
        successes: dict[int, EntryRef] = {}  # by group; later than every failure not yet visited
        for failure in self._iter_candidates(failures, successes):
            group = self._get_group(failure)
            if group in failures or not self._is_final(failure):
                continue
            if (success := successes.get(group)) and self._is_resolved_by(failure, success):
                continue
            if success := self.find_resolving_success(failure):
                successes[group] = success
            else:
                failures[group] = failure
        return [self._find_last_to_finish(failure) for failure in failures.values()]

    def _find_last_to_finish(self, failure: EntryRef) -> EntryRef:
        """Return `failure`, or an unresolved one in its group that overlapped and outlasted it."""
        finished = _get_run(failure).finished or inf
        overlapping_runs = self._snapshot.get_runs_in_progress(self._job.name, finished)
        failures = [
            ref
            for run in overlapping_runs
            if run.state in FAILURE_STATES
            and self._get_group(ref := self.match_run(run)) == self._get_group(failure)
            and self._is_final(ref)
            and not self.find_resolving_success(ref)
        ]
        return max(failures, key=lambda ref: _get_run(ref).finished or inf, default=failure)

    def find_resolving_success(self, failure: EntryRef) -> EntryRef | None:
        runs = self._snapshot.iter_successes(self._job.name, _get_run(failure).started)
        successes = filter(self._has_no_failed_part, map(self.match_run, runs))
        return next((ref for ref in successes if self._is_resolved_by(failure, ref)), None)

    def iter_recoveries(self, start: float) -> Iterator[tuple[Run, Run]]:
        """Yield `(failure, success)` for the resolved failures from `start` on, in one pass."""
        open_failures: dict[int, dict[date, list[EntryRef]]] = {}
        for ref in map(self.match_run, self._snapshot.iter_runs([self._job.name], start)):
            run, group = _get_run(ref), self._get_group(ref)
            if run.state in FAILURE_STATES:
                open_failures.setdefault(group, {}).setdefault(ref.run_date, []).append(ref)
            elif run.state == "success":
                for by_date in (open_failures.get(key, {}) for key in (group, _ONE_OFF_GROUP)):
                    for day in [
                        day for day in by_date if self._is_resolved_by(by_date[day][0], ref)
                    ]:
                        yield from ((_get_run(failure), run) for failure in by_date.pop(day))

    def match_run(self, run: Run) -> EntryRef:
        """Return the ref of `run`. Its recorded `params` take precedence over its firing's."""
        ref = self._forecaster.matcher.match_run(run)
        return replace(ref, params=run.params) if run.params and run.is_implicit else ref

    def _iter_candidates(
        self, failures: dict[int, EntryRef], successes: dict[int, EntryRef]
    ) -> Iterator[EntryRef]:
        """Yield failures, newest first, until `successes` resolves the rest of the open groups.

        The caller updates both mappings between items. The cost depends on the runs since each
        group's last success, not on the length of the history.
        """
        job_name, search_end = self._job.name, inf
        for run in self._snapshot.iter_failures(job_name, -inf, inf, newest_first=True):
            if search_end == inf:
                successes.update(self._find_latest_successes())
            groups = [group for group in range(len(self._clock_params)) if group not in failures]
            if all(self._is_before(run, successes.get(group)) for group in groups):
                break
            search_end = run.started
            yield self.match_run(run)
        else:
            return
        # A recorded run date may be later than the run's start.
        if dates := [successes[group].run_date for group in groups]:
            runs = self._snapshot.get_failures_after_date(job_name, min(dates))
            yield from (self.match_run(run) for run in runs if run.started <= search_end)

    def _is_before(self, run: Run, success: EntryRef | None) -> bool:
        """Return whether `run` started before `success`, and by the end of its run date."""
        if success is None or run.started >= _get_run(success).started:
            return False
        return run.started < get_midnight(success.run_date + ONE_DAY, self._job.zone)

    def _find_latest_successes(self) -> dict[int, EntryRef]:
        successes: dict[int, EntryRef] = {}
        runs = self._snapshot.iter_successes(self._job.name, 0, newest_first=True)
        refs = map(self.match_run, islice(runs, _MAX_SCANNED_SUCCESSES))
        for success in filter(self._has_no_failed_part, refs):
            if (group := self._get_group(success)) != _ONE_OFF_GROUP:
                successes.setdefault(group, success)
            if len(successes) == len(self._clock_params):
                break
        return successes

    def _has_no_failed_part(self, ref: EntryRef) -> bool:
        """Return False if `ref.run` is one part of a mapped task, and any part has failed."""
        if _get_run(ref).map_index is None:
            return True
        return all(
            run.state not in FAILURE_STATES for run in self._forecaster.find_attempts(ref)[-1:]
        )

    def _is_resolved_by(self, failure: EntryRef, success: EntryRef) -> bool:
        failed_run, successful_run = _get_run(failure), _get_run(success)
        if (successful_run.started, successful_run.id) < (failed_run.started, failed_run.id):
            return False
        if (group := self._get_group(failure)) == _ONE_OFF_GROUP:
            return True
        return self._get_group(success) == group and success.run_date >= failure.run_date

    def _is_final(self, failure: EntryRef) -> bool:
        """Return False if `failure` is retried, or if the clock that it ran for was removed."""
        run = _get_run(failure)
        is_scheduled = run.is_runner_recorded and run.scheduled_for is not None
        if is_scheduled and failure.params and self._get_group(failure) == _ONE_OFF_GROUP:
            return False
        if run.map_index is not None and self._has_no_failed_part(failure):
            return False  # its own map index has been rerun
        if run.retry_at is None or not has_known_retries(self._job):
            return True
        attempts = self._forecaster.find_attempts(failure)
        later_attempts = attempts[attempts.index(run) + 1 :] if run in attempts else []
        return bool(later_attempts) and all(later.state == "skipped" for later in later_attempts)

    def _get_group(self, ref: EntryRef) -> int:
        if ref.params in self._clock_params:
            return self._clock_params.index(ref.params)
        # A manual rerun under `pysched exec` matches no firing, so it has no `params`.
        has_unknown_params = _get_run(ref).is_implicit and not ref.params
        return 0 if has_unknown_params and len(self._clock_params) == 1 else _ONE_OFF_GROUP


def _get_run(ref: EntryRef) -> Run:
    assert ref.run
    return ref.run

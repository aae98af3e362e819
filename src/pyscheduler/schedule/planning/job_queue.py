"""The `catch_up` and `overlap` policies: which released entries start, wait or are skipped."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import filterfalse, takewhile
from math import inf

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.queues.policy import find_skip_reason
from pyscheduler.schedule.model.backfill_lookup import find_entry_backfill, find_run_backfill
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.planner_state import PendingEntry, QueueStage
from pyscheduler.schedule.planning.job_evaluation import JobEvaluation
from pyscheduler.schedule.planning.plan import PlanContext, PlannedSkip, PlannedStart
from pyscheduler.schedule.timeutils.durations import MINUTE

type _ReadyEntry = tuple[Entry, QueueStage]


class JobQueue:
    """Applies one job's `catch_up` and `overlap` policies to its released entries."""

    def __init__(
        self, forecaster: Forecaster, evaluation: JobEvaluation, context: PlanContext
    ) -> None:
        self._forecaster, self.evaluation, self._job = forecaster, evaluation, evaluation.job
        self._tick = context.tick
        self._hold = forecaster.snapshot.find_hold_at(self._job.name, forecaster.now)
        # A backfill's run can make a scheduled entry wait, but never causes a skip.
        conflicting_runs = forecaster.state_resolver.get_conflicting_runs(self._job)
        self._running_firings = [
            run.scheduled_for
            for run in conflicting_runs
            if not find_run_backfill(forecaster.snapshot, run)
        ]
        self._is_running = bool(conflicting_runs)
        self._ready = self._apply_catch_up_policy(evaluation.ready) if evaluation.ready else []
        self._started_ids: set[int] = set()
        self.is_waiting = False
        if self._hold:
            evaluation.wake_time = min(evaluation.wake_time, self._hold.end)

    def get_startable_entries(self) -> list[Entry]:
        entries = [entry for entry, _ in self._ready if not self._is_held(entry)]
        if self._job.overlap == "allow":
            return entries
        if first_entry := next(filterfalse(self.is_backfill_entry, entries), None):
            return [] if self._is_running else [first_entry]
        return [] if self._running_firings else entries  # the backfill limits their number

    def is_backfill_entry(self, entry: Entry) -> bool:
        return find_entry_backfill(self._forecaster.snapshot, entry) is not None

    def start_entry(self, entry: Entry) -> PlannedStart:
        self._started_ids.add(id(entry))
        if not self.is_backfill_entry(entry):
            self._running_firings.append(entry.firing)
        is_first_attempt = not (entry.retry_of or entry.request)
        attempts = [] if is_first_attempt else self._forecaster.find_attempts(entry.ref)
        retried_runs = takewhile(lambda run: run.retry_at is not None, reversed(attempts))
        delay = self._job.retries.compute_delay(len(list(retried_runs)) if entry.retry_of else 0)
        if delay is not None:
            self.evaluation.pending_entries.append(
                PendingEntry(entry.run_date, entry.firing, entry.params)
            )
        return PlannedStart(entry, attempts, delay)

    def skip_or_keep_unstarted(self) -> None:
        unstarted = [pair for pair in self._ready if id(pair[0]) not in self._started_ids]
        newest_by_params = _find_newest_per_params(unstarted)
        for entry, stage in unstarted:
            if reason := self._get_skip_reason(entry, stage, newest_by_params):
                self.evaluation.skips.append(PlannedSkip(entry.ref, reason))
            else:
                self.evaluation.pending_entries.append(
                    PendingEntry(entry.run_date, entry.firing, entry.params, stage)
                )
                self.is_waiting |= not self._is_held(entry)

    def _get_skip_reason(
        self, entry: Entry, stage: QueueStage, newest_by_params: Mapping[Hashable, Entry]
    ) -> str | None:
        if stage == "owed":
            return None
        running_firings = [] if self._hold else self._running_firings
        is_newest = newest_by_params[_get_params_key(entry)] is entry
        return find_skip_reason(self._job, entry, running_firings, is_newest=is_newest)

    def _is_held(self, entry: Entry) -> bool:
        return self._hold is not None and not (entry.request and entry.request.is_forced)

    def _apply_catch_up_policy(self, ready: Sequence[_ReadyEntry]) -> list[_ReadyEntry]:
        """Assign a stage to each entry in `ready`, and skip those that downtime has made stale."""
        policy, newest_by_params = self._job.catch_up, _find_newest_per_params(ready)
        accepted: list[_ReadyEntry] = []
        for entry, stage in ready:
            if entry.retry_of or entry.request:
                stage = "owed"
            elif stage == "open":
                is_newest = newest_by_params[_get_params_key(entry)] is entry
                is_superseded = not is_newest and self._is_clock_triggered(entry)
                follows_backlog = policy == "all" and bool(accepted) and accepted[-1][1] == "owed"
                if not (
                    is_superseded or follows_backlog or entry.start < self._get_stale_cutoff(entry)
                ):
                    stage = "admitted"
                elif policy == "all" or (policy == "latest" and is_newest):
                    stage = "owed"
                else:
                    reason = f"no runner was up when it was due (catch_up: {policy})"
                    self.evaluation.skips.append(PlannedSkip(entry.ref, reason))
                    continue
            accepted.append((entry, stage))
        return accepted

    def _get_stale_cutoff(self, entry: Entry) -> float:
        cutoff = self._forecaster.now - max(self._job.grace, MINUTE)
        if hold := next(iter(self._forecaster.snapshot.get_holds(entry.job, cutoff)), None):
            cutoff = min(cutoff, hold.start)  # time under a hold does not count as downtime
        if self._tick is None:
            return cutoff
        return self._tick if self._is_clock_triggered(entry) else min(self._tick, cutoff)

    def _is_clock_triggered(self, entry: Entry) -> bool:
        """Return whether `entry` waited for no upstream, not even for one that was dropped."""
        if entry.via_ref or entry.firing is None:
            return entry.via_ref is None
        return entry.start <= self._job.get_start_time(entry.firing)


def _find_newest_per_params(ready: Sequence[_ReadyEntry]) -> dict[Hashable, Entry]:
    entries = [entry for entry, _ in ready if not (entry.retry_of or entry.request)]
    entries.sort(key=lambda entry: (entry.run_date, entry.firing or -inf))
    return {_get_params_key(entry): entry for entry in entries}


def _get_params_key(entry: Entry) -> Hashable:
    return frozenset(entry.params.items())

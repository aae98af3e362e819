"""The live forecaster: applies the waits and skips of the queue simulation to each entry."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from copy import copy
from datetime import date
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.schedule.forecast.forecaster import EntryComputation, Forecaster
from pyscheduler.schedule.forecast.queues.groups import QueueGroup, get_queue_groups
from pyscheduler.schedule.forecast.queues.plan_builder import QueuePlanBuilder
from pyscheduler.schedule.forecast.queues.simulation import QueuePlan
from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import Entry, EntryRef, QueueWait, RunRequest, get_entry_key
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.timeutils.durations import HOUR, MINUTE

_NO_WAITS: Mapping[Hashable, QueueWait] = {}
# A longer simulation starts again, so the steps are few and large.
_MIN_SIMULATED_SECONDS, _MAX_PARTIAL_SECONDS, _GROWTH_FACTOR = 10 * MINUTE, 12 * HOUR, 8


class _PartialPlan(Struct, frozen=True):
    baseline: Forecaster
    seconds: float
    complete_until: float


class QueueForecaster(Forecaster):
    """A `Forecaster` whose entries wait for `overlap` and `max_parallel`."""

    def __init__(
        self,
        config: Config,
        snapshot: Snapshot | None = None,
        what_ifs: Sequence[WhatIf] = (),
        *,
        durations: Mapping[str, Sequence[float]] | None = None,
        queue_plan: QueuePlan | None = None,
    ) -> None:
        """With no `queue_plan`, each group is simulated on demand, as far ahead as is needed."""
        super().__init__(config, snapshot, what_ifs, durations=durations)
        self._queue_plan = {} if queue_plan is None else queue_plan
        is_simulated = queue_plan is None and self.now > -inf
        self._groups = get_queue_groups(config) if is_simulated else {}
        self._simulated_groups: set[QueueGroup] = set()
        self._partial_plans: dict[QueueGroup | None, _PartialPlan] = {}

    def get_queue_waits(self, job_name: str, until: float = inf) -> Collection[QueueWait]:
        return self._get_waits_by_key(job_name, until).values()

    def get_queue_peers(self, job_names: Iterable[str]) -> list[str]:
        """Return the jobs that share a queue with `job_names`, directly or through dependencies."""
        groups = dict.fromkeys(map(get_queue_groups(self.config).get, sorted(job_names)))
        return [name for group in groups if group for name in group.iter_job_names()]

    def _get_waits_by_key(self, job_name: str, until: float) -> Mapping[Hashable, QueueWait]:
        if (group := self._groups.get(job_name)) and group not in self._simulated_groups:
            while not self._is_simulated_until(group, until):
                self._simulate_group(group, until)
        return self._queue_plan.get(job_name, _NO_WAITS)

    def _is_simulated_until(self, group: QueueGroup, until: float) -> bool:
        if partial_plan := self._partial_plans.get(group):
            return until < partial_plan.complete_until
        return group in self._simulated_groups

    def _simulate_group(self, group: QueueGroup, until: float) -> None:
        """Simulate `group` from the start, for longer than the last time."""
        seconds = max(2 * (until - self.now), _MIN_SIMULATED_SECONDS)
        if previous_plan := self._partial_plans.pop(group, None):
            baseline = previous_plan.baseline
            seconds = max(seconds, _GROWTH_FACTOR * previous_plan.seconds)
        else:
            baseline = copy(self)  # with its own cache and no waits, it gives the unqueued entries
            baseline._entries, baseline._groups, baseline._queue_plan = {}, {}, {}
            baseline._partial_plans = {}
        self._simulated_groups.add(group)
        builder = QueuePlanBuilder(group, lambda: baseline)
        for _ in builder.iter_steps(seconds if seconds <= _MAX_PARTIAL_SECONDS else inf):
            pass
        self._queue_plan |= builder.plan
        if builder.complete_until < inf:
            self._simulated_groups.remove(group)
            self._partial_plans[group] = _PartialPlan(baseline, seconds, builder.complete_until)
        elif not builder.plan:
            self._entries |= baseline._entries

    def _find_queue_wait(self, entry: Entry) -> QueueWait | None:
        waits = self._get_waits_by_key(entry.job, entry.start)
        # A skipped upstream can move an entry to before its unqueued start.
        if self._partial_plans and entry.requirements:
            partial_plan = self._partial_plans.get(self._groups.get(entry.job))
            if partial_plan and (unqueued_entry := partial_plan.baseline.find_entry(entry.ref)):
                waits = self._get_waits_by_key(entry.job, unqueued_entry.start)
        return waits.get(get_entry_key(entry.ref)) if waits else None

    def _compute_entry(self, job_name: str, day: date, index: int) -> EntryComputation:
        entry = yield from super()._compute_entry(job_name, day, index)
        return entry and self._apply_queue_wait(entry)

    def _build_latest_entry(self, job: Job, ref: EntryRef, request: RunRequest | None) -> Entry:
        return self._apply_queue_wait(super()._build_latest_entry(job, ref, request))

    def _apply_queue_wait(self, entry: Entry) -> Entry:
        if entry.run or not (wait := self._find_queue_wait(entry)):
            return entry
        state = entry.state
        if wait.start is None or wait.finish is None:
            if state == "expected":
                return replace(entry, state="skipped", finish=entry.start, queue_wait=wait)
            return replace(entry, queue_wait=wait) if state == "queued" else entry
        if state not in ("expected", "queued", "paused", "failed", "due", "late"):
            return entry
        # An overdue entry keeps its start, from which it becomes late and then missed.
        start = entry.start if state in ("due", "late") else max(entry.start, wait.start)
        return replace(entry, start=start, finish=max(entry.finish, wait.finish), queue_wait=wait)

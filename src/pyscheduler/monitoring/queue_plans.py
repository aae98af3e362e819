"""The monitor's queue plan, rebuilt in steps for the groups that have changed."""

from collections.abc import Callable, Iterable, Iterator
from math import inf

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.queues.groups import QueueGroup, get_queue_groups
from pyscheduler.schedule.forecast.queues.plan_builder import QueuePlanBuilder
from pyscheduler.schedule.forecast.queues.simulation import QueuePlan
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.timeutils.durations import MINUTE
from pyscheduler.sorted_index import SortedIndex

_MAX_PLAN_AGE_SECONDS = 10 * MINUTE  # entries enter the horizon as time passes
_MAX_UNTHROTTLED_COST = 3000  # in entries and events
_THROTTLE_SECONDS_PER_COST = 0.0001  # about 20 times the CPU time


class QueuePlans:
    """Use it inside `JobMonitor.open_transaction`."""

    def __init__(self, config: Config) -> None:
        self.plan: QueuePlan = {}
        self._config = config
        self._is_started, self._now = False, -inf
        self._stale_groups: dict[QueueGroup, None] = {}
        self._by_expiry = SortedIndex()  # each group is listed under its first job
        self._throttled_until: dict[QueueGroup, float] = {}
        self._current: tuple[QueueGroup, QueuePlanBuilder, Iterator[int]] | None = None
        self._current_cost = 0

    @property
    def is_up_to_date(self) -> bool:
        return self._is_started and not (self._stale_groups or self._current)

    def invalidate_jobs(self, job_names: Iterable[str]) -> None:
        if not self._is_started:
            return
        groups = get_queue_groups(self._config)
        for job_name in job_names:
            # A run of a job outside all groups may still use a slot.
            group = groups.get(job_name) or self._find_slot_group(job_name)
            if group and (throttled_until := self._throttled_until.get(group, -inf)) > self._now:
                self._by_expiry.set_key(group.components[0][0], (throttled_until,))
            elif group:
                self._stale_groups[group] = None

    def invalidate_expired(self, now: float) -> None:
        self._now = now
        self.invalidate_jobs(self._by_expiry.pop_until((now,)))

    def invalidate_all(self) -> None:
        """Rebuild every group, without throttling."""
        self._is_started, self._current = False, None
        self._throttled_until.clear()

    def run_step(self, get_forecaster: Callable[[], Forecaster]) -> tuple[int, list[str]]:
        """Do one step. Return its cost, and the jobs whose waits it has changed."""
        if not self._is_started:
            self._is_started = True
            self._stale_groups = dict.fromkeys(get_queue_groups(self._config).values())
            return 0, []
        if not self._current:
            group, _ = self._stale_groups.popitem()
            builder = QueuePlanBuilder(group, get_forecaster)
            self._current, self._current_cost = (group, builder, builder.iter_steps()), 0
        group, builder, steps = self._current
        # A store error ends the generator, and must not be mistaken for a complete plan.
        self._current = None
        was_stale = group in self._stale_groups
        self._stale_groups[group] = None
        cost = next(steps, None)
        if not was_stale:
            del self._stale_groups[group]
        if cost is None:
            return 1, self._install_plan(group, builder, self._now)
        self._current, self._current_cost = (group, builder, steps), self._current_cost + cost
        return cost, []

    def _install_plan(self, group: QueueGroup, builder: QueuePlanBuilder, now: float) -> list[str]:
        expires_at = min(builder.expires_at, now + _MAX_PLAN_AGE_SECONDS)
        self._throttled_until.pop(group, None)
        if self._current_cost > _MAX_UNTHROTTLED_COST:
            self._throttled_until[group] = now + self._current_cost * _THROTTLE_SECONDS_PER_COST
            if self._stale_groups.pop(group, False) is None:  # it changed during the build
                expires_at = now
        self._by_expiry.set_key(group.components[0][0], (expires_at,))
        changed_jobs = [
            name for name in group.iter_job_names() if self.plan.get(name) != builder.plan.get(name)
        ]
        if changed_jobs:  # a forecaster keeps the plan that it was created with
            changed_waits = {name: builder.plan.get(name) for name in changed_jobs}
            merged_plan = self.plan | changed_waits
            self.plan = {name: waits for name, waits in merged_plan.items() if waits}
        return changed_jobs

    def _find_slot_group(self, job_name: str) -> QueueGroup | None:
        if job_name in self._config.jobs:
            return None
        group = next(iter(get_queue_groups(self._config).values()), None)
        return group if group and group.slot_count else None

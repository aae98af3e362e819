"""The type of a `Forecaster` that reads the store."""

import weakref
from functools import cached_property

from pyscheduler.analysis.entry_analyzer import EntryAnalyzer
from pyscheduler.schedule.forecast.queues.queue_forecaster import QueueForecaster
from pyscheduler.schedule.forecast.queues.simulation import QueuePlan
from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot


class StoreForecaster(QueueForecaster):
    snapshot: StoreSnapshot
    # The plan with no what-if, set where simulating it again would delay the timeline.
    baseline_queue_plan: QueuePlan | None = None

    def build_baseline(self) -> StoreForecaster:
        """Return a forecaster of the same snapshot with no what-if."""
        return StoreForecaster(self.config, self.snapshot, queue_plan=self.baseline_queue_plan)

    def rewind_to(self, instant: float) -> StoreForecaster:
        """Return a forecaster of what the store contained at `instant`, with no what-if."""
        if instant not in self._past_forecasters:
            snapshot = self.snapshot.rewind_to(instant)
            self._past_forecasters[instant] = StoreForecaster(
                self.config, snapshot, queue_plan=self.baseline_queue_plan
            )
        return self._past_forecasters[instant]

    @cached_property
    def without_estimates(self) -> StoreForecaster:
        """A forecaster that reads no duration history, and so treats every duration as unknown."""
        durations = dict.fromkeys(self.config.jobs, ())
        return StoreForecaster(
            self.config, self.snapshot, durations=durations, queue_plan=self._queue_plan
        )

    @cached_property
    def _past_forecasters(self) -> dict[float, StoreForecaster]:
        return {}

    @cached_property
    def analyzer(self) -> EntryAnalyzer:
        return EntryAnalyzer(weakref.proxy(self))  # a cycle would retain every poll's entries

"""Per-job state that the runners persist between planning passes."""

from datetime import date
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.params import Params, freeze_params

# `admitted` has passed the catch-up policy. `owed` has too, and is never superseded.
type QueueStage = Literal["open", "admitted", "owed"]


class PendingEntry(Struct, frozen=True, array_like=True, gc=False):
    """An entry that the planner must evaluate again. The field order is persisted."""

    run_date: date
    firing: float | None = None
    params: Params = {}
    stage: QueueStage = "open"

    def __post_init__(self) -> None:
        if self.params:  # decoded lists and mappings are not hashable
            force_setattr(self, "params", freeze_params(self.params))

    def to_ref(self, job: str) -> EntryRef:
        return EntryRef(job, self.run_date, self.firing, self.params)


class PlannerState(Struct, frozen=True, omit_defaults=True):
    """Identifies the entries to evaluate. Only the run records determine whether one has run."""

    until: float | None = None  # firings up to this time are resolved or are in `items`
    last_run: int = 0  # upstream runs up to this id have been processed
    items: tuple[PendingEntry, ...] = ()
    # What a later definition of the job needs to find the entries that came due during downtime.
    upcoming: tuple[PendingEntry, ...] = ()  # the first few firings after `until`
    upstreams: tuple[str, ...] = ()  # the jobs that trigger a follower
    schedule_hash: int = 0  # of the schedule that `upcoming` is from

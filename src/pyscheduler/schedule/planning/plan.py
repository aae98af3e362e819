"""The input and the result of a planning pass."""

from collections.abc import Sequence

from msgspec import Struct

from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.planner_state import PlannerState
from pyscheduler.schedule.model.runs import Run


class PlanContext(Struct, frozen=True):
    last_run_id: int  # id of the newest run
    running_count: int  # runs that count towards `max_parallel`
    tick: float | None = None  # the tick boundary, if the caller is a tick
    only_requested: bool = False  # plan only requested runs and retries
    is_stateless: bool = False  # `tick --no-store`: upstreams of earlier ticks count as successes


class PlannedStart(Struct, frozen=True):
    entry: Entry
    attempts: Sequence[Run]  # the entry's earlier attempts
    retry_delay: float | None


class PlannedSkip(Struct, frozen=True):
    ref: EntryRef
    reason: str
    request_id: int | None = None  # the run request that the skip closes


class Plan(Struct):
    starts: list[PlannedStart] = []
    skips: list[tuple[PlannedSkip, Sequence[Run]]] = []  # each with its entry's earlier attempts
    planner_states: dict[str, PlannerState] = {}
    # Per job, the next time at which its plan may change with no new record.
    wake_times: dict[str, float] = {}
    rerun_wake_times: dict[str, float] = {}  # the same, for retries and requested runs only
    waiting_jobs: set[str] = set()  # jobs with an entry to start when a run in progress ends
    waiting_for_slot: dict[str, float] = {}  # per job, since when `max_parallel` has delayed it

"""Entries: recorded or forecast runs of a job, with their upstream requirements."""

from collections.abc import Hashable
from datetime import UTC, date, datetime, timedelta

from msgspec import Struct

from pyscheduler.schedule.model.jobs import Dependency
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import DeadlineState, State
from pyscheduler.schedule.params import Params


class EntryRef(Struct, frozen=True, gc=False):
    """Identifies an entry. Direct references to upstreams would nest as deep as the chain."""

    job: str
    run_date: date
    firing: float | None = None
    params: Params = {}
    run: Run | None = None


def get_entry_key(ref: EntryRef) -> Hashable:
    """Return a key that is equal for all refs to one entry, regardless of `ref.run`."""
    return ref.job, ref.run_date, ref.firing, frozenset(ref.params.items())


class RunRequest(Struct, frozen=True, gc=False):
    """A request for another run of an entry, regardless of its earlier attempts."""

    ref: EntryRef
    at: float
    is_forced: bool = True  # if False, waits for its upstreams and for any hold to end
    id: int = 0
    backfill: int | None = None  # the id of the backfill that made the request


class UpstreamRequirement(Struct, frozen=True, gc=False):
    """An upstream run that an entry waits for. `ref` is None if the upstream has no forecast."""

    edge: Dependency
    ref: EntryRef | None


class QueueWait(Struct, frozen=True, gc=False):
    """The effect of `overlap` or `max_parallel` on the entry `ref`, released at `ready_at`."""

    ref: EntryRef
    behind: EntryRef  # the run whose finish it waits for
    ready_at: float
    start: float | None  # None, like `finish`, if it will be skipped instead
    finish: float | None


class DropTime(Struct, frozen=True, gc=False, order=True):
    """When the finish of `job` shows that an entry which requires a failure will not run."""

    at: float
    job: str


class EntryEstimate(Struct, frozen=True, gc=False):
    """The range of an entry's start time, its deadline and its slack."""

    earliest_start: float
    latest_start: float
    deadline: float | None = None
    deadline_state: DeadlineState | None = None
    miss_probability: float | None = None
    slack: float | None = None


class Entry(Struct, frozen=True, gc=False):
    """A recorded or forecast run.

    Fields hold Unix seconds. The properties convert them to `datetime` and `timedelta`.
    """

    job: str
    run_date: date
    start: float
    finish: float
    median_duration: float | None
    params: Params
    firing: float | None
    state: State = "expected"
    requirements: tuple[UpstreamRequirement, ...] = ()
    via_ref: EntryRef | None = None
    waiting_on: tuple[str, ...] = ()
    conditional: bool = False  # runs only if an upstream fails
    run: Run | None = None
    retry_of: Run | None = None  # the failed attempt that this entry retries
    estimate: EntryEstimate | None = None  # set by `add_estimates`, except for plain scheduled jobs
    request: RunRequest | None = None  # set if an operator requested the run
    duration_label: str = ""  # the runs that `median_duration` is of, such as `on Sundays`
    queue_wait: QueueWait | None = None
    drop_time: DropTime | None = None  # for an entry that is conditional or dropped

    @property
    def queued_behind(self) -> str | None:
        return self.queue_wait.behind.job if self.queue_wait else None

    @property
    def ready_at(self) -> float:
        """When the entry could start if no queue delayed it."""
        return min(self.queue_wait.ready_at, self.start) if self.queue_wait else self.start

    @property
    def expected_start(self) -> datetime:
        return datetime.fromtimestamp(self.start, UTC)

    @property
    def earliest_start(self) -> datetime:
        return datetime.fromtimestamp(
            self.estimate.earliest_start if self.estimate else self.start, UTC
        )

    @property
    def latest_start(self) -> datetime:
        return datetime.fromtimestamp(
            self.estimate.latest_start if self.estimate else self.start, UTC
        )

    @property
    def deadline(self) -> datetime | None:
        timestamp = self.estimate.deadline if self.estimate else None
        return None if timestamp is None else datetime.fromtimestamp(timestamp, UTC)

    @property
    def deadline_state(self) -> DeadlineState | None:
        return self.estimate.deadline_state if self.estimate else None

    @property
    def miss_probability(self) -> float | None:
        return self.estimate.miss_probability if self.estimate else None

    @property
    def slack(self) -> timedelta | None:
        seconds = self.estimate.slack if self.estimate else None
        return None if seconds is None else timedelta(seconds=seconds)

    @property
    def expected_duration(self) -> timedelta | None:
        return None if self.median_duration is None else timedelta(seconds=self.median_duration)

    @property
    def via(self) -> str | None:
        return self.via_ref.job if self.via_ref else None

    @property
    def ref(self) -> EntryRef:
        return EntryRef(self.job, self.run_date, self.firing, self.params, self.run)

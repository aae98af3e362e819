"""Job definitions."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from pyscheduler.schedule.timeutils.durations import DAY, MINUTE
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE

if TYPE_CHECKING:
    from pyscheduler.schedule.schedule import Schedule

_MAX_RETRY_DELAY_SECONDS = 365 * DAY


class Dependency(Struct, frozen=True):
    job: str
    on: Literal["success", "failure", "done"] = "success"
    run_date: int = 0  # -1 is the upstream's previous due date
    per: Literal["date", "run"] = "date"  # a follower has one entry per upstream date, or run


class Deadline(Struct, frozen=True):
    """A deadline, relative to the earliest firing in a run's chain."""

    seconds: float  # after that firing, or after midnight if `is_time_of_day`
    is_time_of_day: bool = False


class Retries(Struct, frozen=True):
    count: int = 0
    delay: float = 0
    backoff: float = 1

    def compute_delay(self, retries_used: int) -> float | None:
        """Return the delay before the next attempt, or None if `retries_used` reaches `count`."""
        if retries_used >= self.count:
            return None
        delay = self.delay
        for _ in range(retries_used):
            delay = min(delay * self.backoff, _MAX_RETRY_DELAY_SECONDS)
        return delay


class WorkflowRole(Struct, frozen=True):
    """A job's part in a workflow, such as a DAG. The workflow's runs have a job of their own."""

    name: str  # of that job; its tasks are named `NAME/TASK`
    final_jobs: tuple[str, ...] = ()  # set only on that job: the tasks with no downstream task
    ignores_skips: bool = False  # the task runs although an upstream was skipped
    is_sensor: bool = False  # the task waits for its upstreams in other workflows, and then ends


class KubernetesTarget(Struct, frozen=True):
    """Where a runner starts a job, in place of this machine."""

    source: str
    namespace: str | None = None
    image: str | None = None
    template: Path | None = None


class JobOrigin(Struct, frozen=True):
    """The source of a synced job, and what the source reports about it."""

    source: str
    # `pending`: no sync has listed the source's jobs yet. `missing`: the config names the job, but
    # the source does not list it. `removed`: only its history remains.
    status: Literal["listed", "pending", "missing", "removed"] = "pending"
    notes: tuple[str, ...] = ()
    logs_outcome: bool = True
    first_listed_at: float | None = None
    rescheduled_at: float | None = None  # when a sync last found a change of its schedule
    # Whether a hold on the job is in effect at the source. One on a `system` job may be only ours.
    enforces_hold: bool = False
    workflow: WorkflowRole | None = None
    has_runner: bool = False  # another pysched starts it, so it waits for upstreams and retries


class Job(Struct, frozen=True):
    name: str
    schedule: Schedule | Literal["manual"] | None = None
    depends_on: tuple[Dependency, ...] = ()
    zone: ZoneInfo = UTC_ZONE
    command: str | tuple[str, ...] | None = None
    cwd: Path | None = None
    env: Mapping[str, str] = {}
    enabled: bool = True
    external: bool = False
    monitor: bool = True  # if False, the job is shown but raises no problem
    grace: float = 2 * MINUTE
    jitter: float = 0
    deadline: Deadline | None = None
    description: str = ""
    owner: str = ""
    tags: tuple[str, ...] = ()
    location: str = ""  # file:line
    timeout: float | None = None
    retries: Retries = Retries()
    overlap: Literal["wait", "skip", "allow"] = "wait"
    catch_up: Literal["latest", "none", "all"] = "latest"
    origin: JobOrigin | None = None  # set if the job belongs to a source
    trigger: Literal["all", "any"] = "all"  # which of its upstreams release the job
    success_exit_codes: tuple[int, ...] = ()  # besides 0
    fingerprint: str = ""  # identifies the crontab line that the job was imported from
    # Set if the config gives the job no zone, and the machine's zone is not UTC.
    has_ambiguous_zone: bool = False
    kubernetes: KubernetesTarget | None = None

    def get_start_time(self, firing: float) -> float:
        """Return the scheduled start of `firing`: the firing time, or its tick if ticks are set."""
        return schedule.get_start_time(firing) if (schedule := self.clock_schedule) else firing

    @property
    def clock_schedule(self) -> Schedule | None:
        return None if isinstance(self.schedule, str) else self.schedule

    @property
    def source(self) -> str | None:
        return self.origin.source if self.origin else None

    @property
    def workflow(self) -> WorkflowRole | None:
        return self.origin.workflow if self.origin else None

    @property
    def is_follower(self) -> bool:
        return self.schedule is None and bool(self.depends_on)

    @property
    def is_manual(self) -> bool:
        return self.clock_schedule is None and not self.is_follower

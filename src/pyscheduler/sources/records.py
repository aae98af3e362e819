"""The values that a `Source` exchanges with the synchronizer.

Job names have no `SOURCE/` prefix: the synchronizer adds it, in `depends_on` too. Times are Unix
seconds. Remote text is passed as it is, and the synchronizer removes control characters.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any, Literal

from msgspec import Struct

from pyscheduler.schedule.model.events import Event, EventKind
from pyscheduler.schedule.model.jobs import Job, WorkflowRole
from pyscheduler.schedule.model.states import RunState
from pyscheduler.schedule.params import Params


class SyncedJob(Struct, frozen=True):
    """A job as its source defines it. Every field is stored, so none may hold a command."""

    name: str
    # Job keys as in a config file, in JSON types: `{"schedule": {"cron": "0 2 * * *"},
    # "timezone": "Europe/Berlin", "depends_on": [{"job": "dump", "on": "done"}]}`.
    settings: Mapping[str, Any] = {}
    location: str = ""  # where it is defined, such as `/etc/cron.d/backup:3`
    notes: tuple[str, ...] = ()  # sentences for the job's details
    logs_outcome: bool = True  # False if its runs finish as `unknown`
    hold_reason: str | None = None  # not None while the source has paused the job
    next_start: float | None = None  # the source's own next start, random delay included
    wait_reason: str = ""  # why a start that is due has not happened, such as ImagePullBackOff
    reference: str = ""  # opaque; returned to the source in requests
    workflow: WorkflowRole | None = None


class SyncedRun(Struct, frozen=True, gc=False):
    """The full state of a run. It replaces a stored run with the same `external_id`."""

    external_id: str  # unique within the source, and the same in every sync
    job: str
    state: RunState
    started: float
    finished: float | None = None  # None if `running`, or if `unknown` with no logged end
    exit_code: int | None = None
    scheduled_for: float | None = None  # None: the run is matched to a firing by its start
    run_date: date | None = None
    attempt: int | None = None
    params: Params | None = None
    reason: str | None = None
    host: str | None = None
    correlation_key: str | None = None  # shared by the runs of one workflow run, such as a DAG run
    log_reference: str | None = None  # opaque; passed to `read_log`. None if there is no log
    log_tail: bytes | None = None  # the end of a log that the source will delete
    retry_delay: float | None = None  # from the end of a failed run to its automatic retry
    cpu_seconds: float | None = None
    peak_memory: int | None = None  # bytes


class SyncRequest(Struct, frozen=True):
    """The input of one sync: the committed state of the source."""

    now: float
    history_start: float  # a first sync reads back to this time
    cursor: str | None = None  # of the last committed batch; None in the first sync
    known_jobs: Mapping[str, SyncedJob] = {}  # of the last committed listing
    open_runs: Sequence[SyncedRun] = ()  # stored as `running`; the source must finish each one
    configured_jobs: Mapping[str, Job] = {}  # the config's own jobs, for sources with no prefix
    # Whether the run with an external id is stored with its result.
    has_finished_run: Callable[[str], bool] = lambda _: False
    runs_own_jobs: bool = False  # a job of the config runs on the source's cluster


class SyncBatch(Struct, frozen=True):
    """Changes that are committed in one transaction. A field that is None keeps its value."""

    # The complete listing: a job that it omits is removed. Yield it before or with the first runs.
    jobs: Sequence[SyncedJob] | None = None
    runs: Sequence[SyncedRun] = ()  # at most about 1,000, to keep the write lock short
    cursor: str | None = None  # resumes after this batch, even in another process
    events: Sequence[Event] = ()  # operator actions; one that is already stored is ignored
    discarded_run_ids: Sequence[str] = ()  # external ids that turned out not to be runs
    # The range in which every run has been reported. Firings outside it are not `missed`. When a
    # sync completes, they default to the first sync's `history_start` and to `SyncRequest.now`.
    covered_from: float | None = None
    covered_until: float | None = None
    # The warnings of all batches of a sync replace those of the previous sync.
    warnings: Sequence[str] = ()
    scheduler_error: str | None = None  # the source answers, but its scheduler is down


class LogRequest(Struct, frozen=True):
    job: SyncedJob
    run: SyncedRun
    position: str | None = None  # of the previous chunk; None reads from the start


class LogChunk(Struct, frozen=True):
    """Part of a log. Empty `data` means that there is no more output for now."""

    data: bytes
    position: str | None = None  # opaque; where the next read continues
    origin: str = ""  # shown above the output, such as `the end of /var/log/backup.log`


class ActionRequest(Struct, frozen=True):
    kind: EventKind
    job: SyncedJob
    run: SyncedRun | None = None  # the run in progress for `kill`, or else the selected run
    run_date: date | None = None
    firing: float | None = None
    downstream: bool = False
    until: float | None = None  # expiry time of a hold
    outcome: Literal["success", "failed"] | None = None  # of a mark
    who: str = ""
    note: str = ""
    workflow_run: SyncedRun | None = None  # a run of the selected workflow run, if there is one
    is_date_requested: bool = False  # whether the operator named `run_date`

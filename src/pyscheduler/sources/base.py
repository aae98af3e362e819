"""`Source`: the interface between the synchronizer and another scheduler."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.events import EventKind
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.records import (
    ActionRequest,
    LogChunk,
    LogRequest,
    SyncBatch,
    SyncedJob,
    SyncRequest,
)
from pyscheduler.sources.secrets import SecretReader


class Source(ABC):
    """An adapter for one scheduler. It never touches the store.

    The constructor does no I/O. An instance is used by one thread, `close` aside. After an error,
    the synchronizer closes it and resumes from the committed cursor with a new instance. Logs,
    details and actions use instances of their own.

    Every method that does I/O has a timeout, and raises `SourceError` with the cause.
    """

    supported_actions: ClassVar[frozenset[EventKind]] = frozenset()
    # Whether an action comes back in `SyncBatch.events`. If not, it is recorded when it is sent.
    reports_actions: ClassVar[bool] = False

    def __init__(self, config: SourceConfig) -> None:
        self.config = config
        self.secrets = SecretReader(config)

    @abstractmethod
    def fetch_batches(self, request: SyncRequest) -> Iterator[SyncBatch]:
        """Yield the changes since `request.cursor`; the history newest first, in a first sync.

        Each batch is committed before the iterator resumes. The sync is complete when it ends.
        Reporting a run again is harmless. Jobs that `config.is_included` rejects are dropped by the
        synchronizer, so a source checks it only to save requests.
        """

    def watch_changes(self, notify: Callable[[], None]) -> None:  # noqa: B027
        """Arrange for `notify` to be called, from any thread, whenever there is something to sync.

        A continuous synchronizer calls this once, after the instance's first complete sync. It
        must not block. Without it, the source is only polled every `config.interval`.
        """

    def read_log(self, request: LogRequest) -> LogChunk:
        """Return the output of `request.run` after `request.position`."""
        return LogChunk(b"")

    def read_job_details(self, job: SyncedJob) -> Sequence[tuple[str, str]]:
        """Return `(label, text)` pairs about `job` that must not be stored, such as its command."""
        return ()

    def describe_action(self, request: ActionRequest) -> str:
        """Return the real effect of `request` for its confirmation, without I/O.

        It is an imperative clause, such as `pause the whole DAG nightly`. Raises `SourceError` with
        the reason if the source cannot perform `request`.
        """
        raise SourceError(f"a source of type {self.config.type} cannot {request.kind} a job")

    def perform_action(self, request: ActionRequest) -> str:
        """Perform `request`, which `describe_action` accepted, and describe the result."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release connections, watches and child processes. Another thread may be in a method."""

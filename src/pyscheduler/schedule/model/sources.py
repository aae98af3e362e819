"""The settings of a source, and its sync status. Times are Unix seconds."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.timeutils.durations import DAY


class SourceConfig(Struct, frozen=True):
    """One entry of the config's `sources` section."""

    name: str
    type: str
    options: Mapping[str, Any] = {}  # the parsed keys that are specific to `type`
    history: float = 30 * DAY
    interval: float = 30
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    actions: bool = False

    @property
    def prefix(self) -> str:
        """The prefix of the source's job names.

        `system` has none, so that its jobs merge with imported and wrapped ones.
        """
        return "" if self.type == "system" else f"{self.name}/"

    def is_included(self, job_name: str) -> bool:
        """Return whether `include` and `exclude` select `job_name`, which has no prefix.

        A glob matches the name with or without the prefix.
        """
        names = (job_name, self.prefix + job_name)

        def matches_any(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)

        return (not self.include or matches_any(self.include)) and not matches_any(self.exclude)


def find_source_for_job(sources: Mapping[str, SourceConfig], job_name: str) -> SourceConfig | None:
    """Return the source whose prefix `job_name` has, or else the first source with no prefix."""
    source = sources.get(job_name.partition("/")[0])
    if source and source.prefix and job_name.startswith(source.prefix):
        return source
    return next((source for source in sources.values() if not source.prefix), None)


class DeclaredJob(Struct, frozen=True):
    """A job as the config files define it, before a source's definition is merged into it."""

    job: Job
    fields: frozenset[str] = frozenset()  # the fields of `Job` that the config sets


class SourceStatus(Struct, frozen=True):
    """The outcome of a source's syncs."""

    name: str
    synced_at: float | None = None  # when the last complete sync ended
    active_at: float | None = None  # when a sync last made progress
    # The range in which every run has been synced.
    covered_from: float | None = None
    covered_until: float | None = None
    error: str | None = None  # why the last sync failed, or why the scheduler is down
    error_since: float | None = None
    warnings: tuple[str, ...] = ()


class SyncedJobState(Struct, frozen=True, gc=False):
    """What a source reports about the next start of a job."""

    next_start: float | None = None
    wait_reason: str = ""


class JobListing(Struct, frozen=True, gc=False):
    """The stored definition of a synced job."""

    source: str
    name: str  # with the source's prefix
    definition: str  # JSON
    first_listed_at: float
    rescheduled_at: float | None = None
    is_removed: bool = False

"""The rule by which a released entry that cannot start is skipped. The planner shares it."""

from collections.abc import Collection

from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.jobs import Job


def find_skip_reason(
    job: Job, entry: Entry, running_firings: Collection[float | None], *, is_newest: bool
) -> str | None:
    """Return why `entry` leaves the queue without a run, or None if it keeps waiting.

    `running_firings` are those of the job's runs in progress. `is_newest` is False if a later
    entry with the same `params` is waiting too.
    """
    # Simultaneous firings run in sequence. Otherwise all but one would always be skipped.
    is_same_instant = entry.firing is not None and entry.firing in running_firings
    if job.overlap == "skip" and running_firings and not is_same_instant:
        return "the run before it was still going (overlap: skip)"
    if job.clock_schedule and not is_newest:
        return "a newer firing took its place in the queue"
    return None

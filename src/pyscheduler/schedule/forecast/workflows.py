"""The entries of one workflow run, such as a DAG run. They share a run date and a firing."""

from collections.abc import Callable, Iterable, Iterator
from weakref import WeakMethod

from msgspec.structs import replace

from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.states import PENDING_STATES
from pyscheduler.schedule.timeutils.durations import DAY

type EntryFinder = Callable[[EntryRef], Entry | None]

_UNFINISHED_STATES = PENDING_STATES | {"running"}


def iter_sibling_entries(
    find_entry: EntryFinder, entry: Entry, job_names: Iterable[str]
) -> Iterator[Entry]:
    """Yield the entries of `job_names` in the workflow run of `entry`."""
    for name in job_names:
        if sibling := find_entry(EntryRef(name, entry.run_date, entry.firing, entry.params)):
            yield sibling


def find_last_task_entry(find_entry: EntryFinder, job: Job, entry: Entry) -> Entry | None:
    """Return the unfinished task that is expected to end the workflow run `entry`."""
    tasks = iter_sibling_entries(find_entry, entry, job.workflow.final_jobs if job.workflow else ())
    unfinished = (t for t in tasks if t.state in _UNFINISHED_STATES and not t.conditional)
    return max(unfinished, key=lambda task: task.finish, default=None)


class WorkflowFinishEstimator:
    """Keeps a workflow run from being expected to end before its tasks."""

    def __init__(self, find_entry: EntryFinder, now: float) -> None:
        """`find_entry` is a method of the estimator's owner, and is referenced weakly."""
        self._get_entry_finder, self._now = WeakMethod(find_entry), now
        self._active_jobs: set[str] = set()  # a config may make a task wait for its own workflow

    def extend_entry(self, job: Job, entry: Entry) -> Entry:
        # Later runs keep their median, so that a workflow's row does not compute all its tasks.
        is_relevant = entry.state == "running" or (
            job.deadline and entry.state in PENDING_STATES and entry.start <= self._now + DAY
        )
        find_entry = self._get_entry_finder()
        if not (is_relevant and find_entry) or job.name in self._active_jobs:
            return entry
        self._active_jobs.add(job.name)
        try:
            task = find_last_task_entry(find_entry, job, entry)
        finally:
            self._active_jobs.remove(job.name)
        return replace(entry, finish=task.finish) if task and task.finish > entry.finish else entry

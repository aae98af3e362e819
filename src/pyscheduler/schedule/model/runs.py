"""Runs: the recorded executions of jobs."""

from collections.abc import Iterable
from datetime import date
from typing import Literal

from msgspec import Struct

from pyscheduler.schedule.model.states import FAILURE_STATES, RETRYABLE_STATES, RunState
from pyscheduler.schedule.params import NO_PARAMS, Params, ParamValue

type RunSource = Literal[
    "exec",  # `pysched exec`
    "import",
    "sync",  # read from a source
    "daemon",
    "tick",
    "run",  # an operator's request
    "mark",  # a state set by an operator; no command ran
]

# Runs from these sources record their firing, run date and attempt, so they need no matching.
RUNNER_SOURCES: frozenset[RunSource] = frozenset({"daemon", "tick", "run", "mark"})

# The synced runs of one entry that differ in this param are the parallel parts of a mapped task.
MAP_INDEX_PARAM = "map_index"


class Run(Struct, frozen=True, gc=False):
    """A recorded run. Times are Unix seconds.

    `RunMatcher` derives the firing, run date and attempt when they are not recorded.
    """

    job: str
    state: RunState
    started: float
    finished: float | None = None
    id: int = 0
    exit_code: int | None = None
    run_date: date | None = None
    scheduled_for: float | None = None
    attempt: int | None = None
    params: Params | None = None
    via_run: int | None = None
    reason: str | None = None
    host: str | None = None
    log: str | None = None
    source: RunSource = "exec"
    retry_delay: float | None = None  # seconds before the next attempt, if this one fails
    request: int | None = None  # id of the run request that it fulfils
    cpu_seconds: float | None = None  # user plus system time, with that of its child processes
    peak_memory: int | None = None  # bytes

    @property
    def retry_at(self) -> float | None:
        """The time of the next attempt; None if no retry is needed or none remains."""
        if self.state not in RETRYABLE_STATES or self.retry_delay is None or self.finished is None:
            return None
        return self.finished + self.retry_delay

    @property
    def map_index(self) -> ParamValue:
        return self.params.get(MAP_INDEX_PARAM) if self.params and self.is_synced else None

    @property
    def entry_params(self) -> Params:
        """The recorded `params` that identify the run's entry."""
        return self.params if self.params and self.map_index is None else NO_PARAMS

    @property
    def is_runner_recorded(self) -> bool:
        """Whether a runner or an operator action recorded the run, with its run date."""
        return self.source in RUNNER_SOURCES

    @property
    def is_imported(self) -> bool:
        return self.source == "import"

    @property
    def is_synced(self) -> bool:
        return self.source == "sync"

    @property
    def has_unknown_end(self) -> bool:
        """Whether the run's end was not logged. `finished` then equals `started`."""
        return self.state == "unknown" and self.finished == self.started

    @property
    def is_declined(self) -> bool:
        """Whether the command itself declined to work, by a guard, a lock or a condition."""
        return self.state == "skipped" and self.source in ("exec", "sync")

    @property
    def is_manual_mark(self) -> bool:
        return self.source == "mark"

    @property
    def is_implicit(self) -> bool:
        """Whether the run has to be matched to a firing by its start time."""
        return self.scheduled_for is None and self.source not in RUNNER_SOURCES

    @property
    def is_duration_sample(self) -> bool:
        """Whether the run's duration counts towards the job's estimates."""
        if self.state == "unknown":
            return not self.has_unknown_end
        return self.state == "success" and not self.is_manual_mark


def sort_by_attempt(runs: Iterable[Run]) -> list[Run]:
    """Sort `runs` by attempt number if all have one, and otherwise by start time.

    Start times are out of order if the clock was set back. The last run of a mapped task is the one
    that decides its entry.
    """
    runs = sorted(runs, key=lambda run: run.started)
    if all(run.attempt for run in runs):
        runs.sort(key=lambda run: run.attempt or 0)
    if runs and runs[-1].map_index is not None:
        latest_attempts = {run.map_index: run for run in runs}
        runs.remove(deciding_run := max(latest_attempts.values(), key=_rank_mapped_run))
        runs.append(deciding_run)
    return runs


def _rank_mapped_run(run: Run) -> tuple[bool, bool, bool, float]:
    """Rank a final failure first, and then an unfinished part, a success and the later time."""
    is_retried = run.retry_at is not None
    return (
        run.state in FAILURE_STATES and not is_retried,
        is_retried or run.finished is None,
        run.state != "skipped",
        run.finished or run.started,
    )

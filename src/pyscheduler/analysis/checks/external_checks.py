"""Warnings about jobs that another scheduler starts."""

from collections.abc import Iterator
from math import inf

from pyscheduler.analysis.causes import Cause
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.external_firings import starts_at_firing
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.states import PENDING_STATES
from pyscheduler.schedule.timeutils.durations import DAY

_MIN_SKIPPED_FIRINGS = 3


def check_skipping(forecaster: StoreForecaster, job: Job, _: Entry | None) -> Iterator[Cause]:
    """Report a job that has succeeded before, and has declined every run for a day."""
    snapshot = forecaster.snapshot
    if not (job.external and job.enabled) or job.workflow:  # a branch skips tasks by design
        return
    stats = snapshot.get_job_stats(job.name)
    latest_run, after = stats.latest_run, stats.last_success_start
    if not (latest_run and latest_run.is_declined) or after is None:
        return
    if failure := next(snapshot.iter_failures(job.name, after, inf, newest_first=True), None):
        after = failure.started
    first_skip, firings = None, set[float]()
    while len(firings) < _MIN_SKIPPED_FIRINGS:
        if not (run := snapshot.find_earliest_run(job.name, after)):
            return
        after = run.started
        if run.is_declined:
            first_skip = first_skip or run
            firings.add(forecaster.matcher.match_run(run).firing or run.started)
        else:
            first_skip, firings = None, set()
    assert first_skip
    reason = f": {latest_run.reason}" if latest_run.reason else ""
    yield Cause(
        job.name,
        "skipping",
        forecaster.build_run_entry(latest_run),
        max(after, first_skip.started + DAY),
        message=("has skipped every run since ", first_skip.started, reason),
    )


def check_upstream_order(
    forecaster: StoreForecaster, job: Job, next_entry: Entry | None
) -> Iterator[Cause]:
    """Report a job whose scheduler will start it before an upstream is expected to end."""
    if not (job.depends_on and starts_at_firing(job) and next_entry):
        return
    via = forecaster.check_dependencies(next_entry.ref).via
    is_unfinished = via and (via.state in PENDING_STATES or via.state == "running")
    if via and is_unfinished and via.finish > next_entry.start:
        message = ("starts at ", next_entry.start, f", before {via.job} ends at ~", via.finish)
        since = min(via.start, next_entry.start) - DAY
        yield Cause(job.name, "starts_before_upstream", next_entry, since, message=message)

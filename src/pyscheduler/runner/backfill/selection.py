"""The firings that a backfill covers, and how long one takes. This module does no I/O."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from itertools import islice

from msgspec import Struct

from pyscheduler.errors import PyschedError
from pyscheduler.runner.action_targets import get_due_refs
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.states import FAILURE_STATES
from pyscheduler.schedule.timeutils.timezones import to_local_date
from pyscheduler.text import format_suggestion

MAX_FIRINGS = 100_000


class BackfillSpec(Struct, frozen=True):
    """What to backfill. Both dates are inclusive."""

    job: str
    first_date: date
    last_date: date
    downstream: bool = False  # also rerun the followers that have run
    only_failed: bool = False
    parallel: int = 1


def check_backfillable(config: Config, job_name: str) -> None:
    if not (job := config.jobs.get(job_name)):
        raise PyschedError(f"unknown job {job_name!r}{format_suggestion(job_name, config.jobs)}")
    if job.external:
        raise PyschedError(f"{job_name} is external: backfill it in its own scheduler")
    if not job.enabled:
        raise PyschedError(f"{job_name} is disabled; enable it to backfill it")


def select_firings(forecaster: Forecaster, spec: BackfillSpec) -> list[EntryRef]:
    """Return the due firings that `spec` selects, oldest first."""
    check_backfillable(forecaster.config, spec.job)
    job = forecaster.config.jobs[spec.job]
    today = to_local_date(forecaster.now, job.zone)
    if spec.last_date < spec.first_date:
        raise PyschedError(
            f"the last date, {spec.last_date}, is before the first, {spec.first_date}"
        )
    if spec.first_date > today:
        raise PyschedError(f"run date {spec.first_date} is in the future; today is {today}")
    day_count = (min(spec.last_date, today) - spec.first_date).days + 1
    days = (spec.first_date + timedelta(offset) for offset in range(day_count))
    refs = list(islice(_iter_due_refs(forecaster, job, days), MAX_FIRINGS + 1))
    if len(refs) > MAX_FIRINGS:
        raise PyschedError(
            f"{job.name} has over {MAX_FIRINGS:,} firings in those dates; choose fewer dates"
        )
    if spec.only_failed:
        return [ref for ref in refs if _get_state(forecaster, ref) in FAILURE_STATES]
    # Today's run is the runner's to start, and one in progress is not repeated.
    return [
        ref
        for ref in refs
        if ref.run_date < today - timedelta(1)
        or _get_state(forecaster, ref) not in ("running", "expected", "due", "queued")
    ]


def estimate_chain_duration(
    config: Config, job_names: Iterable[str], get_duration: Callable[[str], float | None]
) -> float:
    """Return the longest path through `job_names`. A job with no history counts as zero."""
    finishes: dict[str, float] = {}
    for name in sorted(set(job_names), key=lambda name: config.graph.rank.get(name, 0)):
        upstream_finishes = (finishes.get(edge.job, 0) for edge in config.get_job(name).depends_on)
        finishes[name] = max(upstream_finishes, default=0) + (get_duration(name) or 0)
    return max(finishes.values(), default=0)


def _iter_due_refs(forecaster: Forecaster, job: Job, days: Iterable[date]) -> Iterator[EntryRef]:
    is_manual = job.name in forecaster.config.graph.unscheduled_jobs
    for day in days:
        if is_manual or job.clock_schedule or forecaster.run_dates.is_scheduled_date(job.name, day):
            yield from get_due_refs(forecaster, job, day)


def _get_state(forecaster: Forecaster, ref: EntryRef) -> str | None:
    entry = forecaster.find_entry(ref)
    return entry.state if entry else None

"""The live forecast and its JSON form."""

from collections.abc import Collection, Iterable, Iterator
from datetime import date, datetime

from msgspec import Struct
from msgspec.structs import asdict

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast import compute_forecast
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import DeadlineState, State
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime

DEFAULT_SPAN_SECONDS = DAY


class EntryReport(Struct, frozen=True, gc=False):
    """One expected run in the forecast."""

    job: str
    run_date: date
    expected_start: datetime
    expected_duration: float | None
    via: str | None
    queued_behind: str | None
    params: Params
    waiting_on: tuple[str, ...]
    state: State
    earliest_start: datetime
    latest_start: datetime
    deadline: datetime | None
    deadline_state: DeadlineState | None
    miss_probability: float | None
    slack: float | None


class WhatIfEntryReport(EntryReport, frozen=True, gc=False):
    """The JSON form of a forecast entry with a what-if applied."""

    moved_by: float  # delay of the start in seconds, relative to the baseline
    deadline_state_before: DeadlineState | None


def build_entry_report(entry: Entry) -> EntryReport:
    start, estimate = to_utc_datetime(entry.start), entry.estimate
    return EntryReport(
        entry.job,
        entry.run_date,
        start,
        round_seconds(entry.median_duration),
        entry.via,
        entry.queued_behind,
        dict(entry.params),
        entry.waiting_on,
        entry.state,
        entry.earliest_start if estimate else start,
        entry.latest_start if estimate else start,
        entry.deadline if estimate else None,
        estimate.deadline_state if estimate else None,
        estimate.miss_probability if estimate else None,
        round_seconds(estimate.slack) if estimate else None,
    )


def round_seconds(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)


def list_tag_names(config: Config) -> list[str]:
    return sorted({tag for job in config.jobs.values() for tag in job.tags})


def compute_live_forecast(
    forecaster: Forecaster,
    start: float,
    end: float,
    jobs: Collection[str] = (),
    tags: Collection[str] = (),
) -> list[Entry]:
    """Return the live forecast for `(start, end]`."""
    return compute_forecast(forecaster, start, end, select_jobs(forecaster.config, jobs, tags))


def select_jobs(config: Config, jobs: Collection[str], tags: Collection[str]) -> list[str]:
    """Return the names in `jobs` that have one of `tags`. An empty collection matches all."""
    return [
        job_name
        for job_name, job in config.jobs.items()
        if (not jobs or job_name in jobs) and (not tags or any(tag in tags for tag in job.tags))
    ]


def iter_what_if_reports(
    what_if_forecaster: StoreForecaster, entries: Iterable[Entry]
) -> Iterator[WhatIfEntryReport]:
    baseline_forecaster = what_if_forecaster.build_baseline()
    affected_jobs = set(
        what_if_forecaster.config.graph.get_downstream_closure(what_if_forecaster.what_if_jobs)
    )
    affected_jobs.update(what_if_forecaster.get_queue_peers(what_if_forecaster.what_if_jobs))
    for entry in entries:
        moved_by, state = 0.0, entry.deadline_state
        if entry.job in affected_jobs and (before := baseline_forecaster.find_entry(entry.ref)):
            deadline_status = baseline_forecaster.analyzer.get_deadline_status(before)
            moved_by = round(entry.start - before.start, 3)
            state = deadline_status.state if deadline_status else None
        yield WhatIfEntryReport(
            **asdict(build_entry_report(entry)), moved_by=moved_by, deadline_state_before=state
        )

"""A job's trend, and the date on which it first breaks a deadline."""

from datetime import date
from itertools import islice
from math import inf

from msgspec import Struct

from pyscheduler.analysis.insights.duration_trend import Trend, fit_trend
from pyscheduler.analysis.insights.job_history import DEFAULT_HISTORY_SECONDS
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.formatting.metrics import format_precise_duration
from pyscheduler.formatting.times import TimeFormatter, format_rounded_duration
from pyscheduler.schedule.forecast.iteration import iter_entries
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.timeutils.durations import DAY, WEEK
from pyscheduler.schedule.timeutils.timezones import to_local_date
from pyscheduler.store.snapshots.history_queries import read_probed_samples

NO_TREND_MESSAGE = "No steady trend in its duration."

# Does not divide a day or an hour, so that a frequent job is probed at all times of the day.
_PROBE_STEP_SECONDS = 19_001
_MAX_PROJECTION_SECONDS = 365 * DAY
_MAX_INSPECTED_ENTRIES = 8


class DurationLimit(Struct, frozen=True):
    """The longest duration of a job that still meets the `deadline` of `deadline_job`."""

    seconds: float
    deadline_job: str
    deadline: float
    weekday_factor: float  # of the weekday on which the limit is tightest

    @property
    def trend_seconds(self) -> float:
        """The value of the trend's line at which that weekday's runs reach the limit."""
        return self.seconds / self.weekday_factor


class TrendProjection(Struct, frozen=True):
    job: str
    trend: Trend
    limit: DurationLimit | None = None
    breach_at: float | None = None  # when the trend exceeds `limit`; None if not within a year

    @property
    def is_slowing(self) -> bool:
        return self.trend.slope > 0

    @property
    def is_over_limit(self) -> bool:
        return self.limit is not None and self.trend.end_duration > self.limit.trend_seconds

    @property
    def sort_key(self) -> tuple[float, float]:
        """Orders by the time of the breach, and then by the relative growth."""
        return self.breach_at or inf, self.trend.start_duration / max(self.trend.end_duration, 1)

    def project_duration(self, instant: float) -> float:
        """Return the duration at `instant` of the runs that reach the limit first."""
        return self.trend.compute_duration(instant) * (
            self.limit.weekday_factor if self.limit else 1
        )

    def get_breach_date(self, time_formatter: TimeFormatter) -> date | None:
        return to_local_date(self.breach_at, time_formatter.zone) if self.breach_at else None

    def format_growth(self) -> str:
        return f"{format_precise_duration(abs(self.trend.slope) * WEEK)} a week"

    def format_change(self, time_formatter: TimeFormatter) -> str:
        trend = self.trend
        since = time_formatter.format_date(to_local_date(trend.start, time_formatter.zone))
        return (
            f"{'Slower' if self.is_slowing else 'Faster'} by {self.format_growth()}: "
            f"from {format_rounded_duration(trend.start_duration)} "
            f"to {format_rounded_duration(trend.end_duration)} since {since}."
        )

    def format_breach(self, time_formatter: TimeFormatter) -> str:
        """Return a sentence on the deadline; empty if the job is getting faster."""
        if not self.is_slowing:
            return ""
        if not (limit := self.limit):
            return "No upcoming deadline depends on it."
        if not (day := self.get_breach_date(time_formatter)):
            return "At this rate it breaks no deadline within a year."
        subject = "it" if limit.deadline_job == self.job else limit.deadline_job
        deadline = f"its {time_formatter.to_local_datetime(limit.deadline):%H:%M} deadline"
        if self.is_over_limit:
            return f"At this duration {subject} already misses {deadline}."
        return (
            f"At this rate {subject} first misses {deadline} on {time_formatter.format_day(day)}."
        )


def find_trend_projection(
    forecaster: StoreForecaster, job_name: str, start: float | None = None
) -> TrendProjection | None:
    """Return the steady trend of the runs from `start`, by default of the last year, or None."""
    snapshot, now = forecaster.snapshot, forecaster.now
    if (first_start := snapshot.get_first_start(job_name)) is None:
        return None
    start = now - DEFAULT_HISTORY_SECONDS if start is None else start
    # Aligned, so that the same runs are probed as time passes.
    probe_start = max(start, first_start) // _PROBE_STEP_SECONDS * _PROBE_STEP_SECONDS
    samples = read_probed_samples(snapshot, job_name, probe_start, _PROBE_STEP_SECONDS)
    if not (trend := fit_trend([sample for sample in samples if sample[0] >= start])):
        return None
    if now - trend.end > (trend.end - trend.start) / 2:
        return None  # the job has not succeeded for too long to extrapolate
    if trend.slope < 0 or not (limit := _find_duration_limit(forecaster, job_name, trend)):
        return TrendProjection(job_name, trend)
    breach_at = max(trend.end + (limit.trend_seconds - trend.end_duration) / trend.slope, now)
    if breach_at > now + _MAX_PROJECTION_SECONDS:
        return TrendProjection(job_name, trend, limit)
    schedule = forecaster.config.get_job(job_name).clock_schedule
    next_firing = schedule.first_after(breach_at) if schedule else None
    return TrendProjection(job_name, trend, limit, next_firing or breach_at)


def _find_duration_limit(
    forecaster: StoreForecaster, job_name: str, trend: Trend
) -> DurationLimit | None:
    """Return the tightest limit among the next entries, which may differ by weekday."""
    entries = iter_entries(forecaster, job_name, forecaster.now, forward=True)
    limits = (
        _compute_duration_limit(forecaster, entry, trend)
        for entry in islice(entries, _MAX_INSPECTED_ENTRIES)
        # A chain that has begun shows today's delays, and not the trend.
        if entry.state == "expected" and forecaster.analyzer.get_chain_start(entry) > forecaster.now
    )
    return min(filter(None, limits), key=lambda limit: limit.trend_seconds, default=None)


def _compute_duration_limit(
    forecaster: StoreForecaster, entry: Entry, trend: Trend
) -> DurationLimit | None:
    analyzer = forecaster.analyzer
    slack, limiting_entry = analyzer.compute_slack(entry), analyzer.find_limiting_entry(entry)
    status = limiting_entry and analyzer.get_deadline_status(limiting_entry)
    if slack is None or not limiting_entry or not status or status.is_stuck:
        return None
    return DurationLimit(
        entry.finish - entry.start + slack,
        limiting_entry.job,
        status.deadline,
        trend.get_weekday_factor(entry.start),
    )

"""A job's history and trend, as JSON and as text."""

from datetime import date, datetime

from msgspec import Struct

from pyscheduler.analysis.insights.job_history import JobHistory, Metric
from pyscheduler.analysis.insights.trend_projection import TrendProjection
from pyscheduler.formatting.metrics import format_success_rate
from pyscheduler.formatting.times import TimeFormatter, format_rounded_duration
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.timezones import to_local_date, to_utc_datetime
from pyscheduler.text import format_count, join_with_spaces

SLOWING_JOB_COLUMNS = ("JOB", ">WAS", ">NOW", "GROWTH", "FIRST MISSED DEADLINE")


class TrendReport(Struct, frozen=True):
    summary: str
    seconds_per_day: float
    since: datetime
    initial_duration: float
    current_duration: float
    deadline_job: str | None


class StatsReport(Struct, frozen=True):
    job: str
    runs: int
    failures: int
    success_rate: float | None
    p50: float | None
    p95: float | None
    cpu_seconds: dict[str, float] | None
    peak_memory: dict[str, float] | None
    trend: TrendReport | None
    projected_breach: date | None


def build_stats_report(
    job: str, history: JobHistory, projection: TrendProjection | None, time_formatter: TimeFormatter
) -> StatsReport:
    def build_percentiles(metric: Metric) -> dict[str, float] | None:
        if not (percentiles := history.get_percentiles(metric)):
            return None
        return {name: round(value, 3) for name, value in percentiles._asdict().items()}

    durations = build_percentiles("duration") or {}
    return StatsReport(
        job,
        history.run_count,
        history.failure_count,
        history.success_rate,
        durations.get("p50"),
        durations.get("p95"),
        build_percentiles("cpu_seconds"),
        build_percentiles("peak_memory"),
        _build_trend_report(projection, time_formatter) if projection else None,
        projection.get_breach_date(time_formatter) if projection else None,
    )


def list_summary_phrases(history: JobHistory, time_formatter: TimeFormatter) -> list[str]:
    """Return phrases such as `92 runs since 20 Jul` and `97.8% succeeded`."""
    if not history.run_count:
        return ["no runs in this period"]
    since = time_formatter.format_date(to_local_date(history.start, time_formatter.zone))
    phrases = [f"{format_count(history.run_count, 'run')} since {since}"]
    if history.success_rate is not None:
        phrases.append(f"{format_success_rate(history.success_rate)} succeeded")
    return phrases


def format_slowing_job(projection: TrendProjection, time_formatter: TimeFormatter) -> list[str]:
    """Return the text for each of `SLOWING_JOB_COLUMNS`."""
    trend, limit = projection.trend, projection.limit
    breach_text = "not within a year" if limit else "no deadline ahead"
    if limit and (day := projection.get_breach_date(time_formatter)):
        breach_text = "already" if projection.is_over_limit else time_formatter.format_day(day)
        breach_text += "" if limit.deadline_job == projection.job else f" ({limit.deadline_job})"
    durations = map(format_rounded_duration, (trend.start_duration, trend.end_duration))
    return [projection.job, *durations, projection.format_growth(), breach_text]


def _build_trend_report(projection: TrendProjection, time_formatter: TimeFormatter) -> TrendReport:
    trend = projection.trend
    return TrendReport(
        join_with_spaces(
            projection.format_change(time_formatter), projection.format_breach(time_formatter)
        ),
        round(trend.slope * DAY, 3),
        to_utc_datetime(trend.start),
        round(trend.start_duration, 3),
        round(trend.end_duration, 3),
        projection.limit.deadline_job if projection.limit else None,
    )

"""Conversion of a DAG's timetable to a schedule that agrees with Airflow's own next run."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from zoneinfo import available_timezones

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks import Cron
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE, WEEK
from pyscheduler.sources.airflow.replies import Dag

_DELTA_PATTERN = re.compile(r"(?:([0-9]{1,5}) days?, )?([0-9]{1,2}):([0-9]{2}):([0-9]{2})")
_ASSET_PREFIX_PATTERN = re.compile("^Asset (or|and) ")
_MAX_COMPARED_HOURS = 2000
# Of the zones that have the same rules, the first is chosen.
_COMMON_ZONES = (
    *("UTC", "Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York"),
    *("America/Chicago", "America/Denver", "America/Los_Angeles", "America/Sao_Paulo"),
    *("Asia/Tokyo", "Asia/Shanghai", "Asia/Kolkata", "Asia/Dubai", "Europe/Moscow"),
    *("Australia/Sydney", "Pacific/Auckland"),
)


class Timetable(Struct, frozen=True, omit_defaults=True):
    """How a DAG is forecast. With no `expressions` or `period`, `start` is its only firing."""

    zone: str
    summary: str = ""
    expressions: tuple[str, ...] = ()
    period: int = 0
    start: int | None = None
    end: int | None = None
    is_zone_inferred: bool = False
    is_zone_unknown: bool = False

    def build_settings(self) -> dict[str, Any] | None:
        """Return the value of the job key `schedule`, or None if there is no firing."""
        bounds = {"start": self.start, "end": self.end}
        limits = {key: _format_literal(time) for key, time in bounds.items() if time is not None}
        if self.expressions:
            clocks = [{"cron": text, "dialect": "airflow", **limits} for text in self.expressions]
            return clocks[0] if len(clocks) == 1 else {"clocks": clocks}
        if self.period:
            return {"every": f"{self.period}s", **limits}
        return None if self.start is None else {"dates": [limits["start"]]}

    def estimate_period(self) -> float:
        """Return the mean time between firings; infinite if they are not periodic."""
        if not self.expressions:
            return self.period or float("inf")
        return _estimate_cron_period(self.expressions)

    def find_first_after(self, instant: float) -> int | None:
        """Return the first firing of a cron timetable after `instant`, whatever its bounds are."""
        if not self.expressions:
            return None
        return _build_schedule(self.expressions, self.zone).first_after(instant)

    def list_notes(self) -> list[str]:
        if self.is_zone_unknown:
            return [
                f"Airflow's next run does not match `{self.summary}` in {self.zone}, so only that "
                "run is forecast. Name the DAG's time zone in the source's `timezones`."
            ]
        if self.is_zone_inferred:
            return [f"Airflow does not report a DAG's time zone; its plan matches {self.zone}."]
        if self.start and not (self.expressions or self.period):
            return [f"Only Airflow's next run of the timetable `{self.summary}` is forecast."]
        return []


def resolve_timetable(
    dag: Dag,
    zone: str,
    end_date: float | None,
    previous: Timetable | None,
    now: float,
    read_planned_hours: Callable[[], Sequence[int]],
) -> Timetable:
    """Return the timetable of `dag`. `zone` is the configured one, and applies if it agrees."""
    summary = _ASSET_PREFIX_PATTERN.sub("", dag.timetable_summary or "")
    next_run = int(dag.next_dagrun_run_after.timestamp()) if dag.next_dagrun_run_after else None
    end = None if end_date is None else int(max(end_date, next_run or 0))
    previous = previous if previous and previous.summary == summary else None
    if previous and dag.is_paused:
        return previous  # Airflow moves the next run of a paused DAG at every parse
    if period := _parse_period(summary):
        anchor = previous.start if previous else None
        if next_run is not None and (anchor is None or (next_run - anchor) % period):
            anchor = next_run
        # Airflow adds elapsed time, whereas `every` of a day or more follows the wall clock.
        zone = zone if period < DAY else "UTC"
        if anchor is None or (end is not None and end < anchor):
            return Timetable(zone, summary)
        return Timetable(zone, summary, period=period, start=anchor, end=end)
    if not (expressions := _parse_expressions(summary)):
        return Timetable(zone, summary, start=next_run)
    timetable = Timetable(zone, summary, expressions, end=end)
    if previous and previous.expressions:
        timetable = replace(previous, end=end, start=None)
        if not previous.is_zone_inferred:
            timetable = replace(timetable, zone=zone)
        if previous.start is not None and previous.start <= min(next_run or now, end or 2**63):
            timetable = replace(timetable, start=previous.start)
    if next_run is None or _agrees_with(timetable, next_run, now):
        return timetable
    if previous and previous.is_zone_unknown and previous.start == next_run:
        return previous
    zones = [timetable.zone, zone]
    if found_zone := _infer_zone(expressions, zones, next_run, read_planned_hours()):
        timetable = Timetable(found_zone, summary, expressions, end=end)
        timetable = replace(timetable, is_zone_inferred=found_zone != zone)
    elif not _fires_at(expressions, timetable.zone, next_run):
        return Timetable(zone, summary, start=next_run, is_zone_unknown=True)
    # The DAG's start date may be in the future.
    return (
        timetable if _agrees_with(timetable, next_run, now) else replace(timetable, start=next_run)
    )


def _agrees_with(timetable: Timetable, next_run: int, now: float) -> bool:
    """Return whether `next_run` is a firing, and no other firing is due before it."""
    if not _fires_at(timetable.expressions, timetable.zone, next_run):
        return False
    # The margin allows for the time between reading the clock and listing the DAG.
    after = max(now + MINUTE, (timetable.start or 0) - 1)
    return next_run <= after or timetable.find_first_after(after) == next_run


def _fires_at(expressions: tuple[str, ...], zone: str, instant: int) -> bool:
    return _build_schedule(expressions, zone).first_after(instant - 1) == instant


def _infer_zone(
    expressions: tuple[str, ...], zones: Sequence[str], next_run: int, planned_hours: Sequence[int]
) -> str | None:
    """Return a zone in which the firings from `next_run` on fall in exactly `planned_hours`."""
    hours = sorted(hour for hour in set(planned_hours) if hour + HOUR > next_run)
    if not (hours := hours[:_MAX_COMPARED_HOURS]):
        return None
    for zone in _iter_zones(zones):
        if _fires_at(expressions, zone, next_run):
            schedule, after = _build_schedule(expressions, zone), next_run - 1
            for hour in hours:
                if not hour <= (schedule.first_after(after) or 0) < hour + HOUR:
                    break
                after = hour + HOUR - 1
            else:
                return zone
    return None


def _iter_zones(preferred_zones: Sequence[str]) -> Iterator[str]:
    yield from (*preferred_zones, *_COMMON_ZONES)
    yield from sorted(zone for zone in available_timezones() if "/" in zone)


@lru_cache(maxsize=4096)
def _build_schedule(expressions: tuple[str, ...], zone: str) -> Schedule:
    return Schedule(*(Cron(text, dialect="airflow") for text in expressions), timezone=zone)


@lru_cache(maxsize=4096)
def _estimate_cron_period(expressions: tuple[str, ...]) -> float:
    schedule, instant, count = _build_schedule(expressions, "UTC"), 0, 0
    while (instant < 4 * WEEK and count < 500) or count < 2:
        if (firing := schedule.first_after(instant)) is None:
            return float("inf")
        instant, count = firing, count + 1
    return instant / count


def _parse_period(summary: str) -> int | None:
    if not (match := _DELTA_PATTERN.fullmatch(summary)):
        return None
    days, hours, minutes, seconds = (int(group or 0) for group in match.groups())
    period = days * DAY + hours * HOUR + minutes * MINUTE + seconds
    return period if period >= MINUTE else None


def _parse_expressions(summary: str) -> tuple[str, ...]:
    with suppress(InvalidValue):
        _build_schedule(expressions := tuple(summary.split(", ")), "UTC")
        return expressions
    return ()


def _format_literal(instant: int) -> str:
    return datetime.fromtimestamp(instant, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

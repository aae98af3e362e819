"""The cron clock."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pyscheduler.schedule import descriptions
from pyscheduler.schedule.clocks import cron_parser, kubernetes_cron
from pyscheduler.schedule.clocks.airflow_series import AirflowSeries
from pyscheduler.schedule.clocks.base import MONTH, YEAR, Clock
from pyscheduler.schedule.clocks.cron_dialects import CronDialect, get_dialect
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.series import Series
from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.day_masks import DayMask
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE, WEEK
from pyscheduler.schedule.timeutils.literals import DatetimeLike
from pyscheduler.schedule.wall_clock_series import TransitionPolicy, WallClockSeries, YearExpansion
from pyscheduler.text import join_with_spaces, join_words

# Shared, so that thousands of schedules reuse the same int objects.
_MINUTES_OF_DAY = tuple(range(0, DAY, MINUTE))


class _DayFields(NamedTuple):
    of_month: cron_parser.MonthDays
    months: frozenset[int]
    of_week: cron_parser.Weekdays
    match_either: bool


class Cron(Clock):
    """Five cron fields, or a shorthand such as `@daily`.

    When both day fields are restricted, either may match, unless `day_or` is false.
    `dialect` names a row of `DIALECTS`, which decides the day fields and UTC offset transitions.
    """

    canonical_name = "Cron"

    expression: str
    dialect: str | None
    random_delay_seconds: int  # how far a `~` range can move a start past its firing
    _minutes: frozenset[int]
    _hours: frozenset[int]
    _times: Sequence[int]
    _days: _DayFields
    _transition_policy: TransitionPolicy

    def __init__(
        self,
        expression: str,
        day_or: bool = True,
        dialect: str | None = None,
        start: DatetimeLike | None = None,
        end: DatetimeLike | None = None,
        params: Params | None = None,
    ) -> None:
        rules = get_dialect(dialect)
        fields = resolved_fields = cron_parser.split_fields(expression)
        random_delay_seconds = 0
        if rules.has_random_ranges and "~" in expression:
            resolved_fields, random_delay_seconds = cron_parser.resolve_random_ranges(fields)
        elif rules.is_kubernetes:
            resolved_fields = kubernetes_cron.resolve_fields(fields)
        minute, hour, day, month, weekday = resolved_fields
        minutes = cron_parser.parse_numbers(minute, cron_parser.MINUTE_FIELD)
        hours = cron_parser.parse_numbers(hour, cron_parser.HOUR_FIELD)
        is_wildcard = "*" in (minute[0], hour[0])
        transition_policy = rules.wildcard_policy if is_wildcard else rules.fixed_time_policy
        self._freeze_clock(
            (*fields, day_or, rules.key),
            start,
            end,
            params,
            expression=expression,
            dialect=dialect and dialect.lower(),
            random_delay_seconds=random_delay_seconds,
            _minutes=minutes,
            _hours=hours,
            _times=_compute_times_of_day(hours, minutes),
            _days=_parse_days(day, month, weekday, day_or, rules),
            _transition_policy=transition_policy,
        )

    def _build_unbounded_series(self, zone: ZoneInfo) -> Series:
        rules = get_dialect(self.dialect)
        if rules.is_kubernetes and kubernetes_cron.has_partial_hour_shift(zone):
            return kubernetes_cron.PartialHourShiftSeries(self._expand_year, zone)
        if rules.has_airflow_transitions and len(self._hours) < 24:
            return AirflowSeries(self._expand_year, zone)
        return WallClockSeries(self._expand_year, zone, self._transition_policy)

    def _expand_year(self, year: int) -> YearExpansion:
        return ((_build_day_mask(year, self._days), self._times),)

    @property
    def min_period_seconds(self) -> int:
        if len(self._times) > 1:
            return 0
        of_month, months, of_week, match_either = self._days
        if match_either:
            return DAY
        if sum(map(len, of_month)) == 1 or (len(of_week.nth) == 1 and not of_week.numbers):
            return YEAR if len(months) == 1 else MONTH
        return WEEK if sum(map(len, of_week)) == 1 else DAY

    def _describe_rule(self) -> str:
        times = descriptions.describe_times_of_day(self._hours, self._minutes)
        return descriptions.join_times_and_days(times, _describe_days(self._days))


@lru_cache(maxsize=2048)
def _parse_days(
    day: str, month: str, weekday: str, day_or: bool, dialect: CronDialect
) -> _DayFields:
    def is_restricted(field: str) -> bool:
        return not dialect.is_wildcard(field) and field != "?"

    return _DayFields(
        cron_parser.parse_month_days(day),
        cron_parser.parse_numbers(month, cron_parser.MONTH_FIELD),
        cron_parser.parse_weekdays(weekday, dialect.weekday_steps_reach_sunday),
        match_either=day_or and is_restricted(day) and is_restricted(weekday),
    )


@lru_cache(maxsize=2048)
def _compute_times_of_day(hours: frozenset[int], minutes: frozenset[int]) -> Sequence[int]:
    sorted_minutes = sorted(minutes)
    return [
        _MINUTES_OF_DAY[hour * 60 + minute] for hour in sorted(hours) for minute in sorted_minutes
    ]


@lru_cache(maxsize=4096)
def _build_day_mask(year: int, days: _DayFields) -> DayMask:
    of_month = day_masks.build_month_day_mask(year, days.of_month.numbers)
    for number in days.of_month.nearest_weekday_to:
        of_month |= day_masks.build_nearest_weekday_mask(year, number)
    of_week = day_masks.build_weekday_mask(year, days.of_week.numbers)
    for weekday, nth in days.of_week.nth:
        of_week |= day_masks.build_nth_weekday_mask(year, weekday, nth)
    matching_days = of_month | of_week if days.match_either else of_month & of_week
    return matching_days & day_masks.build_month_mask(year, days.months)


def _describe_days(days: _DayFields) -> str:
    (numbers, nearest), months, (weekdays, nth), match_either = days
    allows_any_date, allows_any_weekday = len(numbers - {-1}) == 31, len(weekdays) == 7
    if match_either and (allows_any_date or allows_any_weekday):
        return descriptions.describe_in_months(months)
    if not (match_either or nearest or nth):
        return descriptions.describe_days(numbers, weekdays, months)
    dates = [descriptions.describe_month_days(numbers)] if numbers and not allows_any_date else []
    dates += [
        f"the weekday nearest the {descriptions.format_ordinal(number)}"
        if number > 0
        else "the last weekday"
        for number in sorted(nearest)
        if not allows_any_date
    ]
    if allows_any_weekday:
        weekdays, nth = frozenset(), frozenset()
    nth_weekday_phrases = [descriptions.describe_nth_weekdays(nth)] if nth else []
    if dates and not match_either and not allows_any_weekday:
        weekday_phrases = [f"a {descriptions.describe_any_weekday(weekdays)}"] if weekdays else []
        condition = f"if it is {join_words(weekday_phrases + nth_weekday_phrases, 'or')}"
        return f"on {join_words(dates)} {descriptions.describe_of_months(months)} {condition}"
    monthly_text = join_words(dates + nth_weekday_phrases)
    weekly_text = descriptions.describe_days((), weekdays, months) if weekdays else ""
    if not monthly_text:
        return weekly_text or descriptions.describe_in_months(months)
    return join_with_spaces(
        f"on {monthly_text} {descriptions.describe_of_months(months)}",
        weekly_text and f"and {weekly_text}",
    )

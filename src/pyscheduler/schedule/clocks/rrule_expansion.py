"""Expand one year of an iCalendar rule without iterating from the rule's start.

dateutil computes the days of the year that the BY parts select. INTERVAL, the times of day and
BYSETPOS are computed arithmetically, because dateutil iterates over every earlier occurrence, and
searches to the year 9999 when there is no next one.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from math import gcd

from pyscheduler.schedule.clocks.rrule_parser import Rule
from pyscheduler.schedule.series import MAX_SEARCH_YEARS
from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.day_masks import DayMask
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.schedule.timeutils.limits import MAX_INSTANT
from pyscheduler.schedule.wall_clock_series import YearExpansion

SHORT_PERIODS = {"HOURLY": HOUR, "MINUTELY": MINUTE, "SECONDLY": 1}
_ALL_MONTHS = tuple(range(1, 13))
_SINGLE_YEAR_INTERVAL = 10_000  # takes dateutil past its maximum year in one step


def apply_anchor_defaults(rule: Rule, anchor: int) -> Rule:
    """Return `rule` with its omitted BY parts taken from the wall time `anchor`."""
    day, time = divmod(anchor, DAY)
    start = day_masks.to_date(day)
    if not (rule.byday or rule.bymonthday or rule.byyearday or rule.byweekno or rule.byeaster):
        if rule.freq == "YEARLY":
            rule = rule._replace(bymonth=rule.bymonth or (start.month,), bymonthday=(start.day,))
        elif rule.freq == "MONTHLY":
            rule = rule._replace(bymonthday=(start.day,))
        elif rule.freq == "WEEKLY":
            rule = rule._replace(byday=((start.weekday(), 0),))
    if rule.freq not in ("YEARLY", "MONTHLY"):
        rule = rule._replace(byday=tuple(sorted({(weekday, 0) for weekday, _ in rule.byday})))
    period = SHORT_PERIODS.get(rule.freq, DAY)
    return rule._replace(
        byhour=rule.byhour or ((time // HOUR,) if period > HOUR else ()),
        byminute=rule.byminute or ((time // MINUTE % 60,) if period > MINUTE else ()),
        bysecond=rule.bysecond or ((time % 60,) if period > 1 else ()),
    )


def expand_year(rule: Rule, anchor: int, last: int, year: int) -> YearExpansion:
    """Expand `year` between the wall times `anchor` and `last`. `rule` has its anchor defaults."""
    (first_day, first_second), (last_day, last_second) = divmod(anchor, DAY), divmod(last, DAY)
    interior_days = day_masks.build_range_mask(year, first_day + 1, last_day - 1)
    boundary_days = day_masks.build_mask(year, [first_day, last_day])
    expansion: list[tuple[DayMask, Sequence[int]]] = []
    for days, times in _expand_unbounded(rule, anchor, year):
        expansion.append((days & interior_days, times))
        for day in day_masks.iter_days(year, days & boundary_days):
            low = first_second if day == first_day else 0
            high = last_second if day == last_day else DAY
            clipped_times = times[bisect_left(times, low) : bisect_right(times, high)]
            expansion.append((day_masks.build_mask(year, [day]), clipped_times))
    return [(days, times) for days, times in expansion if days and times]


@lru_cache(maxsize=1024)
def _expand_unbounded(rule: Rule, anchor: int, year: int) -> YearExpansion:
    if rule.freq in SHORT_PERIODS:
        return _expand_short_period(rule, anchor, year)
    if not rule.bysetpos and (rule.interval == 1 or rule.freq == "DAILY"):
        interval_days = day_masks.build_interval_mask(year, anchor // DAY, rule.interval)
        firing_days = _build_day_mask(rule, year) & interval_days
        return [(firing_days, _compute_long_period_times(rule))]
    days_by_times: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    for day, times in _iter_long_period_occurrences(rule, anchor // DAY, year):
        days_by_times[times].append(day)
    return [(day_masks.build_mask(year, days), times) for times, days in days_by_times.items()]


def find_nth_occurrence(rule: Rule, anchor: int, count: int) -> int:
    """Return the wall time of occurrence `count`, or `MAX_INSTANT` if beyond the search limit."""
    first_year = day_masks.get_year(anchor // DAY)
    for year in range(first_year, first_year + MAX_SEARCH_YEARS):
        expansion = expand_year(rule, anchor, MAX_INSTANT, year)
        occurrence_count = sum(days.bit_count() * len(times) for days, times in expansion)
        if count > occurrence_count:
            count -= occurrence_count
            continue
        times_by_day = {
            day: times for days, times in expansion for day in day_masks.iter_days(year, days)
        }
        for day, times in sorted(times_by_day.items()):
            if count <= len(times):
                return day * DAY + times[count - 1]
            count -= len(times)
    return MAX_INSTANT


def _compute_long_period_times(rule: Rule) -> tuple[int, ...]:
    return tuple(
        hour * HOUR + minute * MINUTE + rule.bysecond[0]
        for hour in rule.byhour
        for minute in rule.byminute
    )


def compute_daily_times(rule: Rule, anchor: int) -> Sequence[int]:
    """Return the times of day, or () if they vary by day. `rule` has its anchor defaults."""
    if rule.freq not in SHORT_PERIODS:
        return _compute_long_period_times(rule)
    period = SHORT_PERIODS[rule.freq]
    step = period * rule.interval
    if DAY % step:
        return ()
    return _compute_short_period_times(rule, (anchor - anchor % period) % step)


def _iter_long_period_occurrences(
    rule: Rule, first_day: int, year: int
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Yield `(day, times)` for a `rule` whose period is a day or more."""
    times = _compute_long_period_times(rule)
    has_weekly_positions = rule.freq == "WEEKLY" and rule.bysetpos  # a week may span two years
    years = (year - 1, year, year + 1) if has_weekly_positions else (year,)
    selected_days = (
        day
        for candidate_year in years
        for day in day_masks.iter_days(candidate_year, _build_day_mask(rule, candidate_year))
    )
    if has_weekly_positions:  # dateutil counts the first week's positions from the start date
        selected_days = (day for day in selected_days if day >= first_day)
    first_period = _get_period_index(rule, first_day)
    for period, group in groupby(selected_days, lambda day: _get_period_index(rule, day)):
        if (period - first_period) % rule.interval:
            continue
        if not rule.bysetpos:
            yield from ((day, times) for day in group)
            continue
        days = list(group)
        selected_slots = _select_positions(range(len(days) * len(times)), rule.bysetpos)
        for index, slots in groupby(selected_slots, lambda slot: slot // len(times)):
            yield days[index], tuple(times[slot % len(times)] for slot in slots)


def _get_period_index(rule: Rule, day: int) -> int:
    if rule.freq == "DAILY":
        return day
    if rule.freq == "WEEKLY":
        return (day - (day_masks.get_weekday(day) - rule.wkst) % 7) // 7
    day_date = day_masks.to_date(day)
    return day_date.year if rule.freq == "YEARLY" else day_date.year * 12 + day_date.month


def _select_positions(values: Sequence[int], positions: Sequence[int]) -> Sequence[int]:
    if not positions:
        return values
    return sorted({values[n - 1 if n > 0 else n] for n in positions if abs(n) <= len(values)})


def _expand_short_period(rule: Rule, anchor: int, year: int) -> YearExpansion:
    """Expand a `rule` whose period is under a day. The phase of the first period varies by day."""
    period = SHORT_PERIODS[rule.freq]
    step, days = period * rule.interval, day_masks.get_year_range(year)
    selected_days, cycle_days = _build_day_mask(rule, year), step // gcd(step, DAY)
    expansion = []
    for index in range(min(cycle_days, len(days))):
        phase = (anchor - anchor % period - days[index] * DAY) % step
        times = _compute_short_period_times(rule, phase) if phase < DAY else ()
        if not times:
            continue
        interval_days = day_masks.build_interval_mask(year, days[index], cycle_days)
        if firing_days := selected_days & interval_days:
            expansion.append((firing_days, times))
    return expansion


@lru_cache(maxsize=512)
def _compute_short_period_times(rule: Rule, phase: int) -> Sequence[int]:
    period = SHORT_PERIODS[rule.freq]
    starts: Sequence[int] = range(phase, DAY, period * rule.interval)
    period_offsets = [0]
    for unit, size, allowed_values in (
        (HOUR, 24, rule.byhour),
        (MINUTE, 60, rule.byminute),
        (1, 60, rule.bysecond),
    ):
        if unit < period:
            period_offsets = [
                offset + value * unit for offset in period_offsets for value in allowed_values
            ]
        elif allowed_values:
            starts = [start for start in starts if start // unit % size in allowed_values]
    offsets = _select_positions(period_offsets, rule.bysetpos)
    return [start + offset for start in starts for offset in offsets]


def _build_day_mask(rule: Rule, year: int) -> DayMask:
    """Return the days of `year` that the BY parts select, ignoring INTERVAL."""
    # In a yearly rule with BYMONTH, 2TU counts within the month, as it does in a monthly one.
    months = rule.bymonth or (_ALL_MONTHS if rule.freq == "MONTHLY" else ())
    plain_weekdays = tuple(day for day in rule.byday if not day[1])
    nth_weekdays = tuple(day for day in rule.byday if day[1] and (not months or abs(day[1]) <= 5))
    days = 0
    # Expanded separately, because dateutil would require a day to match both MO and 1FR.
    for byday in filter(None, (plain_weekdays, nth_weekdays)) if rule.byday else [()]:
        days |= _expand_with_dateutil(
            Rule(
                "YEARLY",
                wkst=rule.wkst,
                byday=byday,
                bymonth=months,
                bymonthday=rule.bymonthday,
                byyearday=rule.byyearday,
                byweekno=rule.byweekno,
                byeaster=rule.byeaster,
            ),
            year,
        )
    return days


@lru_cache(maxsize=2048)
def _expand_with_dateutil(rule: Rule, year: int) -> DayMask:
    if rule == Rule("YEARLY", wkst=rule.wkst):
        return day_masks.build_year_mask(year)

    from dateutil.rrule import YEARLY, rrule, weekday

    # Most years have no 53rd occurrence of a weekday, and dateutil then indexes out of range.
    valid_weekdays = [
        weekday(day, nth or None)
        for day, nth in rule.byday
        if abs(nth) < 53 or day_masks.build_weekday_mask(year, frozenset({day})).bit_count() == 53
    ]
    if rule.byday and not valid_weekdays:
        return 0
    dates = rrule(
        YEARLY,
        dtstart=datetime(year, 1, 1),
        interval=_SINGLE_YEAR_INTERVAL,
        wkst=rule.wkst,
        byweekday=valid_weekdays or range(7),
        bymonth=rule.bymonth or None,
        bymonthday=rule.bymonthday or None,
        byyearday=rule.byyearday or None,
        byweekno=rule.byweekno or None,
        byeaster=rule.byeaster or None,
    )
    return day_masks.build_mask(year, map(day_masks.to_day_number, dates))

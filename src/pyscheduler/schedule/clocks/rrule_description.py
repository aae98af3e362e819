"""English descriptions of iCalendar rules."""

from pyscheduler.schedule import descriptions
from pyscheduler.schedule.clocks.rrule_expansion import (
    SHORT_PERIODS,
    apply_anchor_defaults,
    compute_daily_times,
)
from pyscheduler.schedule.clocks.rrule_parser import Rule
from pyscheduler.schedule.timeutils.durations import HOUR, MINUTE
from pyscheduler.text import format_count, join_clauses, join_with_spaces, join_words


def describe_rule(parsed_rule: Rule, anchor: int | None) -> str:
    """Describe `parsed_rule` without COUNT and UNTIL. `anchor` is its start wall time, if known."""
    rule = parsed_rule if anchor is None else apply_anchor_defaults(parsed_rule, anchor)
    unit = "day" if rule.freq == "DAILY" else rule.freq.lower().removesuffix("ly")
    period = descriptions.describe_interval(rule.interval, unit)
    positions = join_words(map(descriptions.format_ordinal_word, rule.bysetpos))
    times = "" if anchor is None else _describe_times(rule, anchor)
    if times and rule.freq in SHORT_PERIODS:
        return descriptions.join_times_and_days(times, _describe_days(rule))

    if not times:
        text = join_with_spaces(period, _describe_time_parts(parsed_rule), _describe_days(rule))
    elif _selects_nth_weekday(rule):
        days = descriptions.describe_any_weekday([day for day, _ in rule.byday])
        text = f"{times} on the {positions} {days} {descriptions.describe_of_months(rule.bymonth)}"
        return join_clauses(text, period if rule.interval > 1 else "")
    elif rule.interval == 1:
        text = descriptions.join_times_and_days(times, _describe_days(rule))
    else:
        text = join_with_spaces(period, _describe_days(rule), times)
    return join_clauses(text, positions and f"only the {positions} of these each {unit}")


def _selects_nth_weekday(rule: Rule) -> bool:
    """Return whether BYSETPOS selects only among a month's weekdays, as in `the last weekday`."""
    if rule.freq != "MONTHLY" or not rule.bysetpos or not rule.byday:
        return False
    if rule.bymonthday or rule.byyearday or rule.byweekno or rule.byeaster:
        return False
    is_once_per_day = len(rule.byhour) == len(rule.byminute) == 1
    return is_once_per_day and not any(nth for _, nth in rule.byday)


def _describe_times(rule: Rule, anchor: int) -> str:
    """Describe the times of day if they are the same hours x minutes daily; else return nothing."""
    times = compute_daily_times(rule, anchor)
    hours, minutes = {time // HOUR for time in times}, {time // MINUTE % 60 for time in times}
    seconds = {time % 60 for time in times}
    if len(seconds) != 1 or len(hours) * len(minutes) != len(times):
        return ""
    return descriptions.describe_times_of_day(hours, minutes, seconds.pop())


def _describe_time_parts(rule: Rule) -> str:
    return join_with_spaces(
        f"at {descriptions.format_ranges(rule.byminute, ':{:02}'.format)}" if rule.byminute else "",
        f"at second {descriptions.format_ranges(rule.bysecond)}" if any(rule.bysecond) else "",
        descriptions.describe_hours(rule.byhour) if rule.byhour else "",
    )


def _describe_days(rule: Rule) -> str:
    plain_weekdays = [day for day, nth in rule.byday if not nth]
    if nth_weekdays := [pair for pair in rule.byday if pair[1]]:
        is_monthly = rule.freq == "MONTHLY" or rule.bymonth
        scope = descriptions.describe_of_months(rule.bymonth) if is_monthly else "of the year"
        text = f"on {descriptions.describe_nth_weekdays(nth_weekdays)} {scope}"
        if plain_weekdays:
            text += f" and {descriptions.describe_days((), plain_weekdays, rule.bymonth)}"
        if rule.bymonthday:
            text += f" if it is {descriptions.describe_month_days(rule.bymonthday)}"
    else:
        text = descriptions.describe_days(rule.bymonthday, plain_weekdays, rule.bymonth)
    year_days, weeks = (
        descriptions.format_ranges(numbers, descriptions.format_ordinal)
        for numbers in (rule.byyearday, rule.byweekno)
    )
    return join_with_spaces(
        text,
        year_days and f"on the {year_days} day of the year",
        weeks and f"in the {weeks} week of the year",
        join_words(map(_describe_easter_offset, rule.byeaster)),
    )


def _describe_easter_offset(days: int) -> str:
    if not days:
        return "on Easter Sunday"
    return f"{format_count(abs(days), 'day')} {'after' if days > 0 else 'before'} Easter"

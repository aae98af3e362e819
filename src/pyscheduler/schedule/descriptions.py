"""English descriptions of sets of times and days, shared by all clocks and filters."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby, pairwise

from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE, WEEK
from pyscheduler.schedule.timeutils.literals import MONTHS, WEEKDAYS, format_time_of_day
from pyscheduler.text import format_count, join_with_spaces, join_words

_UNIT_NAMES = {WEEK: "week", DAY: "day", HOUR: "hour", MINUTE: "minute", 1: "second"}
_ORDINAL_WORDS = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", -1: "last"}
_WEEKDAY_GROUP_NAMES = {frozenset(range(5)): "weekday", frozenset({5, 6}): "weekend day"}
_WEEKS_OF_MONTH = {
    frozenset(range(-7, 0) if nth < 0 else range(nth * 7 - 6, nth * 7 + 1)): nth
    for nth in (1, 2, 3, 4, -1)
}


def format_ordinal(number: int) -> str:
    """Format `number` like `2nd`. A negative number counts from the end."""
    if number < 0:
        return "last" if number == -1 else f"{format_ordinal(-number)} last"
    suffixes = {} if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def format_ordinal_word(number: int) -> str:
    """Format `number` like `second`, which unlike `2nd` cannot be misread as a date."""
    return _ORDINAL_WORDS.get(number) or format_ordinal(number)


def describe_duration(seconds: int) -> str:
    """Describe `seconds` like `90 minutes` or `25 hours 1 minute`."""
    unit_seconds = next(unit for unit in _UNIT_NAMES if seconds % unit == 0)
    if unit_seconds >= HOUR or seconds <= 120 * unit_seconds:
        return format_count(seconds // unit_seconds, _UNIT_NAMES[unit_seconds])
    remainder = seconds % (HOUR if seconds > HOUR else MINUTE)
    return f"{describe_duration(seconds - remainder)} {describe_duration(remainder)}"


def describe_interval(count: int, unit: str) -> str:
    return f"every {unit if count == 1 else format_count(count, unit)}"


def describe_period(seconds: int) -> str:
    return f"every {_UNIT_NAMES.get(seconds) or describe_duration(seconds)}"


def group_consecutive(numbers: Iterable[int], cycle: range | None = None) -> list[list[int]]:
    """Group `numbers` into consecutive sequences. One may wrap around `cycle`, like 22, 23, 0."""
    groups = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    sequences = [[number for _, number in group] for _, group in groups]
    if cycle and len(sequences) > 1:
        first, *middle, last = sequences
        if first[0] == cycle[0] and last[-1] == cycle[-1]:
            return [*middle, last + first]
    return sequences


def format_ranges(
    numbers: Iterable[int], format_number: Callable[[int], str] = str, cycle: range | None = None
) -> str:
    """Format `numbers` like `1 to 5 and 9` or `1, 3, ... 31`."""
    numbers = sorted(numbers)
    if len(numbers) > 6 and _get_common_step(numbers) > 1:
        first, second, last = map(format_number, (numbers[0], numbers[1], numbers[-1]))
        return f"{first}, {second}, ... {last}"
    sequences = group_consecutive(numbers, cycle)
    if all(len(sequence) < 3 for sequence in sequences):
        return join_words(map(format_number, numbers))
    return join_words(
        text
        for sequence in sequences
        for text in (
            [f"{format_number(sequence[0])} to {format_number(sequence[-1])}"]
            if len(sequence) > 2
            else map(format_number, sequence)
        )
    )


def _get_common_step(numbers: Sequence[int]) -> int:
    """Return the constant difference between adjacent `numbers`, or 0 if there is none."""
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    return steps.pop() if len(steps) == 1 else 0


def describe_weekdays(numbers: Collection[int]) -> str:
    if group_name := _WEEKDAY_GROUP_NAMES.get(frozenset(numbers)):
        return f"on {group_name.removesuffix(' day')}s"
    first_sequence, *other_sequences = group_consecutive(numbers, range(7))
    if len(first_sequence) > 2 and not other_sequences:
        return f"from {WEEKDAYS[first_sequence[0]]} to {WEEKDAYS[first_sequence[-1]]}"
    return f"on {join_words(f'{WEEKDAYS[day]}s' for day in sorted(numbers))}"


def describe_any_weekday(numbers: Collection[int]) -> str:
    """Describe the weekdays in `numbers` like `weekday` or `Monday or Friday`."""
    if len(numbers) == 7:
        return "day"
    day_names = (WEEKDAYS[day] for day in sorted(numbers))
    return _WEEKDAY_GROUP_NAMES.get(frozenset(numbers)) or join_words(day_names, "or")


def _format_month_names(numbers: Collection[int]) -> str:
    if len(numbers) in (0, 12):
        return ""
    return format_ranges(numbers, lambda month: MONTHS[month - 1], range(1, 13))


def describe_in_months(numbers: Collection[int]) -> str:
    """Describe the months in `numbers` like `in May`, or return nothing for all twelve."""
    return (names := _format_month_names(numbers)) and f"in {names}"


def describe_of_months(numbers: Collection[int]) -> str:
    return f"of {_format_month_names(numbers) or 'the month'}"


def describe_month_days(numbers: Collection[int]) -> str:
    """Describe the days of the month in `numbers` like `the 1st and the last day`."""
    from_start, from_end = [n for n in numbers if n > 0], [n for n in numbers if n < 0]
    parts = [f"the {format_ranges(from_start, format_ordinal)}"] if from_start else []
    if len(from_end) > 1 and min(from_end) == -len(from_end):
        parts.append(f"the last {len(from_end)} days")
    elif from_end:
        parts.append(f"the {format_ranges(from_end, format_ordinal)} day")
    return join_words(parts)


def describe_nth_weekdays(pairs: Iterable[tuple[int, int]]) -> str:
    """Describe `(weekday, nth)` `pairs` like `the first and third Monday`."""
    ordered = sorted(pairs, key=lambda pair: (pair[0], pair[1] < 0, pair[1]))
    return join_words(
        f"the {join_words(format_ordinal_word(nth) for _, nth in group)} {WEEKDAYS[day]}"
        for day, group in groupby(ordered, lambda pair: pair[0])
    )


def describe_days(
    dates: Collection[int] = (), of_week: Collection[int] = (), months: Collection[int] = ()
) -> str:
    """Describe the days that match `dates`, `of_week` and `months`. An empty one matches all."""
    allows_any_weekday = len(of_week) in (0, 7)
    if sum(date > 0 for date in dates) == 31 or not dates:
        return join_with_spaces(
            "" if allows_any_weekday else describe_weekdays(of_week), describe_in_months(months)
        )
    if len(of_week) == 1 and (nth := _WEEKS_OF_MONTH.get(frozenset(dates))):
        return f"on {describe_nth_weekdays([(min(of_week), nth)])} {describe_of_months(months)}"
    if len(dates) == len(months) == 1 and min(dates) > 0:
        text = f"on {min(dates)} {_format_month_names(months)}"
    else:
        text = f"on {describe_month_days(dates)} {describe_of_months(months)}"
    return text if allows_any_weekday else f"{text} if it is a {describe_any_weekday(of_week)}"


def describe_hours(hours: Collection[int], first: int = 0, last: int = HOUR - MINUTE) -> str:
    """Describe each consecutive sequence of `hours` as a time range.

    A range starts `first` seconds into its first hour and ends `last` seconds into its last hour.
    """
    sequences = group_consecutive(hours, range(24))
    if len(sequences) > 2:
        return f"in hours {format_ranges(hours)}"
    return join_words(
        _describe_time_range(sequence[0] * HOUR + first, sequence[-1] * HOUR + last)
        for sequence in sequences
    )


def _describe_time_range(first: int, last: int) -> str:
    return f"from {format_time_of_day(first)} to {format_time_of_day(last)}"


def describe_times_of_day(hours: Collection[int], minutes: Collection[int], second: int = 0) -> str:
    """Describe every combination of `hours` and `minutes`."""
    hour_offsets = [minute * MINUTE + second for minute in sorted(minutes)]
    times = [hour * HOUR + hour_offset for hour in sorted(hours) for hour_offset in hour_offsets]
    step = _get_common_step(times)
    if len(times) <= 4 or (len(times) <= 6 and not step):
        return f"at {join_words(map(format_time_of_day, times))}"
    if step * len(times) == DAY:
        if step > HOUR and times[0]:
            return f"{describe_period(step)} from {format_time_of_day(times[0])}"
        offset = f"{'at' if step == HOUR else 'from'} {_format_past_hour(times[0])}"
        return join_with_spaces(describe_period(step), offset if times[0] else "")
    if step:
        return f"{describe_period(step)} {_describe_time_range(times[0], times[-1])}"
    hour_sequences = group_consecutive(hours, range(24))
    if len(hour_offsets) == 1 and min(map(len, hour_sequences)) == 1 and len(hours) <= 8:
        return f"at {join_words(map(format_time_of_day, times))}"
    step = _get_common_step([*hour_offsets, hour_offsets[0] + HOUR])
    if step and (len(hour_sequences) <= 2 or not hour_offsets[0]):
        return f"{describe_period(step)} {describe_hours(hours, hour_offsets[0], hour_offsets[-1])}"
    minutes_text = format_ranges(
        minutes, lambda minute: _format_past_hour(minute * MINUTE + second)
    )
    hourly_text = f"at {minutes_text}"
    if len(hour_offsets) > 3 and (step := _get_common_step(hour_offsets)):
        first, last = _format_past_hour(hour_offsets[0]), _format_past_hour(hour_offsets[-1])
        hourly_text = f"{describe_period(step)} from {first} to {last}"
    hours_text = "each hour" if len(hours) == 24 else f"in hours {format_ranges(hours)}"
    return f"{hourly_text} {hours_text}"


def _format_past_hour(second: int) -> str:
    return format_time_of_day(second)[2:]


def join_times_and_days(times: str, days_text: str) -> str:
    """Join `times` and `days_text`, adding `daily` if neither states a frequency."""
    has_fixed_times = times.startswith("at ") and times[3].isdigit()
    is_unrestricted = not days_text or days_text.startswith("in ")
    frequency = "daily" if has_fixed_times and is_unrestricted else ""
    return join_with_spaces(frequency, times, days_text)

"""Detection of the hours, weekdays and days of the month at which a job's duration differs.

Durations are compared as logarithms, each with the other runs of its day, week or fortnight, so
growth and level shifts do not look like a calendar pattern.
"""

from calendar import monthrange
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import lru_cache
from itertools import islice, pairwise
from math import comb, log
from statistics import median, median_low

from msgspec import Struct

MIN_CLASS_RATIO = 1.3  # between the medians of a class and of the other runs

_MIN_EFFECT = log(MIN_CLASS_RATIO)
_MIN_MEMBER_EFFECT = log(1.15)
_OBVIOUS_EFFECT = log(2)
_MIN_MEMBERS, _MAX_MEMBERS = 3, 5  # of distinct dates; with the maximum, one may be an exception
_MAX_CHANCE = 5e-4  # per class; about 70 classes are tested
_MAX_ROWS = 10
_NEIGHBOR_COUNT = 14
_MAD_TO_SIGMA = 1.4826

# A class is identified by its label, which completes "usually 4h ...".
_HOURS = [f"in the {hour:02}:00 hour" for hour in range(24)]
_WEEKDAYS = [f"on {day}days" for day in ("Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur", "Sun")]
_WEEKEND = "on weekends"
_MONTH_END = ("at month end", "the day before month end", "two days before month end")
_LAST_WEEKDAY, _FIRST_WEEKDAY = (f"on the month's {end} weekday" for end in ("last", "first"))

type _Cell = tuple[Sequence[str], float]  # the classes of a date or an hour, and its residual


class CalendarPattern(Struct, frozen=True):
    """The logarithm of the duration ratio of each class, by label."""

    hour_effects: Mapping[str, float] = {}
    weekday_effects: Mapping[str, float] = {}
    month_effects: Mapping[str, float] = {}  # in order of precedence

    def __bool__(self) -> bool:
        return bool(self.hour_effects or self.weekday_effects or self.month_effects)

    def classify_time(self, local_time: datetime) -> tuple[tuple[str, ...], float]:
        """Return the labels of the classes that contain `local_time`, and their total effect."""
        labels, total_effect = [], 0.0
        for effects, candidates in (
            (self.weekday_effects, _get_weekday_labels(local_time)),
            (self.month_effects, _get_month_labels(local_time.date())),
            (self.hour_effects, (_HOURS[local_time.hour],)),
        ):
            for label, effect in effects.items():
                if label in candidates:
                    labels.append(label)
                    total_effect += effect
                    break
        return tuple(labels), total_effect


def find_calendar_pattern(
    local_times: Sequence[datetime], durations: Sequence[float]
) -> CalendarPattern:
    """Return the pattern of positive `durations`, which are newest first."""
    values_by_date: dict[date, dict[str, list[float]]] = defaultdict(dict)
    for local_time, value in zip(local_times, map(log, durations), strict=True):
        values_by_date[local_time.date()].setdefault(_HOURS[local_time.hour], []).append(value)
    days = {
        day: {hour: median(values) for hour, values in hours.items()}
        for day, hours in values_by_date.items()
    }
    hour_effects = _find_column_effects(days.values(), lambda hour: (hour,))
    levels = {
        day: median([value - hour_effects.get(hour, 0) for hour, value in hours.items()])
        for day, hours in days.items()
    }
    weekday_effects = _find_weekday_effects(levels)
    return CalendarPattern(
        hour_effects, weekday_effects, _find_month_effects(levels, weekday_effects)
    )


def _find_weekday_effects(levels: Mapping[date, float]) -> dict[str, float]:
    weeks: dict[int, dict[str, float]] = defaultdict(dict)
    for day, level in levels.items():
        weeks[day.toordinal() - day.weekday()][_WEEKDAYS[day.weekday()]] = level
    weekend_days = _WEEKDAYS[5:]
    effects = _find_column_effects(
        weeks.values(), lambda day: (day, _WEEKEND) if day in weekend_days else (day,)
    )
    if _WEEKEND not in effects:
        return effects
    saturday, sunday = (
        [week[day] for week in weeks.values() if day in week][:_MAX_MEMBERS] for day in weekend_days
    )
    is_uniform = saturday and sunday and abs(median(saturday) - median(sunday)) < _MIN_EFFECT
    redundant_labels = weekend_days if is_uniform else [_WEEKEND]
    return {label: effect for label, effect in effects.items() if label not in redundant_labels}


def _find_month_effects(
    levels: Mapping[date, float], weekday_effects: Mapping[str, float]
) -> dict[str, float]:
    offsets = [
        sum(weekday_effects.get(label, 0) for label in _get_weekday_labels(day))
        if weekday_effects
        else 0
        for day in levels
    ]
    values = [level - offset for level, offset in zip(levels.values(), offsets, strict=True)]
    cells: list[_Cell] = []
    for index, (day, value) in enumerate(zip(levels, values, strict=True)):
        first_index = max(min(index - _NEIGHBOR_COUNT // 2, len(values) - _NEIGHBOR_COUNT), 0)
        residual = value - median_low(values[first_index : first_index + _NEIGHBOR_COUNT])
        # A monthly task may add nothing to a weekly one on the same date.
        if not offsets[index] or abs(residual) >= _MIN_EFFECT:
            cells.append((_get_month_labels(day), residual))
    if len(cells) < 2 * _MIN_MEMBERS:
        return {}
    sigma = _MAD_TO_SIGMA * median([abs(residual) for _, residual in cells])
    if not (effects := _find_effects(cells, sigma)):
        return {}
    # The classes overlap. Each date belongs to the one that explains the most dates.
    runs_on_weekends = any(day.weekday() >= 5 for day in levels)

    def compute_precedence(label: str) -> tuple[int, bool, bool]:
        effect = effects[label]
        score = sum(
            1 if abs(residual - effect) < abs(residual) else -1
            for labels, residual in cells
            if label in labels
        )
        is_weekday_class = label in (_LAST_WEEKDAY, _FIRST_WEEKDAY)
        return score, is_weekday_class != runs_on_weekends, label in _MONTH_END

    selected_effects = {}
    for label in sorted(effects, key=compute_precedence, reverse=True):
        residuals = [residual for labels, residual in cells if label in labels]
        if _find_candidate(residuals):
            selected_effects[label] = effects[label]
            cells = [cell for cell in cells if label not in cell[0]]
    return selected_effects


def _find_column_effects(
    all_rows: Iterable[Mapping[str, float]], get_labels: Callable[[str], Sequence[str]]
) -> dict[str, float]:
    """Return the effects in a table of dates by hour, or of weeks by weekday; newest row first."""
    rows = list(islice((row for row in all_rows if len(row) > 1), _MAX_ROWS))
    offsets_by_column: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        row_level = median_low(row.values())
        for column, value in row.items():
            offsets_by_column[column].append(value - row_level)
    unusual_columns = {
        column
        for column, offsets in offsets_by_column.items()
        if abs(median(offsets[:_MAX_MEMBERS])) >= _MIN_EFFECT
    }
    changes = [
        abs(value - older_row[column])
        for row, older_row in pairwise(rows)
        for column, value in row.items()
        if column in older_row
    ]
    if not unusual_columns or not changes:
        return {}
    cells: list[_Cell] = []
    for row in rows:
        if usual_values := [row[column] for column in row.keys() - unusual_columns]:
            row_level = median(usual_values)
            cells += [(get_labels(column), value - row_level) for column, value in row.items()]
    return _find_effects(cells, _MAD_TO_SIGMA * median(changes) / 2**0.5)


class _Candidate(Struct, frozen=True):
    effect: float
    weakest_effect: float  # absolute, without the exception
    member_count: int
    agreeing_count: int


def _find_candidate(residuals: Sequence[float]) -> _Candidate | None:
    """Return the class of `residuals` if its newest members all differ in one direction."""
    members = residuals[:_MAX_MEMBERS]
    if len(members) < _MIN_MEMBERS or abs(effect := median(members)) < _MIN_EFFECT:
        return None
    effects = sorted(member if effect > 0 else -member for member in members)
    if len(members) == _MAX_MEMBERS:
        del effects[0]
    if effects[0] < _MIN_MEMBER_EFFECT:
        return None
    return _Candidate(effect, effects[0], len(members), len(effects))


def _find_effects(cells: Sequence[_Cell], sigma: float) -> dict[str, float]:
    """Return the effects that neither noise of deviation `sigma` nor outliers explain."""
    residuals_by_label: dict[str, list[float]] = defaultdict(list)
    for labels, residual in cells:
        for label in labels:
            residuals_by_label[label].append(residual)
    candidates = {
        label: candidate
        for label, residuals in residuals_by_label.items()
        if (candidate := _find_candidate(residuals))
        and abs(candidate.effect) >= sigma * (2.5 if len(residuals) >= _MAX_MEMBERS else 3)
    }
    others = [residual for labels, residual in cells if candidates.keys().isdisjoint(labels)]
    effects = {}
    for label, candidate in candidates.items():
        sign = 1 if candidate.effect > 0 else -1
        outlier_count = sum(sign * other >= candidate.weakest_effect for other in others)
        outlier_rate = (outlier_count + 1) / (len(others) + 1)
        chance = outlier_rate**candidate.agreeing_count * comb(
            candidate.member_count, candidate.agreeing_count
        )
        # A short history has too few other runs to make any chance small.
        is_obvious = not outlier_count and candidate.weakest_effect >= max(
            _OBVIOUS_EFFECT, 5 * sigma
        )
        if len(others) >= _MIN_MEMBERS and (chance <= _MAX_CHANCE or is_obvious):
            effects[label] = candidate.effect
    return effects


def _get_weekday_labels(day: date) -> tuple[str, ...]:
    weekday = day.weekday()
    return (_WEEKDAYS[weekday], _WEEKEND) if weekday >= 5 else (_WEEKDAYS[weekday],)


@lru_cache(maxsize=4096)
def _get_month_labels(day: date) -> tuple[str, ...]:
    days_left, weekday = monthrange(day.year, day.month)[1] - day.day, day.weekday()
    labels = [f"on day {day.day} of the month", *_MONTH_END[days_left : days_left + 1]]
    if weekday < 5 and days_left <= (2 if weekday == 4 else 0):
        labels.append(_LAST_WEEKDAY)
    if weekday < 5 and day.day <= (3 if weekday == 0 else 1):
        labels.append(_FIRST_WEEKDAY)
    return tuple(labels)

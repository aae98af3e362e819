"""Business-day calendars with public and exchange holidays."""

import warnings
from collections.abc import Iterable
from datetime import date
from functools import lru_cache

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule import descriptions
from pyscheduler.schedule.filters import IsDayOfWeek
from pyscheduler.schedule.frozen_value import FrozenValue
from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.day_masks import DayMask
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.literals import (
    DatetimeLike,
    DatetimeLiteral,
    parse_datetime_literal,
)
from pyscheduler.text import format_count, format_suggestion, join_words

_MIN_COVERED_YEAR = 2000


class Calendar(FrozenValue):
    """Business days: the weekdays in `days`, minus `holidays` and the dates in `exclude`.

    `holidays` names countries (`DE`), regions (`DE-BY`) or exchanges (`NYSE`).
    """

    canonical_name = "Calendar"

    name: str | None
    weekdays: frozenset[int]
    holidays: tuple[str, ...]
    excluded: frozenset[int]

    def __init__(
        self,
        days: str | Iterable[str] = "mon-fri",
        holidays: str | Iterable[str] = (),
        exclude: str | date | Iterable[DatetimeLike] = (),
        name: str | None = None,
    ) -> None:
        weekdays = IsDayOfWeek(*([days] if isinstance(days, str) else days)).weekdays
        codes = tuple(map(parse_holidays, [holidays] if isinstance(holidays, str) else holidays))
        dates = [exclude] if isinstance(exclude, str | date) else exclude
        excluded = frozenset(parse_day(value).wall_time // DAY for value in dates)
        self._freeze(
            (weekdays, codes, excluded, name),
            weekdays=weekdays,
            holidays=codes,
            excluded=excluded,
            name=name,
        )

    def filter_business_days(self, year: int, days: DayMask) -> DayMask:
        """Return the mask of the business days in `days`."""
        days &= day_masks.build_weekday_mask(year, self.weekdays)
        return days and days & ~_build_excluded_mask(self, year)

    def is_business_day(self, day: int) -> bool:
        year = day_masks.get_year(day)
        day_mask = 1 << (day - day_masks.get_year_range(year).start)
        return bool(self.filter_business_days(year, day_mask))

    def find_data_end(self, current_year: int) -> tuple[int, str] | None:
        """Return `(year, code)` for the holidays whose data ends first, in that year.

        The result is None if all of them cover the year after `current_year`.
        """
        ends = [
            (last_year, code)
            for code in self.holidays
            if (last_year := _find_last_covered_year(code, current_year + 1)) <= current_year
        ]
        return min(ends, default=None)

    def format_data_end(self, last_year: int, code: str, *, has_ended: bool) -> str:
        verb = "ended" if has_ended else "ends"
        return (
            f"calendar {self.name}: the holiday data of {code} {verb} with {last_year} "
            "(upgrade the holidays package)"
        )

    def describe(self) -> str:
        if self.name:
            return f"on business days ({self.name} calendar)"
        exclusions = [f"{code} holidays" for code in self.holidays]
        exclusions += [format_count(len(self.excluded), "date")] if self.excluded else []
        text = descriptions.describe_weekdays(self.weekdays)
        return f"{text} except {join_words(exclusions)}" if exclusions else text


def parse_day(value: DatetimeLike) -> DatetimeLiteral:
    literal = parse_datetime_literal(value)
    if not literal.is_date_only:
        raise InvalidValue(
            f"{str(literal)!r} has a time, but a calendar excludes whole days; "
            f"write {str(literal)[:10]}"
        )
    return literal


@lru_cache(maxsize=256)
def parse_holidays(name: str) -> str:
    """Return the code of the country, region or exchange `name`, ignoring case."""
    from holidays.registry import COUNTRIES, FINANCIAL

    entities = [*COUNTRIES.values(), *FINANCIAL.values()]
    codes = {alias.upper(): names[1] for names in entities for alias in names}
    entity_code, _, region = name.strip().upper().partition("-")
    entity_code = entity_code.replace(" ", "")
    if entity_code not in codes:
        similar_aliases = (
            alias for names in entities for alias in names if alias[0] == entity_code[:1]
        )
        hint = format_suggestion(entity_code, similar_aliases)
        raise InvalidValue(
            f"unknown holidays {name!r}{hint or ';'} "
            f"{'Use' if hint else 'use'} a country (US), a region (DE-BY) or an exchange (NYSE)"
        )
    if not region:
        # Keep an alias (NYSE is better known than XNYS); replace only a full name with its code.
        is_alias = any(entity_code in names for names in entities)
        return entity_code if is_alias else codes[entity_code]

    import holidays

    regions: tuple[str, ...] = getattr(holidays, codes[entity_code])().subdivisions
    for subdivision in regions:
        if subdivision.upper() == region:
            return f"{codes[entity_code]}-{subdivision}"
    suggestion = f"use one of {', '.join(regions)}" if regions else f"write just {entity_code}"
    raise InvalidValue(f"{entity_code} has no region {region!r}; {suggestion}")


@lru_cache(maxsize=1024)
def _build_excluded_mask(calendar: Calendar, year: int) -> DayMask:
    days = day_masks.build_mask(year, calendar.excluded)
    for code in calendar.holidays:
        days |= _build_holiday_mask(code, year)
    return days


def _build_holiday_mask(code: str, year: int) -> DayMask:
    return _load_holidays(code, year)[0]


def _find_last_covered_year(code: str, max_year: int) -> int:
    years = range(max_year, _MIN_COVERED_YEAR, -1)
    return next((year for year in years if _load_holidays(code, year)[1]), max_year)


@lru_cache(maxsize=1024)
def _load_holidays(code: str, year: int) -> tuple[DayMask, bool]:
    """Return the holidays of `year`, and whether `holidays` has complete data for it."""
    import holidays

    entity_code, _, region = code.partition("-")
    # `holidays` warns about years with incomplete data, and the warning would corrupt the screen.
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        dates = getattr(holidays, entity_code)(subdiv=region or None, years=year)
    is_complete = year <= dates.end_year and all(
        caught.category is not UserWarning for caught in caught_warnings
    )
    return day_masks.build_mask(year, map(day_masks.to_day_number, dates)), is_complete

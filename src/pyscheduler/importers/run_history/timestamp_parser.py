"""Parse dates and timestamps in common formats. Ambiguous values are errors, never guessed."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue

DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_MIN_TIMESTAMP = datetime(1971, 1, 1, tzinfo=UTC).timestamp()
_MAX_TIMESTAMP = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAYS = range(30_000, 100_000)

_NUMBER = re.compile(r"[0-9]{5,19}(?:[.,][0-9]+)?")
_NUMERIC_DATE = re.compile(r"([0-9]{1,4}) ?[-/.] ?([0-9]{1,2}) ?[-/.] ?([0-9]{1,4})\.?")
_TIME_OF_DAY = re.compile(
    r"(?:^|(?<=[0-9])[T_:]|,? at |,? |,)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]+))?)?"
    r"(?: ?([ap])\.?m\b\.?)?"
    r"(?: ?(?:UTC|GMT)?([-+][0-9]{2}(?::?[0-9]{2})?)(?: [a-z]{3,5}$)?"
    r"| ?(Z|[a-z]{3,5}\b)(?= [0-9]{4}$|$))?",
    re.IGNORECASE,
)
_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
} | {"sept": 9}
_WEEKDAYS = {name.lower() for name in (*calendar.day_name, *calendar.day_abbr)}


class AmbiguousDateError(InvalidValue):
    """A date such as 01/02/2024, whose field order later values in the file may determine."""


class TimestampParser:
    """Parser for one file's timestamps. It infers the date order from unambiguous dates."""

    def __init__(self, zone: ZoneInfo, order: str | None = None) -> None:
        self._zone = zone
        self._possible_orders = frozenset([order] if order else DATE_ORDERS)
        self._order_source = f"--date-order {order}"
        self.has_used_zone = False

    def parse_instants(self, text: str) -> tuple[float, ...]:
        """Return the Unix time of `text`, or both candidates during a UTC offset transition."""
        try:
            parsed_datetime = self._parse_datetime(text)
            if parsed_datetime.tzinfo:
                instants: tuple[float, ...] = (parsed_datetime.timestamp(),)
            else:
                self.has_used_zone = True
                first = parsed_datetime.replace(tzinfo=self._zone).timestamp()
                second = parsed_datetime.replace(tzinfo=self._zone, fold=1).timestamp()
                instants = (first,) if first == second else (first, second)
        except InvalidValue:
            raise
        except ValueError, OverflowError, OSError:
            raise InvalidValue("is not a time; write it like 2024-01-31T18:30:00Z") from None
        if not _MIN_TIMESTAMP <= instants[0] < _MAX_TIMESTAMP:
            raise InvalidValue("is outside the years 1971 to 2199")
        return instants

    def parse_date(self, text: str) -> date:
        try:
            if _TIME_OF_DAY.search(text):
                return self._parse_datetime(text).date()
            return self._resolve_date(text)
        except InvalidValue:
            raise
        except ValueError, OverflowError:
            raise InvalidValue("is not a date; write it like 2024-01-31") from None

    def _parse_datetime(self, text: str) -> datetime:
        # fromisoformat accepts any separator between date and time, so it could misparse a number.
        if len(text) >= 15 and (text[10] in "T " or text[8] == "T"):
            try:
                return datetime.fromisoformat(text)
            except ValueError:
                pass
        if _NUMBER.fullmatch(text):
            return _parse_numeric_datetime(text)
        text = " ".join(text.split())
        if not (time_match := _TIME_OF_DAY.search(text)):
            with suppress(AmbiguousDateError):
                self._resolve_date(text)
            raise InvalidValue("has no time of day; write it like 2024-01-31 18:30:00")
        day = self._resolve_date(f"{text[: time_match.start()]} {text[time_match.end() :]}".strip())
        hour, minute, second, fraction, meridiem, offset, zone_name = time_match.groups()
        hour = int(hour)
        if meridiem:
            if hour > 12:
                raise ValueError(text)
            hour = hour % 12 + (12 if meridiem in "pP" else 0)
        microsecond = int((fraction or "").ljust(6, "0")[:6])
        parsed_datetime = datetime.combine(
            day, time(hour, int(minute), int(second or 0), microsecond)
        )
        if offset:
            return parsed_datetime.replace(tzinfo=time.fromisoformat(f"00:00{offset}").tzinfo)
        if zone_name:
            return self._apply_zone_abbreviation(parsed_datetime, zone_name.upper())
        return parsed_datetime

    def _apply_zone_abbreviation(self, parsed_datetime: datetime, abbreviation: str) -> datetime:
        """Attach the zone for `abbreviation`, which must denote UTC or the configured zone.

        Abbreviations are ambiguous: CST is used in Chicago, Havana and Shanghai.
        """
        zone: tzinfo = UTC if abbreviation in ("Z", "UTC", "GMT") else self._zone
        for fold in (0, 1):
            aware_datetime = parsed_datetime.replace(tzinfo=zone, fold=fold)
            if zone is UTC or aware_datetime.tzname() == abbreviation:
                return aware_datetime
        raise InvalidValue(
            f"is in {abbreviation}, which does not match {self._zone} at that time; "
            "pass its time zone with --timezone"
        )

    def _resolve_date(self, text: str) -> date:
        dates_by_order = _parse_date_candidates(text)
        if isinstance(dates_by_order, date):
            return dates_by_order
        possible_orders = self._possible_orders & dates_by_order.keys()
        if not possible_orders:
            order = " or ".join(
                DATE_ORDERS[order] for order in DATE_ORDERS if order in self._possible_orders
            )
            raise InvalidValue(f"cannot be read {order}, as {self._order_source} requires")
        if possible_orders != self._possible_orders:
            self._possible_orders = frozenset(possible_orders)
            self._order_source = f"{text!r} in this file"
        days = {dates_by_order[order] for order in possible_orders}
        if len(days) > 1:
            choices = (
                f"{date_order} for {dates_by_order[date_order]:%-d %B %Y}"
                for date_order in DATE_ORDERS
                if date_order in possible_orders
            )
            raise AmbiguousDateError(f"is ambiguous; pass --date-order {', or '.join(choices)}")
        return days.pop()


@lru_cache(maxsize=4096)
def _parse_date_candidates(text: str) -> date | dict[str, date]:
    """Return the date in `text` or, if the field order matters, the date for each valid order."""
    first_word, _, remainder = text.partition(" ")
    if first_word.lower().rstrip(",") in _WEEKDAYS:
        text = remainder
    if text.isdecimal() and int(text) in _SPREADSHEET_DAYS:
        return _parse_numeric_datetime(text).date()
    if not (date_match := _NUMERIC_DATE.fullmatch(text)):
        return date.fromisoformat(text) if text.isdecimal() else _parse_month_name_date(text)
    if len(date_match[1]) == 4:
        return date(*map(int, date_match.groups()))
    dates_by_order = {}
    for order in DATE_ORDERS:
        parts = dict(zip(order, date_match.groups(), strict=True))
        with suppress(ValueError):
            dates_by_order[order] = date(_parse_year(parts["y"]), int(parts["m"]), int(parts["d"]))
    if not dates_by_order:
        raise ValueError(text)
    return dates_by_order


def _parse_month_name_date(text: str) -> date:
    """Parse a date such as `Mon, 2nd June 2025`, `Jun 2, 2025`, `02-Jun-25` or `2025 Jun 02`."""
    words = re.findall(r"[^\W\d]+|[0-9]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower()))
    (month,) = (word for word in words if word not in _WEEKDAYS and not word.isdecimal())
    day, year = (word for word in words if word.isdecimal())
    if len(day) == 4:
        day, year = year, day
    return date(_parse_year(year), _MONTHS.get(month, 0), int(day))


def _parse_year(digits: str) -> int:
    if len(digits) == 2:
        return int(digits) + (1900 if digits >= "69" else 2000)  # POSIX rule for %y
    if len(digits) != 4:
        raise ValueError(digits)
    return int(digits)


def _parse_numeric_datetime(text: str) -> datetime:
    """Parse a spreadsheet serial date, YYYYMMDDhhmmss, or Unix time in s, ms, µs or ns."""
    number = float(text.replace(",", "."))
    digit_count = len(str(int(number)))
    if int(number) in _SPREADSHEET_DAYS:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    if digit_count in (12, 14):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:]}")
    if digit_count not in (10, 13, 16, 19):
        raise ValueError(text)
    return datetime.fromtimestamp(number / 10 ** (digit_count - 10), UTC)

"""Format times and durations for display."""

from datetime import date, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct

from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE, format_duration


class TimeFormatter(Struct, frozen=True):
    """Format times in `zone`, relative to `now`."""

    zone: ZoneInfo
    now: float

    def to_local_datetime(self, instant: float) -> datetime:
        return datetime.fromtimestamp(instant, self.zone)

    def format_time(self, instant: float, *, seconds: bool = False) -> str:
        """Return `03:45`, `Tue 03:45` or `20 Oct 03:45`, by distance of `instant` from `now`."""
        local_datetime = self.to_local_datetime(instant)
        text = format_time_of_day(local_datetime, seconds=seconds)
        distance = abs(instant - self.now)
        if distance < 6 * HOUR or self._is_today(local_datetime):
            return text
        if distance < 5 * DAY:
            return f"{local_datetime:%a} {text}"
        return f"{self.format_date(local_datetime)} {text}"

    def format_compact_time(self, instant: float) -> str:
        """Format `instant` in at most nine cells."""
        local_datetime = self.to_local_datetime(instant)
        distance = abs(instant - self.now)
        if distance > 5 * DAY:
            return format(local_datetime, "%-d %b" if distance < 300 * DAY else "%b %Y")
        return format(local_datetime, "%H:%M" if self._is_today(local_datetime) else "%a %H:%M")

    def format_full_time(self, instant: float) -> str:
        """Return text such as `Tue 20 Oct 03:45:10 CEST`."""
        local_datetime = self.to_local_datetime(instant)
        return f"{self.format_day(local_datetime.date())} {local_datetime:%H:%M:%S %Z}"

    def format_day_and_time(self, instant: float) -> str:
        """Return text such as `Tue 20 Oct 03:45`."""
        local_datetime = self.to_local_datetime(instant)
        return f"{self.format_day(local_datetime.date())} {format_time_of_day(local_datetime)}"

    def format_period(self, start: float, end: float) -> str:
        """Return text such as `Tue 20 Oct 23:00 to 01:00`; the end has a date if it is a day on."""
        end_text = format_time_of_day(self.to_local_datetime(end))
        end_text = end_text if end - start < DAY else self.format_day_and_time(end)
        return f"{self.format_day_and_time(start)} to {end_text}"

    def format_day(self, day: date) -> str:
        """Return text such as `Tue 20 Oct`, with the year if it is not the current one."""
        return f"{day:%a} {self.format_date(day)}"

    def format_relative_time(self, instant: float) -> str:
        """Format `instant` relative to `now`: `in 1h14m` or `12m ago`."""
        duration_text = format_elapsed(abs(instant - self.now))
        return f"in {duration_text}" if instant > self.now else f"{duration_text} ago"

    def format_time_since(self, instant: float) -> str:
        """Format the time from `instant` to `now`, in whole minutes from one minute up."""
        elapsed = self.now - instant
        return format_duration(elapsed) if elapsed < MINUTE else format_elapsed(elapsed)

    def _is_today(self, local_datetime: datetime) -> bool:
        return local_datetime.date() == self.to_local_datetime(self.now).date()

    def format_date(self, day: date) -> str:
        year = "" if day.year == self.to_local_datetime(self.now).year else f" {day.year}"
        return f"{day.day} {day:%b}{year}"


def format_time_of_day(local_datetime: datetime, *, seconds: bool = False) -> str:
    """Format the time of day, with the zone abbreviation if the local time is ambiguous."""
    text = local_datetime.time().isoformat("seconds" if seconds else "minutes")
    is_ambiguous = (
        local_datetime.fold
        or local_datetime.replace(fold=1).utcoffset() != local_datetime.utcoffset()
    )
    return f"{text} {local_datetime.tzname()}" if is_ambiguous else text


@lru_cache(maxsize=64)
def format_full_date(day: date) -> str:
    """Return text such as `Tue 20 Oct 2026`."""
    return f"{day:%a} {day.day} {day:%b %Y}"


def format_full_datetime(instant: float, zone: ZoneInfo, *, seconds: bool = False) -> str:
    """Return text such as `Tue 20 Oct 2026 03:45`."""
    local_datetime = datetime.fromtimestamp(instant, zone)
    time_text = format_time_of_day(local_datetime, seconds=seconds)
    return f"{format_full_date(local_datetime.date())} {time_text}"


def format_rounded_duration(seconds: float) -> str:
    """Format `seconds`, rounded to whole minutes from three minutes up."""
    return format_duration(seconds if seconds < 3 * MINUTE else round(seconds / MINUTE) * MINUTE)


def format_elapsed(seconds: float) -> str:
    """Format a changing duration: in seconds below one minute, then in whole minutes."""
    if seconds < MINUTE:
        return f"{int(seconds)}s"
    return format_duration(seconds // MINUTE * MINUTE)


def format_elapsed_short(seconds: float) -> str:
    """Format `seconds` in at most five cells, with a resolution of one minute or coarser."""
    if seconds < MINUTE:
        return "<1m"
    if seconds < 10 * HOUR:
        return format_elapsed(seconds)
    return f"{int(seconds // HOUR)}h" if seconds < 2 * DAY else f"{int(seconds // DAY)}d"

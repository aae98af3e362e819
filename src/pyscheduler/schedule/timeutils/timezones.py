"""Time zone lookup, and conversion between instants (Unix seconds) and dates."""

from datetime import UTC, date, datetime, time
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from pyscheduler.errors import InvalidValue
from pyscheduler.text import format_suggestion

UTC_ZONE = ZoneInfo("UTC")


@lru_cache(maxsize=1024)
def parse_zone(name: str) -> ZoneInfo:
    """Return the zone called `name`, ignoring case."""
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError, RecursionError:  # each / in `name` is a nested import
        zones_by_lower_case = _get_zones_by_lower_case()
    normalized_name = name.strip().lower().replace(" ", "_")
    if normalized_name in zones_by_lower_case:
        return ZoneInfo(zones_by_lower_case[normalized_name])
    city_matches = [
        zone for key, zone in zones_by_lower_case.items() if key.endswith(f"/{normalized_name}")
    ]
    hint = f"; did you mean {min(city_matches)!r}?" if city_matches else ""
    hint = (
        hint
        or format_suggestion(name, zones_by_lower_case.values())
        or "; use a name like Europe/Berlin"
    )
    raise InvalidValue(f"unknown time zone {name!r}{hint}")


@lru_cache(maxsize=1)
def _get_zones_by_lower_case() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones()}


@lru_cache(maxsize=1)  # entries are sorted, and many share a start
def to_utc_datetime(instant: float) -> datetime:
    return datetime.fromtimestamp(instant, UTC)


def to_local_date(instant: float, zone: ZoneInfo) -> date:
    return datetime.fromtimestamp(instant, zone).date()


@lru_cache(maxsize=8192)
def get_midnight(day: date, zone: ZoneInfo) -> int:
    """Return the first instant of `day`, even if a transition skips or repeats 00:00."""
    return int(datetime.combine(day, time(), zone).timestamp())

from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.timeutils.timezones import get_midnight, parse_zone, to_local_date


@pytest.mark.parametrize("name", ["America/New_York", "america/new york", " AMERICA/NEW_YORK "])
def test_zone_name_is_case_insensitive(name):
    assert parse_zone(name) is ZoneInfo("America/New_York")


@pytest.mark.parametrize(
    "name",
    ["", "Europe", "+02:00", "../UTC", "/etc/localtime", "zone.tab", "a\0", "a/" * 3000 + "a"],
    ids=lambda name: ascii(name[:20]),
)
def test_invalid_zone_is_rejected(name):
    with pytest.raises(InvalidValue, match="unknown time zone"):
        parse_zone(name)


@pytest.mark.parametrize("name", ["America/Santiago", "America/Havana", "America/Nuuk"])
def test_midnight_is_first_instant_of_day_across_transitions(name):
    zone = ZoneInfo(name)
    for day in (date(2027, 1, 1) + timedelta(days) for days in range(365)):
        start = get_midnight(day, zone)
        assert (to_local_date(start - 1, zone), to_local_date(start, zone)) == (
            day - timedelta(1),
            day,
        )

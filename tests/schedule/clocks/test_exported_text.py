"""Calendar text as programs export it, and expressions that systemd rejects."""

import pytest

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks import OnCalendar, RRule

RULE = (
    "DTSTART;TZID=Europe/Berlin:20270104T090000\nRRULE:FREQ=WEEKLY;BYDAY=MO\n"
    "EXDATE;TZID=Europe/Berlin:20270111T090000,20270118T090000\n"
)


@pytest.mark.parametrize(
    "text",
    [
        RULE.replace(",2027", ",2\n 027").replace("WEEKLY", "WEE\n\tKLY"),
        RULE.replace("Berlin:20270111", "Ber\n lin:20270111").replace("\n", "\r\n"),
        RULE.replace("\n", "\n    "),
        RULE.replace("Europe/Berlin", "W. Europe Standard Time"),
        RULE.replace("Europe/Berlin", '"W. Europe Standard Time"'),
        "BEGIN:VCALENDAR\nBEGIN:VTIMEZONE\nRRULE:FREQ=YEARLY\nEND:VTIMEZONE\n"
        f"BEGIN:VEVENT\nSUMMARY:Weekly report\n{RULE}END:VEVENT\nEND:VCALENDAR\n",
    ],
)
def test_exported_calendar_text_equals_plain_rule(text):
    assert RRule(text) == RRule(RULE)


@pytest.mark.parametrize("days", ["20..30", "29", "1,31", "0", "1..30/2"])
def test_on_calendar_counts_back_at_most_28_days(days):
    OnCalendar("*-*~20..28")
    with pytest.raises(InvalidValue, match="1 to 28"):
        OnCalendar(f"*-*~{days}")

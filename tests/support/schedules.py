"""Hypothesis strategies and helpers for schedule tests."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

HOUR, DAY = 3600, 86400

# Zone -> (date of a forward transition, date of a backward transition).
TRANSITION_DATES = {
    "America/New_York": ("2027-03-14", "2027-11-07"),
    "Europe/London": ("2027-03-28", "2027-10-31"),
    "Australia/Lord_Howe": ("2027-10-03", "2027-04-04"),  # by half an hour
    "America/Santiago": ("2026-09-06", "2026-04-05"),  # at midnight
    "America/Havana": ("2024-03-10", "2024-11-03"),  # midnight repeats
    "America/Nuuk": ("2025-03-30", "2025-10-26"),  # 23:00 becomes the next day
    "Antarctica/Troll": ("2027-03-28", "2027-10-31"),  # by two hours
    "Asia/Kathmandu": ("2027-01-01", "2028-02-29"),  # no transitions
    "UTC": ("2027-01-01", "2028-02-29"),
}


def parse_instant(text, zone="UTC"):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp())


def format_next_firings(schedule, count, after="2027-01-01"):
    """Return the next `count` firings, formatted in the schedule's zone."""
    start = datetime.fromisoformat(after).replace(tzinfo=schedule.zone)
    return [f"{firing:%Y-%m-%d %H:%M}" for firing in schedule.next(count, start)]


def to_utc_datetime(instant):
    return datetime.fromtimestamp(instant, UTC)


@st.composite
def time_windows(draw, max_seconds=5 * DAY):
    """Generate `(zone, start, end)`, usually spanning a transition or with a bound inside one."""
    zone = draw(st.sampled_from(list(TRANSITION_DATES)))
    midnight = parse_instant(draw(st.sampled_from(TRANSITION_DATES[zone])), zone)
    near_midnight = st.integers(-8, 16).map(lambda quarter_hours: quarter_hours * 900)
    start = (
        midnight
        + draw(near_midnight | st.integers(-max_seconds // 2, 0))
        + draw(st.integers(-1, 1))
    )
    duration = draw(
        st.integers(1, 24).map(lambda n: n * 900) | st.integers(max_seconds // 2, max_seconds)
    )
    return ZoneInfo(zone), start, start + duration


def cron_fields(low, high, preferred_values=()):
    number = st.integers(low, high) | st.sampled_from(preferred_values or [low, high])
    span = st.lists(number, min_size=2, max_size=2, unique=True).map(
        lambda pair: f"{min(pair)}-{max(pair)}"
    )
    step = st.integers(1, high // 2)
    term = number.map(str) | span | st.builds("{}/{}".format, span, step)
    return (
        st.just("*")
        | step.map("*/{}".format)
        | st.lists(term, min_size=1, max_size=3).map(",".join)
    )


def cron_expressions(max_weekday=7, mostly_daily=True):
    days = st.tuples(cron_fields(1, 31), cron_fields(1, 12), cron_fields(0, max_weekday))
    return st.builds(
        lambda minute, hour, day_fields: " ".join([minute, hour, *day_fields]),
        cron_fields(0, 59, [0, 15, 30, 45]),
        cron_fields(0, 23, [0, 1, 2, 3, 23]),
        st.just("***") | days if mostly_daily else days,
    )

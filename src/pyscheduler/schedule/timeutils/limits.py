"""Bounds and precision of time values."""

from datetime import UTC, date, datetime

from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.durations import DAY

TIME_EPSILON_SECONDS = 0.0001  # below the store's resolution; makes a bound inclusive

MIN_INPUT_INSTANT = datetime(1900, 1, 1, tzinfo=UTC).timestamp()
MAX_INPUT_INSTANT = datetime(9000, 1, 1, tzinfo=UTC).timestamp()

# Far enough inside the range of `datetime` that no adjustment can overflow it.
MIN_INSTANT = day_masks.to_day_number(date(500, 1, 1)) * DAY
MAX_INSTANT = day_masks.to_day_number(date(9500, 1, 1)) * DAY

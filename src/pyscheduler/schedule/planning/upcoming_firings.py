"""The next firings of a schedule, which are stored in case it is replaced during downtime."""

from collections.abc import Sequence
from functools import lru_cache
from zlib import crc32

from pyscheduler.schedule.model.planner_state import PendingEntry
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.timeutils.timezones import to_local_date

UPCOMING_FIRING_COUNT = 8


@lru_cache(maxsize=4096)
def compute_schedule_hash(schedule: Schedule) -> int:
    return crc32(schedule.with_ticks(None).to_canonical_string().encode(errors="replace"))


def find_upcoming_firings(
    schedule: Schedule, instant: float, stored_firings: Sequence[PendingEntry]
) -> tuple[PendingEntry, ...]:
    """Return the first firings after `instant`, reusing the `stored_firings` that still apply."""
    upcoming = [pending for pending in stored_firings if (pending.firing or 0) > instant]
    if upcoming and upcoming[0].firing != schedule.first_after(instant):
        upcoming = []  # the clock was set back, or `tick_every` has changed
    while len(upcoming) < UPCOMING_FIRING_COUNT:
        firing = schedule.first_after((upcoming and upcoming[-1].firing) or instant)
        if firing is None:
            break
        day, firings = to_local_date(firing, schedule.zone), schedule.between(firing - 1, firing)
        upcoming += [PendingEntry(day, firing, params) for params in firings.params]
    return tuple(upcoming)

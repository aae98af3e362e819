"""Find the clock times at which a schedule does not fire, with the reason for each."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from pyscheduler.schedule.adjustments import MONDAY_TO_FRIDAY
from pyscheduler.schedule.clocks import Every
from pyscheduler.schedule.filter_set import FilteredSeries, FilterSet
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.series import ExplicitSeries
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.schedule.timeutils.transitions import (
    MAX_OFFSET_CHANGE_SECONDS,
    Transition,
    find_transitions,
    to_wall_time,
)


class SuppressedFiring(Struct, frozen=True):
    kind: Literal["filter", "calendar", "adjustment", "tick", "skipped time", "repeated time"]
    instant: int
    wall_time: int  # the clock's time; no instant has it if a transition skips it
    rule: str = ""  # description of the filter, calendar or adjustment
    actual_instant: int | None = None  # when it fires instead, if it does


def find_suppressed_firings(schedule: Schedule, after: int, until: int) -> list[SuppressedFiring]:
    """Return the suppressed firings of `schedule` in `(after, until]`."""
    tick_schedule, schedule = schedule, schedule.with_ticks(None)
    clock_instants = {
        instant
        for clock in schedule.clocks
        for instant in clock.build_series(schedule.zone).list_between(after, until)
    }
    firings = set(schedule.between(after, until).times)
    suppressed = [
        _classify_suppression(schedule, instant) for instant in sorted(clock_instants - firings)
    ]
    for instant in sorted(firings.difference(tick_schedule.between(after, until).times)):
        wall_time = to_wall_time(schedule.zone, instant)
        tick = int(tick_schedule.get_start_time(instant))
        suppressed.append(SuppressedFiring("tick", instant, wall_time, actual_instant=tick))
    for transition in find_transitions(schedule.zone, after - MAX_OFFSET_CHANGE_SECONDS, until):
        suppressed += [
            firing
            for firing in _iter_transition_suppressions(schedule, transition)
            if after < firing.instant <= until
        ]
    return suppressed


def _classify_suppression(schedule: Schedule, instant: int) -> SuppressedFiring:
    zone, wall_time = schedule.zone, to_wall_time(schedule.zone, instant)
    all_of, any_of, none_of = schedule.filter_set.groups
    filter_sets = [*(FilterSet([item]) for item in all_of), FilterSet(any_of=any_of)]
    for filter_set in [*filter_sets, *(FilterSet(none_of=[item]) for item in none_of)]:
        series = FilteredSeries(ExplicitSeries([instant]), filter_set, None, zone)
        if not series.list_between(instant - 1, instant):
            return SuppressedFiring("filter", instant, wall_time, filter_set.describe())
    calendar = schedule.calendar
    adjusted, rules = instant, []
    for adjustment in schedule.adjustments:
        previous = adjusted
        adjusted = adjustment.adjust_instant(previous, zone, calendar or MONDAY_TO_FRIDAY)
        rules += [adjustment.describe()] if adjusted != previous else []
    if calendar and not _fires_at(schedule, adjusted):
        return SuppressedFiring("calendar", instant, wall_time, calendar.describe())
    return SuppressedFiring("adjustment", instant, wall_time, ", ".join(rules), adjusted)


def _iter_transition_suppressions(
    schedule: Schedule, transition: Transition
) -> Iterator[SuppressedFiring]:
    """Yield the firings that `transition` skips or does not repeat.

    UTC has no transitions, so a clock's instants in UTC equal its wall times.
    """
    change_instant, old_offset, new_offset = transition
    first, last = sorted((change_instant + old_offset, change_instant + new_offset))
    for clock in schedule.clocks:
        if isinstance(clock, Every) and 0 < clock.seconds < DAY:
            continue  # follows elapsed time, so transitions do not affect it
        series, wall_series = clock.build_series(schedule.zone), clock.build_series(UTC_ZONE)
        for wall_time in wall_series.list_between(first - 1, last - 1):
            old_instant, new_instant = wall_time - old_offset, wall_time - new_offset
            if new_offset > old_offset:
                clock_instants = series.list_between(change_instant - 1, old_instant)
                # A regular firing at the new wall time is not the skipped firing, shifted.
                regular_wall_times = wall_series.list_between(last - 1, old_instant + new_offset)
                shifted_instants = (
                    instant
                    for instant in (old_instant, change_instant)
                    if instant in clock_instants
                    and _fires_at(schedule, instant)
                    and instant + new_offset not in regular_wall_times
                )
                actual = next(shifted_instants, None)
                yield SuppressedFiring(
                    "skipped time", old_instant, wall_time, actual_instant=actual
                )
            elif _fires_at(schedule, old_instant) and not _fires_at(schedule, new_instant):
                yield SuppressedFiring(
                    "repeated time", new_instant, wall_time, actual_instant=old_instant
                )


def _fires_at(schedule: Schedule, instant: int) -> bool:
    return schedule.last_until(instant) == instant

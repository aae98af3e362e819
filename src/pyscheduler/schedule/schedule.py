"""A schedule: clocks emit times, filters select among them, and adjustments shift the result."""

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from datetime import UTC, datetime
from math import floor
from operator import itemgetter
from zoneinfo import ZoneInfo

from msgspec import Struct

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule import shorthand_filters
from pyscheduler.schedule.adjustments import MAX_ADJUSTMENT_SECONDS, Add, AdjustedSeries, Adjustment
from pyscheduler.schedule.calendars import Calendar
from pyscheduler.schedule.clocks import Clock, Cron
from pyscheduler.schedule.filter_set import FilteredSeries, FilterSet
from pyscheduler.schedule.filters import Filter
from pyscheduler.schedule.frozen_value import FrozenValue
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.series import Series, merge_series
from pyscheduler.schedule.shorthand_filters import ShorthandValues
from pyscheduler.schedule.ticks import LastPerTickSeries, Ticks
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.limits import MAX_INSTANT, MIN_INSTANT
from pyscheduler.schedule.timeutils.timezones import parse_zone
from pyscheduler.text import join_clauses

_NO_FILTERS = FilterSet()
_MAX_ADJUSTMENTS = 8


class Firings(Struct, frozen=True):
    times: Sequence[int]  # ascending; an instant repeats only with different params
    params: Sequence[Params]


class Schedule(FrozenValue):
    """The firing times of a job.

    Instants are Unix seconds; a string in `clocks` is a cron clock.
    """

    canonical_name = "Schedule"

    clocks: tuple[Clock, ...]
    zone: ZoneInfo
    adjustments: tuple[Adjustment, ...]
    calendar: Calendar | None
    filter_set: FilterSet
    _series_by_params: Sequence[tuple[Series, Params]]  # one item per distinct `params`
    _merged_series: Series
    ticks: Ticks | None = None
    _exact_schedule: Schedule | None = None

    def __init__(
        self,
        *clocks: Clock | str,
        timezone: str | ZoneInfo = "UTC",
        filters: Iterable[Filter] = (),
        or_filters: Iterable[Filter] = (),
        not_filters: Iterable[Filter] = (),
        hours: ShorthandValues | None = None,
        days: ShorthandValues | None = None,
        months: ShorthandValues | None = None,
        adjustments: Iterable[Adjustment] = (),
        calendar: Calendar | None = None,
    ) -> None:
        if not clocks:
            raise InvalidValue('a schedule needs a clock, such as cron: "15 2 * * *" or every: 90m')
        zone = parse_zone(timezone) if isinstance(timezone, str) else timezone
        parsed_clocks = tuple(
            [Cron(clock) if isinstance(clock, str) else clock for clock in clocks]
        )
        all_of = list(filters)
        if hours is not None:
            all_of.append(shorthand_filters.build_hours_filter(hours, parsed_clocks, zone))
        if days is not None:
            all_of.append(shorthand_filters.build_days_filter(days, parsed_clocks, zone))
        if months is not None:
            all_of.append(shorthand_filters.build_months_filter(months, parsed_clocks, zone))
        filter_groups = all_of, tuple(or_filters), tuple(not_filters)
        filter_set = FilterSet(*filter_groups) if any(filter_groups) else _NO_FILTERS
        adjustments = tuple(adjustments)
        if adjustments:
            _check_adjustment_limits(adjustments)
        clock_series = [
            _apply_filters_and_adjustments(
                clock.build_series(zone), filter_set, adjustments, calendar, zone
            )
            for clock in parsed_clocks
        ]
        series_by_params = _group_by_params(parsed_clocks, clock_series)
        self._freeze(
            (parsed_clocks, zone, filter_set, adjustments, calendar),
            clocks=parsed_clocks,
            zone=zone,
            adjustments=adjustments,
            calendar=calendar,
            filter_set=filter_set,
            _series_by_params=series_by_params,
            _merged_series=merge_series([series for series, _ in series_by_params]),
        )

    def with_ticks(self, ticks: Ticks | None) -> Schedule:
        """Return a schedule with one firing per `params` per tick; None restores the exact one."""
        exact_schedule = self._exact_schedule or self
        if ticks is None:
            return exact_schedule
        series_by_params = [
            (LastPerTickSeries(series, ticks), params)
            for series, params in exact_schedule._series_by_params
        ]
        tick_schedule = copy(exact_schedule)
        tick_schedule._freeze(
            (exact_schedule, ticks),
            ticks=ticks,
            _exact_schedule=exact_schedule,
            _series_by_params=series_by_params,
            _merged_series=merge_series([series for series, _ in series_by_params]),
        )
        return tick_schedule

    def get_start_time(self, firing: float) -> float:
        """Return the scheduled start of `firing`: its tick boundary, or `firing` without ticks."""
        return self.ticks.get_nearest_boundary(firing) if self.ticks else firing

    def get_firing_cutoff(self, instant: float) -> float:
        """Return the latest firing time whose scheduled start is at or before `instant`."""
        return self.ticks.get_cutoff(instant) if self.ticks else instant

    def between(self, start: float, end: float) -> Firings:
        """Return the firings in `(start, end]`. Firings at the same instant are in clock order."""
        if MIN_INSTANT <= start < end <= MAX_INSTANT:
            after, until = floor(start), floor(end)
        else:
            after, until = _clamp_instant(start), _clamp_instant(end)
        if after >= until:
            return Firings([], [])
        if len(self._series_by_params) == 1:
            series, params = self._series_by_params[0]
            times = series.list_between(after, until)
            return Firings(times, [params] * len(times))
        pairs = [
            (time, params)
            for series, params in self._series_by_params
            for time in series.list_between(after, until)
        ]
        pairs.sort(key=itemgetter(0))
        return Firings([time for time, _ in pairs], [params for _, params in pairs])

    def first_after(self, instant: float) -> int | None:
        """Return the first firing strictly after `instant`, or None."""
        return self._merged_series.find_first_after(_clamp_instant(instant))

    def last_until(self, instant: float) -> int | None:
        """Return the last firing at or before `instant`, or None."""
        return self._merged_series.find_last_until(_clamp_instant(instant))

    def find_last_with_params(self, params: Params, instant: float) -> int | None:
        """Return the last firing with `params` at or before `instant`, or None."""
        for series, series_params in self._series_by_params:
            if series_params == params:
                return series.find_last_until(_clamp_instant(instant))
        return None

    @property
    def distinct_params(self) -> list[Params]:
        """The `params` of the clocks, without duplicates."""
        return [params for _, params in self._series_by_params]

    def next(self, n: int = 1, after: datetime | None = None) -> list[datetime]:
        """Return up to `n` next firing times, in the schedule's zone.

        `after` defaults to the current time, and must be timezone-aware.
        """
        if after is not None and after.utcoffset() is None:
            raise InvalidValue(f"after={after} has no time zone; give it a tzinfo")
        instant = (after or datetime.now(UTC)).timestamp()
        firings: list[datetime] = []
        while len(firings) < n and (next_instant := self.first_after(instant)) is not None:
            firings.append(datetime.fromtimestamp(next_instant, self.zone))
            instant = next_instant
        return firings

    def describe(self) -> str:
        """Return an English description, without the zone."""
        qualifiers = [self.filter_set.describe()]
        for adjustment in self.adjustments:
            qualifiers.append(adjustment.describe())
            if self.calendar and adjustment.uses_calendar:
                name = self.calendar.name
                qualifiers[-1] += f" ({f'{name} calendar' if name else self.calendar.describe()})"
        if self.calendar and not _uses_calendar(self.adjustments):
            qualifiers.append(f"only {self.calendar.describe()}")
        clocks = "; ".join(clock.describe() for clock in self.clocks)
        separator = "; " if len(self.clocks) > 1 else ", "
        return separator.join(filter(None, (clocks, join_clauses(*qualifiers))))


def _clamp_instant(instant: float) -> int:
    if MIN_INSTANT < instant < MAX_INSTANT:
        return floor(instant)
    return MIN_INSTANT if instant < 0 else MAX_INSTANT


def _check_adjustment_limits(adjustments: Sequence[Adjustment]) -> None:
    if len(adjustments) > _MAX_ADJUSTMENTS:
        raise InvalidValue(
            f"{len(adjustments)} adjustments are over the limit of {_MAX_ADJUSTMENTS}; combine some"
        )
    total_seconds = sum(abs(item.seconds) for item in adjustments if isinstance(item, Add))
    if total_seconds > MAX_ADJUSTMENT_SECONDS:
        raise InvalidValue(
            f"the adjustments total {total_seconds // DAY:,} days, over the limit of 100 years"
        )


def _group_by_params(
    clocks: Sequence[Clock], series: Sequence[Series]
) -> list[tuple[Series, Params]]:
    groups: dict[Hashable, tuple[list[Series], Params]] = {}
    for clock, clock_series in zip(clocks, series, strict=True):
        groups.setdefault(clock.params_key, ([], clock.params))[0].append(clock_series)
    return [(merge_series(parts), params) for parts, params in groups.values()]


def _uses_calendar(adjustments: Iterable[Adjustment]) -> bool:
    return any(adjustment.uses_calendar for adjustment in adjustments)


def _apply_filters_and_adjustments(
    series: Series,
    filter_set: FilterSet,
    adjustments: Sequence[Adjustment],
    calendar: Calendar | None,
    zone: ZoneInfo,
) -> Series:
    if not adjustments:
        if filter_set is _NO_FILTERS and not calendar:
            return series
        return FilteredSeries(series, filter_set, calendar, zone)
    if filter_set is not _NO_FILTERS:
        series = FilteredSeries(series, filter_set, None, zone)
    for adjustment in adjustments:
        series = AdjustedSeries(series, adjustment, calendar, zone)
    if calendar and not _uses_calendar(adjustments):
        # The calendar applies to the adjusted day, on which the job would run.
        series = FilteredSeries(series, _NO_FILTERS, calendar, zone)
    return series

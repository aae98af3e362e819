"""Combined filters, and the series of the instants that pass them and a calendar.

The clock is queried only within the allowed intervals, so the cost is proportional to the output.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from pyscheduler.schedule.calendars import Calendar
from pyscheduler.schedule.filters import AllowedIntervals, Filter
from pyscheduler.schedule.frozen_value import FrozenValue
from pyscheduler.schedule.series import MAX_SEARCH_YEARS, WHOLE_DAY, DaySpans, Series
from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.day_masks import DayMask, get_year
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.transitions import split_by_offset, to_wall_time
from pyscheduler.text import join_clauses, join_words

# Dates and weekdays realign within 28 years, or 40 across a non-leap century year.
_CYCLE_YEARS = 40


class FilterSet(FrozenValue):
    """Passes times that match all of `all_of`, one of `any_of` if set, and none of `none_of`."""

    canonical_name = "Sieve"

    all_of: tuple[Filter, ...]
    any_of: tuple[Filter, ...]
    none_of: tuple[Filter, ...]

    def __init__(
        self,
        all_of: Sequence[Filter] = (),
        any_of: Sequence[Filter] = (),
        none_of: Sequence[Filter] = (),
    ) -> None:
        groups = tuple(all_of), tuple(any_of), tuple(none_of)
        self._freeze(groups, all_of=groups[0], any_of=groups[1], none_of=groups[2])

    def describe(self) -> str:
        all_of, any_of, none_of = ([item.describe() for item in group] for group in self.groups)
        included = join_clauses(" ".join(all_of), join_words(any_of, "or"))
        excluded = join_words(none_of)
        return join_clauses(included and f"only {included}", excluded and f"except {excluded}")

    @property
    def groups(self) -> tuple[tuple[Filter, ...], ...]:
        return self.all_of, self.any_of, self.none_of


@lru_cache(maxsize=4096)
def _compute_allowed_intervals(
    filter_set: FilterSet, year: int, zone: ZoneInfo
) -> AllowedIntervals:
    year_mask = day_masks.build_year_mask(year)
    allowed: dict[DaySpans, DayMask] = {WHOLE_DAY: year_mask}
    for item in filter_set.all_of:
        intervals = item.get_allowed_intervals(year, zone)
        allowed = _combine_intervals(allowed, intervals, keep_inside=True)
    if filter_set.any_of:
        unmatched: dict[DaySpans, DayMask] = {WHOLE_DAY: year_mask}
        for item in filter_set.any_of:
            intervals = item.get_allowed_intervals(year, zone)
            unmatched = _combine_intervals(unmatched, intervals, keep_inside=False)
        intervals = [(days, spans) for spans, days in unmatched.items()]
        allowed = _combine_intervals(allowed, intervals, keep_inside=False)
    for item in filter_set.none_of:
        intervals = item.get_allowed_intervals(year, zone)
        allowed = _combine_intervals(allowed, intervals, keep_inside=False)
    return tuple((days, spans) for spans, days in allowed.items())


def _combine_intervals(
    allowed: dict[DaySpans, DayMask], other: AllowedIntervals, keep_inside: bool
) -> dict[DaySpans, DayMask]:
    """Return the intersection of `allowed` and `other` if `keep_inside`, else their difference."""
    result: dict[DaySpans, DayMask] = {}
    for spans, days in allowed.items():
        # The final pair covers the days that are not in `other`.
        for other_days, other_spans in (*other, (-1, ())):
            if shared_days := days & other_days:
                days ^= shared_days
                if clipped_spans := _clip_spans(spans, other_spans, keep_inside):
                    result[clipped_spans] = result.get(clipped_spans, 0) | shared_days
    return result


@lru_cache(maxsize=1024)
def _clip_spans(spans: DaySpans, other: DaySpans, keep_inside: bool) -> DaySpans:
    if not keep_inside:
        edges = pairwise([(-1, -1), *other, (DAY, DAY)])
        other = tuple((earlier[1] + 1, later[0] - 1) for earlier, later in edges)
    overlaps = ((max(a[0], b[0]), min(a[1], b[1])) for a in spans for b in other)
    return tuple((first, last) for first, last in overlaps if first <= last)


class FilteredSeries(Series):
    __slots__ = ("_calendar", "_filter_set", "_inner", "_year_cache", "_zone")

    def __init__(
        self, inner: Series, filter_set: FilterSet, calendar: Calendar | None, zone: ZoneInfo
    ) -> None:
        self._inner = inner
        self._filter_set = filter_set
        self._calendar = calendar
        self._zone = zone
        self._year_cache: tuple[int, AllowedIntervals] = (0, ())

    def list_between(self, after: int, until: int) -> list[int]:
        instants: list[int] = []
        for first, last, offset in split_by_offset(self._zone, after, until):
            first_wall, last_wall = first + offset, last + offset
            for year in range(get_year(first_wall // DAY), get_year(last_wall // DAY) + 1):
                for span_start, span_end in self._iter_wall_spans(year, first_wall + 1, last_wall):
                    instants += self._inner.list_between(span_start - 1 - offset, span_end - offset)
        return instants

    def find_first_after(self, instant: int) -> int | None:
        return self._find_nearest_allowed(instant + 1, 1)

    def find_last_until(self, instant: int) -> int | None:
        return self._find_nearest_allowed(instant, -1)

    def _find_nearest_allowed(self, instant: int, direction: int) -> int | None:
        """Return the nearest allowed instant in `direction`, including `instant` itself."""
        candidate = self._find_nearest_unfiltered(instant, direction)
        if candidate is None:
            return None
        start = get_year(to_wall_time(self._zone, candidate) // DAY)
        remaining_years = _CYCLE_YEARS
        for year in range(start, start + MAX_SEARCH_YEARS * direction, direction):
            if not _compute_allowed_intervals(self._filter_set, year, self._zone):
                continue
            days = day_masks.get_year_range(year)
            # A margin of one day covers any UTC offset.
            year_entry, year_exit = ((days.start - 1) * DAY, (days.stop + 1) * DAY)[::direction]
            if (candidate := self._advance_candidate(candidate, year_entry, direction)) is None:
                return None
            if (candidate - year_exit) * direction > 0:
                continue
            first, last = sorted((candidate, year_exit))
            for span in self._iter_instant_spans(year, first, last, direction):
                near_bound, far_bound = span[::direction]
                if (candidate := self._advance_candidate(candidate, near_bound, direction)) is None:
                    return None
                if (far_bound - candidate) * direction >= 0:
                    return candidate
            if not (remaining_years := remaining_years - 1):
                break
        return None

    def _advance_candidate(self, candidate: int, instant: int, direction: int) -> int | None:
        needs_advance = (instant - candidate) * direction > 0
        return self._find_nearest_unfiltered(instant, direction) if needs_advance else candidate

    def _find_nearest_unfiltered(self, instant: int, direction: int) -> int | None:
        if direction > 0:
            return self._inner.find_first_after(instant - 1)
        return self._inner.find_last_until(instant)

    def _iter_instant_spans(
        self, year: int, first: int, last: int, direction: int
    ) -> Iterator[tuple[int, int]]:
        for after, until, offset in list(split_by_offset(self._zone, first - 1, last))[::direction]:
            spans = self._iter_wall_spans(year, after + 1 + offset, until + offset, direction)
            for span_start, span_end in spans:
                yield span_start - offset, span_end - offset

    def _iter_wall_spans(
        self, year: int, first: int, last: int, direction: int = 1
    ) -> Iterator[tuple[int, int]]:
        """Yield the allowed wall-time spans of `year` in `[first, last]`, on the candidate days."""
        intervals = self._get_allowed_intervals(year)
        mask = day_masks.build_range_mask(year, first // DAY, last // DAY)
        mask &= sum(days for days, _ in intervals)
        year_start_day = day_masks.get_year_range(year).start
        while mask:
            bit = mask & -mask if direction > 0 else 1 << mask.bit_length() - 1
            mask ^= bit
            midnight = (year_start_day + bit.bit_length() - 1) * DAY
            spans = next(spans for days, spans in intervals if days & bit)
            for span_start, span_end in spans[::direction]:
                start, end = max(midnight + span_start, first), min(midnight + span_end, last)
                if start <= end:
                    yield start, end

    def _get_allowed_intervals(self, year: int) -> AllowedIntervals:
        cached = self._year_cache
        if cached[0] != year:
            intervals = []
            for days, spans in _compute_allowed_intervals(self._filter_set, year, self._zone):
                days &= self._inner.get_candidate_days(self._zone, year, spans)
                if self._calendar:
                    days = self._calendar.filter_business_days(year, days)
                intervals.append((days, spans))
            cached = self._year_cache = (year, intervals)
        return cached[1]

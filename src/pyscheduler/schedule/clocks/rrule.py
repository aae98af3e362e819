"""The clock of an iCalendar recurrence rule."""

from functools import partial
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks.base import DEFAULT_ANCHOR, MONTH, YEAR, Clock
from pyscheduler.schedule.clocks.dates import Dates
from pyscheduler.schedule.clocks.rrule_description import describe_rule
from pyscheduler.schedule.clocks.rrule_expansion import (
    SHORT_PERIODS,
    apply_anchor_defaults,
    expand_year,
    find_nth_occurrence,
)
from pyscheduler.schedule.clocks.rrule_parser import Recurrence, Rule, parse_recurrence
from pyscheduler.schedule.filter_set import FilteredSeries, FilterSet
from pyscheduler.schedule.filters import OnDatetime
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.series import BoundedSeries, ExplicitSeries, MergedSeries, Series
from pyscheduler.schedule.timeutils.durations import DAY, WEEK
from pyscheduler.schedule.timeutils.limits import MAX_INSTANT
from pyscheduler.schedule.timeutils.literals import DatetimeLike, DatetimeLiteral
from pyscheduler.schedule.wall_clock_series import WallClockSeries
from pyscheduler.text import format_count, join_clauses, join_with_spaces

_LONG_PERIODS = {"DAILY": DAY, "WEEKLY": WEEK, "MONTHLY": MONTH, "YEARLY": YEAR}


class RRule(Clock):
    """An RFC 5545 rule, counted from its DTSTART, else `start`, else midnight on 2019-01-01."""

    canonical_name = "RRule"

    text: str
    _recurrence: Recurrence

    def __init__(
        self,
        rule: str,
        start: DatetimeLike | None = None,
        end: DatetimeLike | None = None,
        params: Params | None = None,
    ) -> None:
        recurrence = parse_recurrence(rule)
        if recurrence.rule.max_occurrences and start is None and not recurrence.dtstart:
            raise InvalidValue("COUNT requires a start time; add start: 2027-01-04 09:00")
        self._freeze_clock(recurrence, start, end, params, text=rule, _recurrence=recurrence)

    @property
    def _anchor(self) -> DatetimeLiteral:
        return self._recurrence.dtstart or self.start or DEFAULT_ANCHOR

    def _build_unbounded_series(self, zone: ZoneInfo) -> Series:
        rule, _, rule_zone, rdates, exdates = self._recurrence
        zone = rule_zone or zone
        anchor = self._anchor.get_first_wall_time(zone)
        # Drop COUNT and UNTIL, so that rules that differ only in those share cached expansions.
        unbounded_rule = apply_anchor_defaults(
            rule._replace(max_occurrences=None, until=None), anchor
        )
        count = rule.max_occurrences
        last = find_nth_occurrence(unbounded_rule, anchor, count) if count else MAX_INSTANT
        until = rule.until.get_last_instant(zone) if rule.until else MAX_INSTANT
        # The expansion already ends at `anchor` and `last`; the bounds avoid searching outside.
        series: Series = BoundedSeries(
            WallClockSeries(partial(expand_year, unbounded_rule, anchor, last), zone),
            anchor - DAY,
            min(until, last + DAY),
        )
        if rdates:
            extra_instants = sorted({literal.get_first_instant(zone) for literal in rdates})
            series = MergedSeries([series, ExplicitSeries(extra_instants)])
        if exdates:
            filter_set = FilterSet(none_of=[OnDatetime(literal) for literal in exdates])
            series = FilteredSeries(series, filter_set, None, zone)
        return series

    @property
    def min_period_seconds(self) -> int:
        rule = self._recurrence.rule
        if rule.freq in SHORT_PERIODS or len(rule.byhour) > 1 or len(rule.byminute) > 1:
            return 0
        if rule == Rule(*rule[:5]):  # no BY parts
            return _LONG_PERIODS[rule.freq] * rule.interval
        return WEEK if rule.freq == "WEEKLY" and len(rule.byday) < 2 else DAY

    def _describe_rule(self) -> str:
        rule, dtstart, zone, rdates, exdates = self._recurrence
        # If `start` has an offset, its wall time depends on the schedule's zone, unknown here.
        anchor = self._anchor.wall_time if zone or self._anchor.offset is None else None
        return join_clauses(
            join_with_spaces(describe_rule(rule, anchor), f"({zone.key})" if zone else ""),
            format_count(rule.max_occurrences, "time") if rule.max_occurrences else "",
            f"starting {dtstart}" if dtstart else "",
            f"until {rule.until}" if rule.until else "",
            f"and {Dates(rdates).describe()}" if rdates else "",
            f"except {Dates(exdates).describe()}" if exdates else "",
        )

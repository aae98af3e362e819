"""The clock that fires at an explicit list of times."""

from collections.abc import Iterable
from datetime import date
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks.base import Clock
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.series import ExplicitSeries, Series
from pyscheduler.schedule.timeutils.literals import (
    DatetimeLike,
    DatetimeLiteral,
    parse_datetime_literal,
)
from pyscheduler.text import join_words


class Dates(Clock):
    """Fire at each of `dates`. A date without a time means midnight."""

    canonical_name = "Dates"

    dates: tuple[DatetimeLiteral, ...]

    def __init__(
        self,
        dates: DatetimeLike | Iterable[DatetimeLike],
        start: DatetimeLike | None = None,
        end: DatetimeLike | None = None,
        params: Params | None = None,
    ) -> None:
        values = [dates] if isinstance(dates, str | date | DatetimeLiteral) else dates
        distinct_literals = dict.fromkeys(map(parse_datetime_literal, values))
        literals = tuple(sorted(distinct_literals, key=lambda literal: literal.wall_time))
        if not literals:
            raise InvalidValue("dates is empty; list at least one, like 2027-03-05 08:00")
        self._freeze_clock(frozenset(literals), start, end, params, dates=literals)

    def _build_unbounded_series(self, zone: ZoneInfo) -> Series:
        return ExplicitSeries(sorted({literal.get_first_instant(zone) for literal in self.dates}))

    def _describe_rule(self) -> str:
        if len(self.dates) > 3:
            return f"on {len(self.dates):,} dates from {self.dates[0]} to {self.dates[-1]}"
        return f"on {join_words(map(str, self.dates))}"

"""Parse and format durations in seconds."""

import re

from pyscheduler.errors import InvalidValue

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

_MAX_DURATION_SECONDS = 36_600 * DAY
_SECONDS_BY_UNIT = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        WEEK: "w week weeks",
    }.items()
    for name in names.split()
}
_COMPONENT_PATTERN = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) *([a-z]+)(?:,? +and +|,? *)")
_BARE_M_PATTERN = re.compile(
    r"(?P<hours>(?i:h|hrs?|hours?),? *)?(?P<count>[0-9]{1,12}(?:\.[0-9]{1,9})?)\s*M(?![A-Za-z])"
)


def reject_ambiguous_unit(text: str, *, accepts_months: bool = False) -> None:
    """Raise `InvalidValue` if `text` has the unit `M`, which is months in many other programs."""
    match = _BARE_M_PATTERN.search(text)
    if match and not match["hours"]:
        count = match["count"]
        months = f"{count}mo" if accepts_months else f"{float(count) * 31:g}d"
        raise InvalidValue(
            f"{text!r} is ambiguous; write {count}m for minutes, or {months} for months"
        )


def parse_duration(text: str) -> float:
    """Return the seconds in `text`, such as `90s`, `1h30m`, `2d` or `15 minutes`."""
    reject_ambiguous_unit(text)
    return parse_short_duration(text)


def parse_short_duration(text: str) -> float:
    """Like `parse_duration`, for a value that is never months, so that `M` is minutes."""
    normalized = " ".join(text.lower().split())
    if normalized == "0":
        return 0
    seconds, position = 0.0, 0
    while (match := _COMPONENT_PATTERN.match(normalized, position)) and match[
        2
    ] in _SECONDS_BY_UNIT:
        seconds += float(match[1]) * _SECONDS_BY_UNIT[match[2]]
        position = match.end()
    if not normalized or position < len(normalized):
        raise InvalidValue(f"{text!r} is not a duration; write it like 90s, 15m, 1h30m or 2d")
    if seconds > _MAX_DURATION_SECONDS:
        raise InvalidValue(f"{text!r} is over the limit of 100 years")
    return seconds


def format_duration(seconds: float) -> str:
    """Format `seconds` with at most two units, rounding longer values: `4m10s`, `25m`, `1h14m`."""
    if seconds < 0:
        return f"-{format_duration(-seconds)}"
    if 0 < seconds < 0.95:
        return f"{max(seconds, 0.1):.1f}s"
    for limit, major_unit, minor_unit, names in (
        (10 * MINUTE, MINUTE, 1, "ms"),
        (DAY, HOUR, MINUTE, "hm"),
        (10 * DAY, DAY, HOUR, "dh"),
    ):
        if (rounded := round(seconds / minor_unit) * minor_unit) < limit:
            counts = (rounded // major_unit, rounded % major_unit // minor_unit)
            return (
                "".join(
                    f"{count}{name}" for count, name in zip(counts, names, strict=True) if count
                )
                or "0s"
            )
    return f"{round(seconds / DAY)}d"

"""The upper bound of the random sleep that a command starts with."""

import re

from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.system.shell_preamble import find_random_sleeps

_MAX_SHELL_RANDOM = 32_767
_UNIT_SECONDS = {"": 1, "s": 1, "m": MINUTE, "h": HOUR, "d": DAY}
_PRODUCT = r"([0-9]{1,9}(?: *\\?\* *[0-9]{1,9}){0,3})"
_ADDEND = r"(?:[ )]*\+ *([0-9]{1,9}))?"
# Each has the exclusive bound of the random number, and optionally a constant that is added to it.
_BOUND_PATTERNS = tuple(
    re.compile(pattern + _ADDEND)
    for pattern in (
        rf"RANDOM[}} )]*\* *{_PRODUCT} */ *3276[78]",
        rf"(?:RANDOM|urandom)[^%]*% *\(? *{_PRODUCT}",
        rf"shuf .*?-i *[0-9]+-{_PRODUCT}",
        rf"jot +-r +1 +[0-9]+ +{_PRODUCT}",
        rf"(?:rand|random)\(\) *\* *{_PRODUCT}",
        rf"{_PRODUCT} *\* *(?:random\.)?(?:rand|random)\(\)",
        rf"(?:rand|randint|randrange|uniform)[( ] *(?:[0-9]+ *, *)?{_PRODUCT}",
    )
)


def compute_sleep_bound(script: str) -> int | None:
    """Return the most seconds that the random sleeps before the main command of `script` take."""
    bounds = list(map(_compute_bound, find_random_sleeps(script)))
    return sum(filter(None, bounds)) if bounds and None not in bounds else None


def _compute_bound(command: str) -> int | None:
    unit = re.search(r"""[])}`]["']?([smhd]?)["']?\s*$""", command)
    unit_seconds = _UNIT_SECONDS[unit[1] if unit else ""]
    if digits := re.search(r"RANDOM:[0-9]:([1-4])", command):
        return int(10 ** int(digits[1])) * unit_seconds
    if match := next(filter(None, (pattern.search(command) for pattern in _BOUND_PATTERNS)), None):
        bound = 1
        for factor in re.findall("[0-9]+", match[1]):
            bound *= int(factor)
        if "RANDOM" in command and "3276" not in command:
            bound = min(bound, _MAX_SHELL_RANDOM)
        if scale := re.match(r"[ )]*\* *([0-9]{1,5})", command[match.end() :]):
            unit_seconds *= int(scale[1])
        offset = re.search(r"([0-9]{1,9}) *\+[ ($]*(?:int\()?$", command[: match.start()])
        seconds = (bound + int(match[2] or 0) + int(offset[1] if offset else 0)) * unit_seconds
        return seconds if seconds <= 366 * DAY else None
    if divisor := re.search(r"RANDOM\}? */ *([1-9][0-9]{0,4})", command):
        return _MAX_SHELL_RANDOM // int(divisor[1]) * unit_seconds
    return _MAX_SHELL_RANDOM if re.fullmatch(r"""\S+ +"?\$\{?RANDOM\}?"?""", command) else None

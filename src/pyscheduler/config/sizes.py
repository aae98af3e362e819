"""Parse sizes in bytes."""

import re

from pyscheduler.errors import InvalidValue

_MIN_LOG_SIZE = 1000
_SIZE_PATTERN = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) *(?:([kmgt])(ib|b)?|b)?")


def parse_log_size(text: str) -> int:
    """Return the bytes in `text`. `MB` is decimal; `MiB` and, as in coreutils, `M` are binary."""
    if not (match := _SIZE_PATTERN.fullmatch(text.strip().lower())):
        raise InvalidValue(f"{text!r} is not a size; write it like 500KiB, 100MiB or 2GB")
    number, prefix, suffix = match.groups()
    exponent = "kmgt".index(prefix) + 1 if prefix else 0
    size = int(float(number) * (1000 if suffix == "b" else 1024) ** exponent)
    if size < _MIN_LOG_SIZE:
        raise InvalidValue(f"{text!r} is under the minimum of 1kB; write it like 100MiB")
    return size

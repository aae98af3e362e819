"""The user's time zone, which follows `TZ`, and the machine's, which cron and systemd use."""

import os
import warnings
import zoneinfo
from contextlib import suppress
from pathlib import Path
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE, parse_zone

LOCALTIME_PATH = Path("/etc/localtime")


def get_local_timezone() -> ZoneInfo:
    """Return the zone in which the user reads times, or UTC if it has no IANA name."""
    import tzlocal

    with suppress(InvalidValue, LookupError), warnings.catch_warnings(action="ignore"):
        if name := tzlocal.get_localzone_name():
            return _parse_zone_name(name)
    return get_machine_timezone()


def get_machine_timezone() -> ZoneInfo:
    return find_machine_timezone() or UTC_ZONE


def find_machine_timezone() -> ZoneInfo | None:
    """Return the zone of /etc/localtime, or None if it has no IANA name."""
    try:
        data = LOCALTIME_PATH.read_bytes()
    except OSError:
        return UTC_ZONE  # as in the C library
    return identify_timezone(
        os.readlink(LOCALTIME_PATH) if LOCALTIME_PATH.is_symlink() else "", data
    )


def identify_timezone(link_target: str, data: bytes) -> ZoneInfo | None:
    """Return the zone of a localtime(5) file, or None if it has no IANA name.

    `link_target` is empty for a regular file. `data` is the file's content, which takes precedence:
    a container's /etc/localtime is often a link to UTC, with the host's file mounted over that.
    """
    with suppress(InvalidValue):
        name = link_target.rpartition("zoneinfo/")[2].removeprefix("posix/")
        if name and _parse_zone_name(name) is not UTC_ZONE:
            return _parse_zone_name(name)
    if not data or data.endswith(b"\nUTC0\n"):
        return UTC_ZONE
    return _find_zone_by_content(data)


def _find_zone_by_content(data: bytes) -> ZoneInfo | None:
    for directory in map(Path, zoneinfo.TZPATH):
        with suppress(OSError):
            # zone.tab has one current name for each zone, and none of the old aliases.
            rows = (directory / "zone.tab").read_text().splitlines()
            names = [row.split("\t")[2] for row in rows if not row.startswith("#")]
            names += [f"Etc/{path.name}" for path in sorted(directory.glob("Etc/*"))]
            for name in sorted(names, key=lambda name: (directory / name).is_symlink()):
                path = directory / name
                if path.stat().st_size == len(data) and path.read_bytes() == data:
                    return parse_zone(name)
    return None


def _parse_zone_name(name: str) -> ZoneInfo:
    return parse_zone(name.replace("Etc/UTC", "UTC"))

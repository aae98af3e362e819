"""Anacrontab parser, following anacrontab(5) of Debian and of cronie."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import PurePosixPath

from pyscheduler.errors import InvalidValue
from pyscheduler.importers.crontab.cron_host import CronHost
from pyscheduler.importers.crontab.entries import VARIABLE, Crontab, CrontabEntry
from pyscheduler.importers.results import ImportDiagnostic
from pyscheduler.schedule.clocks import Anacron
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.schedule.timeutils.literals import format_time_of_day

_ENTRY = re.compile(r"\s*(@[a-z]+|[0-9]{1,5})\s+([0-9]{1,4})\s+([^\s/]+)\s+(?=\S)")
_CRON_MONTH = re.compile(r"(?:[-0-9*,/]|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)+\s", re.I)
_NAMED_PERIODS = {
    "@daily": "1d",
    "@weekly": "7d",
    "@monthly": "1mo",
    "@yearly": "1y",
    "@annually": "1y",
}
# Debian's anacron.timer first fires at 07:30, with a random delay of up to 5 minutes.
_DEBIAN_START_SECONDS, _DEBIAN_DELAY_SECONDS = 7 * HOUR + 30 * MINUTE, 5 * MINUTE


def is_anacrontab(file: str, lines: Sequence[str]) -> bool:
    """Return whether `file` is named like an anacrontab, or has only anacron's kind of job line."""
    if re.search(r"anacrontab|\.anacron$", PurePosixPath(file).name):
        return True
    job_lines = [line for _, line in _iter_logical_lines(lines) if not VARIABLE.fullmatch(line)]
    matches = [_ENTRY.match(line) for line in job_lines]
    # `0 2 L * * backup` starts like an anacron line too.
    return bool(matches) and all(
        match and match[3][0].isalpha() and not _CRON_MONTH.match(match.string, match.end())
        for match in matches
    )


def parse_anacron_lines(crontab: Crontab) -> None:
    variables: dict[str, str] = {}
    for line_number, line in _iter_logical_lines(crontab.lines):
        if variable := VARIABLE.fullmatch(line):
            variables = variables | {"".join(variable.groups("")[:3]): variable[4].strip()}
            continue
        try:
            crontab.entries.append(_parse_entry(crontab, line_number, line, variables))
        except InvalidValue as error:
            crontab.rejected.append(ImportDiagnostic(crontab.file, line_number, str(error)))


def _iter_logical_lines(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield `(line_number, text)` of each job or variable, joining backslash continuations."""
    parts: list[str] = []
    for line_number, line in enumerate([*lines, ""], 1):
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if (text := "".join(parts)).strip() and not text.lstrip().startswith("#"):
                yield line_number - len(parts) + 1, text
            parts = []


def _parse_entry(
    crontab: Crontab, line_number: int, line: str, variables: Mapping[str, str]
) -> CrontabEntry:
    if not (match := _ENTRY.match(line)):
        raise InvalidValue("expected a period, a delay, a job identifier and a command")
    period_text, delay_text, identifier = match.groups()
    period = f"{max(int(period_text), 1)}d" if period_text.isdecimal() else None
    if not (period := period or _NAMED_PERIODS.get(period_text)):
        raise InvalidValue(f"unknown period; use a number of days, or {', '.join(_NAMED_PERIODS)}")
    start, random_delay = _compute_first_start(crontab.host, variables)
    at = format_time_of_day((start + int(delay_text) * MINUTE) % DAY)
    clock = Anacron(period, at)
    is_system = crontab.absolute_path == "/etc/anacrontab"
    if is_system and (last_date := _read_timestamp(crontab.host, identifier)):
        clock = Anacron(period, at, f"{clock.get_next_date(last_date)} {at}")
    return CrontabEntry(
        line=line_number,
        prefix=match[0],
        options="",
        command=line[match.end() :],
        stdin="",
        schedule=f"@{period}",
        clock=clock,
        zone=None,
        user="root" if is_system else "",
        variables=variables,
        comment="",
        random_delay_seconds=random_delay,
        anacron_id=identifier,
    )


def _compute_first_start(host: CronHost, variables: Mapping[str, str]) -> tuple[int, int]:
    """Return the time of day at which anacron first starts jobs, and its random delay."""
    hours = re.match(r"([0-9]{1,2})-", variables.get("START_HOURS_RANGE", ""))
    random_delay = re.fullmatch("[0-9]{1,4}", variables.get("RANDOM_DELAY", ""))
    if host.dialect == "cronie" or hours or random_delay:  # cron.hourly starts it, at minute 1
        start = (int(hours[1]) if hours else 0) * HOUR + MINUTE
        return start, int(random_delay[0]) * MINUTE if random_delay else 0
    return _DEBIAN_START_SECONDS, _DEBIAN_DELAY_SECONDS


def _read_timestamp(host: CronHost, identifier: str) -> date | None:
    try:
        day = date.fromisoformat((host.find_text(f"/var/spool/anacron/{identifier}") or "").strip())
    except ValueError:
        return None
    return day if 1970 <= day.year < 3000 else None

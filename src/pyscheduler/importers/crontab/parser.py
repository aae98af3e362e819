"""Crontab parser that follows Debian's cron and cronie (entry.c, env.c and do_command.c)."""

import re
import time
from collections.abc import Iterator, Mapping
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue, PyschedError
from pyscheduler.importers.crontab.anacrontab import is_anacrontab, parse_anacron_lines
from pyscheduler.importers.crontab.cron_host import UNKNOWN_HOST, CronHost
from pyscheduler.importers.crontab.debian_checks import iter_ignored_file_notes
from pyscheduler.importers.crontab.entries import VARIABLE, Crontab, CrontabEntry, find_system_tag
from pyscheduler.importers.exec_wrapper import PYTHON_VARIABLE_PREFIX
from pyscheduler.importers.results import ImportDiagnostic
from pyscheduler.schedule.clocks import Cron, cron_parser
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE
from pyscheduler.schedule.timeutils.timezones import parse_zone
from pyscheduler.schedule.timeutils.transitions import find_transitions
from pyscheduler.text import sanitize_text

MAX_CRONTAB_LINES = 10_000  # same limit as Debian's cron

# In cronie, a - before the schedule disables logging.
_SCHEDULE = re.compile(r"[ \t]*-?(@[^ \t]*|[0-9*~][^ \t]*(?:[ \t]+[^ \t]+){4})[ \t]*")
_USER = re.compile(r"([^ \t]*)[ \t]*")
_CRON_OPTIONS = re.compile(r"(?:-[nqs]+[ \t]+)*")  # cronie and BSD extension
_UP_TO_PERCENT = re.compile(r"(?:[^\\%]|\\.?)*")
_SIXTH_FIELD = re.compile(
    r"\*|(?:[0-9?][-0-9*,/#L]*|(?:[-,]?(?:mon|tue|wed|thu|fri|sat|sun))+)(?:[ \t]|$)", re.IGNORECASE
)
_FIELD_VALUE = r"(?:[0-9]+|[a-z]{3})"
_DEBIAN_TERM = re.compile(rf"{_FIELD_VALUE}|(?:\*|{_FIELD_VALUE}-{_FIELD_VALUE})(?:/[0-9]+)?")
_CRONIE_LINE = re.compile(
    r"[ \t]*(?:(?:CRON_TZ|RANDOM_DELAY)[ \t]*=|-[0-9*@]"
    r"|(?:[-\w*,/]+[ \t]+){0,4}[\w,]*~[\w,~]*[ \t])"
)
# Separator lines, column headings, commented-out entries and possible secrets.
_NON_DESCRIPTION_COMMENT = re.compile(
    r"[*=@|]|://| --?\w|^[\W\d]|^(?:m|min|minute)\W+(?:h|hour)\b"
    r"|\b(?:dom|dow|pass|password|token|secret|key)\b",
    re.IGNORECASE,
)
_MAX_DESCRIPTION_LENGTH = 200


def parse_crontab(
    text: str, file: str, system: bool | None = None, host: CronHost = UNKNOWN_HOST
) -> Crontab:
    """Parse the crontab or anacrontab `text`, read from the path `file` on `host`.

    `system` selects whether there is a user column. If it is None, the path decides.
    """
    lines = text.removeprefix("\ufeff").split("\n" if "\n" in text else "\r")
    unterminated_line = lines.pop()
    lines = [
        line.rstrip("\r") for line in ([*lines, unterminated_line] if unterminated_line else lines)
    ]
    if len(lines) > MAX_CRONTAB_LINES:
        raise PyschedError(f"{file}: the crontab exceeds the limit of {MAX_CRONTAB_LINES:,} lines")
    crontab = Crontab(file, bool(find_system_tag(file)) if system is None else system, lines, host)
    if "\r\n" in text:
        reason = "the file has CRLF line endings, and cron includes the CR in each command; use LF"
        crontab.notes.append(ImportDiagnostic(file, 0, reason))
    if is_anacrontab(file, lines):
        crontab.dialect = "anacron"
        parse_anacron_lines(crontab)
        return crontab
    crontab.dialect = _choose_dialect(crontab)
    _parse_lines(crontab)
    if crontab.dialect == "debian":
        defects = list(iter_ignored_file_notes(crontab))
        if unterminated_line.strip() and not unterminated_line.lstrip().startswith("#"):
            reason = "the last line has no newline, so Debian's cron ignores the file"
            defects.append(ImportDiagnostic(file, len(lines), reason))
        crontab.notes += defects
        crontab.is_ignored = bool(defects)
    return crontab


def _choose_dialect(crontab: Crontab) -> str:
    installed_dialect = crontab.host.dialect
    if installed_dialect and crontab.is_installed:
        return installed_dialect
    has_cronie_syntax = any(map(_CRONIE_LINE.match, crontab.lines))
    return "cronie" if has_cronie_syntax else installed_dialect or "debian"


def _parse_lines(crontab: Crontab) -> None:
    variables: dict[str, str] = {}
    comments: list[str] = []
    for line_number, line in enumerate(crontab.lines, 1):
        if line.lstrip().startswith("#"):
            comments.append(line.strip().lstrip("#").strip())
            continue
        notes: Iterator[str] = iter(())
        if variable := VARIABLE.fullmatch(line):
            name, value = "".join(variable.groups("")[:3]), _strip_quotes(variable[4])
            if (
                name == "SHELL"
                or name.startswith(PYTHON_VARIABLE_PREFIX)
                or (name in ("CRON_TZ", "RANDOM_DELAY") and crontab.dialect == "cronie")
            ):
                variables = variables | {name: value}
            notes = _iter_variable_notes(name, value, crontab)
        elif line.strip():
            try:
                entry = _parse_entry(
                    crontab, line_number, line, variables, _extract_description(comments)
                )
            except InvalidValue as error:
                crontab.rejected.append(ImportDiagnostic(crontab.file, line_number, str(error)))
            else:
                crontab.entries.append(entry)
                notes = _iter_entry_notes(entry, crontab.dialect)
        crontab.notes += (ImportDiagnostic(crontab.file, line_number, note) for note in notes)
        comments = []


def _strip_quotes(value: str) -> str:
    value = value.strip()
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value


def _extract_description(comments: list[str]) -> str:
    """Return the `comments` above an entry as its description, or "" if they are unsuitable."""
    if any(map(_NON_DESCRIPTION_COMMENT.search, comments)):
        return ""
    text = sanitize_text(" ".join(comments)).strip()
    return text if len(text) <= _MAX_DESCRIPTION_LENGTH else ""


def _parse_entry(
    crontab: Crontab, line_number: int, line: str, variables: Mapping[str, str], comment: str
) -> CrontabEntry:
    is_system, schedule_match = crontab.is_system, _SCHEDULE.match(line)
    schedule_text = schedule_match[0] if schedule_match else line.lstrip(" \t")[:9]
    if invalid_character := re.search(r"[^\t -~]", schedule_text):
        code_point = ord(invalid_character[0])
        raise InvalidValue(f"U+{code_point:04X} cannot be part of a schedule; retype the line")
    # With a field missing, the error would quote the command's first word as an invalid weekday.
    if not schedule_match or re.search(r"""[=$'"]|[ \t][/.][^0-9]""", schedule_match[1]):
        raise InvalidValue("expected five time fields and a command, or NAME=value")
    schedule, position, user = " ".join(schedule_match[1].split()), schedule_match.end(), ""
    try:
        zone = parse_zone(name) if (name := variables.get("CRON_TZ")) else None
    except InvalidValue as error:
        raise InvalidValue(f"CRON_TZ: {error}") from None
    dialect = _choose_zone_dialect(zone, crontab.host.zone) if zone else crontab.dialect
    clock = None if schedule.lower() == "@reboot" else _parse_clock(schedule, dialect)
    if _SIXTH_FIELD.match(line, position):
        expected_column = "user" if is_system else "command"
        raise InvalidValue(
            f"expected the {expected_column}, found a sixth time field; cron has five"
        )
    if is_system and (user_match := _USER.match(line, position)):
        user, position = user_match[1], user_match.end()
        # FreeBSD allows user:group.
        if user and not (re.fullmatch(r"[\w@][\w@.:\\-]*\$?", user) and line[position:].strip()):
            raise InvalidValue("a system crontab needs a user and a command after the schedule")
    options = _match_prefix(_CRON_OPTIONS, line[position:])
    remainder = line[position + len(options) :]
    if not remainder.strip():
        raise InvalidValue("there is no command after the schedule")
    command = _match_prefix(_UP_TO_PERCENT, remainder)
    prefix, stdin = line[:position], remainder[len(command) :]
    return CrontabEntry(
        line_number,
        prefix,
        options,
        command,
        stdin,
        schedule,
        clock,
        zone,
        user,
        variables,
        comment,
        _compute_random_delay(clock, variables),
    )


def _choose_zone_dialect(zone: ZoneInfo, host_zone: ZoneInfo) -> str:
    """Return the dialect of a line under `CRON_TZ`, by whether the host's clock changes with it."""
    now = int(time.time())
    instants, host_instants = (
        [transition.instant for transition in find_transitions(each_zone, now, now + 366 * DAY)]
        for each_zone in (zone, host_zone)
    )
    if not instants:
        return "cronie"
    return "cronie-host-tz" if instants == host_instants else "cronie-tz"


def _compute_random_delay(clock: Cron | None, variables: Mapping[str, str]) -> int | None:
    range_seconds = clock.random_delay_seconds if clock else 0
    if re.fullmatch("[0-9]{1,4}", minutes := variables.get("RANDOM_DELAY", "")):
        return range_seconds + int(minutes) * MINUTE
    return range_seconds or None


def _match_prefix(pattern: re.Pattern[str], text: str) -> str:
    return prefix_match[0] if (prefix_match := pattern.match(text)) else ""


def _parse_clock(schedule: str, dialect: str) -> Cron:
    if "~" in schedule and dialect == "debian":
        raise InvalidValue("~ picks a random time in cronie alone; write a number")
    clock = Cron(schedule, dialect=dialect)
    fields = dict(zip(cron_parser.FIELDS, cron_parser.split_fields(schedule), strict=True))
    reversed_ranges = list(_iter_reversed_ranges(schedule, dialect))
    for cron_field, term, reason in reversed_ranges:
        terms = [other_term for other_term in fields[cron_field].split(",") if other_term != term]
        if not terms:
            raise InvalidValue(reason)
        if not fields[cron_field].startswith("*"):  # cron treats a leading * specially
            terms[0] = terms[0].replace("*", f"{cron_field.low}-{cron_field.high}")
        fields[cron_field] = ",".join(terms)
    return Cron(" ".join(fields.values()), dialect=dialect) if reversed_ranges else clock


def _iter_reversed_ranges(
    schedule: str, dialect: str
) -> Iterator[tuple[cron_parser.Field, str, str]]:
    """Yield `(cron_field, term, reason)` for each range whose start is after its end.

    Cron treats such a range as empty and uses the remaining terms of the list.
    """
    for text, cron_field in zip(
        cron_parser.split_fields(schedule), cron_parser.FIELDS, strict=True
    ):
        for term in dict.fromkeys(text.split(",")):
            range_match = re.match(rf"({_FIELD_VALUE})-({_FIELD_VALUE})\b", term)
            bounds = range_match.groups() if range_match else ()
            numbers = [min(cron_parser.parse_numbers(bound, cron_field)) for bound in bounds]
            ends_on_sunday = cron_field is cron_parser.WEEKDAY_FIELD and numbers[1:] == [0]
            if numbers != sorted(numbers) and not (ends_on_sunday and dialect != "debian"):
                cron_name = "Debian's cron" if dialect == "debian" else "cronie"
                reason = f"range {term} is reversed, so {cron_name} never matches it"
                reason += "; split it in two"
                if cron_field.high == 7:
                    reason += ", or write Sunday as 7"
                yield cron_field, term, reason


def _iter_variable_notes(name: str, value: str, crontab: Crontab) -> Iterator[str]:
    if name == "CRON_TZ" and value:
        if crontab.dialect == "debian":
            yield "Debian's cron ignores CRON_TZ, so it does not affect the schedules"
        elif crontab.host.dialect != "cronie":
            yield "CRON_TZ is applied, as in cronie; Debian's and Ubuntu's cron ignore it"
    elif name.upper() == "CRON_TZ" and value:
        yield f"{name} is not CRON_TZ, so it does not affect the schedules"
    elif name == "TZ":
        yield "TZ applies to the commands, and does not affect the schedules"


def _iter_entry_notes(entry: CrontabEntry, dialect: str) -> Iterator[str]:
    schedule = entry.schedule
    if schedule.startswith("@"):
        unsupported_terms = [] if schedule.islower() else [schedule]
    else:
        terms = re.split("[ ,]", schedule)
        terms = [term for term in terms if "~" not in term]
        unsupported_terms = [term for term in terms if not _DEBIAN_TERM.fullmatch(term.lower())]
        yield from (reason for _, _, reason in _iter_reversed_ranges(schedule, dialect))
    if unsupported_terms:
        cron_name = "Debian's cron" if dialect == "debian" else "cronie"
        yield f"{cron_name} does not support {unsupported_terms[0]!r}; check that yours does"
    if entry.stdin and (not entry.command.strip() or re.search(r"""\+["']?$""", entry.command)):
        yield r"cron ends the command at the first %; for a literal percent sign, write \%"

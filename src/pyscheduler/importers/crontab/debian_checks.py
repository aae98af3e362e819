"""The defects for which Debian's cron ignores a whole file (user.c, env.c and database.c)."""

import re
import stat
from collections.abc import Iterator
from pathlib import PurePosixPath

from pyscheduler.importers.crontab.cron_host import DEBIAN_FILE_NAME
from pyscheduler.importers.crontab.entries import MAX_COMMAND_BYTES, VARIABLE, Crontab
from pyscheduler.importers.results import ImportDiagnostic
from pyscheduler.schedule.clocks import cron_parser
from pyscheduler.schedule.timeutils.literals import is_number

_MACRO = re.compile("@(reboot|yearly|annually|monthly|weekly|daily|midnight|hourly)")
_RANGE = re.compile(r"(?:\*|([a-z0-9]+)(?:-([a-z0-9]+))?)(?:/([a-z0-9]*))?")


def iter_ignored_file_notes(crontab: Crontab) -> Iterator[ImportDiagnostic]:
    for line_number, defect in (*_iter_file_defects(crontab), *_iter_line_defects(crontab)):
        reason = f"{defect}, so Debian's cron ignores the whole file"
        yield ImportDiagnostic(crontab.file, line_number, reason)


def _iter_file_defects(crontab: Crontab) -> Iterator[tuple[int, str]]:
    if crontab.tag == "crontab":
        return
    if not DEBIAN_FILE_NAME.fullmatch(PurePosixPath(crontab.file).name):
        yield 0, "the file's name is not only ASCII letters, digits, - and _"
    mode, owner_id = crontab.host.find_status(crontab.absolute_path) or (0, 0)
    if mode & (stat.S_IWGRP | stat.S_IWOTH):
        yield 0, f"mode {stat.S_IMODE(mode):o} lets the group or others write"
    if owner_id and crontab.is_installed:
        yield 0, "the file's owner is not root"


def _iter_line_defects(crontab: Crontab) -> Iterator[tuple[int, str]]:
    for line_number, line in enumerate(crontab.lines, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        variable = VARIABLE.fullmatch(line)
        defect = _find_value_defect(variable[4]) if variable else _find_entry_defect(crontab, line)
        if defect:
            yield line_number, defect


def _find_value_defect(value: str) -> str | None:
    if not (value := value.strip()):
        return 'the value is empty, where Debian 12 needs ""'
    if value[0] in "'\"" and value.find(value[0], 1) != len(value) - 1:
        return "the quoted value does not end at the end of the line"
    return None


def _find_entry_defect(crontab: Crontab, line: str) -> str | None:
    field_count = 1 if line.lstrip().startswith("@") else 5
    words = re.split(r"[ \t]+", line.strip(" \t"), maxsplit=field_count + crontab.is_system)
    fields, command = words[:field_count], words[-1]
    if len(words) <= field_count + crontab.is_system:
        return "the line is incomplete"
    if field_count == 1:
        is_valid = bool(_MACRO.fullmatch(fields[0]))
    else:
        is_valid = all(map(_is_valid_field, fields, cron_parser.FIELDS, strict=True))
    if not is_valid:
        return "the schedule is invalid"
    if crontab.is_system and crontab.host.is_unknown_user(words[field_count]):
        return "the line's user does not exist on this machine"
    if len(command.encode(errors="surrogateescape")) > MAX_COMMAND_BYTES:
        return f"the command exceeds {MAX_COMMAND_BYTES} bytes"
    return None


def _is_valid_field(text: str, field: cron_parser.Field) -> bool:
    """Return whether cron accepts `text`. It skips whatever follows the last valid term."""
    names = [name[:3].lower() for name in field.names]
    for term in text.lower().split(","):
        if not (match := _RANGE.match(term)):
            return False
        first, last, step = match.groups()
        for bound in filter(None, (first, last)):
            is_in_range = is_number(bound) and field.low <= int(bound) <= field.high
            if not is_in_range and bound not in names:
                return False
        if step is not None and ((first and not last) or not re.fullmatch("0*[1-9][0-9]*", step)):
            return False
        if match.end() < len(term):
            return term[match.end()] != "-"
    return True

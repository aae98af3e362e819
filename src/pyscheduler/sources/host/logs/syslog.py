"""Read cron's messages from syslog files and their rotations."""

import heapq
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from pyscheduler.schedule.timeutils.durations import DAY, MINUTE
from pyscheduler.sources.host.files import FileInfo
from pyscheduler.sources.host.logs.cron_runs import IDENTIFIERS
from pyscheduler.sources.host.logs.journal import SCAN_TIMEOUT_SECONDS
from pyscheduler.sources.host.shell import Shell

# In order of preference. Debian writes cron's messages to both cron.log and syslog.
CRON_LOGS = ("/var/log/cron.log", "/var/log/cron", "/var/log/syslog", "/var/log/messages")
SESSION_LOG = "/var/log/auth.log"
FILE_PATTERNS = ("/var/log/cron*", "/var/log/syslog*", "/var/log/messages*", f"{SESSION_LOG}*")

_DECOMPRESSORS = {"gz": "gzip", "xz": "xz", "bz2": "bzip2", "zst": "zstd"}
_ROTATION_SUFFIX = re.compile(r"(?:\.(\d{1,4})|[-.](\d[\d-]{7,}))?(?:\.(gz|xz|bz2|zst))?")
_TAG = rf" ({'|'.join(IDENTIFIERS)})\[([0-9]{{1,9}})\]: "
# busybox syslogd writes the facility after the host name.
_LINE = re.compile(rf"(\d\S+|\w{{3}} [ \d]\d \d\d:\d\d:\d\d) (\S+)(?: \w+\.\w+)?{_TAG}(.*)")
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_END_MARKER = "<end of file>"


class SyslogMessage(NamedTuple):
    time: float
    identifier: str
    pid: int
    text: str


class LogPosition(Struct):
    """How far one log and its rotations have been read."""

    last_time: float
    count_at_last_time: int = 0  # traditional timestamps have whole seconds
    offset: int = 0  # in the current file; valid while `rotation_state` is unchanged
    rotation_state: str = ""
    local_host: str = ""  # set once the log has a message from this host


def list_rotations(files: Sequence[FileInfo], log_path: str) -> list[FileInfo]:
    """Return the files of the log `log_path`, oldest first."""
    files_by_age = {}
    # While a file is being compressed, only the original is complete. Its path is the shorter.
    for file in sorted(files, key=attrgetter("path"), reverse=True):
        suffix = _ROTATION_SUFFIX.fullmatch(file.path.removeprefix(log_path))
        if suffix and file.is_regular:
            files_by_age[file.path == log_path, -int(suffix[1] or 0), suffix[2] or ""] = file
    return [files_by_age[age] for age in sorted(files_by_age)]


def select_cron_log(files: Sequence[FileInfo]) -> str | None:
    """Return the preferred readable log, ignoring one that is no longer written."""
    modified_times = {
        path: max(file.modified for file in rotations)
        for path in CRON_LOGS
        if (rotations := [file for file in list_rotations(files, path) if file.is_readable])
    }
    oldest_time = max(modified_times.values(), default=0) - 8 * DAY
    return next((path for path, time in modified_times.items() if time >= oldest_time), None)


def parse_timestamp(text: str, zone: ZoneInfo, latest_time: float, previous_time: float) -> float:
    """Parse an RFC 3339 or a traditional timestamp, which has neither a year nor a zone.

    The year is the last that is possible in a file written until `latest_time`. In an hour that
    `zone` repeats, the time is the first that does not precede `previous_time`.
    """
    if text[0].isdigit():
        parsed = datetime.fromisoformat(text)
        return (parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)).timestamp()
    month, day = _MONTHS.index(text[:3]) // 3 + 1, int(text[4:6])
    hour, minute, second = map(int, text[7:].split(":"))
    latest_year = datetime.fromtimestamp(latest_time + DAY, zone).year
    for year in range(latest_year, latest_year - 8, -1):
        with suppress(ValueError):  # February 29
            local_datetime = datetime(year, month, day, hour, minute, second, tzinfo=zone)
            if (time := local_datetime.timestamp()) <= latest_time + DAY:
                is_repeated = time < previous_time - MINUTE
                return local_datetime.replace(fold=1).timestamp() if is_repeated else time
    raise ValueError(f"{text!r} is not a date")


class SyslogReader:
    """Reads what is new in the logs among `files`, and advances `positions` (by log path)."""

    def __init__(
        self,
        shell: Shell,
        files: Sequence[FileInfo],
        positions: dict[str, LogPosition],
        zone: ZoneInfo,
        host_name: str,
    ) -> None:
        self._shell = shell
        self._files = [file for file in files if file.is_readable]
        self._positions = positions
        self._zone = zone
        self._host_name = host_name.partition(".")[0]

    def iter_messages(self, cron_log: str, start_time: float) -> Iterator[SyslogMessage]:
        """Yield the messages of `cron_log` and PAM's in time order.

        A log with no position is read from `start_time`.
        """
        # The shell sends one file at a time, so one side of the merge waits in a file. It has only
        # user names and times.
        with tempfile.SpooledTemporaryFile(2**22) as spool_file:
            for message in self._iter_log(SESSION_LOG, start_time):
                if "(cron:session): session " in message.text and message.text.isprintable():
                    spool_file.write(msgspec.json.encode(message) + b"\n")
            spool_file.seek(0)
            yield from heapq.merge(
                map(msgspec.json.Decoder(SyslogMessage).decode, spool_file),
                self._iter_log(cron_log, start_time),
                key=attrgetter("time"),
            )

    def _iter_log(self, log_path: str, start_time: float) -> Iterator[SyslogMessage]:
        if not (files := list_rotations(self._files, log_path)):
            return
        position = self._positions.setdefault(log_path, LogPosition(start_time))
        *rotated_files, current_file = files
        rotation_state = f"{current_file.inode} {[file.signature for file in rotated_files[-1:]]}"
        if rotation_state == position.rotation_state and position.offset <= current_file.size:
            messages = self._iter_file(current_file, position, position.offset, position.last_time)
        else:
            messages = self._iter_unread_messages(files, position)
        for message in messages:
            is_same_time = message.time == position.last_time
            position.count_at_last_time = position.count_at_last_time + 1 if is_same_time else 1
            position.last_time = message.time
            yield message
        position.rotation_state = rotation_state

    def _iter_unread_messages(
        self, files: Sequence[FileInfo], position: LogPosition
    ) -> Iterator[SyslogMessage]:
        """Find the position by time: a rotation may have renamed, copied or compressed the file."""
        last_time, skipped_count = position.last_time, position.count_at_last_time
        for file in files:
            if file.modified + DAY < last_time and file is not files[-1]:
                continue
            for message in self._iter_file(file, position, 0, 0):
                if message.time == last_time and skipped_count:
                    skipped_count -= 1
                elif message.time >= last_time:
                    yield message

    def _iter_file(
        self, file: FileInfo, position: LogPosition, offset: int, previous_time: float
    ) -> Iterator[SyslogMessage]:
        position.offset = file.size
        if offset == file.size:
            return
        path = shlex.quote(file.resolved_path)
        if decompressor := _DECOMPRESSORS.get(file.path.rpartition(".")[2]):
            # A full disk leaves a truncated archive, which must not block the newer files.
            command = f"{{ {decompressor} -dc <{path} || [ -e {path} ]; }}"
        else:
            command = f"tail -c +{offset + 1} <{path} | head -c {file.size - offset}"
        # The marker is appended to a line that is still being written, and so shows its length.
        script = (
            f"{{ {command} && echo '{_END_MARKER}'; }} | "
            f"LC_ALL=C grep -aE -e '{_TAG}' -e '{_END_MARKER}$'"
        )
        for block in self._shell.iter_line_blocks(script, SCAN_TIMEOUT_SECONDS):
            for line in block.split(b"\n"):
                position.offset = file.size
                if line.endswith(_END_MARKER.encode()):
                    position.offset -= 0 if decompressor else len(line) - len(_END_MARKER)
                elif message := self._parse_line(line, file, position, previous_time):
                    previous_time = message.time
                    yield message

    def _parse_line(
        self, line: bytes, file: FileInfo, position: LogPosition, previous_time: float
    ) -> SyslogMessage | None:
        # After a crash, or a truncation under a writer, zero bytes precede the next line.
        decoded_line = line.lstrip(b"\0").decode("utf-8-sig", "surrogateescape").rstrip(" \r")
        if not (match := _LINE.match(decoded_line)):
            return None
        timestamp, host, identifier, pid, text = match.groups()
        # A log server's files also have the messages of other hosts.
        if host.partition(".")[0] == self._host_name:
            position.local_host = self._host_name
        elif position.local_host and position.local_host == self._host_name:
            return None
        try:
            time = parse_timestamp(timestamp, self._zone, file.modified, previous_time)
        except ValueError, OverflowError:
            return None
        if not 0 < time <= file.modified + DAY:  # it would move the position past later lines
            return None
        return SyslogMessage(time, identifier, int(pid), text)

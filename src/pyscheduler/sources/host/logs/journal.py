"""Query the journal with `journalctl`."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct, field

from pyscheduler.errors import SourceError
from pyscheduler.sources.host.logs import cron_runs
from pyscheduler.sources.host.shell import Shell

# A large journal that is not in the page cache can take this long to give its next match.
SCAN_TIMEOUT_SECONDS = 120


class JournalEntry(Struct, gc=False):
    """The fields that describe runs. Those with a leading underscore cannot be forged."""

    cursor: str = field(name="__CURSOR")
    microseconds: int = field(name="__REALTIME_TIMESTAMP")
    boot_id: str = field(name="_BOOT_ID", default="")
    uid: int = field(name="_UID", default=-1)
    pid: int = field(name="_PID", default=0)
    audit_session: str | None = field(name="_AUDIT_SESSION", default=None)
    command_line: str | None = field(name="_CMDLINE", default=None)
    sender_invocation_id: str = field(name="_SYSTEMD_INVOCATION_ID", default="")
    identifier: str = field(name="SYSLOG_IDENTIFIER", default="")
    message: str = field(name="MESSAGE", default="")
    message_id: str = field(name="MESSAGE_ID", default="")
    unit: str = field(name="UNIT", default="")
    user_unit: str = field(name="USER_UNIT", default="")
    invocation_id: str = field(name="INVOCATION_ID", default="")
    user_invocation_id: str = field(name="USER_INVOCATION_ID", default="")
    job_type: str = field(name="JOB_TYPE", default="")
    job_result: str = field(name="JOB_RESULT", default="")
    unit_result: str = field(name="UNIT_RESULT", default="")
    exit_kind: str = field(name="EXIT_CODE", default="")
    exit_status: str = field(name="EXIT_STATUS", default="")
    cpu_nanoseconds: str = field(name="CPU_USAGE_NSEC", default="")
    peak_memory: str = field(name="MEMORY_PEAK", default="")

    @property
    def time(self) -> float:
        return self.microseconds / 1e6


_DECODER = msgspec.json.Decoder(JournalEntry, strict=False)
_OUTPUT_FIELDS = ",".join(
    name for name in JournalEntry.__struct_encode_fields__ if not name.startswith("__")
)


def build_command(root: str, *arguments: str) -> str:
    """Return the shell command of a query of the journal beneath `root` ("" for the host's own)."""
    root_option = [f"--root={root}"] if root else []
    return shlex.join(["journalctl", "--quiet", "--no-pager", "--all", *root_option, *arguments])


def build_matches(units: Iterable[tuple[int | None, str]]) -> list[str]:
    """Return the matches for cron's messages and for `units`, which are `(uid, name)`.

    `uid` is that of a user's service manager, or None for the system's.
    """
    matches = ["_UID=0", *(f"SYSLOG_IDENTIFIER={name}" for name in cron_runs.IDENTIFIERS)]
    names_by_uid: dict[int | None, list[str]] = {}
    for uid, name in units:
        names_by_uid.setdefault(uid, []).append(name)
    for uid, names in names_by_uid.items():
        sender, key = ("_PID=1", "UNIT") if uid is None else (f"_UID={uid}", "USER_UNIT")
        matches += ["+", sender, *(f"{key}={name}" for name in sorted(names))]
    return matches


def iter_entry_blocks(
    shell: Shell, root: str, arguments: Sequence[str]
) -> Iterator[list[JournalEntry]]:
    command = build_command(root, "--output=json", f"--output-fields={_OUTPUT_FIELDS}", *arguments)
    return map(parse_entries, shell.iter_line_blocks(command, SCAN_TIMEOUT_SECONDS))


def read_start_time(shell: Shell, root: str) -> float | None:
    """Return the time of the oldest entry that we may read, or None if there is none."""
    command = build_command(root, "--output=json", "--output-fields=_PID")
    entries = parse_entries(shell.run_script(f"{command} | head -n 1", SCAN_TIMEOUT_SECONDS))
    return entries[0].time if entries else None


def parse_entries(lines: bytes) -> list[JournalEntry]:
    """Parse the output of `journalctl --output=json`."""
    try:
        return _DECODER.decode_lines(lines)
    except msgspec.DecodeError, UnicodeError:
        entries = (_parse_irregular_entry(line) for line in lines.split(b"\n") if line.strip())
        return list(filter(None, entries))


def _parse_irregular_entry(line: bytes) -> JournalEntry | None:
    """Parse an entry with binary values, which are arrays of bytes, or with repeated fields."""
    try:
        fields = msgspec.json.decode(line.decode(errors="replace"), type=dict[str, object])
        texts = {name: _decode_value(value) for name, value in fields.items() if value}
        return msgspec.convert(texts, JournalEntry, strict=False)
    except (msgspec.DecodeError, TypeError, ValueError) as error:
        if line.startswith(b"{"):  # a damaged entry must not block every later one
            return None
        raise SourceError(f"journalctl printed an invalid entry: {error}") from None


def _decode_value(value: object) -> object:
    if not isinstance(value, list):
        return value
    if value and not isinstance(value[0], int):
        return _decode_value(value[0])
    return bytes(value).decode(errors="surrogateescape")

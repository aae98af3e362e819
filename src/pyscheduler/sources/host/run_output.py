"""The output of a logged run: from the journal, or from the file that its line redirects to."""

import re
import shlex
import stat
from math import inf

from pyscheduler.errors import SourceError
from pyscheduler.sources.host.files import list_files
from pyscheduler.sources.host.inventory.host_job import JobReference
from pyscheduler.sources.host.logs import journal
from pyscheduler.sources.host.shell import Shell
from pyscheduler.sources.records import LogChunk, LogRequest

_CHUNK_BYTES = 2**20
_FILE_TAIL_BYTES = 64 * 1024
_PAGE_ENTRY_COUNT = 1000
_MAX_CRON_OUTPUT_LINES = 10_000
_CRON_OUTPUT = re.compile(rb"^\(\S+\) CMDOUT \((.*)\)$", re.MULTILINE)


def read_output(shell: Shell, root: str, request: LogRequest) -> LogChunk:
    kind, _, identifier = (request.run.log_reference or "").partition(":")
    if kind == "unit":
        return _read_unit_output(shell, root, identifier, request)
    reference = JobReference.from_job(request.job)
    offset = None if request.position is None else int(request.position)
    if kind == "file" and reference.output_path:
        return _read_file_tail(shell, root, reference, offset)
    data = _read_cron_output(shell, root, identifier, request)[offset:] if kind == "cron" else b""
    return LogChunk(data, str((offset or 0) + len(data)))


def _read_unit_output(shell: Shell, root: str, invocation_id: str, request: LogRequest) -> LogChunk:
    """Return the next page of an invocation's entries. Its position is a journal cursor."""
    run, reference = request.run, JobReference.from_job(request.job)
    keys = "_SYSTEMD_INVOCATION_ID", "INVOCATION_ID", "USER_INVOCATION_ID"
    matches = [word for key in keys for word in (f"{key}={invocation_id}", "+")]
    # journald cannot attach the id to the output of a process that has already exited.
    unit_key = "_SYSTEMD_UNIT" if reference.manager_uid is None else "_SYSTEMD_USER_UNIT"
    matches += [f"{unit_key}={reference.unit}"]
    matches += [] if reference.manager_uid is None else [f"_UID={reference.manager_uid}"]
    start = (
        f"--after-cursor={request.position}" if request.position else f"--since=@{int(run.started)}"
    )
    fields = ",".join(("MESSAGE", *keys))
    command = journal.build_command(
        root, "--output=json", f"--output-fields={fields}", start, *matches
    )
    reply = shell.run_script(
        f"{command} | head -n {_PAGE_ENTRY_COUNT}", journal.SCAN_TIMEOUT_SECONDS
    )
    end_time = (run.finished or (inf if run.state == "running" else run.started)) + 1
    position, lines = request.position, []
    for entry in journal.parse_entries(reply):
        entry_ids = {entry.sender_invocation_id, entry.invocation_id, entry.user_invocation_id}
        if invocation_id in entry_ids or (
            entry_ids == {""} and run.started <= entry.time <= end_time
        ):
            lines.append(f"{entry.message}\n")
        position = entry.cursor
    return LogChunk("".join(lines).encode(errors="surrogateescape"), position)


def _read_cron_output(shell: Shell, root: str, parent_pid: str, request: LogRequest) -> bytes:
    """Return what cronie has logged of a run's output, which it does if it has no mailer."""
    run = request.run
    arguments = [f"--since=@{int(run.started)}", f"--until=@{int(run.finished or run.started) + 2}"]
    command = journal.build_command(
        root, "--output=cat", *arguments, "_UID=0", f"_PID={parent_pid}"
    )
    messages = shell.run_script(f"{command} | head -n {_MAX_CRON_OUTPUT_LINES}")
    return b"".join(line + b"\n" for line in _CRON_OUTPUT.findall(messages))


def _read_file_tail(
    shell: Shell, root: str, reference: JobReference, offset: int | None
) -> LogChunk:
    path = reference.output_path
    files = list_files(shell, root, [path])
    if not files or not (file := files[0]).is_regular:
        return LogChunk(b"", origin=f"{path}, which does not exist or is not a regular file")
    if not file.is_readable:
        raise SourceError(f"the line redirects to {path}, which cannot be read: permission denied")
    # The line's author chooses the path, and must not get another's file shown in their name.
    is_shared = file.mode & (stat.S_IWGRP | stat.S_IWOTH)
    if reference.output_uid not in (0, file.uid) and not is_shared:
        raise SourceError(f"the line redirects to {path}, which its user may not write")
    quoted_path = shlex.quote(file.resolved_path)
    if root:
        resolved_paths = shell.run_script(f"readlink -f -- {shlex.quote(root)} {quoted_path}")
        real_root, _, real_path = resolved_paths.partition(b"\n")
        if not real_path.startswith(real_root + b"/"):
            raise SourceError(f"the line redirects to {path}, which is outside root {root!r}")
    is_first_read = offset is None or offset > file.size  # the file has been truncated
    start = max(file.size - _FILE_TAIL_BYTES, 0) if is_first_read else offset or 0
    data = shell.run_script(f"tail -c +{start + 1} <{quoted_path} | head -c {_CHUNK_BYTES}")
    position = str(start + len(data))
    if is_first_read and start:
        data = data.partition(b"\n")[2] or data
    return LogChunk(data, position, f"the end of {path}, which all runs of the line share")

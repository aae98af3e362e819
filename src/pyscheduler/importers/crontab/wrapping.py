"""Rewrite crontabs so that each command runs under `pysched exec`."""

import os
import re
import shlex
from collections.abc import Sequence

from pyscheduler.errors import PyschedError
from pyscheduler.importers.crontab.entries import MAX_COMMAND_BYTES, Crontab, CrontabEntry
from pyscheduler.importers.crontab.jobs import CrontabImportResult
from pyscheduler.importers.exec_wrapper import CannotWrapError, ExecWrapper, WrapResult
from pyscheduler.importers.random_sleep import compute_sleep_bound
from pyscheduler.importers.results import ImportDiagnostic
from pyscheduler.importers.shell_commands import SHELLS

_SHELL_FREE_COMMAND = re.compile(r"/[\w./+-]+(?:[ \t]+[\w./+:,@-][\w./+:,@=-]*)*[ \t]*", re.ASCII)


def wrap_crontabs(
    crontabs: Sequence[Crontab], import_result: CrontabImportResult, wrapper: ExecWrapper
) -> WrapResult:
    wrap_result = WrapResult()
    for crontab in crontabs:
        lines = list(crontab.lines)
        for entry in crontab.entries:
            if not (imported_job := import_result.jobs_to_wrap.get((crontab.file, entry.line))):
                wrap_result.already_wrapped_count += 1
                continue
            try:
                if crontab.lines[entry.line - 1].endswith("\\") and entry.anacron_id:
                    raise CannotWrapError("the command continues on the next line; join the lines")
                lines[entry.line - 1] = _wrap_line(entry, imported_job.name, wrapper)
                wrap_result.wrapped_count += 1
            except CannotWrapError as error:
                wrap_result.unwrapped.append(ImportDiagnostic(crontab.file, entry.line, str(error)))
        if (name := os.path.basename(crontab.file)) in wrap_result.files:
            raise PyschedError(f"two crontabs are named {name}; wrap them one at a time")
        wrap_result.files[name] = "".join(f"{line}\n" for line in lines)
    return wrap_result


def _wrap_line(entry: CrontabEntry, job_name: str, wrapper: ExecWrapper) -> str:
    shell = entry.variables.get("SHELL", "/bin/sh")
    if not SHELLS.fullmatch(os.path.basename(shell)):
        raise CannotWrapError(
            "SHELL is not sh-compatible, so its quoting differs; add `pysched exec` manually"
        )
    options = ["--exclude-sleep"] if compute_sleep_bound(entry.shell_command) else []
    words = wrapper.build_arguments(job_name, entry.user, entry.variables, options)
    command = entry.command
    if not _SHELL_FREE_COMMAND.fullmatch(command):
        # Keep cron's escapes inside the quotes, so that each cron variant unescapes them as before.
        # `exec` replaces cron's shell, which would be one more match for a script's `pgrep -f`.
        words = ["exec", *words, shell, "-c"]
        command = "'" + command.replace("'", r"'\''") + "'"
    prefix = shlex.join(words)
    if not entry.anacron_id:
        prefix = re.sub(r"[\\%]", r"\\\g<0>", prefix)
    text = f"{entry.options}{prefix} {command}{entry.stdin}"
    if len(text.encode(errors="surrogateescape")) > MAX_COMMAND_BYTES:
        raise CannotWrapError(
            f"the wrapped command would exceed cron's limit of {MAX_COMMAND_BYTES} bytes; "
            "move it into a script"
        )
    return entry.prefix + text

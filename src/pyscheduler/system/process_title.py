"""The command line that `ps` and `pgrep -f` show for this process."""

import os
from contextlib import suppress

_ARGUMENT_START_FIELD = 45  # arg_start of proc_pid_stat(5), counted from the field after the name


def set_process_title(title: str) -> None:
    """Overwrite this process's arguments with `title`. Only Linux allows that, through /proc."""
    with suppress(OSError, ValueError):
        with open("/proc/self/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        start, end = map(int, fields[_ARGUMENT_START_FIELD : _ARGUMENT_START_FIELD + 2])
        descriptor = os.open("/proc/self/mem", os.O_WRONLY)
        try:
            os.pwrite(
                descriptor, title.encode()[: end - start - 1].ljust(end - start, b"\0"), start
            )
        finally:
            os.close(descriptor)

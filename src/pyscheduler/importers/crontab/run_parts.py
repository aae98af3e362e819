"""The scripts that a crontab line starts through `run-parts`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from pyscheduler.importers.crontab.cron_host import CronHost

_ANACRON_GUARD = re.compile(r"-x /usr/sbin/anacron(?: \])? \|\||! -x /usr/sbin/anacron \]? ?&&")
_SAFE_OPTIONS = ("--report", "--verbose", "-v", "--exit-on-error", "--new-session", "--")


def iter_script_paths(words: Sequence[str], host: CronHost) -> Iterator[str]:
    """Yield the path of each script that the command `words` passes to `run-parts` on `host`."""
    if _ANACRON_GUARD.search(" ".join(words)) and host.is_executable("/usr/sbin/anacron"):
        return  # the anacrontab has these scripts
    for index, word in enumerate(words):
        if PurePosixPath(word).name == "run-parts":
            # Any other option, such as --regex or --test, changes which scripts run.
            operands = (operand for operand in words[index + 1 :] if operand not in _SAFE_OPTIONS)
            if (directory := next(operands, "").rstrip("/")).startswith("/"):
                yield from (f"{directory}/{name}" for name in host.list_scripts(directory))

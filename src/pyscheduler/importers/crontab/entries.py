"""A parsed crontab or anacrontab, and its job lines."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from zoneinfo import ZoneInfo

from pyscheduler.importers.crontab.cron_host import UNKNOWN_HOST, CronHost
from pyscheduler.importers.results import ImportDiagnostic
from pyscheduler.schedule.clocks import Anacron, Cron
from pyscheduler.text import sanitize_text

# Debian's cron rejects the whole crontab if a command is longer.
MAX_COMMAND_BYTES = 998
ANACRON_TAG = "anacron"

VARIABLE = re.compile(r"""[ \t]*(?:"([^"=]*)"|'([^'=]*)'|([^\s="'][^\s=]*))[ \t]*=(.*)""")
_INSTALLED_PATH = re.compile(r"/etc/(crontab$|cron\.d/)|/var/spool/cron/")


@dataclass(frozen=True)
class CrontabEntry:
    """One job line. `prefix + options + command + stdin` reproduces it exactly."""

    line: int
    prefix: str
    options: str
    command: str  # includes cron's backslash escapes
    stdin: str  # starts at the first unescaped %
    schedule: str
    clock: Cron | Anacron | None  # None for @reboot
    zone: ZoneInfo | None
    user: str
    variables: Mapping[str, str]  # only those that affect scheduling or startup
    comment: str
    random_delay_seconds: int | None = None  # added by the scheduler, before the command starts
    anacron_id: str = ""

    @property
    def shell_command(self) -> str:
        return self.command if self.anacron_id else re.sub(r"\\([\\%])", r"\1", self.command)


@dataclass
class Crontab:
    file: str
    is_system: bool
    lines: list[str]
    host: CronHost = UNKNOWN_HOST
    dialect: str = "debian"  # or cronie, or anacron
    is_ignored: bool = False  # Debian's cron would ignore the whole file
    entries: list[CrontabEntry] = field(default_factory=list)
    rejected: list[ImportDiagnostic] = field(default_factory=list)
    notes: list[ImportDiagnostic] = field(default_factory=list)

    @property
    def absolute_path(self) -> str:
        return os.path.abspath(self.file)

    @property
    def is_installed(self) -> bool:
        """Whether the host's cron reads this file, which is then not a copy from elsewhere."""
        return bool(_INSTALLED_PATH.match(self.absolute_path))

    @property
    def tag(self) -> str:
        return ANACRON_TAG if self.dialect == "anacron" else find_system_tag(self.file) or "crontab"


def find_system_tag(file: str) -> str | None:
    path = PurePosixPath(os.path.abspath(file))
    if path.parent.name == "cron.d":
        return f"cron.d/{sanitize_text(path.name)}"
    return "/etc/crontab" if path.parts[-2:] == ("etc", "crontab") else None

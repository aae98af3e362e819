"""The machine on which a crontab is installed."""

import re
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

from pyscheduler.errors import PyschedError
from pyscheduler.importers.files import read_file
from pyscheduler.importers.host import find_account
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE

# The names that Debian's cron and run-parts accept.
DEBIAN_FILE_NAME = re.compile(r"[\w-]+", re.ASCII)
_IGNORED_BY_CRONIE = re.compile(
    r"^\.|[~,]$|\.(cfsaved|rpm(save|orig|new)|swp|dpkg-\w+)$|,v$|^jobs\.(allow|deny)$"
)


@dataclass(frozen=True)
class CronHost:
    """The importers' only access to a machine. Without `root`, nothing is known about it.

    `root` is used through `/`, `exists`, `iterdir`, `stat` and `open` alone, so it may be a path
    into another machine's files. `is_local` also allows account lookups and reading configs.
    """

    root: Path | None = None
    zone: ZoneInfo = UTC_ZONE
    is_local: bool = False

    @classmethod
    def from_local_machine(cls, zone: ZoneInfo) -> Self:
        return cls(Path("/"), zone, is_local=True)

    @cached_property
    def dialect(self) -> str | None:
        """The installed cron: `cronie`, `debian`, or None if it is neither."""
        if any(map(self.has_file, ("/usr/bin/cronnext", "/etc/cron.d/0hourly"))):
            return "cronie"
        is_debian = self.has_file("/usr/sbin/cron") and self.has_file("/etc/default/cron")
        return "debian" if is_debian else None

    def has_file(self, path: str) -> bool:
        return self.find_status(path) is not None

    def find_status(self, path: str) -> tuple[int, int] | None:
        """Return the mode and the owner's uid of `path`, or None if they are unknown."""
        try:
            status = self.root and (self.root / path.lstrip("/")).stat()
        except OSError, ValueError:
            return None
        return (status.st_mode, status.st_uid) if status else None

    def find_text(self, path: str) -> str | None:
        try:
            return read_file(self.root / path.lstrip("/")) if self.root else None
        except PyschedError, ValueError:
            return None

    def is_unknown_user(self, user: str) -> bool:
        """Return whether `user` is known not to exist. Another host may use LDAP."""
        return self.is_local and not find_account(user)

    def list_scripts(self, directory: str) -> list[str]:
        """Return the names of the files that `run-parts DIRECTORY` executes, in order."""
        try:
            paths = (self.root / directory.lstrip("/")).iterdir() if self.root else ()
            names = sorted(path.name for path in paths)
        except OSError, ValueError:
            return []
        if self.dialect == "cronie" and not self.has_file("/etc/debian_version"):
            names = [name for name in names if not _IGNORED_BY_CRONIE.search(name)]
        else:
            names = list(filter(DEBIAN_FILE_NAME.fullmatch, names))
        return [name for name in names if self.is_executable(f"{directory}/{name}")]

    def is_executable(self, path: str) -> bool:
        mode, _ = self.find_status(path) or (0, 0)
        return stat.S_ISREG(mode) and bool(mode & 0o111)


UNKNOWN_HOST = CronHost()

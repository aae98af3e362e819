"""The jobs of a host's crontabs and anacrontab, and the lookup of a logged command among them."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import chain
from math import inf
from zoneinfo import ZoneInfo

from pyscheduler.errors import PyschedError
from pyscheduler.importers.crontab.cron_host import DEBIAN_FILE_NAME, CronHost
from pyscheduler.importers.crontab.entries import Crontab, CrontabEntry
from pyscheduler.importers.crontab.jobs import import_crontabs, list_crontab_files
from pyscheduler.importers.crontab.parser import parse_crontab
from pyscheduler.importers.exec_wrapper import find_exec_invocation
from pyscheduler.importers.files import read_file
from pyscheduler.importers.results import ImportedJob
from pyscheduler.importers.shell_commands import split_shell_words
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE
from pyscheduler.sources.host.inventory import cron_lines
from pyscheduler.sources.host.inventory.file_tree import FileTree
from pyscheduler.sources.host.inventory.host_job import Account, HostJob, JobReference
from pyscheduler.sources.host.logs.cron_runs import (
    ANACRON_USER,
    compute_command_key,
    shorten_command_key,
)
from pyscheduler.text import sanitize_text

_SLEEP_NOTE = "Its durations include its random sleep, as cron logs the start before that."
# Debian, SUSE, Red Hat, and Alpine, where the first is a symlink to the last.
SPOOL_DIRECTORIES = (
    "/var/spool/cron/crontabs",
    "/var/spool/cron/tabs",
    "/var/spool/cron",
    "/etc/crontabs",
)
_SPOOL_WORK_FILES = ("tmp.", "cron.update")


class CronJobs:
    """`own_crontab` is the user's name and the output of `crontab -l`.

    A line that matches one of `existing_jobs` keeps its name, and no other line takes it.
    """

    def __init__(
        self,
        tree: FileTree,
        zone: ZoneInfo,
        accounts: Mapping[str, Account],
        own_crontab: tuple[str, str],
        existing_jobs: Mapping[str, Job],
    ) -> None:
        self.host = CronHost(tree.get_path("/"), zone)
        self.jobs: dict[str, HostJob] = {}
        self.warnings: list[str] = []
        self._tree, self._accounts = tree, accounts
        self._names_by_key: dict[str, list[str]] = defaultdict(list)
        self._last_start_minutes: dict[str, float] = {}
        self._get_job = cache(lambda name: self.jobs[name].imported_job.to_job(zone))
        crontabs = list(self._iter_crontabs(*own_crontab))
        result = import_crontabs([crontab for crontab, _ in crontabs], existing_jobs)
        jobs_by_name = {job.name: job for job in result.jobs}
        for crontab, user in crontabs:
            self._add_warnings(crontab)
            for entry in crontab.entries:
                job = result.jobs_to_wrap.get((crontab.file, entry.line))
                if invocation := find_exec_invocation(split_shell_words(entry.shell_command)):
                    job = jobs_by_name.get(sanitize_text(invocation.job))
                if job:
                    self._add_line(job, crontab, entry, user or entry.user.partition(":")[0])
        for job in result.jobs:
            if job.parent and (parent := self.jobs.get(job.parent.name)):
                reason = f"run-parts does not log its scripts; {parent.name} has the runs"
                reference = JobReference(script_path=sanitize_text(job.script_path))
                self.jobs[job.name] = HostJob(
                    job, reference, parent.owner, job.script_path, [], parent.hold_reason, reason
                )

    def get_names_by_short_key(self) -> dict[str, str]:
        return {shorten_command_key(key): names[0] for key, names in self._names_by_key.items()}

    def find_job(self, user: str, command: str, start_time: float) -> str | None:
        """Return the job of a logged command. Of several with that command, one that just fired."""
        names = self._names_by_key.get(compute_command_key(user, command))
        if not names or len(names) == 1:
            return names[0] if names else None
        minute = start_time // MINUTE

        def get_rank(name: str) -> tuple[float, bool]:
            job = self._get_job(name)
            window_start = start_time - min(job.jitter, DAY) - job.grace
            latest_firing = window_start  # an @reboot line has no schedule
            if schedule := job.clock_schedule:
                firings = schedule.between(window_start, start_time + 1).times
                latest_firing = max(firings, default=-inf)
            return latest_firing, self._last_start_minutes.get(name) != minute

        name = max(names, key=get_rank)
        self._last_start_minutes[name] = minute
        return name

    def _iter_crontabs(self, own_user: str, own_text: str) -> Iterator[tuple[Crontab, str]]:
        """Yield each readable crontab, and its user unless its lines name one."""
        tree = self._tree
        system_paths = ["/etc/crontab", *self._list_directory("/etc/cron.d"), "/etc/anacrontab"]
        users_by_path = dict.fromkeys(system_paths, "")
        for path in chain.from_iterable(map(self._list_directory, SPOOL_DIRECTORIES)):
            user = posixpath.basename(path)
            if not user.startswith(_SPOOL_WORK_FILES) and user not in users_by_path.values():
                users_by_path[path] = user
        own_path = f"{SPOOL_DIRECTORIES[0 if self.host.dialect == 'debian' else 2]}/{own_user}"
        readable_paths = {path for path in users_by_path if tree.find_content(path)}
        if own_text and own_user not in map(users_by_path.get, readable_paths):
            users_by_path[own_path] = own_user
        for path, user in users_by_path.items():
            try:
                if path in readable_paths:
                    text = read_file(tree.get_path(path))
                elif not (text := own_text if path == own_path else ""):
                    continue
                crontab = parse_crontab(text, path, False if user else None, self.host)
            except PyschedError as error:
                self.warnings.append(str(error))
                continue
            if user not in ("", own_user):  # sets the name apart from another user's job
                crontab.entries[:] = [replace(entry, user=user) for entry in crontab.entries]
            yield crontab, user

    def _list_directory(self, directory: str) -> list[str]:
        path = self._tree.get_path(directory)
        return list(map(str, list_crontab_files(path))) if path.is_dir() else []

    def _is_ignored_by_name(self, crontab: Crontab) -> bool:
        is_drop_in = self.host.dialect == "debian" and crontab.file.startswith("/etc/cron.d/")
        return is_drop_in and not DEBIAN_FILE_NAME.fullmatch(posixpath.basename(crontab.file))

    def _add_warnings(self, crontab: Crontab) -> None:
        if self._is_ignored_by_name(crontab):
            return  # renaming a file is the usual way to disable it
        self.warnings += (
            f"{line.location} is not shown: {line.reason}" for line in crontab.rejected
        )
        if crontab.is_ignored and self.host.dialect == "debian":
            self.warnings += [str(note) for note in crontab.notes if "ignores the" in note.reason][
                :1
            ]

    def _add_line(self, job: ImportedJob, crontab: Crontab, entry: CrontabEntry, user: str) -> None:
        command = cron_lines.unwrap_command(entry.shell_command)
        if entry.anacron_id:
            keys = [compute_command_key(ANACRON_USER, entry.anacron_id)]
        else:  # busybox logs the line's input too
            forms = (
                entry.command,
                entry.command + entry.stdin,
                entry.options + entry.command,
                command,
            )
            keys = [compute_command_key(user, form) for form in dict.fromkeys(forms)]
        is_ignored = self._is_ignored_by_name(crontab)
        for key in dict.fromkeys(() if is_ignored else keys):
            self._names_by_key[key].append(job.name)
        account = self._accounts.get(user)
        output_path = cron_lines.find_output_path(command, account.home if account else "")
        reference = JobReference(
            short_key=shorten_command_key(keys[0]),
            output_path=output_path or "",
            output_uid=0 if user == "root" else account.uid if account else None,
        )
        notes = [note for note in crontab.notes if note.line in (0, entry.line)]
        host_job = HostJob(job, reference, user, entry.command + entry.stdin)
        host_job.notes = [f"{note.reason[0].upper()}{note.reason[1:]}." for note in notes]
        if not job.is_wrapped and job.jitter and job.jitter != entry.random_delay_seconds:
            # The logged run starts before the line's own sleep, so that delays no start.
            job.jitter = entry.random_delay_seconds
            host_job.notes.append(_SLEEP_NOTE)
        if is_ignored:
            host_job.hold_reason = "cron ignores a file with this name"
        if entry.prefix.lstrip().startswith("-"):
            host_job.unmonitored_reason = "the - before the schedule turns off cron's logging"
        self.jobs.setdefault(job.name, host_job)

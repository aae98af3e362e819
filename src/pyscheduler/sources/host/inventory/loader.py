"""Fetch the files that define a host's jobs, and keep the jobs until one of the files changes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, count
from zoneinfo import ZoneInfo

from pyscheduler.config.local_timezone import identify_timezone
from pyscheduler.config.synced_jobs import build_external_job
from pyscheduler.errors import SourceError
from pyscheduler.importers.systemd.jobs import SYSTEMD_TAG
from pyscheduler.importers.systemd.unit_files import SYSTEM_UNIT_DIRECTORIES
from pyscheduler.schedule.clocks import Anacron, Cron
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.sources.host.facts import HostFacts
from pyscheduler.sources.host.files import FileCache, FileInfo, list_files
from pyscheduler.sources.host.inventory.cron_jobs import SPOOL_DIRECTORIES, CronJobs
from pyscheduler.sources.host.inventory.file_tree import FileTree
from pyscheduler.sources.host.inventory.host_job import Account, HostJob, JobReference
from pyscheduler.sources.host.inventory.timer_jobs import (
    LINGER_DIRECTORY,
    TimerJobs,
    iter_unit_patterns,
)
from pyscheduler.sources.host.logs import syslog
from pyscheduler.sources.host.logs.cron_runs import find_log_level
from pyscheduler.sources.host.logs.unit_runs import TrackedUnit, UnitKey
from pyscheduler.sources.host.shell import Shell
from pyscheduler.sources.records import SyncedJob

_MAX_ROUND_COUNT = 8
_CRON_PROGRAMS = ("/usr/sbin/cron", "/usr/sbin/crond", "/usr/bin/crond", "/sbin/crond")
# The importers ask for any other file that they need, at the cost of another round trip.
_INITIAL_PATTERNS = (
    *("/etc/passwd", "/etc/localtime", "/etc/hostname", "/etc/default/cron", "/etc/crontab"),
    *("/etc/anacrontab", "/etc/cron.*/*", "/var/spool/anacron/*", f"{LINGER_DIRECTORY}/*"),
    *("/usr/bin/cronnext", "/usr/sbin/anacron", "/etc/debian_version", *_CRON_PROGRAMS),
    *("/etc/cron.d", *SPOOL_DIRECTORIES),
    *(f"{directory}/*" for directory in SPOOL_DIRECTORIES),
    *iter_unit_patterns(SYSTEM_UNIT_DIRECTORIES),
)
_PRELOADED_PATH = re.compile(
    r".*\.(timer|service|conf)|/etc/(passwd|localtime|hostname|default/cron|(ana)?crontab)"
    r"|(/etc/cron\.d|/etc/crontabs|/var/spool/(ana)?cron)/.*"
)
_ACCOUNT_LINE = re.compile(r"^([^:\n]+):[^:\n]*:(\d{1,10}):[^:\n]*:[^:\n]*:([^:\n]*)", re.MULTILINE)


@dataclass
class Inventory:
    jobs: dict[str, HostJob]
    cron_jobs: CronJobs
    units: dict[UnitKey, TrackedUnit]
    zone: ZoneInfo
    host_name: str
    cron_log_level: int | None  # from /etc/default/cron
    is_cron_installed: bool
    warnings: list[str]


class InventoryLoader:
    """Reads the jobs beneath `root`, which is "" for the host's own."""

    def __init__(self, root: str) -> None:
        self.log_files: list[FileInfo] = []
        self._root = root
        self._cache = FileCache()
        self._patterns = dict.fromkeys(_INITIAL_PATTERNS)
        self._opened_paths: set[str] = set()
        self._own_crontab: tuple[object, str] = (None, "")  # the spool's state, and the text
        self._cached_inventory: tuple[object, Inventory] | None = None

    def load_inventory(
        self,
        shell: Shell,
        facts: HostFacts,
        known_jobs: Mapping[str, SyncedJob],
        configured_jobs: Mapping[str, Job],
    ) -> Inventory:
        """Return the host's jobs, named like their matches in `known_jobs` or `configured_jobs`."""
        listing = list_files(shell, self._root, [*self._patterns, *syslog.FILE_PATTERNS])
        self.log_files = [file for file in listing if file.path.startswith("/var/log/")]
        files = {file.path: file for file in listing if file not in self.log_files}
        own_crontab = self._read_own_crontab(shell, facts, files)
        timer_names = {manager: set(timers) for manager, timers in facts.active_timers.items()}
        context = own_crontab, timer_names, facts.can_read_journal, dict(configured_jobs)
        if self._cached_inventory and self._cached_inventory[0] == (files, context):
            return self._cached_inventory[1]
        self._list_more_files(shell, files, _predict_services(files))
        for _ in range(_MAX_ROUND_COUNT):
            self._cache.load_files(shell, filter(self._is_needed, files.values()))
            tree = FileTree(files.values(), self._cache)
            inventory = _build_inventory(tree, facts, own_crontab, known_jobs, configured_jobs)
            has_unloaded_files = not all(self._is_needed(files[path]) for path in tree.opened_paths)
            self._opened_paths |= tree.opened_paths
            has_new_files = self._list_more_files(shell, files, tree.requested_patterns)
            if not has_new_files and not has_unloaded_files:
                self._cached_inventory = (files, context), inventory
                return inventory
        raise SourceError(f"the host's files still refer to others after {_MAX_ROUND_COUNT} reads")

    def _is_needed(self, file: FileInfo) -> bool:
        return file.path in self._opened_paths or bool(_PRELOADED_PATH.fullmatch(file.path))

    def _list_more_files(
        self, shell: Shell, files: dict[str, FileInfo], patterns: set[str]
    ) -> bool:
        """Add the matches of `patterns` to `files`, and return whether any is new."""
        new_patterns = sorted(patterns - self._patterns.keys() - files.keys())
        self._patterns |= dict.fromkeys(new_patterns)
        file_count = len(files)
        if new_patterns:
            files |= {file.path: file for file in list_files(shell, self._root, new_patterns)}
        return len(files) > file_count

    def _read_own_crontab(self, shell: Shell, facts: HostFacts, files: dict[str, FileInfo]) -> str:
        """Return the output of `crontab -l`. That logs a line, so it runs only after a change."""
        spool_files = [files.get(f"{directory}/{facts.user}") for directory in SPOOL_DIRECTORIES]
        if self._root or any(file and file.is_readable for file in spool_files):
            return ""
        spool_state = list(map(files.get, SPOOL_DIRECTORIES))
        if spool_state != self._own_crontab[0] or not any(spool_state):
            text = shell.run_script("crontab -l || :").decode(errors="surrogateescape")
            self._own_crontab = spool_state, text
        return self._own_crontab[1]


def _predict_services(files: Mapping[str, FileInfo]) -> set[str]:
    """Return the usual path of each timer's service, to save parsing the timers twice."""
    timers = [path for path in files if path.endswith(".timer") and ".wants/" not in path]
    return {f"{path.removesuffix('.timer')}.service" for path in timers}


def _build_inventory(
    tree: FileTree,
    facts: HostFacts,
    own_crontab: str,
    known_jobs: Mapping[str, SyncedJob],
    configured_jobs: Mapping[str, Job],
) -> Inventory:
    zone = identify_timezone(facts.localtime_target, tree.find_content("/etc/localtime") or b"")
    warnings = [] if zone else ["/etc/localtime is no known time zone, so times are read as UTC"]
    zone = zone or UTC_ZONE
    lines = _ACCOUNT_LINE.findall(tree.find_text("/etc/passwd"))
    accounts = {name: Account(name, int(uid), home) for name, uid, home in lines}
    if facts.uid is not None:  # may be from a directory service
        accounts.setdefault(facts.user, Account(facts.user, facts.uid, facts.home))
    references = {name: JobReference.from_job(job) for name, job in known_jobs.items()}
    names_by_unit = {
        (ref.manager_uid, ref.unit): name for name, ref in references.items() if ref.unit
    }
    timer_jobs = TimerJobs(tree, facts, accounts, names_by_unit)
    existing_jobs = {
        name: build_external_job(name, job.settings, zone, [])
        for name, job in known_jobs.items()
        if references[name].short_key or references[name].script_path
    }
    cron_names = {name for name, job in configured_jobs.items() if _has_cron_clock(job)}
    cron_names.update(existing_jobs)
    existing_jobs = {**configured_jobs, **existing_jobs}
    runner_names = {name for name, job in configured_jobs.items() if not job.external}
    _name_timer_jobs(timer_jobs.jobs, names_by_unit, runner_names | cron_names)
    for name in (*runner_names, *(job.name for job in timer_jobs.jobs)):
        existing_jobs[name] = Job(name, tags=(SYSTEMD_TAG,))  # no crontab line may match it
    cron_jobs = CronJobs(tree, zone, accounts, (facts.user, own_crontab), existing_jobs)
    options = re.findall(r"(?m)^\s*EXTRA_OPTS=(.*)", tree.find_text("/etc/default/cron"))
    return Inventory(
        jobs=cron_jobs.jobs | {job.name: job for job in timer_jobs.jobs},
        cron_jobs=cron_jobs,
        units=timer_jobs.build_tracked_units(),
        zone=zone,
        host_name=facts.host_name or tree.find_text("/etc/hostname").strip(),
        cron_log_level=find_log_level(options[-1]) if options else None,
        is_cron_installed=any(map(tree.find_file, _CRON_PROGRAMS)),
        warnings=[*warnings, *cron_jobs.warnings, *timer_jobs.warnings],
    )


def _has_cron_clock(job: Job) -> bool:
    """Return whether `job` comes from a crontab. Only an import gives a cron clock a dialect."""
    clocks = job.clock_schedule.clocks if job.clock_schedule else ()
    return any(
        isinstance(clock, Anacron) or (isinstance(clock, Cron) and clock.dialect)
        for clock in clocks
    )


def _name_timer_jobs(
    jobs: list[HostJob], names_by_unit: Mapping[UnitKey, str], used_names: set[str]
) -> None:
    """Give each of `jobs` its previous name, or one that is not in `used_names`."""
    used_names.update(names_by_unit.values())
    for job in jobs:
        if job.imported_job.is_wrapped:
            continue  # its runs are recorded under that name
        name = names_by_unit.get((job.reference.manager_uid, job.reference.unit))
        if not name:
            suffix = "timer" if job.reference.manager_uid is None else job.owner
            candidates = chain(
                (job.name, f"{job.name}-{suffix}"), (f"{job.name}-{n}" for n in count(2))
            )
            name = next(candidate for candidate in candidates if candidate not in used_names)
        job.imported_job.name = name
        used_names.add(name)

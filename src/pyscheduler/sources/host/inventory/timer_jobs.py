"""The jobs of a host's systemd timers."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from pyscheduler.errors import PyschedError
from pyscheduler.importers.results import ImportedJob
from pyscheduler.importers.systemd.jobs import TimerImportResult, add_timer
from pyscheduler.importers.systemd.unit_files import (
    SYSTEM_UNIT_DIRECTORIES,
    USER_UNIT_DIRECTORIES,
    Unit,
    load_unit,
)
from pyscheduler.sources.host.facts import HostFacts
from pyscheduler.sources.host.inventory.file_tree import FileTree
from pyscheduler.sources.host.inventory.host_job import Account, HostJob, JobReference
from pyscheduler.sources.host.logs.unit_runs import TrackedUnit, UnitKey
from pyscheduler.text import sanitize_text

LINGER_DIRECTORY = "/var/lib/systemd/linger"

_ENABLED_TIMER = re.compile(r"(?:(.*)/[^/]+\.(?:wants|requires)|(.*/transient))/([^/]+\.timer)")
_LEVELS_THAT_HIDE_RUNS = re.compile("emerg|alert|crit|err|warning|notice|[0-5]")


class _Manager(NamedTuple):
    """The system's service manager, or a user's."""

    account: Account | None
    directories: list[str]  # the first has the units that an operator wrote
    active_timers: Collection[str] | None  # None if the manager cannot be asked


def iter_unit_patterns(directories: Collection[str]) -> Iterator[str]:
    for directory in directories:
        for pattern in ("*.timer", "*.wants/*.timer", "*.requires/*.timer", "*.d/*.conf"):
            yield f"{directory}/{pattern}"


class TimerJobs:
    """Lists the active timers, and as paused an operator's own and those of `known_units`."""

    def __init__(
        self,
        tree: FileTree,
        facts: HostFacts,
        accounts: Mapping[str, Account],
        known_units: Collection[UnitKey],
    ) -> None:
        self.jobs: list[HostJob] = []
        self.warnings: list[str] = []
        self._services: dict[UnitKey, Unit | None] = {}
        self._tree, self._known_units = tree, known_units
        for manager in _iter_managers(tree, facts, accounts):
            tree.requested_patterns.update(iter_unit_patterns(manager.directories))
            self._add_manager(manager)

    def build_tracked_units(self) -> dict[UnitKey, TrackedUnit]:
        units = {}
        for job in self.jobs:
            key = job.reference.manager_uid, job.imported_job.unit
            units[key] = TrackedUnit(job.name)
            if service := self._services[key]:
                is_oneshot = service.get_value("Service", "Type") == "oneshot"
                has_statuses = bool(service.get_value("Service", "SuccessExitStatus"))
                units[key] = TrackedUnit(job.name, is_oneshot, has_statuses)
        return units

    def _add_manager(self, manager: _Manager) -> None:
        tree, uid = self._tree, manager.account.uid if manager.account else None
        active_timers = manager.active_timers
        if active_timers is None:
            active_timers = _list_enabled_timers(tree, manager.directories)
        known_timers = {
            f"{unit.rpartition('.')[0]}.timer"
            for unit_uid, unit in self._known_units
            if unit_uid == uid
        }
        names = {*tree.list_names(manager.directories[0]), *known_timers} - {*active_timers}
        paused_timers = [name for name in names if re.fullmatch(r".*[^@]\.timer", name)]
        directories = list(map(tree.get_path, manager.directories))
        active_units: set[str] = set()
        for timer_names, is_active in ((active_timers, True), (paused_timers, False)):
            jobs: dict[str, ImportedJob] = {}
            result = TimerImportResult()
            for name in sorted(timer_names):
                try:
                    if timer := load_unit(name, directories):
                        add_timer(timer, directories, jobs, result)
                except PyschedError as error:
                    self.warnings += [f"{name} is not shown: {error}"] if is_active else []
            if is_active and manager.active_timers is not None:
                locations = {job.location for job in jobs.values()}
                self.warnings += (
                    f"{line.location} is not shown: {line.reason}"
                    for line in result.rejected
                    if line.file.endswith(".timer") and line.file not in locations
                )
            for job in jobs.values():
                if job.unit not in active_units:
                    active_units.add(job.unit)
                    self._add_job(job, manager, result, is_active)

    def _add_job(
        self, job: ImportedJob, manager: _Manager, result: TimerImportResult, is_active: bool
    ) -> None:
        uid = manager.account.uid if manager.account else None
        service = self._services[uid, job.unit] = result.services[job.name]
        owner = manager.account.name if manager.account else job.user or "root"
        host_job = HostJob(job, JobReference(sanitize_text(job.unit), uid), owner)
        diagnostics = (*result.notes, *result.rejected)
        host_job.notes = [
            f"{note.reason[0].upper()}{note.reason[1:]}."
            for note in diagnostics
            if note.file == job.location and "also pass" not in note.reason
        ]
        if not is_active:
            state = "disabled" if manager.active_timers is None else "not active"
            host_job.hold_reason = f"{job.timers[0]} is {state}"
        if service:
            commands = service.get_settings("Service", "ExecStart")
            host_job.command = "; ".join(command.value for command in commands)
            if _LEVELS_THAT_HIDE_RUNS.fullmatch(service.get_value("Service", "LogLevelMax")):
                host_job.unmonitored_reason = (
                    "LogLevelMax= keeps successful runs out of the journal"
                )
        self.jobs.append(host_job)


def _iter_managers(
    tree: FileTree, facts: HostFacts, accounts: Mapping[str, Account]
) -> Iterator[_Manager]:
    yield _Manager(None, list(SYSTEM_UNIT_DIRECTORIES), facts.active_timers.get("system"))
    # Another user's timers fire dependably only if that user lingers.
    names = {
        *tree.list_names(LINGER_DIRECTORY),
        facts.user if "user" in facts.active_timers else "",
    }
    for account in filter(None, map(accounts.get, sorted(names))):
        is_own = account.uid == facts.uid
        if not is_own and facts.uid not in (0, None) and not facts.can_read_journal:
            continue
        directories = [
            account.home + directory[1:] if directory[0] == "~" else directory
            for directory in USER_UNIT_DIRECTORIES
        ]
        directories.insert(1, f"/run/user/{account.uid}/systemd/transient")
        yield _Manager(account, directories, facts.active_timers.get("user") if is_own else None)


def _list_enabled_timers(tree: FileTree, directories: Collection[str]) -> set[str]:
    matches = filter(None, map(_ENABLED_TIMER.fullmatch, tree.list_paths()))
    return {match[3] for match in matches if (match[1] or match[2]) in directories}
